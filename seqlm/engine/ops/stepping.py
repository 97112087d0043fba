"""A recurrent layer from Aesara's own Ops, a step at a time."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import aesara
import aesara.tensor as at
from aesara.graph import Apply, Constant, Variable
from aesara.graph.basic import clone_replace, graph_inputs
from aesara.scan.op import Scan
from aesara.tensor.blas import BatchedDot
from aesara.tensor.math import Dot, Sum
from aesara.tensor.shape import unbroadcast

from seqlm.core.errors import ArgumentError
from seqlm.engine.ops.affine import Affine
from seqlm.engine.runtime.linker import fast_mode
from seqlm.engine.variables import Tensor
from seqlm.kernels.activations import functions_for
from seqlm.kernels.cells import Inputs, Recurrence, masked

ACTIVATIONS = functions_for(at, at.sigmoid)

Tensors = Sequence[Tensor]
Masks = tuple[Tensor | None, ...]


class Weights(NamedTuple):
    """A cell's weights, as `Operands` has them."""

    input_weights: Tensor
    bias: Tensor
    step_weights: Tensor
    step_bias: Tensor | None = None
    peepholes: Tensor | None = None


def step(
    cell: Recurrence,
    weights: Weights,
    x: Tensor,
    state: Tensors,
    masks: Masks,
    norms: Sequence[Callable[[Tensor], list[Tensor]]] = (),
) -> tuple[Tensor, tuple[Tensor, ...]]:
    """The output and the next state. `x` and the first mask may have an axis of gates first.

    Two `norms` normalize the input's product and the recurrent one, and cut them into their gates.
    """

    def by_gate(matrix: Tensor) -> list[Tensor]:
        # Slices would take Aesara several times as long to compile.
        sizes = [weights.step_weights.shape[0]] * cell.gates
        return at.split(matrix, sizes, cell.gates, axis=1) if cell.gates > 1 else [matrix]

    def products(x: Tensor, matrix: Tensor, bias: Tensor | None) -> Tensor:
        if x.ndim == 2:
            product = at.dot(x, matrix)
        else:
            product = at.concatenate([at.dot(x[k], m) for k, m in enumerate(by_gate(matrix))], 1)
        return product if bias is None else product + bias

    cut_direct, cut_recurrent = norms or (by_gate, by_gate)

    def recurrent(hidden: Tensor) -> list[Tensor]:
        seen = masked(hidden, masks[0])
        return cut_recurrent(products(seen, weights.step_weights, weights.step_bias))

    direct = cut_direct(products(x, weights.input_weights, weights.bias))
    given = Inputs(direct, recurrent, state, masks[1] if masks[1:] else None, weights.peepholes)
    new = cell.step(given, ACTIVATIONS).state
    return new[0], tuple(new)


def zone_out(changes: Tensor | None, new: Tensor, old: Tensor) -> Tensor:
    return new if changes is None else at.switch(changes, new, old)


def without_padding(x: Tensor, mask: Tensor | None) -> Tensor:
    return x if mask is None else at.switch(mask[:, :, None], x, 0)


def scan_steps(
    take_step: Callable[[Tensor, Tensors], tuple[Tensor, Tensors]],
    x: Tensor,
    state: Tensors,
    mask: Tensor | None,
    changes: Masks,
    recompute: bool = False,
    used: Tensors = (),
) -> tuple[Tensor, Tensors]:
    """The outputs and the final state, from `take_step(x, state)` at each real step.

    For each state, `changes` is None or (time, batch, size), and zero where zoneout holds it.
    `used` names results of other Ops that the step uses. Unnamed, those would get no gradient.
    """
    time, batch = x.shape[0], x.shape[1]
    real = at.ones((time, batch), "bool") if mask is None else mask
    has_padding = recompute or mask is not None
    # A gradient passes through `switch` as a product with zero, which would not stop a NaN.
    sequences = [without_padding(x, mask), real, *(some for some in changes if some is not None)]

    def one_step(x: Tensor, real: Tensor, *others: Tensor) -> list[Tensor]:
        changing, old = iter(others), others[-len(state) :]
        output, new = take_step(x, old)
        now = [None if some is None else next(changing) for some in changes]
        pairs = zip([output, *map(zone_out, now, new, old)], [0, *old], strict=True)
        return [at.switch(real[:, None], *pair) if has_padding else pair[0] for pair in pairs]

    def stretch(*arguments: Tensor) -> list[Tensor]:
        return _scan(one_step, arguments[: len(sequences)], arguments[len(sequences) :], used)

    if recompute:
        length = at.maximum(at.sqrt(time.astype("float64")).astype("int64"), 1)
        count = time // length + 1
        cut = [_cut(_pad(sequence, count * length), count, length) for sequence in sequences]
        outputs, *final = _scan(stretch, cut, state, used)
        outputs = outputs.reshape((count * length, batch, outputs.shape[3]))
    else:
        padded = [_pad(sequence, at.maximum(time, 1)) for sequence in sequences]
        outputs, *final = _scan(one_step, padded, state, used)
        final = [at.switch(time > 0, *pair) for pair in zip(final, state, strict=True)]
    return outputs[:time], final


