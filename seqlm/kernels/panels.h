// Products on one thread. The right factor is packed into panels that stay in the second-level cache,
// and a tile of the result stays in registers while the left factor is broadcast against them.
#pragma once

#include <array>

#include "team.h"

constexpr int kTileRows = 6, kTileVectors = kRegisters / 8;
template <class T>
constexpr Index kPanelWidth = kTileVectors * kLanes<T>;
constexpr Index kPackedBytes = kVectorBytes == 64 ? 384 << 10 : 224 << 10;
constexpr Index kMaxDepth = 384, kFewRows = 4 * kTileRows;

// A matrix as panels of kPanelWidth columns. Rows are readable up to a whole number of vectors.
template <class T>
struct Panels {
  T* data;
  Index depth, cols, row_stride, panel_stride;

  static Index size(Index depth, Index cols) { return depth * round_up(cols, kPanelWidth<T>); }
  static Panels packed(T* memory, Index depth, Index cols) {
    return {memory, depth, cols, kPanelWidth<T>, depth * kPanelWidth<T>};
  }
  T* column(Index col) const {
    return data + col / kPanelWidth<T> * panel_stride + col % kPanelWidth<T>;
  }
};

// Copies a matrix that is at most one vector wide into a panel, and pads it with zeros.
template <class T>
void pack_strip(Matrix<T> from, T* to) {
  constexpr int lanes = kLanes<T>;
  Index k = 0;
  if (from.col_stride == 1)
    for (; k < from.rows; ++k) store(to + k * kPanelWidth<T>, load(from[k], from.cols));
  if (from.row_stride == 1 && from.cols == lanes)
    for (; k + lanes <= from.rows; k += lanes) {
      Vec<T> square[lanes];
#pragma GCC unroll 16
      for (int j = 0; j < lanes; ++j) {
        __builtin_prefetch(from.data + k + (j + lanes) * from.col_stride);
        square[j] = load(from.data + k + j * from.col_stride);
      }
      transpose<T>(square);
#pragma GCC unroll 16
      for (int j = 0; j < lanes; ++j) store(to + (k + j) * kPanelWidth<T>, square[j]);
    }
  for (; k < from.rows; ++k) {
    store(to + k * kPanelWidth<T>, Vec<T>{});
    for (Index j = 0; j < from.cols; ++j) to[k * kPanelWidth<T> + j] = from[k][j * from.col_stride];
  }
}

// Copies a matrix into the columns of `to` from `first` on, which is a whole number of vectors.
template <class T>
void pack_into(Matrix<T> from, Panels<T> to, Index first) {
  if (from.col_stride == 1) {
    for (Index k = 0; k < from.rows; ++k)
      for (Index j = 0; j < from.cols; j += kLanes<T>) {
        __builtin_prefetch(from[k + 6] + j);
        store(to.column(first + j) + k * to.row_stride, load(from[k] + j, from.cols - j));
      }
  } else {
    for (Index j = 0; j < from.cols; j += kLanes<T>)
      pack_strip(from.col_range({j, std::min(from.cols, j + kLanes<T>)}), to.column(first + j));
  }
}

template <class T>
Panels<T> pack(Matrix<T> from, T* memory) {
  const auto to = Panels<T>::packed(memory, from.rows, from.cols);
  pack_into(from, to, 0);
  return to;
}

// A matrix that is in the cache already, and is used once, needs no packing.
template <class T>
Panels<T> as_panels(Matrix<T> padded, T*) {
  return {padded.data, padded.rows, padded.cols, padded.row_stride, kPanelWidth<T>};
}

// out = start + a * b, for one tile. `start` may be absent.
template <class T>
struct Tile {
  const T *a, *b, *start;
  T* out;
  Index a_stride, b_stride, start_stride, out_stride, depth, cols;
  // Memory to fetch meanwhile, for a later tile: one line for each step of the depth.
  const char* upcoming;
  Index upcoming_stride;
};

