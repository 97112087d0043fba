// What every kernel shares: matrix views, threads and scratch memory.
#pragma once

#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <new>
#include <vector>

#ifdef _OPENMP
#include <omp.h>
#endif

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

// Denormal numbers take a hundred times longer, and decaying gradients are full of them.
class FlushDenormals {
#if defined(__SSE__)
  const unsigned saved = _mm_getcsr();

 public:
  FlushDenormals() { _mm_setcsr(saved | 0x8040); }
  ~FlushDenormals() { _mm_setcsr(saved); }
#endif
};

inline thread_local int thread_limit = 1 << 30;

// How many threads to give `work` operations, if each is to have at least `share` of them.
inline int threads_for(double work, double share) {
#ifdef _OPENMP
  return int(std::clamp<double>(work / share, 1, std::min(thread_limit, omp_get_max_threads())));
#else
  return 1;
#endif
}

struct Team {
  int rank, size;
  Range share(Index length, Index grain = 1) const { return part(length, rank, size, grain); }
  void wait() const {
    if (size > 1) {
#pragma omp barrier
    }
  }
};

// Under OMP_PROC_BIND, OpenMP binds the calling thread for good. All the threads of a server, and
// the processes that they start, would end up on the first core.
class KeepAffinity {
#if defined(_OPENMP) && defined(CPU_SETSIZE)
  cpu_set_t saved;
  const bool bound = omp_get_proc_bind() && !sched_getaffinity(0, sizeof saved, &saved);

 public:
  ~KeepAffinity() {
    if (bound) sched_setaffinity(0, sizeof saved, &saved);
  }
#endif
};

// Runs `body` once on each of at most `threads` threads.
template <class Body>
void in_parallel(int threads, Body body) {
  [[maybe_unused]] KeepAffinity keep;
#pragma omp parallel num_threads(threads) if (threads > 1)
  {
    [[maybe_unused]] const FlushDenormals flush;
#ifdef _OPENMP
    body(Team{omp_get_thread_num(), omp_get_num_threads()});
#else
    body(Team{0, 1});
#endif
  }
}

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
