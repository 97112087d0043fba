// The time loop of a recurrent layer. Each thread owns a range of the units and keeps their weights
// in its cache, so the threads meet once a step, or twice if the cell resets first.
//
// Padding is left out: arrays have a row for each real position, in order of time. `slots` gives a
// position's time * batch + row, and `starts` the first position of each step.
//
// A feed is the masked hidden state as it enters the recurrent product. Either all the gates share
// one, or each has its own. If dropout takes some units from every row of the one feed, `live` lists
// the others, and only they have a column in `fed` and a row in `weights`.
#pragma once

#include "cells.h"
#include "matmul.h"

template <class T>
struct Sequence {
  Matrix<Index> starts, slots, live;
  Matrix<T> weights, bias, peepholes;  // (units, gates * units), (1, gates * units), (3, units)
  Matrix<T> hidden_mask, memory_mask;  // (batch, feeds * units), (batch, units)
  Matrix<T> hidden_changes, memory_changes;  // (time * batch, units): zero where zoneout holds
  Matrix<T> gates, kept, fed;  // for each position, so many times the units: gates, 2 and feeds
  Matrix<T> hidden, memory;    // (batch, units): the state or its gradient, changed in place
  Matrix<T> outputs;           // (time * batch, units): the outputs or their gradient
};

// The products' gradients are one array, unless the cell gates its recurrence.
template <class T>
struct SequenceGradients {
  Matrix<T> d_input, d_recurrent;  // (positions, gates * units)
  Matrix<T> d_bias, d_peepholes;   // these are added to
};

// One vector of units at one position. Rows of arrays have a block of `units` for each gate or feed.
template <class T>
struct Spot {
  Index position, slot, row, unit, units;

  INLINE Vec<T> get(const T* from, int block = 0) const {
    return load(from + block * units + unit, units - unit);
  }
  INLINE void put(T* to, Vec<T> value, int block = 0) const {
    store(to + block * units + unit, value, units - unit);
  }
  INLINE Vec<T> mask(const Matrix<T>& masks, int block = 0) const {
    return masks ? get(masks[row], block) : splat(T(1));
  }
  INLINE void prefetch(const T* from, int blocks) const {
    for (int block = 0; block < blocks; ++block) __builtin_prefetch(from + block * units + unit, 1, 2);
  }
};

template <class Cell, class T>
class TimeLoop : Sequence<T> {
  using S = Sequence<T>;
  using S::starts, S::slots, S::live, S::weights, S::bias, S::peepholes, S::hidden_mask;
  using S::memory_mask, S::hidden_changes, S::memory_changes, S::gates, S::kept, S::fed, S::hidden;
  using S::memory, S::outputs;
  static constexpr int kGates = Cell::kGates, lanes = kLanes<T>;

  const Cell cell;
  const Index units = hidden.cols, batch = hidden.rows, steps = starts.cols - 1;
  const Index fed_units = weights.rows;
  const int feeds = fed.cols / fed_units, gates_fed = kGates / feeds;
  const int early_feeds = feeds - Cell::kResetsFirst;  // those that a step has from its start
  const int threads = std::min<Index>(
      threads_for(double(batch + 4) * weights.rows * weights.cols, 1 << 16), divide_up(units, lanes));

 public:
  TimeLoop(const S& sequence, Cell cell) : S(sequence), cell(cell) {}

