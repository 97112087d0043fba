// One step of each cell, forward and backward, on one vector of units. cells.py has the equations.
#pragma once

#include "runtime.h"

// In the order of ACTIVATIONS in activations.py.
enum Function : Index { kTanh, kSigmoid, kHardSigmoid, kHardSigmoidSixth, kRelu, kLeakyRelu, kLinear };

// The slope of a hard sigmoid between its corners, and that of the later functions below zero.
constexpr double kSlopes[] = {0, 0, 0.2, 1.0 / 6, 0, 0.3, 1};

template <class T>
INLINE Vec<T> activate(Function function, Vec<T> x) {
  if (function == kTanh) return tanh<T>(x);
  if (function == kSigmoid) return sigmoid<T>(x);
  const Vec<T> line = x * T(kSlopes[function]), raised = line + T(0.5);
  if (function >= kRelu) return x > 0 ? x : line;
  return raised < 0 ? Vec<T>{} : raised > 1 ? splat(T(1)) : raised;
}

// The derivative of a function, where it gave `y`.
template <class T>
INLINE Vec<T> slope_at(Function function, Vec<T> y) {
  if (function == kTanh) return 1 - y * y;
  if (function == kSigmoid) return y * (1 - y);
  const Vec<T> slope = splat(T(kSlopes[function]));
  if (function >= kRelu) return y > 0 ? splat(T(1)) : slope;
  return y * (1 - y) > 0 ? slope : Vec<T>{};
}

// One vector of units at one position, as a cell sees it. `backward` puts gradients in the place of
// the gates, the state and the peepholes.
template <class T, int Gates>
struct Units {
  Vec<T> gates[Gates];  // in: the input's share of the pre-activations; out: the activations
  Vec<T> kept[2];       // what else the backward pass needs
  Vec<T> hidden, memory, memory_mask, peepholes[3];
};

// What a cell is like, unless it says otherwise.
struct PlainCell {
  static constexpr int kKept = 2;
  static constexpr bool kMemory = false;
  static constexpr bool kGatesRecurrence = false;  // so the two products' gradients differ
  static constexpr bool kResetsFirst = false;      // so the last gate's product has to wait
};

struct Rnn : PlainCell {
  static constexpr int kGates = 1, kKept = 0;
  Function activation;

  template <class T>
  INLINE void forward(Units<T, 1>& u, const Vec<T>* recurrent) const {
    u.hidden = u.gates[0] = activate<T>(activation, u.gates[0] + recurrent[0]);
  }

  template <class T>
  INLINE void backward(Units<T, 1>& u, Vec<T>*) const {
    u.gates[0] = u.hidden * slope_at<T>(activation, u.gates[0]);
    u.hidden = Vec<T>{};
  }
};

struct Lstm : PlainCell {
  static constexpr int kGates = 4;
  static constexpr bool kMemory = true;
  Function activation, gate, squash;
  enum Peepholes : Index { kNone, kInside, kOutside } peepholes;

  template <class T>
  INLINE void forward(Units<T, 4>& u, const Vec<T>* recurrent) const {
    auto& [i, f, o, g] = u.gates;
    auto& [previous, squashed] = u.kept;
    previous = u.memory;
    if (peepholes) i += u.peepholes[0] * previous, f += u.peepholes[1] * previous;
    i = activate<T>(gate, i + recurrent[0]);
    f = activate<T>(gate, f + recurrent[1]);
    g = activate<T>(activation, g + recurrent[3]);
    u.memory = f * previous + i * g * u.memory_mask;
    if (peepholes == kInside) o += u.peepholes[2] * u.memory;
    o = activate<T>(gate, o + recurrent[2]);
    squashed = activate<T>(squash, u.memory);
    u.hidden = (peepholes == kOutside ? o + u.peepholes[2] * u.memory : o) * squashed;
  }

