// The time loop of a recurrent layer. Each thread owns a range of the units and keeps their weights
// in its cache, so the threads meet once a step.
//
// Padding is left out: arrays have a row for each real position, in order of time. `slots` gives a
// position's time * batch + row, and `starts` the first position of each step.
#pragma once

#include "matmul.h"

// One vector of units at one position, as a cell sees it.
template <class T, int Gates>
struct Units {
  Vec<T> gates[Gates];  // in: the input's share of the pre-activations; out: the activations
  Vec<T> kept[2];       // what else the backward pass needs
  Vec<T> hidden, memory;  // the state, or its gradient
  Vec<T> memory_mask;
};

struct Lstm {
  static constexpr int kGates = 4, kKept = 2;
  static constexpr bool kGatesRecurrence = false;

  template <class T>
  static INLINE void forward(Units<T, 4>& u, const Vec<T>* recurrent) {
    auto& [i, f, o, g] = u.gates;
    i = sigmoid<T>(i + recurrent[0]);
    f = sigmoid<T>(f + recurrent[1]);
    o = sigmoid<T>(o + recurrent[2]);
    g = tanh<T>(g + recurrent[3]);
    u.kept[0] = u.memory;
    u.memory = f * u.memory + i * g * u.memory_mask;
    u.kept[1] = tanh<T>(u.memory);
    u.hidden = o * u.kept[1];
  }

  template <class T>
  static INLINE void backward(Units<T, 4>& u, Vec<T>* recurrent) {
    const auto [i, f, o, g] = u.gates;
    const auto [previous, squashed] = u.kept;
    const Vec<T> memory = u.memory + u.hidden * o * (1 - squashed * squashed);
    const Vec<T> written = memory * u.memory_mask;
    recurrent[0] = u.gates[0] = written * g * i * (1 - i);
    recurrent[1] = u.gates[1] = memory * previous * f * (1 - f);
    recurrent[2] = u.gates[2] = u.hidden * squashed * o * (1 - o);
    recurrent[3] = u.gates[3] = written * i * (1 - g * g);
    u.memory = memory * f;
    u.hidden = Vec<T>{};
  }
};

struct Gru {
  static constexpr int kGates = 3, kKept = 2;
  static constexpr bool kGatesRecurrence = true;  // so the two products' gradients differ

  template <class T>
  static INLINE void forward(Units<T, 3>& u, const Vec<T>* recurrent) {
    auto& [r, z, n] = u.gates;
    r = sigmoid<T>(r + recurrent[0]);
    z = sigmoid<T>(z + recurrent[1]);
    n = tanh<T>(n + r * recurrent[2]);
    u.kept[0] = n - u.hidden;
    u.kept[1] = recurrent[2];
    u.hidden += z * u.kept[0];
  }

  template <class T>
  static INLINE void backward(Units<T, 3>& u, Vec<T>* recurrent) {
    const auto [r, z, n] = u.gates;
    const auto [change, product] = u.kept;
    u.gates[2] = u.hidden * z * (1 - n * n);
    recurrent[0] = u.gates[0] = u.gates[2] * product * r * (1 - r);
    recurrent[1] = u.gates[1] = u.hidden * change * z * (1 - z);
    recurrent[2] = u.gates[2] * r;
    u.hidden *= 1 - z;
  }
};

struct Rnn {
  static constexpr int kGates = 1, kKept = 0;
  static constexpr bool kGatesRecurrence = false;

  template <class T>
  static INLINE void forward(Units<T, 1>& u, const Vec<T>* recurrent) {
    u.hidden = u.gates[0] = tanh<T>(u.gates[0] + recurrent[0]);
  }

  template <class T>
  static INLINE void backward(Units<T, 1>& u, Vec<T>* recurrent) {
    recurrent[0] = u.gates[0] = u.hidden * (1 - u.gates[0] * u.gates[0]);
    u.hidden = Vec<T>{};
  }
};