  void forward() const {
    Scratch scratch;
    const Index width = gates_fed * round_up(units, lanes) + threads * kPanelWidth<T>;
    T* const packed = scratch.take<T>(feeds * Panels<T>::size(units, width));
    const Matrix<T> products = scratch.matrix<T>(batch, kGates * round_up(units, lanes) + threads * lanes);

    in_lockstep(threads, [&](Lockstep team) {
      const Range owned = team.share(units, lanes);
      const Index span = round_up(owned.size(), lanes);  // of one gate, in `panels` and `product`
      const Matrix<T> product = products.col_range({kGates * owned.begin + team.rank * lanes, products.cols});
      Panels<T> panels[kGates];
      for (int f = 0; f < feeds; ++f) {
        T* const all = packed + f * Panels<T>::size(units, width);
        panels[f] = own_panels(all, fed_units, gates_fed * owned.begin, gates_fed * span, team);
      }
      for (int g = 0; g < kGates; ++g)
        pack_into(weights.col_range(block(g)).col_range(owned), panels[g / gates_fed],
                  g % gates_fed * span);

      for (Index step = 0; step < steps; ++step) {
        const Range now = positions(step);
        const auto multiply_feeds = [&](int first, int last) {
          team.wait();
          for (int f = first; f < last; ++f)
            multiply_few_rows(fed.row_range(now).col_range({f * fed_units, (f + 1) * fed_units}),
                              panels[f], product.col_range({f * span, kGates * span}), step % 2);
        };
        const auto read = [&](Spot<T> at, Vec<T>* recurrent) __attribute__((always_inline)) {
          Units<T, kGates> u = read_units(at);
          for (int g = 0; g < kGates; ++g) {
            recurrent[g] = load(product[at.position - now.begin] + g * span + at.unit - owned.begin);
            if (bias) recurrent[g] += at.get(bias[0], g);
          }
          return u;
        };
        if (live)
          each_live(now, among_live(owned), [&](Spot<T> at, Index place) {
            fed[at.position][place] = hidden[at.row][at.unit] * hidden_mask[at.row][at.unit];
          });
        else
          for (int f = 0; f < early_feeds; ++f)
            each(now, owned, [&](Spot<T> at) { feed(at, at.get(hidden[at.row]), f); });
        multiply_feeds(0, early_feeds);
        if constexpr (Cell::kResetsFirst) {
          each(now, owned, [&](Spot<T> at) {
            Vec<T> recurrent[kGates];
            Units<T, kGates> u = read(at, recurrent);
            feed(at, cell.template reset<T>(u, recurrent), early_feeds);
            for (int g = 0; g < early_feeds; ++g) at.put(gates[at.position], u.gates[g], g);
          });
          multiply_feeds(early_feeds, feeds);
        }
        each(now, owned, [&](Spot<T> at) {
          Vec<T> recurrent[kGates];
          Units<T, kGates> u = read(at, recurrent);
          at.prefetch(kept[at.position + 2], Cell::kKept);
          at.prefetch(outputs[at.slot + 2], 1);
          cell.template forward<T>(u, recurrent);
          for (int g = 0; g < kGates; ++g) at.put(gates[at.position], u.gates[g], g);
          for (int k = 0; k < Cell::kKept; ++k) at.put(kept[at.position], u.kept[k], k);
          at.put(outputs[at.slot], u.hidden);
          advance(at, hidden, u.hidden, hidden_changes);
          if (Cell::kMemory) advance(at, memory, u.memory, memory_changes);
        });
      }
    });
  }

  void backward(const SequenceGradients<T> d) const {
    Scratch scratch;
    const Index depth = gates_fed * units, width = units + threads * kPanelWidth<T>;
    T* const packed = scratch.take<T>(feeds * Panels<T>::size(depth, width));
    const Matrix<T> product = scratch.matrix<T>(batch, units);
    const Matrix<T> sums = scratch.matrix<T>(kGates + 3, units);  // for the bias and the peepholes

    in_lockstep(threads, [&](Lockstep team) {
      const Range owned = team.share(units, lanes), owned_rows = among_live(owned);
      Panels<T> panels[kGates];
      const auto columns = [=](int f) { return Range{f * depth, (f + 1) * depth}; };
      for (int f = 0; f < feeds; ++f) {
        T* const all = packed + f * Panels<T>::size(depth, width);
        panels[f] = own_panels(all, depth, owned.begin, owned_rows.size(), team);
        pack_into(weights.col_range(columns(f)).transposed().col_range(owned_rows), panels[f], 0);
      }
      for (Index row = 0; row < sums.rows; ++row)
        std::fill_n(sums[row] + owned.begin, round_up(owned.size(), lanes), 0);
      const auto add = [=](Spot<T> at, int row, Vec<T> term) {
        store(sums[row] + at.unit, load(sums[row] + at.unit) + term);
      };

      for (Index step = steps - 1; step >= 0; --step) {
        const Range now = positions(step);
        const auto multiply_back = [&](int f) {
          multiply_few_rows(d.d_recurrent.row_range(now).col_range(columns(f)), panels[f],
                            product.col_range(owned), step % 2);
        };
        // Calls `body` with the gradient of the hidden state that entered a feed.
        const auto through_feed = [&](int f, auto body) {
          multiply_back(f);
          each(now, owned, [&](Spot<T> at) {
            body(at, at.get(product[at.position - now.begin]) * at.mask(hidden_mask, f));
          });
        };
        each(now, owned, [&](Spot<T> at) {
          at.prefetch(kept[at.position + 2], Cell::kKept);
          at.prefetch(d.d_input[at.position + 2], kGates);
          if (outputs) at.prefetch(outputs[at.slot + 2], 1);
          Units<T, kGates> u = read_units(at);
          for (int k = 0; k < Cell::kKept; ++k) u.kept[k] = at.get(kept[at.position], k);
          const Vec<T> held_hidden = split_off_held(at, u.hidden, hidden_changes);
          const Vec<T> held_memory = split_off_held(at, u.memory, memory_changes);
          if (outputs) u.hidden += at.get(outputs[at.slot]);
          Vec<T> recurrent[kGates];
          cell.template backward<T>(u, recurrent);
          for (int g = 0; g < kGates; ++g) {
            at.put(d.d_input[at.position], u.gates[g], g);
            if (Cell::kGatesRecurrence) at.put(d.d_recurrent[at.position], recurrent[g], g);
            add(at, g, u.gates[g]);
          }
          if (Cell::kMemory && peepholes)
            for (int k = 0; k < 3; ++k) add(at, kGates + k, u.peepholes[k]);
          at.put(hidden[at.row], u.hidden + held_hidden);
          if (Cell::kMemory) at.put(memory[at.row], u.memory + held_memory);
        });
        team.wait();
        if constexpr (Cell::kResetsFirst) {
          through_feed(early_feeds, [&](Spot<T> at, Vec<T> d_reset) {
            Units<T, kGates> u = read_units(at);
            u.kept[1] = at.get(kept[at.position], 1);
            cell.template backward_reset<T>(u, d_reset);
            at.put(d.d_input[at.position], u.gates[0]);
            add(at, 0, u.gates[0]);
            at.put(hidden[at.row], u.hidden);
          });
          team.wait();
        }
        if (live) {
          multiply_back(0);
          each_live(now, owned_rows, [&](Spot<T> at, Index place) {
            const T d_fed = product[at.position - now.begin][owned.begin + place - owned_rows.begin];
            hidden[at.row][at.unit] += d_fed * hidden_mask[at.row][at.unit];
          });
          continue;
        }
        for (int f = 0; f < early_feeds; ++f)
          through_feed(f, [&](Spot<T> at, Vec<T> d_hidden) {
            at.put(hidden[at.row], at.get(hidden[at.row]) + d_hidden);
          });
      }
      for (Index unit = owned.begin; unit < owned.end; ++unit) {
        for (int g = 0; g < kGates; ++g) d.d_bias[0][g * units + unit] += sums[g][unit];
        for (int k = 0; k < peepholes.rows; ++k) d.d_peepholes[k][unit] += sums[kGates + k][unit];
      }
    });
  }

