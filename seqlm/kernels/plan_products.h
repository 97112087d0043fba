// A plan's products. Each function does one thread's share.
#pragma once

#include "matmul.h"

template <class T>
void product(Matrix<T> a, Matrix<T> b, Matrix<T> out, T* memory, Team team) {
  [[maybe_unused]] const FlushDenormals flush;
  const int bands = column_bands<T>(out.rows, out.cols, team.size);
  const Range rows = part(out.rows, team.rank / bands, team.size / bands);
  const Range cols = part(out.cols, team.rank % bands, bands, kLanes<T>);
  multiply_in_blocks<T>(a.row_range(rows), b.col_range(cols), {},
                        out.row_range(rows).col_range(cols), memory);
}

template <class T>
void pack_weights(Matrix<T> weights, T* packed, Team team) {
  const Range cols = team.share(weights.cols, kPanelWidth<T>);
  pack(weights.col_range(cols), packed + cols.begin * weights.rows);
}

// out = a * b for one row. Several panels at a time keep enough sums apart to hide their latency.
template <class T>
void multiply_row(const T* a, Panels<T> b, T* out, bool backwards) {
  constexpr Index vectors = 8, width = vectors * kLanes<T>;
  const Index groups = b.cols / width, rest = b.cols % width;
  for (Index group = 0; group < groups; ++group) {
    const Index col = (backwards ? groups - 1 - group : group) * width;
    const T* from = b.column(col);
    Vec<T> sums[vectors] = {};
    for (Index k = 0; k < b.depth; ++k, from += kPanelWidth<T>)
#pragma GCC unroll 8
      for (Index v = 0; v < vectors; ++v)
        sums[v] += a[k] * load(from + v / kTileVectors * b.panel_stride + v % kTileVectors * kLanes<T>);
    for (Index v = 0; v < vectors; ++v) store(out + col + v * kLanes<T>, sums[v]);
  }
  multiply_few_rows<T>({const_cast<T*>(a), 1, b.depth, 0, 1},
                       Panels<T>::packed(b.column(b.cols - rest), b.depth, rest),
                       {out + b.cols - rest, 1, rest, 0, 1});
}

template <class T>
void product_with_weights(Matrix<T> a, T* packed, Matrix<T> out, bool backwards, Team team) {
  [[maybe_unused]] const FlushDenormals flush;
  const Range cols = team.share(out.cols, kPanelWidth<T>);
  const auto panels = Panels<T>::packed(packed + cols.begin * a.cols, a.cols, cols.size());
  if (a.rows == 1) return multiply_row(a.data, panels, out.data + cols.begin, backwards);
  multiply_few_rows(a, panels, out.col_range(cols), backwards);
}
