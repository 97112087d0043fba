// Dropout masks, with the numbers that splitmix.py gives.
#pragma once

#include "runtime.h"

using Word = std::uint64_t;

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