 private:
  Range positions(Index step) const { return {starts.data[step], starts.data[step + 1]}; }
  Range block(int index) const { return {index * units, (index + 1) * units}; }

  // A thread's columns of a matrix in `all`, which has room for every thread's last panel.
  static Panels<T> own_panels(T* all, Index depth, Index first, Index cols, Team team) {
    const Index column_size = Panels<T>::size(depth, 1) / kPanelWidth<T>;
    return Panels<T>::packed(all + (first + team.rank * kPanelWidth<T>) * column_size, depth, cols);
  }

  template <class Body>
  __attribute__((flatten)) void each(Range now, Range owned, Body body) const {
    for (Index position = now.begin; position < now.end; ++position) {
      const Index slot = slots.data[position], row = slot % batch;
      for (Index unit = owned.begin; unit < owned.end; unit += lanes)
        body(Spot<T>{position, slot, row, unit, units});
    }
  }

  // The places in `live` of those in a range of the units.
  Range among_live(Range some) const {
    const auto place = [this](Index unit) {
      return std::lower_bound(live.data, live.data + live.cols, unit) - live.data;
    };
    return live ? Range{place(some.begin), place(some.end)} : some;
  }

  // Like `each`, but for single units, which `places` picks from `live`.
  template <class Body>
  __attribute__((flatten)) void each_live(Range now, Range places, Body body) const {
    for (Index position = now.begin; position < now.end; ++position) {
      const Index slot = slots.data[position], row = slot % batch;
      for (Index place = places.begin; place < places.end; ++place)
        body(Spot<T>{position, slot, row, live.data[place], units}, place);
    }
  }

  INLINE Units<T, kGates> read_units(Spot<T> at) const {
    Units<T, kGates> u{};
    at.prefetch(gates[at.position + 2], kGates);
    for (int g = 0; g < kGates; ++g) u.gates[g] = at.get(gates[at.position], g);
    u.hidden = at.get(hidden[at.row]);
    if (!Cell::kMemory) return u;
    u.memory = at.get(memory[at.row]);
    u.memory_mask = at.mask(memory_mask);
    if (peepholes)
      for (int k = 0; k < 3; ++k) u.peepholes[k] = at.get(peepholes[k]);
    return u;
  }

  INLINE void feed(Spot<T> at, Vec<T> value, int f) const {
    at.prefetch(fed[at.position + 4] + f * units, 1);
    at.put(fed[at.position], value * at.mask(hidden_mask, f), f);
  }

  static INLINE void advance(Spot<T> at, const Matrix<T>& state, Vec<T> next,
                             const Matrix<T>& changes) {
    if (changes) next = at.get(changes[at.slot]) != 0 ? next : at.get(state[at.row]);
    at.put(state[at.row], next);
  }

  // Takes out of a state's gradient the units that zoneout held, as those go past the cell.
  static INLINE Vec<T> split_off_held(Spot<T> at, Vec<T>& gradient, const Matrix<T>& changes) {
    if (!changes) return Vec<T>{};
    const auto changed = at.get(changes[at.slot]) != 0;
    const Vec<T> held = changed ? Vec<T>{} : gradient;
    gradient = changed ? gradient : Vec<T>{};
    return held;
  }
};
