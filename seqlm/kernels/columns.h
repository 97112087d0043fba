// Copies some columns of a matrix side by side, and back. The two matrices are in the same order.
#pragma once

#include "runtime.h"

// `narrow` becomes the `chosen` columns of `wide`. With `Spread`, `wide` becomes them among zeros.
template <bool Spread, class T>
void copy_columns(Matrix<T> wide, Matrix<Index> chosen, Matrix<T> narrow) {
  const Index *const first = chosen.data, *const last = first + chosen.cols;
  in_parallel(threads_for(double(wide.rows) * wide.cols, 1 << 15), [&](Team team) {
    if (wide.col_stride == 1) {
      const Range rows = team.share(wide.rows);
      for (Index i = rows.begin; i < rows.end; ++i) {
        T *const all = wide[i], *const some = narrow[i];
        if (Spread) std::fill_n(all, wide.cols, 0);
        for (Index j = 0; j < chosen.cols; ++j)
          Spread ? all[first[j]] = some[j] : some[j] = all[first[j]];
      }
      return;
    }
    const Range cols = team.share(wide.cols);
    const Index* next = std::lower_bound(first, last, cols.begin);
    for (Index j = cols.begin; j < cols.end; ++j) {
      T* const all = wide.transposed()[j];
      if (next != last && *next == j) {
        T* const some = narrow.transposed()[next++ - first];
        std::copy_n(Spread ? some : all, wide.rows, Spread ? all : some);
      } else if (Spread) {
        std::fill_n(all, wide.rows, 0);
      }
    }
  });
}
