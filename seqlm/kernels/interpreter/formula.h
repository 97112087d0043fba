// A formula: element-wise operations and reductions that go over their arrays once, a tile at a
// time.
#pragma once

#include "functions.h"
#include "walking.h"

constexpr Index kTile = 512;                  // elements
constexpr Index kSlotBytes = kTile * 8 + 64;  // not a whole page, or slots would share cache sets

// The instruction's arguments, as cpu/formulas.py writes them.
struct Formula {
  struct Operation {
    Function* function;
    Index result, a, b, c;  // slots
  };
  struct Output {
    Index slot, operation, dtype;
    Index target;                 // the input whose new value this is, or -1
    Reducer *reducer, *combiner;  // of elements, and of two threads' totals
    Index axes, total_dtype, start, needs_elements;
    Function* casts[2];
  };
  int ndim, inputs, outputs;
  Index slots, cost, operations;  // a cost of 0 means that an operation may throw
  const Operation* operation;
  const Index *last_read,
      *needs_tile;  // for each input: by which operation, and if not it is a scalar
  const Output* output;

  explicit Formula(const Instruction& instruction)
      : inputs(int(instruction.inputs.size())), outputs(int(instruction.outputs.size())) {
    const Index* words = instruction.arguments.data();
    ndim = int(words[0]), slots = words[1], cost = words[2], operations = words[3];
    operation = reinterpret_cast<const Operation*>(words + 4);
    last_read = reinterpret_cast<const Index*>(operation + operations);
    needs_tile = last_read + inputs;
    output = reinterpret_cast<const Output*>(needs_tile + inputs);
  }
};

// So many values on the stack, or more on the heap.
template <class T, int Few>
class SmallArray {
  T few[Few];
  std::unique_ptr<T[]> many;
  T* values = few;

 public:
  explicit SmallArray(Index count) {
    if (count > Few) many.reset(values = new T[count]);
  }
  T& operator[](Index place) const { return values[place]; }
};

// An input or an output, with its strides along the axes of the walk.
struct Stream {
  char* data;  // none if this pass leaves it out
  Index itemsize, strides[kMostAxes + 2];
  bool is_direct;  // whether its operation may write straight into an output
};

// One pass over a domain, for all of a formula's outputs or for `only` one.
class Pass {
  Machine& m;
  const Instruction& instruction;
  const Formula f;
  const int only;
  SmallArray<Stream, 24> streams;  // the inputs, and then the outputs
  SmallArray<char, 128> runs;      // for each operation, if `only` one output is wanted
  View domain;
  int order[kMostAxes];
  int ndim = 0;
  Index shape[kMostAxes + 2] = {}, tile_rows = 1, tile_cols = 1;

 public:
  Pass(Machine& m, const Instruction& instruction, int only)
      : m(m),
        instruction(instruction),
        f(instruction),
        only(only),
        streams(f.inputs + f.outputs),
        runs(f.operations) {}

  // Returns false, having done nothing, if the outputs may differ in shape.
  bool run() {
    choose_work();
    if (!find_domain()) return false;
    if (m.is_rehearsing()) {
      for (int k = 0; k < f.outputs; ++k)
        if (is_wanted(k)) m.rehearsed(OUT(k), with_dtype(domain, Dtype(f.output[k].dtype)));
      return true;
    }
    const Index count = domain.count();
    const double work = double(count) * f.cost, share = 1 << 17;
    const int threads = m.threads_for(work, share);
    order_axes();
    for (int k = 0; k < f.outputs; ++k)
      if (is_wanted(k)) f.output[k].reducer ? prepare_totals(k, threads) : prepare_output(k);
    if (count) {
      merge_axes();
      Array memory;
      memory.allocate(shaped(kBool, {threads, f.slots * kSlotBytes}));
      m.on_threads(threads, work >= 2 * share, [&](Team team) {
        run_tiles(team, memory.data + team.rank * memory.strides[0]);
      });
    }
    for (int k = 0; k < f.outputs; ++k)
      if (is_wanted(k) && f.output[k].reducer) finish_totals(k, threads);
    return true;
  }

