// The entry points of the kernels that train. The library is built once for each float type, REAL.
// Python checks every shape and index first, and portable.py says what each function does.

#include "columns.h"
#include "draws.h"
#include "entry.h"
#include "matmul.h"
#include "program.h"
#include "recurrent.h"
#include "sampled.h"
#include "softmax.h"
#include "zoneout.h"

using Reals = Matrix<REAL>;

EXPORT seqlm_matmul(int threads, Array a, Array b, Array start, Array out) {
  return guarded(threads, [&] { matmul<REAL>(a, b, start, out); });
}

EXPORT seqlm_recur_forward(int threads, Array code, const Array* arrays) {
  const auto sequence = unpack<Sequence<REAL>>(arrays);
  return guarded(threads, [&] {
    with_cell(code, [&](auto cell) { TimeLoop(sequence, cell).forward(); });
  });
}

EXPORT seqlm_recur_backward(int threads, Array code, const Array* arrays, const Array* gradients) {
  const auto sequence = unpack<Sequence<REAL>>(arrays);
  const auto d = unpack<SequenceGradients<REAL>>(gradients);
  return guarded(threads, [&] {
    with_cell(code, [&](auto cell) { TimeLoop(sequence, cell).backward(d); });
  });
}

EXPORT seqlm_softmax(int threads, const Array* arrays, std::intptr_t budget) {
  const auto problem = unpack<SoftmaxProblem<REAL>>(arrays);
  return guarded(threads, [&] { Softmax<REAL>(problem, budget).run(); });
}

EXPORT seqlm_sampled_losses(int threads, const Array* arrays, Array epsilon) {
  const auto problem = unpack<SampledProblem<REAL>>(arrays);
  return guarded(threads, [&] { sampled_losses<REAL>(problem, epsilon); });
}

EXPORT seqlm_hold(int threads, Array x, Array changes, Array real, std::intptr_t adjoint, Array out) {
  return guarded(threads, [&] {
    (adjoint ? hold<true, REAL> : hold<false, REAL>)(x, changes, real, out);
  });
}

EXPORT seqlm_copy_columns(int threads, Array wide, Array chosen, Array narrow, std::intptr_t spread) {
  return guarded(threads, [&] {
    (spread ? copy_columns<true, REAL> : copy_columns<false, REAL>)(wide, chosen, narrow);
  });
}

EXPORT seqlm_draw_mask(int threads, Array words, std::intptr_t batch, Array positions, Array scale,
                       Array out) {
  return guarded(threads, [&] {
    draw_mask<REAL>(Matrix<Word>(words).data, batch, positions, *Reals(scale).data, out);
  });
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
  const Reals from = values, to = out;
  const Index* const places = Matrix<Index>(rows).data;
  for (Index i = 0; i < from.rows; ++i)
    for (Index j = 0; j < from.cols; ++j) to[places[i]][j] += from[i][j];
  return 0;
}