// With `Packed`, `a` has its kTileRows rows side by side. Otherwise they are `a_stride` apart.
template <class T, bool Packed, int Rows, int Vectors>
void multiply_tile(const Tile<T>& tile) {
  constexpr int lanes = kLanes<T>;
  Vec<T> sums[Rows][Vectors];
#pragma GCC unroll 6
  for (int i = 0; i < Rows; ++i)
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      __builtin_prefetch(tile.out + i * tile.out_stride + v * lanes, 1, 2);
      sums[i][v] = Vec<T>{};
    }
  const T *a = tile.a, *b = tile.b;
  const char* upcoming = tile.upcoming;
  const Index row_stride = Packed ? 1 : tile.a_stride, col_stride = Packed ? kTileRows : 1;
  const Index b_stride = tile.b_stride, upcoming_stride = tile.upcoming_stride;
#pragma GCC unroll 2
  for (Index k = tile.depth; k > 0; --k, a += col_stride, b += b_stride) {
    __builtin_prefetch(upcoming, 0, 2);
    upcoming += upcoming_stride;
    Vec<T> row[Vectors];
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) row[v] = load(b + v * lanes);
#pragma GCC unroll 6
    for (int i = 0; i < Rows; ++i) {
      const Vec<T> factor = splat(a[i * row_stride]);
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) sums[i][v] += factor * row[v];
    }
  }
  const T* const start = tile.start;
  T* const out = tile.out;
  const Index start_stride = tile.start_stride, out_stride = tile.out_stride;
  const Index last = tile.cols - (Vectors - 1) * lanes;
#pragma GCC unroll 6
  for (int i = 0; i < Rows; ++i)
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      const Index count = v + 1 < Vectors ? lanes : last;
      if (start) sums[i][v] += load(start + i * start_stride + v * lanes, count);
      store(out + i * out_stride + v * lanes, sums[i][v], count);
    }
}

template <class T, bool Packed, int... Shape>
constexpr auto tile_functions(std::integer_sequence<int, Shape...>) {
  return std::array{multiply_tile<T, Packed, Shape / kTileVectors + 1, Shape % kTileVectors + 1>...};
}

// The tile of `rows`, which begin at `a`, and of the panel that begins at `col`.
template <bool Packed, class T>
INLINE void multiply_at(Range rows, Index col, const T* a, Index a_stride, Panels<T> b,
                        Matrix<T> start, Matrix<T> out, const void* upcoming, Index upcoming_bytes) {
  static constexpr auto functions =
      tile_functions<T, Packed>(std::make_integer_sequence<int, kTileRows * kTileVectors>{});
  const Index cols = std::min(kPanelWidth<T>, b.cols - col);
  functions[(rows.size() - 1) * kTileVectors + (cols - 1) / kLanes<T>](
      {a, b.column(col), start ? start[rows.begin] + col : nullptr, out[rows.begin] + col, a_stride,
       b.row_stride, start.row_stride, out.row_stride, b.depth, cols,
       static_cast<const char*>(upcoming), upcoming_bytes});
}

// A matrix as slivers of kTileRows rows, which lie side by side in each column.
template <class T>
struct Slivers {
  T* data;
  Index rows, depth;

  static Index size(Index rows, Index depth) { return round_up(rows, kTileRows) * depth; }
  T* row(Index first) const { return data + first * depth; }
};

// `from` is transposed. Read in place, it would take a cache line at each step of a tile.
template <class T>
Slivers<T> pack_slivers(Matrix<T> from, T* memory) {
  const Slivers<T> to{memory, from.rows, from.cols};
  for (Index k = 0; k < from.cols; ++k) {
    const T* const column = from.data + k * from.col_stride;
    Index i = 0;
    for (; i + kTileRows <= from.rows; i += kTileRows)
      std::memcpy(to.row(i) + k * kTileRows, column + i, kTileRows * sizeof(T));
    for (Index j = 0; i + j < from.rows; ++j) to.row(i)[k * kTileRows + j] = column[i + j];
  }
  return to;
}