 private:
  bool is_wanted(int output) const { return only < 0 || output == only; }

  void choose_work() {
    if (only < 0) return;
    for (int k = 0; k < f.outputs; ++k) streams[f.inputs + k].data = nullptr;
    std::vector<char> is_read(f.slots);
    is_read[f.output[only].slot] = true;
    for (Index place = f.operations - 1; place >= 0; --place) {
      const auto& operation = f.operation[place];
      if ((runs[place] = std::exchange(is_read[operation.result], false)))
        is_read[operation.a] = is_read[operation.b] = is_read[operation.c] = true;
    }
    for (int k = 0; k < f.inputs; ++k) streams[k].is_direct = is_read[k];
  }

  bool is_used(int input) const { return only < 0 || streams[input].is_direct; }

  bool find_domain() {
    bool fits = true;
    domain.ndim = f.ndim;
    std::fill_n(domain.shape, kMostAxes, 1);
    for (int k = 0; k < f.inputs; ++k)
      for (int axis = 0; is_used(k) && axis < IN(k).ndim; ++axis)
        if (const Index length = IN(k).shape[axis]; length != 1) {
          fits &= domain.shape[axis] == 1 || domain.shape[axis] == length;
          domain.shape[axis] = length;
        }
    if (only < 0 && (f.outputs > 1) && !(fits && each_output_spans_the_domain())) return false;
    if (!fits) {
      std::string shapes;
      for (int k = 0; k < f.inputs; ++k)
        shapes += is_used(k) && IN(k).ndim ? " " + IN(k).describe() : "";
      fail(PyExc_ValueError, "operands could not be broadcast together with shapes", shapes);
    }
    return true;
  }

  // An axis can have length 1 in one output alone, if the graph did not say that it has.
  bool each_output_spans_the_domain() const {
    const auto long_axes = [](const View& view) {
      unsigned axes = 0;
      for (int axis = 0; axis < view.ndim; ++axis) axes |= (view.shape[axis] != 1) << axis;
      return axes;
    };
    SmallArray<unsigned, 64> axes(f.slots);
    for (int k = 0; k < f.inputs; ++k) axes[k] = long_axes(IN(k));
    for (Index place = 0; place < f.operations; ++place) {
      const auto& operation = f.operation[place];
      axes[operation.result] = axes[operation.a] | axes[operation.b] | axes[operation.c];
    }
    for (int k = 0; k < f.outputs; ++k)
      if (axes[f.output[k].slot] != long_axes(domain)) return false;
    return true;
  }

  // The walk follows the memory of an input that has all the elements: by preference, one to
  // update.
  void order_axes() {
    for (int axis = 0; axis < kMostAxes; ++axis) order[axis] = axis;
    const auto leads = [&](int k) {
      return k >= 0 && is_used(k) && IN(k).has_shape_of(domain) && IN(k).is_dense();
    };
    int leader = f.ndim < 2 ? -1 : int(f.output[std::max(only, 0)].target);
    for (int k = 0; f.ndim >= 2 && k <= f.inputs && !leads(leader); ++k)
      leader = k < f.inputs ? k : -1;
    if (leader >= 0) IN(leader).order_axes(order);
    for (int k = 0; k < f.inputs; ++k)
      is_used(k) ? follow(k, IN(k)) : void(streams[k].data = nullptr);
  }

  void follow(int stream, const View& view) {
    Stream& s = streams[stream];
    s.data = view.data, s.itemsize = view.itemsize();
    for (int place = 0; place < f.ndim; ++place)
      s.strides[place + 2] =
          view.ndim && view.shape[order[place]] != 1 ? view.strides[order[place]] : 0;
  }

