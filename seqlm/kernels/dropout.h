// Dropout and zoneout, outside the time loop: drawing a mask, skipping the columns that it drops,
// and holding outputs.
#pragma once

#include "team.h"

using Word = std::uint64_t;

// The numbers that splitmix.py gives.
INLINE Word mix(Word key, Word index) {
  Word bits = key + (index + 1) * 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

// `words` has the stream, seed, counter, first row, stride between rows, and the least bits that
// keep an element. `out` has `batch` rows for each step, and `positions` as many, or one.
template <class T>
void draw_mask(const Word* words, Index batch, Matrix<Index> positions, T scale, Matrix<T> out) {
  const Word call = mix(mix(words[0], words[1]), words[2]), least = words[5];
  in_parallel(threads_for(double(out.rows) * out.cols, 1 << 15), [=](Team team) {
    const Range mine = team.share(out.rows);
    const Index cols = out.cols;
    for (Index i = mine.begin; i < mine.end; ++i) {
      const Word key = mix(call, words[3] + words[4] * (i % batch));
      const Index* const places = positions[positions.rows == out.rows ? i : i / batch];
      T* const row = out[i];
      for (Index j = 0; j < cols; ++j) row[j] = mix(key, places[j]) >= least ? scale : 0;
    }
  });
}

// `narrow` becomes the `chosen` columns of `wide`. With `Spread`, `wide` becomes them among zeros.
// The two matrices have the same order in memory.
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

// Zoneout of a layer's outputs, which nothing feeds back, so it needs no place in the time loop.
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
