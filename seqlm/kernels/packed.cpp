// The entry points for a stored model's forward pass. Python checks every shape and index first.

#include <atomic>

#include "entry.h"
#include "packed_layers.h"

namespace {

using Reals = Matrix<REAL>;

std::atomic<int> callers;

// Calls `body` with the weights' format and the weights. Threads that call at the same time share
// the cores, as a team that lacks a core for each member mostly waits.
template <class Body>
int with_weights(int threads, const Array* arrays, Body body) {
  const auto weights = unpack<Packed<REAL>>(arrays);
  const int status = guarded(std::max(1, threads / ++callers), [&] {
    if (!weights.scales) return body(Floats<REAL>{}, weights);
    if constexpr (std::is_same_v<REAL, Bytes::T>) body(Bytes{}, unpack<Packed<Bytes::T>>(arrays));
  });
  --callers;
  return status;
}

}  // namespace

EXPORT seqlm_affine(int threads, const Array* weights, Array x, std::intptr_t function, Array out) {
  return with_weights(threads, weights, [&](auto format, auto w) {
    affine<decltype(format)>(w, Reals(x), Function(function), Reals(out));
  });
}

EXPORT seqlm_normalize(int threads, const Array* weights, Array x, Array out) {
  return with_weights(threads, weights, [&](auto format, auto w) {
    normalize<decltype(format)>(w, Reals(x), Reals(out));
  });
}

EXPORT seqlm_pick(int threads, const Array* weights, Array x, Array rows, Array cols, Array out) {
  return with_weights(threads, weights, [&](auto format, auto w) {
    pick<decltype(format)>(w, Reals(x), rows, cols, Reals(out));
  });
}

EXPORT seqlm_recur(int threads, const Array* weights, Array code, const Array* arrays) {
  const auto steps = unpack<Steps<REAL>>(arrays);
  return with_weights(threads, weights, [&](auto format, auto w) {
    with_cell(code, [&](auto cell) { recur<decltype(format)>(cell, w, steps); });
  });
}