// out = start + a * b on one thread. Meanwhile each sliver fetches the next or, if there is an
// `upcoming` matrix, its share of that.
template <class T>
void multiply(Slivers<T> a, Panels<T> b, Matrix<T> start, Matrix<T> out, Matrix<T> upcoming = {}) {
  const Index step = (upcoming ? upcoming.col_stride : kTileRows) * sizeof(T);
  for (Index first = 0; first < a.rows; first += kTileRows) {
    const Range rows{first, std::min(a.rows, first + kTileRows)};
    const T* const next = upcoming ? upcoming[rows.end] : a.row(rows.end);
    for (Index col = 0; col < b.cols; col += kPanelWidth<T>)
      multiply_at<true>(rows, col, a.row(first), 1, b, start, out, next, col ? 0 : step);
  }
}

// `multiply` for a transposed `a` of at most kMaxDepth columns, a few slivers at a time.
template <class T>
void multiply_transposed(Matrix<T> a, Panels<T> b, Matrix<T> start, Matrix<T> out) {
  constexpr Index most = 4 * kTileRows;
  alignas(64) T memory[most * kMaxDepth];
  for (Index first = 0; first < a.rows; first += most) {
    const Range rows{first, std::min(a.rows, first + most)};
    multiply(pack_slivers(a.row_range(rows), memory), b, start.row_range(rows), out.row_range(rows),
             a.row_range({rows.end, a.rows}));
  }
}

// out = start + a * b on one thread, where `b` is in the cache and `a` is read once.
template <class T>
void multiply(Matrix<T> a, Panels<T> b, Matrix<T> start, Matrix<T> out) {
  if (a.col_stride != 1) return multiply_transposed(a, b, start, out);
  const Index slivers = divide_up(a.rows, kTileRows);
  for (Index sliver = 0; sliver < slivers; ++sliver) {
    const Range rows = part(a.rows, sliver, slivers);
    for (Index col = 0, panel = 0; col < b.cols; col += kPanelWidth<T>, ++panel)
      multiply_at<false>(rows, col, a[rows.begin], a.row_stride, b, start, out,
                         a[rows.end + std::min<Index>(panel, kTileRows - 1)], sizeof(T));
  }
}

// out = a * b on one thread, where `a` is in the cache and the packed `b` is read once. If `b` is
// too large for the cache, reading it `backwards` every other time finds the last part still there.
template <class T>
void multiply_few_rows(Matrix<T> a, Panels<T> b, Matrix<T> out, bool backwards = false) {
  const Index slivers = divide_up(a.rows, kTileRows), panels = divide_up(b.cols, kPanelWidth<T>);
  if (slivers == 0) return;
  const Index step = std::min<Index>(64, divide_up(kPanelWidth<T> * sizeof(T), slivers));
  const auto column = [=](Index index) {
    return (backwards ? panels - 1 - index : index) * kPanelWidth<T>;
  };
  for (Index panel = 0; panel < panels; ++panel) {
    const T* const next = b.column(column(std::min(panel + 1, panels - 1)));
    for (Index sliver = 0; sliver < slivers; ++sliver) {
      const Range rows = part(a.rows, sliver, slivers);
      multiply_at<false>(rows, column(panel), a[rows.begin], a.row_stride, b, {}, out,
                         reinterpret_cast<const char*>(next) + sliver * step * b.depth, step);
    }
  }
}

// The columns of a block of `depth` rows that fits the cache when packed.
template <class T>
Index block_width(Index depth) {
  const Index panels = kPackedBytes / sizeof(T) / kPanelWidth<T> / std::max<Index>(depth, 1);
  return std::max<Index>(panels, 1) * kPanelWidth<T>;
}
