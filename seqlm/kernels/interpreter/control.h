// The instructions that decide what runs: conditions, checks and loops.
#pragma once

#include "walking.h"

// Runs its body if each input is as its argument says.
INSTRUCTION(when) {
  for (std::size_t place = 0; place < instruction.inputs.size(); ++place)
    if (IN(place).truth() != bool(instruction.arguments[place])) return;
  m.run(instruction.body);
}

INSTRUCTION(cond) { OUT(0) = IN(IN(0).truth() ? 1 : 2); }

// The arguments say which of the objects are the error and its message.
INSTRUCTION(check) {
  for (std::size_t place = 1; place < instruction.inputs.size(); ++place)
    if (!IN(place).truth()) {
      const auto object = [&](int k) {
        return PyTuple_GetItem(m.objects, instruction.arguments[k]);
      };
      PyErr_SetObject(object(0), object(1));
      throw PythonError();
    }
  OUT(0) = IN(0);
}

// The rows that a loop collects for one output.
class Stack {
  Array rows;  // the first `used` are filled
  Index used = 0;

  void grow(Machine& m, const View& row, Index room, Index kept) {
    View like = shaped(row.dtype, {room});
    for (int axis = 0; axis < row.ndim; ++axis) like.add_axis(row.shape[axis]);
    Array larger;
    larger.allocate(like);
    if (kept) move_elements(m, larger.range(0, {0, kept}), rows.range(0, {used - kept, used}));
    rows = larger, used = kept;
  }

 public:
  Index total = 0,
        keep = 0;  // how many rows there will be at most, and how many are wanted if not all
  bool may_stop = false;

  void start(const Array& prefix) { rows = prefix, used = prefix.shape[0]; }

  // `found` is one row, or a block of them.
  void append(Machine& m, const Array& found, bool is_block) {
    const Index count = is_block ? found.shape[0] : 1;
    const View row = found.tail(is_block);
    if (used && !row.has_shape_of(rows.tail(1)))
      fail(PyExc_ValueError, "an output of a loop has changed its shape from ",
           rows.tail(1).describe(), " to ", row.describe());
    if (is_block && !used && count == total) return void((rows = found, used = count));
    if (used + count > rows.shape[0] || !used) {
      const Index kept = keep ? std::min(used, keep) : used;
      const Index enough = keep ? 2 * keep + count : may_stop ? 2 * used + 64 : total;
      grow(m, row, std::max(kept + count, std::min(enough, total)), kept);
    }
    move_elements(m, is_block ? rows.range(0, {used, used + count}) : rows.row(used), found);
    used += count;
  }

  void finish(Array& out) const {
    out.show(rows, rows.range(0, {keep ? std::max<Index>(used - keep, 0) : 0, used}));
  }
};

// The inputs are the number of steps, the sequences, the initial states and the stacks' prefixes.
// The arguments are their three counts, and then registers, as cpu/encoding.py writes them.
INSTRUCTION(loop) {
  const Index *const words = instruction.arguments.data(), *const end =
                                                               words + instruction.arguments.size();
  const Index sources = words[0], states = words[1], outputs = words[2], until = words[3];
  const Index *const rows = words + 4, *const state = rows + sources,
                     *const stack = state + 2 * states;
  Array* const registers = m.registers;
  const Index steps = IN(0).integer();
  if (steps < 0) fail(PyExc_IndexError, "a loop cannot take ", steps, " steps");
  for (Index k = 0; k < sources; ++k)
    if (IN(1 + k).shape[0] < steps)
      fail(PyExc_ValueError, "a sequence is shorter than the loop's ", steps, " steps");

  std::vector<Stack> stacks(outputs);
  for (Index k = 0; k < outputs; ++k) {
    const Array& prefix = IN(1 + sources + states + k);
    const Index length = stack[3 * k + 1];
    stacks[k].start(prefix);
    stacks[k].total = prefix.shape[0] + (length < 0 ? steps : registers[length].integer());
    stacks[k].keep = stack[3 * k + 2], stacks[k].may_stop = until >= 0;
  }
  for (Index k = 0; k < states; ++k) {  // the outputs hold the states between steps
    OUT(1 + k) = IN(1 + sources + k);
    if (instruction.is_last[1 + sources + k]) IN(1 + sources + k).release();
  }
  Index taken = 0;
  for (bool stops = false; taken < steps && !stops; ++taken) {
    for (Index k = 0; k < sources; ++k) registers[rows[k]].show(IN(1 + k), IN(1 + k).row(taken));
    for (Index k = 0; k < states; ++k) registers[state[2 * k]].take_from(OUT(1 + k));
    m.run(instruction.body);
    for (Index k = 0; k < outputs; ++k) {
      const Array& found = registers[stack[3 * k]];
      const bool is_block = stack[3 * k + 1] >= 0;
      stacks[k].append(m, found, is_block);
    }
    stops = until >= 0 && registers[until].truth();
    for (Index k = 0; k < states; ++k) OUT(1 + k) = registers[state[2 * k + 1]];
    for (const Index* own = stack + 3 * outputs; own < end; ++own) registers[*own].release();
    if (taken % 4096 == 4095) WithoutGil();  // other threads get a turn
    if (taken % 8 == 7 && PyErr_CheckSignals()) throw PythonError();
  }
  for (Index k = 0; k < sources; ++k) registers[rows[k]].release();
  for (Index k = 0; k < states; ++k) registers[state[2 * k]].release();
  for (Index k = 0; k < outputs; ++k) stacks[k].finish(OUT(1 + states + k));
  OUT(0).set(taken);
}