template <class T>
struct Sequence {
  Matrix<Index> starts, slots;
  Matrix<T> weights;                   // (units, gates * units)
  Matrix<T> hidden_mask, memory_mask;  // (batch, units), or absent
  Matrix<T> gates, kept;               // (positions, gates * units), (positions, 2 * units)
  Matrix<T> hidden, memory;            // (batch, units): the state or its gradient, changed in place
  Matrix<T> outputs;                   // (time * batch, units): the outputs or their gradient

  Index steps() const { return starts.cols - 1; }
  Index units() const { return weights.rows; }
  Range positions(Index step) const { return {starts.data[step], starts.data[step + 1]}; }
  Index row(Index position) const { return slots.data[position] % hidden.rows; }
  int threads() const {
    const int useful = threads_for(double(hidden.rows + 4) * weights.rows * weights.cols, 1 << 16);
    return int(std::min<Index>(useful, divide_up(units(), kLanes<T>)));
  }
};

template <class T>
INLINE Vec<T> load_mask(Matrix<T> mask, Index row, Index unit, Index count) {
  return mask ? load(mask[row] + unit, count) : splat(T(1));
}

// Asks for one vector of units from each block of a row, ahead of its use.
template <class T>
INLINE void prefetch_units(const T* row, int blocks, Index units, Index unit) {
  for (int block = 0; block < blocks; ++block) __builtin_prefetch(row + block * units + unit, 1, 2);
}

// `fed` receives the masked hidden state that enters each position's recurrent product.
template <class Cell, class T>
void recur_forward(const Sequence<T> s, const Matrix<T> fed) {
  constexpr int gates = Cell::kGates, lanes = kLanes<T>;
  const Index units = s.units(), batch = s.hidden.rows;
  const int threads = s.threads();
  const Index width = gates * round_up(units, lanes);
  Scratch scratch;
  T* const packed = scratch.take<T>(units * (width + threads * kPanelWidth<T>));
  T* const products = scratch.take<T>(batch * (width + threads * lanes));

  in_parallel(threads, [=](Team team) {
    const Range owned = team.share(units, lanes);
    // The gates of a vector of units are packed side by side.
    const Index first = gates * owned.begin, cols = gates * round_up(owned.size(), lanes);
    const auto weights =
        Panels<T>::packed(packed + units * (first + team.rank * kPanelWidth<T>), units, cols);
    for (Index k = 0; k < units; ++k)
      for (Index unit = owned.begin, col = 0; unit < owned.end; unit += lanes)
        for (int g = 0; g < gates; ++g, col += lanes)
          store(weights.column(col) + k * weights.row_stride,
                load(s.weights[k] + g * units + unit, units - unit));
    const Matrix<T> product{products + batch * (first + team.rank * lanes), batch, cols,
                            cols + lanes, 1};

    for (Index step = 0; step < s.steps(); ++step) {
      const Range now = s.positions(step);
      for (Index p = now.begin; p < now.end; ++p)
        for (Index row = s.row(p), unit = owned.begin; unit < owned.end; unit += lanes) {
          const Index count = units - unit;
          const Vec<T> mask = load_mask(s.hidden_mask, row, unit, count);
          store(fed[p] + unit, load(s.hidden[row] + unit, count) * mask, count);
        }
      team.wait();
      multiply_few_rows(fed.row_range(now), weights, product);

      for (Index p = now.begin; p < now.end; ++p)
        for (Index row = s.row(p), unit = owned.begin; unit < owned.end; unit += lanes) {
          const Index count = units - unit;
          prefetch_units(s.gates[p + 2], gates, units, unit);
          Units<T, gates> u{};
          Vec<T> recurrent[gates];
          for (int g = 0; g < gates; ++g) {
            u.gates[g] = load(s.gates[p] + g * units + unit, count);
            recurrent[g] = load(product[p - now.begin] + (unit - owned.begin) * gates + g * lanes);
          }
          u.hidden = load(s.hidden[row] + unit, count);
          if (s.memory) u.memory = load(s.memory[row] + unit, count);
          u.memory_mask = load_mask(s.memory_mask, row, unit, count);
          Cell::template forward<T>(u, recurrent);
          for (int g = 0; g < gates; ++g) store(s.gates[p] + g * units + unit, u.gates[g], count);
          for (int k = 0; k < Cell::kKept; ++k) store(s.kept[p] + k * units + unit, u.kept[k], count);
          if (s.memory) store(s.memory[row] + unit, u.memory, count);
          store(s.hidden[row] + unit, u.hidden, count);
          store(s.outputs[s.slots.data[p]] + unit, u.hidden, count);
        }
    }
  });
}

