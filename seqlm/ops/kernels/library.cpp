// The entry points that native.py calls. The library is built once for each float type, REAL.
// Python checks every shape and index first. A function returns 1 if it ran out of memory.

#include "matmul.h"
#include "program.h"
#include "recurrent.h"
#include "softmax.h"

#define EXPORT extern "C" __attribute__((visibility("default"))) int

namespace {

using Reals = Matrix<REAL>;
using Indices = Matrix<Index>;

template <class Body>
int guarded(Index threads, Body body) {
  thread_limit = int(threads);
  try {
    body();
    return 0;
  } catch (const std::bad_alloc&) {
    return 1;
  }
}

template <class Body>
void with_cell(Reals weights, Body body) {
  const Index gates = weights.cols / weights.rows;
  gates == Lstm::kGates ? body(Lstm{}) : gates == Gru::kGates ? body(Gru{}) : body(Rnn{});
}

}  // namespace

EXPORT seqlm_matmul(Index threads, Reals a, Reals b, Reals start, Reals out) {
  return guarded(threads, [&] { matmul(a, b, start, out); });
}

EXPORT seqlm_recur_forward(Index threads, const Sequence<REAL>& sequence, Reals fed) {
  return guarded(threads, [&] {
    with_cell(sequence.weights, [&](auto cell) { recur_forward<decltype(cell)>(sequence, fed); });
  });
}

EXPORT seqlm_recur_backward(Index threads, const Sequence<REAL>& sequence, Reals d_input,
                            Reals d_recurrent, Reals d_bias) {
  return guarded(threads, [&] {
    with_cell(sequence.weights, [&](auto cell) {
      recur_backward<decltype(cell)>(sequence, d_input, d_recurrent, d_bias);
    });
  });
}

EXPORT seqlm_softmax(Index threads, const SoftmaxProblem<REAL>& problem, Index budget) {
  return guarded(threads, [&] { Softmax<REAL>(problem, budget).run(); });
}

EXPORT seqlm_run_program(Index threads, Indices code, Indices results, Reals scalars, Indices rows,
                         const Reals* arrays, Index array_count, Matrix<double> squares) {
  return guarded(threads, [&] {
    Program<REAL>{code, results, scalars, rows, arrays, array_count}.run(squares.data);
  });
}

// Adds each row of `values` to the row of `out` that `rows` names.
EXPORT seqlm_add_rows(Index, Reals values, Indices rows, Reals out) {
  for (Index i = 0; i < values.rows; ++i)
    for (Index j = 0; j < values.cols; ++j) out[rows.data[i]][j] += values[i][j];
  return 0;
}
