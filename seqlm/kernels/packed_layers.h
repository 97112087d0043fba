// The forward pass of each kind of layer, over packed weights. strips.py says what each gives.
#pragma once

#include <cmath>
#include <limits>

#include "cells.h"
#include "packed.h"

// Few rows take as long as several, because the weights have to be fetched.
template <class T>
int threads_for_product(const Packed<T>& w, Index rows, double share) {
  return threads_for(double(rows + 8) * w.strips.rows * w.strips.cols, share);
}

// Shares out x * w among a team, as blocks of rows by slabs of up to `slab_strips`. A thread that
// gets few rows gets the same slabs at each call, and so may find them in its cache.
template <class Format, class T, class Work>
void for_each_slab(const Block<Format>& block, const Packed<T>& w, Matrix<T> x, Index slab_strips,
                   Team team, Work work) {
  const Index blocks = divide_up(x.rows, block.capacity(w));
  const Index slabs = divide_up(w.strips.rows, slab_strips);
  const Range mine = team.share(blocks * slabs);
  for (Index task = mine.begin; task < mine.end; ++task) {
    const Range rows = part(x.rows, task / slabs, blocks);
    const Index slab = task % slabs;
    if (task == mine.begin || slab == 0)
      for (Index i = 0; i < rows.size(); ++i) block.put(i, x[rows.begin + i]);
    work(rows, slab, part(w.strips.rows, slab, slabs, kPanel));
  }
}

template <class Format, class T>
void affine(const Packed<T> w, const Matrix<T> x, Function function, const Matrix<T> out) {
  const int threads = threads_for_product(w, x.rows, 1 << 20);
  Scratch scratch;
  const auto memory = Block<Format>::memory(scratch, w, threads);
  in_parallel(threads, [&](Team team) {
    const Block<Format> block(w, x.cols, memory, team);
    for_each_slab(block, w, x, kPanel, team, [&](Range rows, Index, Range strips) {
      const Index first = strips.begin * kStripWidth<T>;
      const Index cols = std::min(out.cols, strips.end * kStripWidth<T>) - first;
      block.multiply(rows.size(), strips, strips.end, [&](Index i, const T* results) {
        for (Index j = 0; j < cols; j += kLanes<T>)
          store(out[rows.begin + i] + first + j, activate<T>(function, load(results + j)), cols - j);
      });
    });
  });
}

// The sum of the exponentials of many numbers is `sum * exp(largest)`, in each lane.
template <class Format>
struct Exponentials {
  using T = typename Format::T;
  Vec<T> largest, sum;

  static Exponentials none() { return {splat(std::numeric_limits<T>::lowest()), Vec<T>{}}; }

  INLINE void add(const T* values, Index count) {
    Vec<T> top = largest;
    for (Index j = 0; j < count; j += kLanes<T>) top = kLarger(load(values + j), top);
    Vec<T> total = sum * Format::exp(largest - top);
    for (Index j = 0; j < count; j += kLanes<T>) total += Format::exp(load(values + j) - top);
    largest = top, sum = total;
  }

  INLINE T logarithm() const {
    const T top = fold<T>(largest, kLarger);
    return top + std::log(fold<T>(sum * Format::exp(largest - top), kSum));
  }
};

