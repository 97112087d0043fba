"""Run all the steps of a `scan` in one call of the kernels."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from aesara.graph import Variable
from aesara.link.vm import VMLinker
from aesara.scan.op import Scan
from aesara.tensor.elemwise import DimShuffle, Elemwise

from seqlm.engine.plans.encoding import Encoded, encode
from seqlm.engine.plans.spelling import EXACT, widest_real
from seqlm.engine.plans.tracing import trace
from seqlm.engine.plans.values import (
    Shape,
    Source,
    Traced,
    Unsupported,
    Value,
    View,
    copied,
    fresh,
    stored,
    write,
)
from seqlm.engine.stepping import unrolled
from seqlm.kernels import bfloat16, buffers, plans
from seqlm.kernels.arrays import packed, packed_either_way

FEWEST_STEPS = 3
"""Packing the weights takes as long as a few steps."""

_MOST_PLANS = 128


class _Form(NamedTuple):
    """What a plan takes for granted about a sequence's or a state's entries, or another input."""

    shape: Shape
    is_transposed: bool = False
    numbers: tuple[int, ...] | None = None  # of an input that may be a size or an index


class _Program(NamedTuple):
    encoded: Encoded
    output_shapes: list[Shape]  # of the outputs that are not states


def can_compile(op: Scan) -> bool:
    """A mode that watches the steps, such as `NanGuardMode`, must go on seeing them."""
    linker = op.mode_instance.linker
    is_plain = isinstance(linker, VMLinker) and not (linker.callback or linker.callback_input)
    if not is_plain or op.fn.profile or op.info.as_while or op.info.n_shared_outs:
        return False
    fgraph = op.fn.maker.fgraph
    is_numeric = all(_is_array_or_number(x) for x in fgraph.inputs)
    return is_numeric and all(getattr(x.type, "dtype", None) in EXACT for x in fgraph.outputs)


def _is_array_or_number(variable: Variable) -> bool:
    is_dense = type(variable.type).__name__ in ("TensorType", "ScalarType")
    return is_dense and np.dtype(variable.type.dtype).kind in "biuf"


class CompiledLoop:
    """A `Scan` for which `can_compile` holds. It has a plan for each set of shapes that it meets.

    A source fetches from these arrays: the sequences, the states, the other inputs, the outputs.
    """

    def __init__(self, op: Scan) -> None:
        self._op, self._info, self._fgraph = op, op.info, op.fn.maker.fgraph
        self._real = np.dtype(widest_real(self._fgraph.apply_nodes, self._fgraph.variables))
        self._others: list[Variable] = op.inner_non_seqs(self._fgraph.inputs)
        self._are_sizes = [*map(self._may_be_a_size, self._others)]
        self._program = lru_cache(_MOST_PLANS)(self._compile)

    def __call__(self, inputs: Sequence[Any]) -> list[np.ndarray] | None:
        op, steps = self._op, int(inputs[0])
        sequences = inputs[1 : op.seqs_arg_offset]
        starts = inputs[op.seqs_arg_offset : op.shared_arg_offset]
        lengths = [*map(int, op.outer_nitsot(inputs))]
        if steps < FEWEST_STEPS or bfloat16.is_on.get() or not self._fits(steps, sequences, starts):
            return None
        others = [*map(_in_either_order, op.outer_non_seqs(inputs))]
        forms = [_Form(array.shape[1:]) for array in (*sequences, *starts)]
        program = self._program(*forms, *map(_form, others, self._are_sizes))
        if program is None or min(lengths, default=1) < 1:
            return None

        states = [self._working_copy(index, start) for index, start in enumerate(starts)]
        shapes = zip(lengths, program.output_shapes, strict=True)
        outputs = [buffers.empty((length, *shape), self._real) for length, shape in shapes]
        arrays = [*(sequence[:steps] for sequence in sequences), *states, *others, *outputs]
        plan, scratch_size, constants, sources = program.encoded
        try:
            blocks = [(self._readable(s.fetch(arrays), s.first), s.first) for s in sources]
        except IndexError:  # of a row that is looked up ahead of the loop
            return None
        scratch = buffers.empty((scratch_size,), self._real)
        plans.run_steps(plan, [(scratch, None), (constants, None), *blocks], steps)
        return list(self._results([*states, *outputs], steps))

    def _may_be_a_size(self, variable: Variable) -> bool:
        if np.dtype(variable.type.dtype).kind not in "iu":
            return False
        users = [getattr(user, "op", None) for user, _ in self._fgraph.clients[variable]]
        is_computed_on = all(isinstance(user, Elemwise | DimShuffle) for user in users)
        return variable.type.ndim == 0 or (variable.type.ndim == 1 and not is_computed_on)

    def _fits(self, steps: int, sequences: Sequence[Any], starts: Sequence[Any]) -> bool:
        """A state is a ring of its latest values, except that of a gradient, which has them all."""
        needed = [1] * len(starts)
        for index, taps in enumerate(self._info.mit_mot_out_slices):
            needed[index] = steps + max(taps) - self._op.mintaps[index]
            if min(taps) < self._op.mintaps[index]:
                return False
        pairs = zip([*sequences, *starts], [steps] * len(sequences) + needed, strict=True)
        return all(len(array) >= length for array, length in pairs)

    def _working_copy(self, index: int, start: np.ndarray) -> np.ndarray:
        is_ours = index in self._op.destroy_map and start.flags.writeable and start.strides[0]
        if is_ours and self._is_readable(start):
            return start
        state = buffers.empty(start.shape, self._real)
        state[...] = start
        return state

    def _is_readable(self, entries: np.ndarray) -> bool:
        is_packed = entries[0, ...].flags.c_contiguous and entries.flags.aligned
        return is_packed and entries.dtype == self._real

    def _readable(self, array: np.ndarray, first: int | None) -> np.ndarray:
        if first is None:
            return array.astype(self._real, copy=False)
        return array if self._is_readable(array) else np.array(array, self._real, order="C")

    def _results(self, rings: list[np.ndarray], steps: int) -> Iterator[np.ndarray]:
        for index, (ring, kind) in enumerate(zip(rings, self._op.output_types, strict=True)):
            if index >= self._info.n_mit_mot:
                ring = unrolled(ring, steps - self._op.mintaps[index])
            yield ring.astype(kind.dtype, copy=False)

    def _compile(self, *forms: _Form) -> _Program | None:
        try:
            inputs = list(self._step_inputs(forms))
            results = trace(self._fgraph, inputs, self._real.name)
            places = list(self._step_outputs(forms, results))
            if [place.shape for place in places] != [result.shape for result in results]:
                raise Unsupported
            encoded = encode([*map(write, map(_set_aside, results), places)], self._real.name)
        except (Unsupported, ValueError, IndexError, AssertionError):
            return None
        shapes = [result.shape for result in self._op.inner_nitsot_outs(results)]
        return _Program(encoded, shapes) if plans.has_kernels(self._real) else None

    def _state(self, forms: Sequence[_Form], index: int, tap: int) -> View:
        position = self._info.n_seqs + index
        source = Source(itemgetter(position), tap - self._op.mintaps[index])
        return fresh(forms[position].shape, source)

    def _step_inputs(self, forms: Sequence[_Form]) -> Iterator[Traced]:
        for position in range(self._info.n_seqs):
            yield fresh(forms[position].shape, Source(itemgetter(position), 0, is_sequence=True))
        for index, taps in enumerate(self._info.tap_array):
            yield from (self._state(forms, index, tap) for tap in taps)
        for position, variable in enumerate(self._others, len(forms) - len(self._others)):
            shape, is_transposed, numbers = forms[position]
            if numbers is None:
                yield fresh(shape, Source(itemgetter(position)), is_transposed)
            else:
                yield np.array(numbers, variable.type.dtype).reshape(shape)

    def _step_outputs(self, forms: Sequence[_Form], results: list[Value]) -> Iterator[View]:
        written = self._info.mit_mot_out_slices
        for index in range(len(self._info.tap_array)):
            taps = written[index] if index < len(written) else [0]
            yield from (self._state(forms, index, tap) for tap in taps)
        for position, result in enumerate(self._op.inner_nitsot_outs(results), len(forms)):
            yield fresh(result.shape, Source(itemgetter(position), 0))


def _in_either_order(array: Any) -> np.ndarray:
    return packed_either_way(array) if np.ndim(array) == 2 else packed(array)


def _form(array: np.ndarray, is_size: bool) -> _Form:
    numbers = tuple(array.ravel().tolist()) if is_size else None
    return _Form(array.shape, not array.flags.c_contiguous, numbers)


def _set_aside(result: Value) -> View:
    """A new state may overwrite an old one, so all results are complete before any is stored."""
    view = stored(result)
    return copied(view) if view.memory.source else view
