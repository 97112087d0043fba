// The entry points of the kernels that train. The library is built once for each float type, REAL.
// Python checks every shape and index first, and portable.py says what each function does.

#include "binding.h"
#include "dropout.h"
#include "matmul.h"
#include "recurrent.h"
#include "sampled.h"
#include "softmax.h"

using Reals = Matrix<REAL>;
using Indices = Matrix<Index>;

KERNEL(matmul, Reals a, Reals b, Reals start, Reals out) { matmul(a, b, start, out); }

KERNEL(recur_forward, CellCode code, Sequence<REAL> sequence) {
  with_cell(code, [&](auto cell) { TimeLoop(sequence, cell).forward(); });
}

KERNEL(recur_backward, CellCode code, Sequence<REAL> sequence, SequenceGradients<REAL> d) {
  with_cell(code, [&](auto cell) { TimeLoop(sequence, cell).backward(d); });
}

KERNEL(softmax, SoftmaxProblem<REAL> problem, Index budget) { Softmax<REAL>(problem, budget).run(); }

KERNEL(sampled_losses, SampledProblem<REAL> problem, Reals epsilon) {
  sampled_losses(problem, epsilon);
}

KERNEL(hold, Reals x, Reals changes, Matrix<bool> real, Index adjoint, Reals out) {
  (adjoint ? hold<true, REAL> : hold<false, REAL>)(x, changes, real, out);
}

KERNEL(copy_columns, Reals wide, Indices chosen, Reals narrow, Index spread) {
  (spread ? copy_columns<true, REAL> : copy_columns<false, REAL>)(wide, chosen, narrow);
}

KERNEL(draw_mask, Matrix<Word> words, Index batch, Indices positions, Reals scale, Reals out) {
  draw_mask(words.data, batch, positions, *scale.data, out);
}

KERNEL(add_rows, Reals values, Indices rows, Reals out) {
  for (Index i = 0; i < values.rows; ++i)
    for (Index j = 0; j < values.cols; ++j) out[rows.data[i]][j] += values[i][j];
}