// No logit leaves the first-level cache.
template <class Format, class T>
void normalize(const Packed<T> w, const Matrix<T> x, const Matrix<T> out) {
  constexpr Index slab_strips = 8 * kPanel, most_rows = 2304;
  const int threads = threads_for_product(w, x.rows, 1 << 21);
  const Index slabs = divide_up(w.strips.rows, slab_strips), capacity = Block<Format>::capacity(w);
  Scratch scratch;
  const auto memory = Block<Format>::memory(scratch, w, threads);
  const auto running = scratch.take<Exponentials<Format>>(threads * capacity);
  const auto by_slab = scratch.matrix<T>(slabs, std::min(x.rows, most_rows));
  in_lockstep(threads, [&](Lockstep team) {
    const Block<Format> block(w, x.cols, memory, team);
    Exponentials<Format>* const totals = running + team.rank * capacity;
    const auto total_slab = [&](Range rows, Index slab, Range strips) {
      std::fill_n(totals, rows.size(), Exponentials<Format>::none());
      for (Index strip = strips.begin; strip < strips.end; strip += kPanel) {
        const Range panel{strip, std::min(strips.end, strip + kPanel)};
        block.multiply(rows.size(), panel, panel.end, [&](Index i, const T* logits) {
          constexpr Index whole = kPanel * kStripWidth<T>;  // a constant count is unrolled
          if (panel.size() == kPanel) totals[i].add(logits, whole);
          else totals[i].add(logits, panel.size() * kStripWidth<T>);
        });
      }
      for (Index i = 0; i < rows.size(); ++i) by_slab[slab][rows.begin + i] = totals[i].logarithm();
    };
    for (Index first = 0; first < x.rows; first += most_rows) {
      const Matrix<T> some = x.row_range({first, std::min(x.rows, first + most_rows)});
      if (first) team.wait();
      for_each_slab(block, w, some, slab_strips, team, total_slab);
      team.wait();
      const Range mine = team.share(some.rows, kLanes<T>);
      for (Index i = mine.begin; i < mine.end; i += kLanes<T>) {
        auto total = Exponentials<Format>::none();
        for (Index slab = 0; slab < slabs; ++slab) total.add(by_slab[slab] + i, 1);
        for (Index lane = 0; lane < std::min<Index>(kLanes<T>, mine.end - i); ++lane)
          out.data[first + i + lane] = total.largest[lane] + std::log(total.sum[lane]);
      }
    }
  });
}

// Neighbouring pairs whose columns lie in one strip are multiplied together.
template <class Format, class T>
void pick(const Packed<T> w, const Matrix<T> x, const Matrix<Index> rows, const Matrix<Index> cols,
          const Matrix<T> out) {
  const int threads = threads_for(double(rows.cols) * w.strips.cols, 1 << 16);
  Scratch scratch;
  const auto memory = Block<Format>::memory(scratch, w, threads);
  in_parallel(threads, [&](Team team) {
    const Block<Format> block(w, x.cols, memory, team);
    const Range mine = team.share(rows.cols);
    const auto strip_of = [&](Index pair) { return cols.data[pair] / kStripWidth<T>; };
    for (Index first = mine.begin, end = first; first < mine.end; first = end) {
      const Index strip = strip_of(first), last = std::min(mine.end, first + block.capacity(w));
      for (; end < last && strip_of(end) == strip; ++end) block.put(end - first, x[rows.data[end]]);
      const Index upcoming = end < mine.end ? strip_of(end) : strip;
      block.multiply(end - first, {strip, strip + 1}, upcoming, [&](Index i, const T* results) {
        out.data[first + i] = results[cols.data[first + i] % kStripWidth<T>];
      });
    }
  });
}

// A recurrent layer over a batch. The columns of `direct`, like the strips of the weights, go gate
// by gate for one strip's units, and then on to the next units.
template <class T>
struct Steps {
  Matrix<bool> mask;         // (time, batch)
  Matrix<T> direct;          // (time * batch, columns): the input's share, which may be overwritten
  Matrix<T> peepholes;       // (3, units), or absent
  Matrix<T> hidden, memory;  // (batch, units), changed in place
  Matrix<T> outputs;         // (time * batch, units)
};

