// Instructions, and the state of the call that runs them.
#pragma once

#include <map>

#include "../team.h"
#include "array.h"

struct Machine;
struct Instruction;
using Handler = void(Machine&, const Instruction&);
using Words = std::vector<Index>;

// Reads a program's words in turn. A list is its length and then its elements.
struct Reader {
  const Index* next;
  Index word() { return *next++; }
  Words list() {
    const Index length = word();
    next += length;
    return Words(next - length, next);
  }
};

struct Instruction {
  Handler* handler;
  Index number;
  Words inputs;
  Words is_last;  // for each input, whether nothing else will read its register
  Words outputs, spent, arguments;
  std::vector<Instruction> body;

  explicit Instruction(Reader& code)
      : handler(reinterpret_cast<Handler*>(code.word())),
        number(code.word()),
        inputs(code.list()),
        is_last(code.list()),
        outputs(code.list()),
        spent(code.list()),
        arguments(code.list()),
        body(read_block(code)) {}

  static std::vector<Instruction> read_block(Reader& code) {
    std::vector<Instruction> block;
    for (Index count = code.word(); count; --count) block.emplace_back(code);
    return block;
  }
};

// Every routine that a program can name, such as "gather" or "add float32".
inline std::map<std::string, void*>& routines() {
  static std::map<std::string, void*> table;
  return table;
}

__attribute__((noinline)) inline bool add_routine(const char* name, const char* dtype,
                                                  void* routine) {
  return routines().emplace(*dtype ? std::string(name) + " " + dtype : name, routine).second;
}

template <class Function>
bool declare(const char* name, const char* dtype, Function* routine) {
  return add_routine(name, dtype, reinterpret_cast<void*>(routine));
}

#define INSTRUCTION(name)                                      \
  Handler run_##name;                                          \
  const bool declared_##name = declare(#name, "", run_##name); \
  inline void run_##name(Machine& m, const Instruction& instruction)

#define FLOAT_INSTRUCTION(name)                                                         \
  template <class T>                                                                    \
  void run_##name(Machine&, const Instruction&);                                        \
  const bool declared_##name = declare<Handler>(#name, "float32", run_##name<float>) && \
                               declare<Handler>(#name, "float64", run_##name<double>);  \
  template <class T>                                                                    \
  void run_##name(Machine& m, const Instruction& instruction)

// In a handler: the arrays of its inputs and its outputs.
#define IN(place) m.registers[instruction.inputs[place]]
#define OUT(place) m.registers[instruction.outputs[place]]

enum class Phase {
  kComputing,
  kRehearsing,  // instructions check their inputs and give their results' shapes, and no more
  kCommitting,
};

inline void run_ranks(int ranks, void* context, void (*body)(void*, Team)) {
  const WithoutGil unlocked;
  for_each_rank(ranks, [=](Team team) { body(context, team); });
}

struct Machine {
  Array* registers;
  PyObject* objects;        // a tuple
  PyObject* count_threads;  // a function
  double* clock = nullptr;  // for each instruction, seconds and runs
  Phase phase = Phase::kComputing;
  const Instruction* failed = nullptr;
  int threads = 0;
  double seconds_within = 0;

  void run(const std::vector<Instruction>& block) {
    for (const Instruction& instruction : block) {
      try {
        clock ? run_timed(instruction) : instruction.handler(*this, instruction);
      } catch (...) {
        if (!failed) failed = &instruction;
        throw;
      }
      if (!is_rehearsing())
        for (Index place : instruction.spent) registers[place].release();
    }
  }

  bool is_rehearsing() const { return phase == Phase::kRehearsing; }

  // In a rehearsal, gives `out` the shape alone, and tells that the instruction is done.
  bool rehearsed(Array& out, const View& like) {
    if (is_rehearsing()) out.release(), static_cast<View&>(out) = like, out.data = nullptr;
    return is_rehearsing();
  }

  bool may_overwrite(const Instruction& instruction, int place, bool is_its_update = true) const {
    const Array& array = registers[instruction.inputs[place]];
    if (!instruction.is_last[place] || !array.buffer || array.buffer->references > 1) return false;
    const Access access = array.buffer->access;
    return access == Access::kWrite ||
           (access == Access::kCommit && phase == Phase::kCommitting && is_its_update);
  }

  // How many threads to give `work` operations, if each is to have at least `share` of them.
  int threads_for(double work, double share) {
    if (work < 2 * share) return 1;
    if (!threads)
      threads =
          int(PyLong_AsLongLong(Reference(PyObject_CallFunctionObjArgs(count_threads, nullptr))));
    return std::min(threads, ::threads_for(work, share));
  }

  // Runs `body` for each of so many ranks. It must not throw, or make or destroy an Array.
  template <class Body>
  static void on_threads(int threads, bool is_long, Body body) {
    if (threads == 1 && !is_long) return body(Team{0, 1});
    run_ranks(threads, &body, [](void* erased, Team team) { (*static_cast<Body*>(erased))(team); });
  }

  template <class Body>
  void share_out(double work, double share, Body body) {
    on_threads(threads_for(work, share), work >= 2 * share, body);
  }

 private:
  // A loop's own time leaves out that of its step.
  __attribute__((noinline)) void run_timed(const Instruction& instruction) {
    const double before = std::exchange(seconds_within, 0);
    const auto start = Clock::now();
    instruction.handler(*this, instruction);
    const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
    clock[2 * instruction.number] += seconds - seconds_within;
    clock[2 * instruction.number + 1] += !is_rehearsing();
    seconds_within = before + seconds;
  }
};
