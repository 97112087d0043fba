// Zoneout of a layer's outputs, which nothing feeds back, so it needs no place in the time loop.
#pragma once

#include "runtime.h"

// Each element of `out` is the latest of `x` at which `changes` was not zero, or else zero. `Adjoint`
// gives the gradient of that. Arrays have a row for each slot, and `real` is (time, batch).
template <bool Adjoint, class T>
void hold(Matrix<T> x, Matrix<T> changes, Matrix<bool> real, Matrix<T> out) {
  const Matrix<T> carried = Scratch().matrix<T>(real.cols, x.cols);
  in_parallel(threads_for(double(x.rows) * x.cols, 1 << 15), [=](Team team) {
    const Range rows = team.share(real.cols);
    std::fill(carried[rows.begin], carried[rows.end], 0);
    for (Index count = 0; count < real.rows; ++count)
      for (Index row = rows.begin; row < rows.end; ++row) {
        const Index step = Adjoint ? real.rows - 1 - count : count, slot = step * real.cols + row;
        if (!real[step][row]) std::fill_n(out[slot], x.cols, 0);
        for (Index j = 0; real[step][row] && j < x.cols; j += kLanes<T>) {
          const auto changed = load(changes[slot] + j, x.cols - j) != 0;
          const Vec<T> next = load(x[slot] + j, x.cols - j), old = load(carried[row] + j), zero{};
          const Vec<T> value = Adjoint ? old + next : changed ? next : old;
          store(out[slot] + j, Adjoint ? (changed ? value : zero) : value, x.cols - j);
          store(carried[row] + j, Adjoint ? (changed ? zero : value) : value);
        }
      }
  });
}