  void prepare_output(int k) {
    const auto& output = f.output[k];
    View like = with_dtype(domain, Dtype(output.dtype));
    like.lay_out(order);
    const auto can_reuse = [&](int input) {
      if (only >= 0 || input < 0 || !m.may_overwrite(instruction, input, input == output.target))
        return false;
      const Array& x = IN(input);
      bool is_alike = x.dtype == like.dtype && x.has_shape_of(like);
      for (int axis = 0; is_alike && axis < x.ndim; ++axis)
        is_alike = x.shape[axis] == 1 || x.strides[axis] == like.strides[axis];
      return is_alike;
    };
    int reused = int(output.target);
    for (int input = 0; input <= f.inputs && !can_reuse(reused); ++input)
      reused = input < f.inputs ? input : -1;
    reused < 0 ? OUT(k).allocate(like, order) : void(OUT(k) = IN(reused));
    follow(f.inputs + k, OUT(k));
    streams[f.inputs + k].is_direct = reused < 0 || f.last_read[reused] <= output.operation;
  }

  // The domain with the reduced axes at length 1.
  View totals_of(const Formula::Output& output) const {
    View totals = with_dtype(domain, Dtype(output.total_dtype));
    for (int axis = 0; axis < f.ndim; ++axis)
      if (output.axes >> axis & 1) {
        if (output.needs_elements && !domain.shape[axis])
          fail(PyExc_ValueError, "zero-size array to reduction operation which has no identity");
        totals.shape[axis] = 1;
      }
    totals.lay_out(order);
    return totals;
  }

  // Each thread has totals of its own, a cache line apart. They wait in the output's register.
  void prepare_totals(int k, int threads) {
    View totals = totals_of(f.output[k]);
    OUT(k).allocate(shaped(totals.dtype, {threads, totals.count() + 16 * (threads > 1)}));
    const Plane start{(char*)&f.output[k].start, 0, 0};
    copier(totals.itemsize())({Plane{OUT(k).data, 0, totals.itemsize()}, start}, 1, OUT(k).count());
    totals.data = OUT(k).data;
    follow(f.inputs + k, totals);
  }

  void finish_totals(int k, int threads);
  void merge_axes();
  void run_tiles(Team team, char* memory) const;
};

inline void Pass::finish_totals(int k, int threads) {
  const auto& output = f.output[k];
  const View totals = totals_of(output);
  const Index count = totals.count();
  Array found;
  found.take_from(OUT(k));
  for (int rank = 1; rank < threads; ++rank)
    output.combiner(found.data, 0, 1, found.row(rank).data, 1, count);
  for (int step = 0; step < 2 && output.casts[step]; ++step) {
    const Array uncast = found;
    found.allocate(shaped(step || !output.casts[1] ? Dtype(output.dtype) : kInt64, {count}));
    output.casts[step](found.data, uncast.data, uncast.data, uncast.data, count);
  }
  View result{found.data, found.dtype};
  for (int axis = 0; axis < f.ndim; ++axis)
    if (!(output.axes >> axis & 1))
      result.add_axis(
          totals.shape[axis],
          (totals.strides[axis] >> __builtin_ctzll(totals.itemsize())) * found.itemsize());
  OUT(k).show(found, result);
}

// Two axes of length 1 come first, so that there are always rows and columns.
inline void Pass::merge_axes() {
  const int count = f.inputs + f.outputs;
  ndim = 2, shape[0] = shape[1] = 1;
  for (int k = 0; k < count; ++k) streams[k].strides[0] = streams[k].strides[1] = 0;
  for (int place = 0; place < f.ndim; ++place) {
    const Index length = domain.shape[order[place]];
    if (length == 1) continue;
    bool merges = ndim > 2;
    for (int k = 0; merges && k < count; ++k)
      merges = !streams[k].data ||
               streams[k].strides[ndim - 1] == streams[k].strides[place + 2] * length;
    shape[ndim - merges] = merges ? shape[ndim - 1] * length : length;
    for (int k = 0; k < count; ++k)
      if (streams[k].data) streams[k].strides[ndim - merges] = streams[k].strides[place + 2];
    ndim += !merges;
  }
  tile_cols = std::min(shape[ndim - 1], kTile);
  tile_rows = tile_cols >= kTile / 2                 ? 1
              : shape[ndim - 2] * tile_cols <= kTile ? shape[ndim - 2]
                                                     : kTile / tile_cols;
}

