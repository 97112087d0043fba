// The functions of panels.h, for float factors that are rounded to bfloat16 as they are packed.
//
// A word holds two neighbours along the depth, and a square is 16 by 16 words, as AMX takes them.
// In a left factor's square a line is a row, and in a right factor's it is a step of the depth.
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include "team.h"

constexpr int kSide = 16, kSquareDepth = 2 * kSide, kSquare = kSide * kSide;
constexpr int kTileRows = 2 * kSide;
template <class T>
constexpr Index kPanelWidth = 2 * kSide;
constexpr Index kPackedBytes = 512 << 10, kMaxDepth = 1024, kFewRows = kTileRows;

// The words for `count` rows or columns. A band of 16 has its squares in the order of the depth.
constexpr Index words_for(Index count, Index depth) {
  return round_up(count, kTileRows) * round_up(depth, kSquareDepth) / 2;
}

template <class T>
struct Panels {
  T* data;
  Index depth, cols;

  static Index size(Index depth, Index cols) { return words_for(cols, depth); }
  static Panels packed(T* memory, Index depth, Index cols) { return {memory, depth, cols}; }
  T* column(Index col) const { return data + col * round_up(depth, kSquareDepth) / 2; }
};

template <class T>
struct Slivers {
  T* data;
  Index rows, depth;

  static Index size(Index rows, Index depth) { return words_for(rows, depth); }
};

// The square of `from`, which is (count, depth), that begins at (first, k). Zeros pad it.
template <bool LinesAreRows>
INLINE void pack_square(Matrix<float> from, Index first, Index k, float* to) {
  const Index count = from.rows - first, depth = from.cols - k;
  const float* const corner = from[first] + k * from.col_stride;
  const auto fetch = [](const float* at, Index length) {
    return length > 0 ? (__m512)load(at, length) : __m512{};
  };
  const bool along_depth = from.col_stride == 1;
  Vec<float> lines[kSide];
  if (along_depth) {
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) {
      const float* const row = corner + i * from.row_stride;
      const Index length = i < count ? depth : 0;
      lines[i] = (Vec<float>)_mm512_cvtne2ps_pbh(fetch(row + kSide, length - kSide), fetch(row, length));
    }
  } else {
    const __m512i paired = _mm512_set_epi16(31, 15, 30, 14, 29, 13, 28, 12, 27, 11, 26, 10, 25, 9, 24, 8,
                                            23, 7, 22, 6, 21, 5, 20, 4, 19, 3, 18, 2, 17, 1, 16, 0);
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) {
      const float* const even = corner + 2 * i * from.col_stride;
      const auto both = _mm512_cvtne2ps_pbh(fetch(even + from.col_stride, 2 * i + 1 < depth ? count : 0),
                                            fetch(even, 2 * i < depth ? count : 0));
      lines[i] = (Vec<float>)_mm512_permutexvar_epi16(paired, (__m512i)both);
    }
  }
  if (along_depth != LinesAreRows) transpose<float>(lines);
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) store(to + i * kSide, lines[i]);
}

// Goes through `from` in the order of its memory.
template <bool LinesAreRows>
void pack_squares(Matrix<float> from, float* to) {
  const Index bands = divide_up(from.rows, kSide), steps = divide_up(from.cols, kSquareDepth);
  const auto one = [=](Index band, Index step) {
    pack_square<LinesAreRows>(from, band * kSide, step * kSquareDepth, to + (band * steps + step) * kSquare);
  };
  if (from.col_stride == 1) {
    for (Index band = 0; band < bands; ++band)
      for (Index step = 0; step < steps; ++step) one(band, step);
  } else {
    for (Index step = 0; step < steps; ++step)
      for (Index band = 0; band < bands; ++band) one(band, step);
  }
}

inline void pack_into(Matrix<float> from, Panels<float> to, Index first) {
  pack_squares<false>(from.transposed(), to.column(first));
}

inline Panels<float> pack(Matrix<float> from, float* memory) {
  pack_squares<false>(from.transposed(), memory);
  return {memory, from.rows, from.cols};
}

inline Panels<float> as_panels(Matrix<float> padded, float* spare) { return pack(padded, spare); }

inline Slivers<float> pack_slivers(Matrix<float> from, float* memory) {
  pack_squares<true>(from, memory);
  return {memory, from.rows, from.cols};
}

// Up to two bands of each factor, and room for their product.
struct Block {
  const float *a, *b;
  Index steps, rows, cols;
  float* sums;
  Index stride;
};

inline void multiply_by_vectors(const Block& block) {
  constexpr int kRows = 8;
  const Index band = block.steps * kSquare, second = block.cols > kSide ? band : 0;
  for (Index first = 0; first < block.rows; first += kRows) {
    __m512 sums[kRows][2] = {};
    const float* const a = block.a + first / kSide * band + first % kSide * kSide;
    for (Index at = 0; at < band; at += kSquare)
      for (int k = 0; k < kSide; ++k) {
        const float* const b = block.b + at + k * kSide;
        const __m512bh left = (__m512bh)load(b), right = (__m512bh)load(b + second);
#pragma GCC unroll 8
        for (int i = 0; i < kRows; ++i) {
          const __m512bh factor = (__m512bh)_mm512_set1_ps(a[at + i * kSide + k]);
          sums[i][0] = _mm512_dpbf16_ps(sums[i][0], factor, left);
          sums[i][1] = _mm512_dpbf16_ps(sums[i][1], factor, right);
        }
      }
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) std::memcpy(block.sums + (first + i) * block.stride, sums[i], sizeof sums[i]);
  }
}