// Each thread owns some of the units and keeps their weights in its cache.
template <class Format, class Cell, class T>
void recur(const Cell cell, const Packed<T> w, const Steps<T> s) {
  constexpr int gates = Cell::kGates, width = kStripWidth<T>;
  const Index batch = s.hidden.rows, units = s.hidden.cols, groups = w.strips.rows / gates;
  const int threads = std::min<Index>(threads_for_product(w, batch, 1 << 19), groups);
  Scratch scratch;
  const auto memory = Block<Format>::memory(scratch, w, threads);
  const auto resets = scratch.matrix<T>(Cell::kResetsFirst ? batch : 0, units);
  const auto active_rows = scratch.matrix<Index>(threads, batch);
  const auto latest_rows = scratch.take<const T*>(threads * (batch + kLine));

  in_lockstep(threads, [&](Lockstep team) {
    const Block<Format> block(w, units, memory, team);
    const Range mine = team.share(groups);
    const Range owned{mine.begin * width, std::min(units, mine.end * width)};
    // A step's hidden state goes to the outputs, while other threads still read the one before.
    const T** const latest = latest_rows + team.rank * (batch + kLine);
    for (Index row = 0; row < batch; ++row) latest[row] = s.hidden[row];
    Index* const active = active_rows[team.rank];

    for (Index step = 0; step < s.mask.rows; ++step) {
      const Matrix<T> direct = s.direct.row_range({step * batch, (step + 1) * batch});
      const Matrix<T> outputs = s.outputs.row_range({step * batch, (step + 1) * batch});
      Index count = 0;
      for (Index row = 0; row < batch; ++row)
        if (s.mask[step][row]) active[count++] = row;
        else std::fill_n(outputs[row] + owned.begin, owned.size(), T(0));

      // Multiplies each row's `source` by the weights of the `some` gates, and calls `finish` on
      // each vector of units.
      const auto pass = [&](auto source, Range some, auto finish) {
        for (Index first = 0; first < count; first += block.capacity(w)) {
          const Index rows = std::min(count - first, block.capacity(w));
          for (Index i = 0; i < rows; ++i) block.put(i, source(active[first + i]));
          // Weights that overflow the cache are partly still there if they are read to and fro.
          const Index onward = step % 2 ? -1 : 1, start = step % 2 ? mine.end - 1 : mine.begin;
          for (Index done = 0; done < mine.size(); ++done) {
            const Index group = start + onward * done;
            const Range strips{group * gates + some.begin, group * gates + some.end};
            const Index upcoming = strips.begin + (rows > 1 && done + 1 < mine.size()) * onward * gates;
            block.multiply(rows, strips, upcoming, [&](Index i, const T* products) {
              const Index row = active[first + i];
              for (Index j = 0, unit = group * width; j < width && unit < units;
                   j += kLanes<T>, unit += kLanes<T>) {
                T* const given = direct[row] + group * gates * width + j;
                Units<T, gates> u{};
                Vec<T> recurrent[gates] = {};
                for (int g = 0; g < gates; ++g) {
                  __builtin_prefetch(given + (onward * gates + g) * width);
                  u.gates[g] = load(given + g * width);
                  if (some.begin <= g && g < some.end)
                    recurrent[g] = load(products + (g - some.begin) * width + j);
                }
                u.hidden = load(latest[row] + unit, units - unit);
                finish(u, recurrent, row, unit, given);
              }
            });
          }
        }
      };
      const auto previous = [&](Index row) { return latest[row]; };
      const auto advance = [&](Units<T, gates>& u, Vec<T>* recurrent, Index row, Index unit, T*) {
        const Index left = units - unit;
        if (Cell::kMemory) u.memory = load(s.memory[row] + unit, left);
        for (int g = 0; s.peepholes && g < 3; ++g) u.peepholes[g] = load(s.peepholes[g] + unit, left);
        u.memory_mask = splat(T(1));
        cell.template forward<T>(u, recurrent);
        if (Cell::kMemory) store(s.memory[row] + unit, u.memory, left);
        store(outputs[row] + unit, u.hidden, left);
      };
      if constexpr (Cell::kResetsFirst) {
        pass(previous, {0, gates - 1}, [&](auto& u, auto recurrent, Index row, Index unit, T* given) {
          store(resets[row] + unit, cell.template reset<T>(u, recurrent));
          for (int g = 0; g < gates - 1; ++g) store(given + g * width, u.gates[g]);
        });
        team.wait();
        pass([&](Index row) { return resets[row]; }, {gates - 1, gates}, advance);
      } else {
        pass(previous, {0, gates}, advance);
      }
      for (Index i = 0; i < count; ++i) latest[active[i]] = outputs[active[i]];
      team.wait();
    }
    for (Index row = 0; row < batch; ++row)
      std::memmove(s.hidden[row] + owned.begin, latest[row] + owned.begin, owned.size() * sizeof(T));
  });
}