def _scan(
    step: Callable[..., list[Tensor]], sequences: Tensors, carry: Tensors, used: Tensors
) -> list[Tensor]:
    """The first result of every step, and the other results of the last."""

    def loosely_typed(*arguments: Tensor) -> list[Tensor]:
        return [_loose(result) for result in step(*arguments[: len(sequences) + len(carry)])]

    (outputs, *carried), updates = aesara.scan(
        loosely_typed, list(sequences), [None, *map(_loose, carry)], list(used), mode=fast_mode()
    )
    if updates:
        raise ArgumentError("a cell's step must not draw random numbers of its own; use its masks")
    if isinstance(getattr(outputs.owner, "op", None), Scan):  # or there is a single step
        results = _for_the_gradient(outputs.owner)
        outputs, carried = results[outputs.index], results[: len(carry)]
    return [outputs, *(history[-1] for history in carried)]


def _for_the_gradient(loop: Apply) -> list[Tensor]:
    """The outputs of the same loop, arranged so that its gradient repeats little.

    A loop's gradient computes all of the step again but its outputs, so the products and sums
    become outputs. Without a gradient they are never stored. And what the step reads but does not
    change, such as an encoder's results, is computed outside, so it is differentiated only once.
    """
    op, info = loop.op, loop.op.info
    split, outer_split = (
        len(inputs) - info.n_non_seqs for inputs in (op.inner_inputs, loop.inputs)
    )
    outer = dict(zip(op.inner_inputs[split:], loop.inputs[outer_split:], strict=True))
    varying = set(op.inner_inputs[:split])
    kept: list[Tensor] = []
    constants: dict[Tensor, Tensor] = {}
    for node in op.fgraph.toposort():
        if not varying.intersection(node.inputs):
            copy = node.clone_with_new_inputs([outer.get(x, x) for x in node.inputs])
            outer.update(zip(node.outputs, copy.outputs, strict=True))
            continue
        varying.update(node.outputs)
        constants |= {x: x.type() for x in node.inputs if x in outer and _is_computed(x)}
        is_costly = isinstance(node.op, Affine | BatchedDot | Dot | Sum)
        if is_costly and _is_real(node.out) and node.out not in op.inner_outputs:
            kept.insert(0, node.out)  # the gradient finds a later one only before an earlier
    arranged = Scan(
        [*op.inner_inputs, *constants.values()],
        clone_replace([*op.inner_outputs, *kept], constants),
        replace(
            info, n_nit_sot=info.n_nit_sot + len(kept), n_non_seqs=info.n_non_seqs + len(constants)
        ),
        op.mode,
    )
    lengths, computed = [loop.inputs[0]] * len(kept), map(outer.get, constants)
    inputs = *loop.inputs[:outer_split], *lengths, *loop.inputs[outer_split:], *computed
    return arranged(*inputs, return_list=True)


def _is_computed(x: Variable) -> bool:
    """Constants stay in the step, where the rewrites for stability look for them."""
    return (
        bool(x.owner)
        and _is_real(x)
        and not all(isinstance(v, Constant) for v in graph_inputs([x]))
    )


def _is_real(x: Variable) -> bool:
    return isinstance(x.type, at.TensorType) and "float" in x.dtype


def _loose(tensor: Tensor) -> Tensor:
    """`scan` wants what it carries to keep its type, down to the axes known to have length 1."""
    return unbroadcast(tensor, *range(tensor.ndim))


def _pad(sequence: Tensor, length: Tensor) -> Tensor:
    shape = (length - sequence.shape[0], *tuple(sequence.shape)[1:])
    return at.concatenate([_loose(sequence), at.zeros(shape, sequence.dtype)])


def _cut(sequence: Tensor, count: Tensor, length: Tensor) -> Tensor:
    return sequence.reshape((count, length, *tuple(sequence.shape)[1:]))
