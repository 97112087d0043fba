// What every kernel shares: matrix views and scratch memory.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <new>
#include <vector>

#include "simd.h"

constexpr Index divide_up(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_up(Index a, Index b) { return divide_up(a, b) * b; }

struct Range {
  Index begin, end;
  Index size() const { return end - begin; }
};

// Part `index` of [0, length), cut into `count` nearly equal parts at multiples of `grain`.
inline Range part(Index length, Index index, Index count, Index grain = 1) {
  const Index grains = divide_up(length, grain);
  return {std::min(length, grains * index / count * grain),
          std::min(length, grains * (index + 1) / count * grain)};
}

// A NumPy array of at most two axes. An absent one has no data.
template <class T>
struct Matrix {
  T* data;
  Index rows, cols, row_stride, col_stride;

  explicit operator bool() const { return data; }
  T* operator[](Index row) const { return data + row * row_stride; }
  Matrix transposed() const { return {data, cols, rows, col_stride, row_stride}; }
  Matrix row_range(Range r) const {
    return {data ? (*this)[r.begin] : data, r.size(), cols, row_stride, col_stride};
  }
  Matrix col_range(Range r) const { return transposed().row_range(r).transposed(); }
};

// Uninitialised memory for one call. The calling thread keeps it for its next one, as fresh pages
// are slow to touch.
class Scratch {
  struct Block {
    std::unique_ptr<void, void (*)(void*)> memory{nullptr, std::free};
    Index bytes = 0;
  };
  static constexpr Index kHugePage = 2 << 20;
  std::size_t used = 0;

 public:
  template <class T>
  T* take(Index count) {
    static_assert(std::is_trivial_v<T>);
    Block& block = next();
    const Index page = count * sizeof(T) < (64 << 10) ? 4096 : kHugePage;
    const Index bytes = round_up(std::max<Index>(count, 1) * sizeof(T), page);
    if (block.bytes < bytes) {
      block = Block();
      block.memory.reset(std::aligned_alloc(page, bytes));
      if (!block.memory) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
      // Small pages lie at random in the second-level cache, and so evict each other early.
      if (page == kHugePage) madvise(block.memory.get(), bytes, MADV_HUGEPAGE);
#endif
      block.bytes = bytes;
    }
    return static_cast<T*>(block.memory.get());
  }

  template <class T>
  Matrix<T> matrix(Index rows, Index cols) {
    // An odd number of vectors a row keeps a column from falling into one cache set.
    const Index stride = (divide_up(cols, kLanes<T>) | 1) * kLanes<T>;
    return {take<T>(rows * stride), rows, cols, stride, 1};
  }

 private:
  Block& next() {
    static thread_local std::vector<Block> blocks;
    if (used == blocks.size()) blocks.emplace_back();
    return blocks[used++];
  }
};