inline void Pass::run_tiles(Team team, char* memory) const {
  SmallArray<char*, 64> slots(f.slots), places(f.inputs + f.outputs), gathered(f.inputs);
  for (Index slot = 0; slot < f.slots; ++slot) slots[slot] = memory + slot * kSlotBytes;
  const int down = ndim - 2, across = ndim - 1;
  Index counts[kMostAxes + 2], at[kMostAxes + 2], tiles = 1;
  std::memcpy(counts, shape, sizeof shape);
  counts[down] = shape[down] > tile_rows ? divide_up(shape[down], tile_rows) : 1;
  counts[across] = divide_up(shape[across], kTile);
  for (int axis = 0; axis < ndim; ++axis) tiles *= counts[axis];
  const Range own = team.size > 1 ? team.share(tiles) : Range{0, tiles};
  for (Index axis = across, rest = own.begin; axis >= 0; --axis)
    at[axis] = rest ? std::exchange(rest, rest / counts[axis]) % counts[axis] : 0;

  Index gathered_rows = 0, gathered_cols = 0;
  for (Index tile = own.begin; tile < own.end; ++tile) {
    const Index row = at[down] * tile_rows, col = at[across] * kTile;
    const Index rows = std::min(tile_rows, shape[down] - row),
                cols = std::min(kTile, shape[across] - col);
    for (int k = 0; k < f.inputs + f.outputs; ++k) {
      const Stream& s = streams[k];
      if (!(places[k] = s.data)) continue;
      places[k] += row * s.strides[down] + col * s.strides[across];
      for (int axis = 2; axis < down; ++axis) places[k] += at[axis] * s.strides[axis];
    }
    const bool is_larger = rows > gathered_rows || cols > gathered_cols;
    if (is_larger) gathered_rows = rows, gathered_cols = cols;
    for (int k = 0; k < f.inputs; ++k) {
      const Stream& s = streams[k];
      if (!s.data) continue;
      if (is_larger) gathered[k] = nullptr;
      const bool has_whole_rows = s.strides[across] == s.itemsize || cols == 1;
      if (!f.needs_tile[k] ||
          (has_whole_rows && (rows == 1 || s.strides[down] == cols * s.itemsize))) {
        slots[k] = places[k];
        continue;
      }
      slots[k] = memory + k * kSlotBytes;
      if (gathered[k] == places[k] && rows == gathered_rows && cols == gathered_cols) continue;
      const bool is_uniform = !s.strides[across] && !s.strides[down];
      const Plane to{slots[k], cols * s.itemsize, s.itemsize},
          from{places[k], s.strides[down], s.strides[across]};
      copier(s.itemsize)({to, from}, is_uniform ? 1 : rows, is_uniform ? rows * cols : cols);
      gathered[k] = rows == gathered_rows && cols == gathered_cols ? places[k] : nullptr;
    }
    for (int k = 0; k < f.outputs; ++k)
      if (places[f.inputs + k] && !f.output[k].reducer && streams[f.inputs + k].is_direct)
        slots[f.output[k].slot] = places[f.inputs + k];
    for (Index place = 0; place < f.operations; ++place)
      if (const auto& o = f.operation[place]; only < 0 || runs[place])
        o.function(slots[o.result], slots[o.a], slots[o.b], slots[o.c], rows * cols);
    for (int k = 0; k < f.outputs; ++k) {
      const Stream& s = streams[f.inputs + k];
      if (s.data && f.output[k].reducer)
        f.output[k].reducer(places[f.inputs + k] + team.rank * OUT(k).strides[0],
                            s.strides[down] >> __builtin_ctzll(s.itemsize), s.strides[across] != 0,
                            slots[f.output[k].slot], rows, cols);
    }
    for (int k = 0; k < f.outputs; ++k)
      if (const Stream& s = streams[f.inputs + k]; s.data && !f.output[k].reducer && !s.is_direct)
        std::memcpy(places[f.inputs + k], slots[f.output[k].slot], rows * cols * s.itemsize);
    for (int axis = across; axis >= 0 && ++at[axis] == counts[axis]; --axis) at[axis] = 0;
  }
}

INSTRUCTION(formula) {
  if (Pass(m, instruction, -1).run()) return;
  for (std::size_t output = 0; output < instruction.outputs.size(); ++output)
    Pass(m, instruction, int(output)).run();
}
