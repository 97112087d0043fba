// A softmax layer with its cross-entropy and gradients.
//
// The classes are cut into slabs, which the threads share out. A slab's logits are exponentiated
// against the slab's own maximum while they are in the cache, so they cross memory only twice.
#pragma once

#include <cmath>
#include <limits>

#include "matmul.h"

template <class T>
struct SoftmaxProblem {
  Matrix<T> x, weights, bias;  // (rows, depth), (depth, classes) in either order, (1, classes)
  Matrix<Index> targets;       // (1, rows), or absent
  Matrix<T> scores;            // (1, rows): the targets' log-probabilities, or else the normalisers
  // These are absent unless the gradients of -sum(row_weights * scores) are wanted.
  Matrix<T> row_weights, d_x, d_weights, d_bias;
};

template <class T>
class Softmax : SoftmaxProblem<T> {
  using P = SoftmaxProblem<T>;
  using P::x, P::weights, P::bias, P::targets, P::scores;
  using P::row_weights, P::d_x, P::d_weights, P::d_bias;
  static constexpr int lanes = kLanes<T>;
  static constexpr T kLowest = std::numeric_limits<T>::lowest();
  static constexpr Index kSlabWidth = 256;

  const Index depth = weights.rows, classes = weights.cols;
  const int threads = threads_for(double(x.rows + 16) * depth * classes, 1 << 19);
  const Index width = std::min(kSlabWidth, std::max(block_width<T>(depth), 2 * kPanelWidth<T>));
  const Index slabs =
      std::min(round_up(divide_up(classes, width), threads), divide_up(classes, lanes));
  const Index chunk_rows = kPackedBytes / sizeof(T) / kSlabWidth / 2 * 2;
  const Index packed_size = std::max(Panels<T>::size(depth, width), Panels<T>::size(width, depth));
  const Index chunk_size =
      std::max(Panels<T>::size(chunk_rows, depth), Slivers<T>::size(depth, chunk_rows));
  const Index spare_size = Panels<T>::size(chunk_rows, width);
  Index block_rows;
  Matrix<T> exponentials, maxima, sums, chunks, partial_d_x;
  T *packed, *packed_x, *spare;

 public:
  // At most `budget` bytes of exponentials are held at once.
  Softmax(const P& problem, Index budget) : P(problem) {
    const Index most = std::clamp<Index>(budget / sizeof(T) / (slabs * (width + lanes)), 1, 2048);
    block_rows = divide_up(x.rows, divide_up(x.rows, most));
    Scratch scratch;
    packed = scratch.take<T>(threads * packed_size);
    chunks = scratch.matrix<T>(threads * chunk_rows, width);
    maxima = scratch.matrix<T>(slabs, block_rows);
    sums = scratch.matrix<T>(slabs, block_rows);
    if (!d_x) return;
    exponentials = scratch.matrix<T>(slabs * block_rows, width);
    partial_d_x = scratch.matrix<T>(threads * block_rows, depth);
    packed_x = scratch.take<T>(divide_up(block_rows, chunk_rows) * chunk_size);
    spare = scratch.take<T>(threads * spare_size);
  }

  void run() {
    for (Index first = 0; first < x.rows; first += block_rows) {
      const Range rows{first, std::min(x.rows, first + block_rows)};
      in_parallel(threads, [&](Team team) {
        const Range mine = team.share(slabs);
        for (Index slab = mine.begin; slab < mine.end; ++slab) exponentiate(rows, slab, team);
      });
      in_parallel(threads, [&](Team team) { normalise(rows, team); });
      if (!d_x) continue;
      in_parallel(threads, [&](Team team) {
        const Range mine = team.share(slabs);
        for (Index slab = mine.end - 1; slab >= mine.begin; --slab)  // the newest is still cached
          differentiate(rows, slab, team, slab == mine.end - 1);
      });
      in_parallel(threads, [&](Team team) { gather_d_x(rows, team); });
    }
  }

 private:
  // Whole panels multiply fastest, but few classes are shared out more evenly by the vector.
  Range columns(Index slab) const {
    const bool many = classes >= 2 * slabs * kPanelWidth<T>;
    return part(classes, slab, slabs, many ? kPanelWidth<T> : lanes);
  }
  Matrix<T> own(Matrix<T> all, Index owner, Index rows_each, Range rows) const {
    return all.row_range({owner * rows_each + rows.begin, owner * rows_each + rows.end});
  }
  Range chunk(Range rows, Index index) const {
    return part(rows.size(), index, divide_up(rows.size(), chunk_rows));
  }
  T* packed_chunk(Index index) const { return packed_x + index * chunk_size; }
  bool is_tied() const { return d_weights.col_stride != 1; }

  void exponentiate(Range rows, Index slab, Team team) {
    const Range cols = columns(slab);
    const Panels<T> panels = pack(weights.col_range(cols), packed + team.rank * packed_size);
    Matrix<T> start = bias.col_range(cols);
    start.row_stride = 0;
    for (Index first = 0; first < rows.size(); first += kFewRows) {
      const Range few{first, std::min(rows.size(), first + kFewRows)};
      const Matrix<T> logits = d_x ? own(exponentials, slab, block_rows, few)
                                   : own(chunks, team.rank, chunk_rows, {0, few.size()});
      multiply(x.row_range(rows).row_range(few), panels, start, logits);
      for (Index i = few.begin; i < few.end; ++i) {
        T* const row = logits[i - few.begin];
        const Index target = targets ? targets.data[rows.begin + i] - cols.begin : -1;
        if (0 <= target && target < cols.size()) scores.data[rows.begin + i] = row[target];
        std::fill(row + cols.size(), row + round_up(cols.size(), lanes), -INFINITY);
        Vec<T> largest = splat(kLowest);
        for (Index j = 0; j < cols.size(); j += lanes) largest = kLarger(load(row + j), largest);
        maxima[slab][i] = fold<T>(largest, kLarger);
      }
      for (Index i = few.begin; i < few.end; ++i) {
        T* const row = logits[i - few.begin];
        const T maximum = maxima[slab][i];
        Vec<T> sum{};
        for (Index j = 0; j < cols.size(); j += lanes) {
          const Vec<T> exponential = exp_of_negative<T>(load(row + j) - maximum);
          store(row + j, exponential);
          sum += exponential;
        }
        sums[slab][i] = fold<T>(sum, kSum);
      }
    }
  }

