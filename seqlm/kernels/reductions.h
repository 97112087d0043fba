// Sums and maxima along an axis, and the softmax of rows. All the rows here are contiguous.
#pragma once

#include <limits>

#include "formulas.h"

// Combines `term(0)` to `term(count - 1)` in double precision, in an order that vectorizes.
template <class Term, class Combine>
INLINE double combine_row(Index count, double neutral, Term term, Combine combine) {
  constexpr int ways = 16;
  double partial[ways], total = neutral;
  std::fill_n(partial, ways, neutral);
  Index j = 0;
  for (; j + ways <= count; j += ways)
#pragma GCC unroll 1
    for (int way = 0; way < ways; ++way) partial[way] = combine(partial[way], double(term(j + way)));
  for (int way = 0; j && way < ways; ++way) total = combine(total, partial[way]);
  for (; j < count; ++j) total = combine(total, double(term(j)));
  return total;
}

// From (outer, length, inner) to a contiguous (outer, inner).
template <class T, class Combine>
void reduce(const Operand& from, T* const* blocks, T* out, double neutral, Combine combine,
            Team team) {
  constexpr Index most = 2048;
  const Index inner = from.shape[3];
  const Index strips = round_up(divide_up(inner, most), from.shape[1] == 1 ? team.size : 1);
  const Range mine = team.share(from.shape[1] * strips);
  for (Index task = mine.begin; task < mine.end; ++task) {
    const Range cols = part(inner, task % strips, strips, kLanes<T>);
    const Matrix<T> x = from.matrix(blocks, task / strips).col_range(cols);
    T* const to = out + task / strips * inner + cols.begin;
    if (x.cols == 1 && x.row_stride == 1) {
      *to = combine_row(x.rows, neutral, [=](Index i) { return x.data[i]; }, combine);
      continue;
    }
    double totals[most];
    std::fill_n(totals, x.cols, neutral);
    for (Index i = 0; i < x.rows; ++i)
      for (Index j = 0; j < x.cols; ++j) totals[j] = combine(totals[j], double(x[i][j]));
    std::copy_n(totals, x.cols, to);
  }
}

// `out` may be `x`. Each row's maximum, and the logarithm of the sum of its exponentials less that
// maximum, go to the two columns of `normalizers`.
template <class T>
void softmax_rows(Matrix<T> x, Matrix<T> out, Matrix<T> normalizers, Team team) {
  constexpr int lanes = kLanes<T>;
  const Range mine = team.share(x.rows);
  for (Index i = mine.begin; i < mine.end; ++i) {
    const T* const from = x[i];
    T* const to = out[i];
    Vec<T> maxima = splat(from[0]);
    Index j = 0;
    for (; j + lanes <= x.cols; j += lanes) maxima = kLarger(maxima, load(from + j));
    T maximum = fold<T>(maxima, kLarger);
    for (; j < x.cols; ++j) maximum = kLarger(maximum, from[j]);
    for (j = 0; j < x.cols; j += lanes)
      store(to + j, exponential<T>(load(from + j, x.cols - j) - maximum), x.cols - j);
    const double total = combine_row(x.cols, 0, [=](Index k) { return to[k]; }, kSum);
    const T factor = 1 / total;
    for (j = 0; j < x.cols; ++j) to[j] *= factor;
    normalizers[i][0] = maximum, normalizers[i][1] = std::log(total);
  }
}

// The gradient of the logits, from that of the probabilities. `out` may be either input.
template <class T>
void softmax_gradient_rows(Matrix<T> gradient, Matrix<T> probabilities, Matrix<T> out, Team team) {
  const Range mine = team.share(out.rows);
  for (Index i = mine.begin; i < mine.end; ++i) {
    const T *const d = gradient[i], *const p = probabilities[i];
    const T mean = combine_row(out.cols, 0, [=](Index j) { return d[j] * p[j]; }, kSum);
    for (Index j = 0; j < out.cols; j += kLanes<T>) {
      const Index count = out.cols - j;
      store(out[i] + j, (load(d + j, count) - mean) * load(p + j, count), count);
    }
  }
}