// Gives the gradients of the input product and of the recurrent product, which are one array
// unless the cell gates its recurrence, and adds to the gradient of the bias.
template <class Cell, class T>
void recur_backward(const Sequence<T> s, const Matrix<T> d_input, const Matrix<T> d_recurrent,
                    const Matrix<T> d_bias) {
  constexpr int gates = Cell::kGates, lanes = kLanes<T>;
  const Index units = s.units(), batch = s.hidden.rows, depth = gates * units;
  const int threads = s.threads();
  Scratch scratch;
  T* const packed = scratch.take<T>(depth * (units + threads * kPanelWidth<T>));
  const Matrix<T> products = scratch.matrix<T>(batch, units);
  const Matrix<T> bias = scratch.matrix<T>(gates, units);

  in_parallel(threads, [=](Team team) {
    const Range owned = team.share(units, lanes);
    const auto weights = pack(s.weights.transposed().col_range(owned),
                              packed + depth * (owned.begin + team.rank * kPanelWidth<T>));
    for (int g = 0; g < gates; ++g)
      for (Index unit = owned.begin; unit < owned.end; unit += lanes)
        store(bias[g] + unit, load(d_bias[0] + g * units + unit, units - unit));

    for (Index step = s.steps() - 1; step >= 0; --step) {
      const Range now = s.positions(step);
      for (Index p = now.begin; p < now.end; ++p)
        for (Index row = s.row(p), unit = owned.begin; unit < owned.end; unit += lanes) {
          const Index count = units - unit;
          prefetch_units(s.gates[p + 2], gates, units, unit);
          prefetch_units(s.kept[p + 2], Cell::kKept, units, unit);
          Units<T, gates> u{};
          Vec<T> recurrent[gates];
          for (int g = 0; g < gates; ++g) u.gates[g] = load(s.gates[p] + g * units + unit, count);
          for (int k = 0; k < Cell::kKept; ++k) u.kept[k] = load(s.kept[p] + k * units + unit, count);
          u.hidden = load(s.hidden[row] + unit, count);
          if (s.outputs) u.hidden += load(s.outputs[s.slots.data[p]] + unit, count);
          if (s.memory) u.memory = load(s.memory[row] + unit, count);
          u.memory_mask = load_mask(s.memory_mask, row, unit, count);
          Cell::template backward<T>(u, recurrent);
          for (int g = 0; g < gates; ++g) {
            store(d_input[p] + g * units + unit, u.gates[g], count);
            if (Cell::kGatesRecurrence) store(d_recurrent[p] + g * units + unit, recurrent[g], count);
            store(bias[g] + unit, load(bias[g] + unit) + u.gates[g]);
          }
          if (s.memory) store(s.memory[row] + unit, u.memory, count);
          store(s.hidden[row] + unit, u.hidden, count);
        }
      team.wait();
      multiply_few_rows(d_recurrent.row_range(now), weights, products.col_range(owned));

      for (Index p = now.begin; p < now.end; ++p)
        for (Index row = s.row(p), unit = owned.begin; unit < owned.end; unit += lanes) {
          const Index count = units - unit;
          const Vec<T> mask = load_mask(s.hidden_mask, row, unit, count);
          const Vec<T> through = load(products[p - now.begin] + unit, count) * mask;
          store(s.hidden[row] + unit, load(s.hidden[row] + unit, count) + through, count);
        }
    }
    for (int g = 0; g < gates; ++g)
      for (Index unit = owned.begin; unit < owned.end; unit += lanes)
        store(d_bias[0] + g * units + unit, load(bias[g] + unit), units - unit);
  });
}