  // Gives the scores, and turns `maxima` into what scales each slab's exponentials to gradients.
  void normalise(Range rows, Team team) {
    const Range mine = team.share(rows.size(), lanes);
    for (Index i = mine.begin; i < mine.end; i += lanes) {
      const Index count = std::min<Index>(lanes, mine.end - i);
      Vec<T> largest = splat(kLowest), total{};
      for (Index s = 0; s < slabs; ++s) largest = kLarger(load(maxima[s] + i, count), largest);
      for (Index s = 0; s < slabs; ++s) {
        const Vec<T> scale = exp_of_negative<T>(load(maxima[s] + i, count) - largest);
        total += scale * load(sums[s] + i, count);
        store(maxima[s] + i, scale);
      }
      for (Index lane = 0; lane < count; ++lane) {
        T& score = scores.data[rows.begin + i + lane];
        const T log_total = std::log(total[lane]);
        score = targets ? score - largest[lane] - log_total : largest[lane] + log_total;
      }
      if (!d_x) continue;
      const Vec<T> factor = load(row_weights.data + rows.begin + i, count) / total;
      for (Index s = 0; s < slabs; ++s) store(maxima[s] + i, load(maxima[s] + i) * factor);
    }
    if (!d_x) return;
    const Range chunks_to_pack = team.share(divide_up(rows.size(), chunk_rows));
    for (Index index = chunks_to_pack.begin; index < chunks_to_pack.end; ++index) {
      const Matrix<T> inputs = x.row_range(rows).row_range(chunk(rows, index));
      if (is_tied()) pack(inputs, packed_chunk(index));
      else pack_slivers(inputs.transposed(), packed_chunk(index));
    }
  }

  void differentiate(Range rows, Index slab, Team team, bool first_slab) {
    const Range cols = columns(slab);
    const Panels<T> transposed =
        pack(weights.col_range(cols).transposed(), packed + team.rank * packed_size);
    for (Index index = 0; index * chunk_rows < rows.size(); ++index) {
      const Range some = chunk(rows, index);
      const bool first_rows = rows.begin + some.begin == 0;
      const Matrix<T> d_logits =
          own(chunks, team.rank, chunk_rows, {0, some.size()}).col_range({0, cols.size()});
      logit_gradients(rows, some, slab, d_logits, first_rows);

      const Matrix<T> d_rows = own(partial_d_x, team.rank, block_rows, some);
      multiply(d_logits, transposed, first_slab ? Matrix<T>{} : d_rows, d_rows);
      if (is_tied()) {
        const Matrix<T> out = d_weights.col_range(cols).transposed();
        multiply(d_logits.transposed(), Panels<T>::packed(packed_chunk(index), some.size(), depth),
                 first_rows ? Matrix<T>{} : out, out);
      } else {
        const Matrix<T> out = d_weights.col_range(cols);
        const Slivers<T> inputs{packed_chunk(index), depth, some.size()};
        multiply(inputs, as_panels(d_logits, spare + team.rank * spare_size),
                 first_rows ? Matrix<T>{} : out, out);
      }
    }
  }

  void logit_gradients(Range rows, Range some, Index slab, Matrix<T> d_logits, bool first_rows) {
    const Range cols = columns(slab);
    const Matrix<T> from = own(exponentials, slab, block_rows, some);
    alignas(kVectorBytes) T totals[kSlabWidth] = {};
    for (Index i = 0; i < some.size(); ++i) {
      const Index row = rows.begin + some.begin + i, target = targets.data[row] - cols.begin;
      const T scale = maxima[slab][some.begin + i];
      for (Index j = 0; j < cols.size(); j += lanes) {
        __builtin_prefetch(from[i + 4] + j);
        const Vec<T> gradient = load(from[i] + j) * scale;
        store(d_logits[i] + j, gradient);
        store(totals + j, load(totals + j) + gradient);
      }
      if (0 <= target && target < cols.size()) {
        d_logits[i][target] -= row_weights.data[row];
        totals[target] -= row_weights.data[row];
      }
    }
    T* const out = d_bias.data + cols.begin;
    for (Index j = 0; j < cols.size(); ++j) out[j] = first_rows ? totals[j] : out[j] + totals[j];
  }

  void gather_d_x(Range rows, Team team) {
    const Range mine = team.share(rows.size());
    for (Index i = mine.begin; i < mine.end; ++i)
      for (Index j = 0; j < depth; j += lanes) {
        Vec<T> sum{};
        for (int rank = 0; rank < team.size; ++rank)
          if (part(slabs, rank, team.size).size())
            sum += load(partial_d_x[rank * block_rows + i] + j, depth - j);
        store(d_x[rows.begin + i] + j, sum, depth - j);
      }
  }
};
