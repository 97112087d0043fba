// The entry points for a stored model's forward pass. Python checks every shape and index first.

#include <atomic>

#include "binding.h"
#include "packed_layers.h"

namespace {

using Reals = Matrix<REAL>;
using Indices = Matrix<Index>;
using Weights = Packed<REAL>;

// Threads that call at the same time share the cores, as a team that lacks a core for each member
// mostly waits.
class ShareCores {
  static inline std::atomic<int> callers;

 public:
  ShareCores() { thread_limit = std::max(1, thread_limit / ++callers); }
  ~ShareCores() { --callers; }
};

// Calls `body` with the format of the weights.
template <class Body>
void with_format(const Weights& w, Body body) {
  const ShareCores sharing;
  if (!w.scales) return body(Floats<REAL>{});
  if constexpr (std::is_same_v<REAL, Bytes::T>) body(Bytes{});
}

}  // namespace

KERNEL(affine, Weights w, Reals x, Index function, Reals out) {
  with_format(w, [&](auto format) { affine<decltype(format)>(w, x, Function(function), out); });
}

KERNEL(normalize, Weights w, Reals x, Reals out) {
  with_format(w, [&](auto format) { normalize<decltype(format)>(w, x, out); });
}

KERNEL(pick, Weights w, Reals x, Indices rows, Indices cols, Reals out) {
  with_format(w, [&](auto format) { pick<decltype(format)>(w, x, rows, cols, out); });
}

KERNEL(recur, Weights w, CellCode code, Steps<REAL> steps) {
  with_format(w, [&](auto format) {
    with_cell(code, [&](auto cell) { recur<decltype(format)>(cell, w, steps); });
  });
}
