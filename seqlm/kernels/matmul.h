// Matrix products of any size, in blocks that fit the cache and on all the threads.
#pragma once

#ifdef BFLOAT16_PRODUCTS
#include "panels_bfloat16.h"
#else
#include "panels.h"
#endif

// out = start + a * b on one thread, with kPackedBytes of `memory` to pack into.
template <class T>
void multiply_in_blocks(Matrix<T> a, Matrix<T> b, Matrix<T> start, Matrix<T> out, T* memory) {
  const Index layers = std::max<Index>(1, divide_up(b.rows, kMaxDepth));
  const Index blocks = divide_up(b.cols, block_width<T>(divide_up(b.rows, layers)));
  for (Index block = 0; block < blocks; ++block) {
    const Range cols = part(b.cols, block, blocks, kPanelWidth<T>);
    for (Index layer = 0; layer < layers; ++layer) {
      const Range depth = part(b.rows, layer, layers);
      multiply(a.col_range(depth), pack(b.row_range(depth).col_range(cols), memory),
               (layer ? out : start).col_range(cols), out.col_range(cols));
    }
  }
}

// The number of bands of columns that shares a product out best. Threads in one band each pack it.
template <class T>
int column_bands(Index rows, Index cols, int threads) {
  constexpr Index packing_cost = 40;  // in rows
  int best = 1;
  Index least = INT64_MAX;
  for (int bands = 1; bands <= threads; ++bands) {
    const Index vectors = divide_up(divide_up(cols, kLanes<T>), bands);
    const Index cost = (divide_up(rows, threads / bands) + packing_cost) * (vectors + 1);
    if (threads % bands == 0 && cost < least) least = cost, best = bands;
  }
  return best;
}

// out = start + a * b. `start` is absent, has the shape of `out`, or is one row.
template <class T>
void matmul(Matrix<T> a, Matrix<T> b, Matrix<T> start, Matrix<T> out) {
  constexpr Index packed_size = kPackedBytes / sizeof(T);
  if (start.rows == 1) start.row_stride = 0;
  const int threads = threads_for(double(a.rows + 16) * b.rows * b.cols, 1 << 19);
  T* const memory = Scratch().take<T>(threads * packed_size);
  in_parallel(threads, [&](Team team) {
    const int bands = column_bands<T>(out.rows, out.cols, team.size);
    const Range rows = part(out.rows, team.rank / bands, team.size / bands);
    const Range cols = part(out.cols, team.rank % bands, bands, kLanes<T>);
    multiply_in_blocks(a.row_range(rows), b.col_range(cols), start.row_range(rows).col_range(cols),
                       out.row_range(rows).col_range(cols), memory + team.rank * packed_size);
  });
}
