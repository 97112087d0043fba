// The entry points that native.py calls. The library is built once for each float type, REAL.
// Python checks every shape and index first. A function returns 1 if it ran out of memory.

#include "arguments.h"
#include "matmul.h"
#include "program.h"
#include "recurrent.h"
#include "softmax.h"

#define EXPORT extern "C" __attribute__((visibility("default"))) int

namespace {

using Reals = Matrix<REAL>;

template <class Body>
int guarded(int threads, Body body) {
  thread_limit = threads;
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

// Adds each row of `values` to the row of `out` that `rows` names.
void add_rows(Reals values, Matrix<Index> rows, Reals out) {
  for (Index i = 0; i < values.rows; ++i)
    for (Index j = 0; j < values.cols; ++j) out[rows.data[i]][j] += values[i][j];
}

}  // namespace

EXPORT seqlm_matmul(int threads, Array a, Array b, Array start, Array out) {
  return guarded(threads, [&] { matmul<REAL>(a, b, start, out); });
}

EXPORT seqlm_recur_forward(int threads, const Array* arrays, Array fed) {
  const auto sequence = unpack<Sequence<REAL>>(arrays);
  return guarded(threads, [&] {
    with_cell(sequence.weights,
              [&](auto cell) { recur_forward<decltype(cell), REAL>(sequence, fed); });
  });
}

EXPORT seqlm_recur_backward(int threads, const Array* arrays, Array d_input, Array d_recurrent,
                            Array d_bias) {
  const auto sequence = unpack<Sequence<REAL>>(arrays);
  return guarded(threads, [&] {
    with_cell(sequence.weights, [&](auto cell) {
      recur_backward<decltype(cell), REAL>(sequence, d_input, d_recurrent, d_bias);
    });
  });
}

EXPORT seqlm_softmax(int threads, const Array* arrays, std::intptr_t budget) {
  const auto problem = unpack<SoftmaxProblem<REAL>>(arrays);
  return guarded(threads, [&] { Softmax<REAL>(problem, budget).run(); });
}

EXPORT seqlm_run_program(int threads, Array code, Array results, Array scalars, Array rows,
                         const Array* arrays, std::intptr_t array_count, Array squares) {
  return guarded(threads, [&] {
    const std::vector<Reals> matrices(arrays, arrays + array_count);
    const Program<REAL> program{code, results, scalars, rows, matrices.data(), array_count};
    program.run(Matrix<double>(squares).data);
  });
}

EXPORT seqlm_add_rows(int, Array values, Array rows, Array out) {
  add_rows(values, rows, out);
  return 0;
}