#ifdef __AMX_BF16__
// Linux must allow the process to use the tiles, and some virtual machines do not.
inline const bool has_tiles = !syscall(SYS_arch_prctl, 0x1023, 18);

// Other libraries in the process give the tiles other shapes, so each product sets its own.
struct Tiles {
  Tiles() {
    alignas(64) static constexpr struct {
      std::uint8_t palette[16] = {1};
      std::uint16_t bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
      std::uint8_t lines[16] = {16, 16, 16, 16, 16, 16, 16, 16};
    } shapes;
    if (has_tiles) _tile_loadconfig(&shapes);
  }
  ~Tiles() {
    if (has_tiles) _tile_release();
  }

  void multiply(const Block& block) const {
    if (!has_tiles) return multiply_by_vectors(block);
    const Index band = block.steps * kSquare, bytes = block.stride * sizeof(float);
    const Index lower = block.rows > kSide ? band : 0, right = block.cols > kSide ? band : 0;
    asm volatile("" ::: "memory");  // GCC does not know that tiles are loaded from memory
    _tile_zero(0);
    _tile_zero(1);
    _tile_zero(2);
    _tile_zero(3);
    for (Index at = 0; at < band; at += kSquare) {
      _tile_loadd(4, block.a + at, 64);
      _tile_stream_loadd(6, block.b + at, 64);
      _tile_dpbf16ps(0, 4, 6);
      _tile_stream_loadd(7, block.b + at + right, 64);
      _tile_dpbf16ps(1, 4, 7);
      _tile_loadd(5, block.a + at + lower, 64);
      _tile_dpbf16ps(2, 5, 6);
      _tile_dpbf16ps(3, 5, 7);
    }
    _tile_stored(0, block.sums, bytes);
    _tile_stored(1, block.sums + kSide, bytes);
    _tile_stored(2, block.sums + kSide * block.stride, bytes);
    _tile_stored(3, block.sums + kSide * block.stride + kSide, bytes);
  }
};
#else
struct Tiles {
  void multiply(const Block& block) const { multiply_by_vectors(block); }
};
#endif

// out = start + a * b, for at most kTileRows rows. Sums are written out one block late, so that
// this overlaps the next block's product.
inline void multiply_sliver(const Tiles& tiles, const float* a, Index rows, Panels<float> b,
                            Matrix<float> start, Matrix<float> out) {
  constexpr Index width = kPanelWidth<float>;
  alignas(64) float sums[2][kTileRows][width];
  const Index steps = divide_up(b.depth, kSquareDepth), panels = divide_up(b.cols, width);
  for (Index panel = 0; panel <= panels; ++panel) {
    if (const Index col = panel * width; panel < panels)
      tiles.multiply({a, b.column(col), steps, rows, b.cols - col, sums[panel % 2][0], width});
    const Index done = (panel - 1) * width;
    for (Index i = 0; panel && i < rows; ++i)
      for (Index j = done; j < std::min(b.cols, done + width); j += kSide) {
        __builtin_prefetch(out[i] + j + width, 1);
        Vec<float> sum = load(sums[1 - panel % 2][i] + j - done);
        if (start) sum += load(start[i] + j, b.cols - j);
        store(out[i] + j, sum, b.cols - j);
      }
  }
}

// out = start + a * b on one thread.
inline void multiply(Slivers<float> a, Panels<float> b, Matrix<float> start, Matrix<float> out) {
  const Tiles tiles;
  for (Index first = 0; first < a.rows; first += kTileRows) {
    const Range rows{first, std::min(a.rows, first + kTileRows)};
    multiply_sliver(tiles, a.data + words_for(first, a.depth), rows.size(), b, start.row_range(rows),
                    out.row_range(rows));
  }
}

inline void multiply(Matrix<float> a, Panels<float> b, Matrix<float> start, Matrix<float> out) {
  const Index most = a.col_stride == 1 ? kTileRows : 4 * kTileRows;
  static thread_local std::vector<Vec<float>> memory;
  memory.resize(std::max<Index>(memory.size(), words_for(most, a.cols) / kSide));
  const Tiles tiles;
  for (Index top = 0; top < a.rows; top += most) {
    const Range some{top, std::min(a.rows, top + most)};
    const float* const packed = pack_slivers(a.row_range(some), reinterpret_cast<float*>(memory.data())).data;
    for (Index first = top; first < some.end; first += kTileRows) {
      const Range rows{first, std::min(some.end, first + kTileRows)};
      multiply_sliver(tiles, packed + words_for(first - top, a.cols), rows.size(), b,
                      start.row_range(rows), out.row_range(rows));
    }
  }
}

inline void multiply_few_rows(Matrix<float> a, Panels<float> b, Matrix<float> out, bool) {
  multiply(a, b, {}, out);
}

template <class T>
Index block_width(Index depth) {
  const Index panels = kPackedBytes / sizeof(T) / std::max<Index>(Panels<T>::size(depth, 1), 1);
  return std::max<Index>(panels, 1) * kPanelWidth<T>;
}