  template <class T>
  INLINE void backward(Units<T, 4>& u, Vec<T>*) const {
    const auto [i, f, o, g] = u.gates;
    const auto [previous, squashed] = u.kept;
    auto& [d_i, d_f, d_o, d_g] = u.gates;
    auto& [peep_i, peep_f, peep_o] = u.peepholes;
    const Vec<T> written = g * u.memory_mask, memory = f * previous + i * written;
    const Vec<T> shown = peepholes == kOutside ? o + peep_o * memory : o;
    d_o = u.hidden * squashed * slope_at<T>(gate, o);
    const Vec<T> d_peep = peepholes == kOutside ? u.hidden * squashed : d_o;
    Vec<T> d_memory = u.memory + u.hidden * shown * slope_at<T>(squash, squashed);
    if (peepholes) d_memory += d_peep * peep_o;
    d_i = d_memory * written * slope_at<T>(gate, i);
    d_f = d_memory * previous * slope_at<T>(gate, f);
    d_g = d_memory * u.memory_mask * i * slope_at<T>(activation, g);
    u.hidden = Vec<T>{};
    u.memory = d_memory * f;
    if (!peepholes) return;
    u.memory += d_i * peep_i + d_f * peep_f;
    peep_i = d_i * previous, peep_f = d_f * previous, peep_o = d_peep * memory;
  }
};

struct Gru : PlainCell {
  static constexpr int kGates = 3;
  static constexpr bool kGatesRecurrence = true;
  Function activation, gate;

  template <class T>
  INLINE void forward(Units<T, 3>& u, const Vec<T>* recurrent) const {
    auto& [r, z, n] = u.gates;
    r = activate<T>(gate, r + recurrent[0]);
    z = activate<T>(gate, z + recurrent[1]);
    n = activate<T>(activation, n + r * recurrent[2]);
    u.kept[0] = n - u.hidden;
    u.kept[1] = recurrent[2];
    u.hidden += z * u.kept[0];
  }

  template <class T>
  INLINE void backward(Units<T, 3>& u, Vec<T>* recurrent) const {
    const auto [r, z, n] = u.gates;
    const auto [change, product] = u.kept;
    u.gates[2] = u.hidden * z * slope_at<T>(activation, n);
    recurrent[0] = u.gates[0] = u.gates[2] * product * slope_at<T>(gate, r);
    recurrent[1] = u.gates[1] = u.hidden * change * slope_at<T>(gate, z);
    recurrent[2] = u.gates[2] * r;
    u.hidden *= 1 - z;
  }
};

// A step is `reset`, the last gate's product with what that gives, and then `forward`.
struct GruResetBefore : PlainCell {
  static constexpr int kGates = 3;
  static constexpr bool kResetsFirst = true;
  Function activation, gate;

  template <class T>
  INLINE Vec<T> reset(Units<T, 3>& u, const Vec<T>* recurrent) const {
    for (int g = 0; g < 2; ++g) u.gates[g] = activate<T>(gate, u.gates[g] + recurrent[g]);
    return u.gates[0] * u.hidden;
  }

  template <class T>
  INLINE void forward(Units<T, 3>& u, const Vec<T>* recurrent) const {
    auto& [r, z, n] = u.gates;
    n = activate<T>(activation, n + recurrent[2]);
    u.kept[0] = n - u.hidden;
    u.kept[1] = u.hidden;
    u.hidden += z * u.kept[0];
  }

  // The reset gate's gradient is left to `backward_reset`.
  template <class T>
  INLINE void backward(Units<T, 3>& u, Vec<T>*) const {
    const auto [r, z, n] = u.gates;
    u.gates[0] = Vec<T>{};
    u.gates[1] = u.hidden * u.kept[0] * slope_at<T>(gate, z);
    u.gates[2] = u.hidden * z * slope_at<T>(activation, n);
    u.hidden *= 1 - z;
  }

  // From the gradient of what `reset` gave.
  template <class T>
  INLINE void backward_reset(Units<T, 3>& u, Vec<T> d_reset) const {
    const Vec<T> r = u.gates[0];
    u.gates[0] = d_reset * u.kept[1] * slope_at<T>(gate, r);
    u.hidden += d_reset * r;
  }
};

// Calls `body` with the cell that `Recurrence.code` describes.
template <class Body>
void with_cell(Matrix<Index> code, Body body) {
  const auto function = [=](int index) { return Function(code.data[1 + index]); };
  switch (code.data[0]) {  // in the order of KERNELS in cells.py
    case 0: return body(Rnn{{}, function(0)});
    case 1: return body(Lstm{{}, function(0), function(1), function(2), Lstm::Peepholes(code.data[4])});
    case 2: return body(Gru{{}, function(0), function(1)});
    case 3: return body(GruResetBefore{{}, function(0), function(1)});
  }
}
