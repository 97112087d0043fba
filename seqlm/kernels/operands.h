// The arrays that a plan's instructions work on, as plans.py describes them.
#pragma once

#include "runtime.h"

constexpr int kAxes = 4;

// A view of the block of memory numbered `block`. The block's address may change at every step.
struct Operand {
  Index block, offset, shape[kAxes], strides[kAxes];
  Index row_axis;  // that of the batch, or -1

  Index size() const { return shape[0] * shape[1] * shape[2] * shape[3]; }

  void keep(Range rows) {
    if (row_axis >= 0) offset += rows.begin * strides[row_axis], shape[row_axis] = rows.size();
  }

  template <class T>
  T* data(T* const* blocks) const {
    return blocks[block] + offset;
  }

  // The last two axes, at one index of the axis before them.
  template <class T>
  Matrix<T> matrix(T* const* blocks, Index index = 0) const {
    return {data(blocks) + index * strides[1], shape[2], shape[3], strides[2],
            shape[3] > 1 ? strides[3] : 1};
  }
};

// Joins the axes that all the operands walk through evenly. The last operand has the whole shape,
// and the others broadcast to it.
inline void join_axes(Operand* operands, Index count) {
  Operand* const end = operands + count;
  Index* const shape = end[-1].shape;
  for (Operand* operand = operands; operand < end; ++operand)
    for (int axis = 0; axis < kAxes; ++axis)
      if (operand->shape[axis] == 1) operand->strides[axis] = 0;
  int inner = kAxes - 1;
  for (int axis = kAxes - 2; axis >= 0; --axis) {
    const Index length = std::exchange(shape[axis], 1);
    const auto goes_on = [=](const Operand& operand) {
      return operand.strides[axis] == operand.strides[inner] * shape[inner];
    };
    if (length == 1) continue;
    if (shape[inner] == 1 || !std::all_of(operands, end, goes_on)) {
      inner -= shape[inner] > 1;
      for (Operand* operand = operands; operand < end; ++operand)
        operand->strides[inner] = operand->strides[axis];
    }
    shape[inner] *= length;
  }
}
