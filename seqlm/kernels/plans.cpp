// The entry points of the kernels that run a user's own graph. plans.py checks what they are given.

#include "entry.h"
#include "plan.h"

template <class Row>
const Row* rows_of(Array table) {
  return static_cast<const Row*>(table.fields->data);
}

EXPORT seqlm_run_steps(int threads, Array instructions, Array operands, Array lines, Array blocks,
                       std::intptr_t steps) {
  return guarded(threads, [&] {
    Plan<REAL>(rows_of<Instruction>(instructions), instructions.fields->shape[0],
               rows_of<Operand>(operands), rows_of<Line>(lines))
        .run(rows_of<Block>(blocks), blocks.fields->shape[0], steps);
  });
}

// One instruction, on NumPy arrays of at most kAxes axes.
EXPORT seqlm_run_once(int threads, std::intptr_t kind, Array lines, Array arrays,
                      std::intptr_t inputs) {
  return guarded(threads, [&] {
    const Index count = arrays.fields->shape[0];
    std::vector<Operand> operands(count);
    std::vector<Block> blocks(count);
    for (Index i = 0; i < count; ++i) {
      const auto [data, ndim, shape, strides] = *rows_of<const ArrayFields*>(arrays)[i];
      blocks[i] = {reinterpret_cast<Index>(data), 0, 0, 1};
      operands[i] = {i, 0, {1, 1, 1, 1}, {}, -1};
      for (int axis = 0; axis < ndim; ++axis) {
        operands[i].shape[kAxes - ndim + axis] = shape[axis];
        operands[i].strides[kAxes - ndim + axis] = strides[axis] / Index(sizeof(REAL));
      }
    }
    const Instruction only{Kind(kind), 0, inputs, count - inputs, 0, lines.fields->shape[0], 0};
    Plan<REAL>(&only, 1, operands.data(), rows_of<Line>(lines)).run(blocks.data(), count, 1);
  });
}

EXPORT seqlm_add_rows(int, Array values, Array places, Array table) {
  const Matrix<REAL> from = values, to = table;
  for (Index i = 0; i < from.rows; ++i)
    std::transform(from[i], from[i] + from.cols, to[rows_of<Index>(places)[i]],
                   to[rows_of<Index>(places)[i]], kSum);
  return 0;
}
