// Runs a plan: a list of instructions over arrays, once or at every step of a loop.
//
// Where it can, each thread takes its own rows of the batch through the instructions, and need not
// wait. Other large instructions are shared out evenly, and the first thread does the small ones.
#pragma once

#include <atomic>

#include "plan_products.h"
#include "reductions.h"

// In the order of KINDS in plans.py.
enum class Kind : Index {
  kPass, kProduct, kProductWithWeights, kSum, kMaximum, kSoftmax, kSoftmaxGradient,
};

struct Instruction {
  Kind kind;
  Index first_operand, inputs, outputs, first_line, lines;
  Index rows;  // 0, or the size of the batch if each of its rows needs only the same row of others

  Index end() const { return first_operand + inputs + outputs; }
};

// Memory that a loop walks through, as a ring of `count` entries. `stride` is in bytes.
struct Block {
  Index address, stride, first, count;

  template <class T>
  T* at(Index step) const {
    return reinterpret_cast<T*>(address + (first + step) % count * stride);
  }
};

// `in_parallel` flushes them, but a tiny probability must keep a finite logarithm.
class KeepDenormals {
#if defined(__SSE__)
  const unsigned saved = _mm_getcsr();

 public:
  KeepDenormals() { _mm_setcsr(saved & ~0x8040); }
  ~KeepDenormals() { _mm_setcsr(saved); }
#endif
};

// OpenMP's own barrier spins for up to a millisecond. On a busy machine two threads may share a
// core, and a loop would lose that time at every wait.
class Barrier {
  alignas(64) std::atomic<Index> arrivals{0};

 public:
  void wait(Team team) {
    if (team.size == 1) return;
    const Index all = round_up(++arrivals, team.size);
    for (int looks = 0; arrivals < all;)
      if (looks < kLooksBeforeYielding) ++looks;
      else sched_yield();
  }

 private:
  static constexpr int kLooksBeforeYielding = 30000;  // some ten microseconds
};

template <class T>
class Plan {
  // In multiplications of a product: what is worth a thread, and worth a wait for the others.
  static constexpr double kWorkOfThread = 1 << 19, kWorkToShare = 1 << 17;
  static constexpr Index kRowsOfThread = 8, kSpacing = 16;

  enum class Sharing { kByRows, kEvenly, kNone };
  struct Task : Instruction {
    double work;
    Index registers;
    T* weights;  // packed
  };
  // A thread's own.
  struct Workspace {
    Operand* operands;
    T **blocks, **values, *memory;
  };

  Scratch scratch;
  const Operand* const operands;
  const Line* const lines;
  const Index task_count, operand_count;
  Task* const tasks = scratch.take<Task>(task_count);
  Index most_registers = 0, memory_size = 0;
  double step_work = 0;

 public:
  Plan(const Instruction* instructions, Index count, const Operand* operands, const Line* lines)
      : operands(operands), lines(lines), task_count(count), operand_count(instructions[count - 1].end()) {
    for (Index i = 0; i < count; ++i) tasks[i] = prepare(instructions[i]);
  }

  void run(const Block* blocks, Index block_count, Index steps) {
    const int threads = threads_for(step_work, kWorkOfThread);
    const Index pointer_count = block_count + 2 * most_registers + kSpacing;
    T** const pointers = scratch.take<T*>(threads * pointer_count);
    T* const memory = scratch.take<T>(threads * memory_size);
    Operand* const copies = scratch.take<Operand>(threads * operand_count);
    Barrier barrier;
    in_parallel(threads, [&](Team team) {
      [[maybe_unused]] const KeepDenormals keep;
      T** const own = pointers + team.rank * pointer_count;
      const Workspace space{copies + team.rank * operand_count, own, own + block_count,
                            memory + team.rank * memory_size};
      for (Index step = 0; step < steps; ++step) {
        for (Index i = 0; i < block_count; ++i) space.blocks[i] = blocks[i].at<T>(step);
        if (step == 0) set_up(space, team), barrier.wait(team);
        for (Index i = 0; i < task_count; ++i) {
          const Sharing now = sharing(tasks[i], team);
          if (now != Sharing::kNone || team.rank == 0)
            perform(tasks[i], space, step, now == Sharing::kEvenly ? team : Team{0, 1});
          if (now == Sharing::kEvenly || now != sharing(tasks[(i + 1) % task_count], team))
            barrier.wait(team);
        }
      }
    });
  }

 private:
  static Sharing sharing(const Task& task, Team team) {
    if (task.rows >= kRowsOfThread * team.size) return Sharing::kByRows;
    return task.work >= kWorkToShare ? Sharing::kEvenly : Sharing::kNone;
  }

  Pass<T> pass(const Instruction& i, const Operand* all) const {
    return {lines + i.first_line, i.lines, all + i.first_operand, i.inputs, i.outputs};
  }

  Task prepare(const Instruction& instruction) {
    const Operand* const own = operands + instruction.first_operand;
    Task task{instruction, 16.0 * own[0].size(), 0, nullptr};
    if (task.kind == Kind::kPass) {
      task.registers = pass(task, operands).registers();
      task.work = 2.0 * operands[task.end() - 1].size() * (task.lines + task.inputs);
      most_registers = std::max(most_registers, task.registers);
      memory_size = std::max(memory_size, task.registers * Pass<T>::kPiece);
    } else if (task.kind == Kind::kProduct) {
      task.work = (own[0].shape[2] + 8.0) * own[1].size();
      memory_size = std::max<Index>(memory_size, kPackedBytes / sizeof(T));
    } else if (task.kind == Kind::kProductWithWeights) {
      task.work = (own[0].shape[2] + 4.0) * own[1].size();
      task.weights = scratch.take<T>(Panels<T>::size(own[1].shape[2], own[1].shape[3]));
    }
    step_work += task.work;
    return task;
  }

  void set_up(Workspace space, Team team) const {
    std::copy_n(operands, operand_count, space.operands);
    for (const Task* task = tasks; task < tasks + task_count; ++task) {
      Operand* const own = space.operands + task->first_operand;
      if (sharing(*task, team) == Sharing::kByRows)
        for (Index i = 0; i < task->inputs + task->outputs; ++i) own[i].keep(team.share(task->rows));
      if (task->kind == Kind::kPass) join_axes(own, task->inputs + task->outputs);
      if (task->weights) pack_weights(own[1].matrix(space.blocks), task->weights, team);
    }
  }

  void perform(const Task& task, Workspace space, Index step, Team team) const {
    const Operand* const own = space.operands + task.first_operand;
    const auto matrix = [=](int index) { return own[index].matrix(space.blocks); };
    switch (task.kind) {
      case Kind::kPass:
        return pass(task, space.operands)
            .run(space.blocks, space.memory, space.values, task.registers, team);
      case Kind::kProduct: return product(matrix(0), matrix(1), matrix(2), space.memory, team);
      case Kind::kProductWithWeights:
        return product_with_weights(matrix(0), task.weights, matrix(2), step % 2, team);
      case Kind::kSum: return reduce(own[0], space.blocks, matrix(1).data, 0, kSum, team);
      case Kind::kMaximum:
        return reduce(own[0], space.blocks, matrix(1).data, -INFINITY, kMaximum, team);
      case Kind::kSoftmax: return softmax_rows(matrix(0), matrix(1), matrix(2), team);
      case Kind::kSoftmaxGradient:
        return softmax_gradient_rows(matrix(0), matrix(1), matrix(2), team);
    }
  }
};
