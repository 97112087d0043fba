"""Where the runtime meets Aesara: a mode, its linker, and functions that are cheap to call."""

import copyreg
import os
from collections.abc import Callable, Sequence
from threading import RLock
from typing import Any
from weakref import WeakSet

import aesara.scalar as aes
import numpy as np
from aesara import config
from aesara.compile import mode as modes
from aesara.compile.function import types
from aesara.compile.profiling import ProfileStats
from aesara.graph import FunctionGraph
from aesara.graph.rewriting.basic import GraphRewriter
from aesara.graph.rewriting.db import RewriteDatabaseQuery
from aesara.link.basic import Container, Linker

from seqlm.engine.patches.threads import COMPILING
from seqlm.engine.runtime import cpu
from seqlm.engine.runtime.arrays import call
from seqlm.engine.runtime.host import is_array
from seqlm.engine.runtime.lowering import Lowering
from seqlm.engine.runtime.program import OBJECT, Node, Value
from seqlm.engine.runtime.reference import Reference
from seqlm.engine.runtime.rewrites import rewriter_for
from seqlm.engine.runtime.signature import Numbers, Signature
from seqlm.engine.runtime.trimming import trimmed


class ProgramLinker(Linker):
    """Lowers a graph, and runs it on the interpreter or, as the `reference`, on NumPy."""

    def __init__(self, reference: bool = False) -> None:
        super().__init__(allow_gc=True)
        self.reference = reference
        self.mode: modes.Mode | None = None  # whose rewrites the graphs within Ops get

    def clone(self, allow_gc: bool | None = None, **_: object) -> "ProgramLinker":
        return super().clone()

    def accept(
        self,
        fgraph: FunctionGraph,
        no_recycling: object = None,
        profile: ProfileStats | None = None,
    ) -> "ProgramLinker":
        self.fgraph, self.profile = fgraph, profile
        return self

    def make_thunk(
        self, input_storage: Sequence[list[Any]] | None = None, **_: object
    ) -> tuple["Machine", list[Container], list[Container]]:
        graph = self.fgraph
        cells = input_storage or [[None] for _ in graph.inputs]
        inputs = [Container(x, cell) for x, cell in zip(graph.inputs, cells, strict=True)]
        outputs = [Container(y, [None], readonly=True) for y in graph.outputs]
        return Machine(self, inputs, outputs), inputs, outputs

    def back_end(self, signature: Signature, results: Sequence[Value]) -> Any:
        """An object whose `run(*arguments)` gives the outputs and applies the updates."""
        if self.reference or not cpu.can_run(results):
            return _OnNumpy(signature, results)
        return cpu.Interpreted(signature, results, is_timed=bool(self.profile))


class _AsNumber:
    """The last step of an output that is no array, but one of Aesara's scalars."""

    kinds = ((OBJECT, ()),)

    def __call__(self, x: np.ndarray) -> list[Any]:
        return [x[()]]


class _Misfit(Exception):
    """An argument is not what its input takes. Aesara's own way of calling words the error."""


class Machine:
    """What Aesara calls a function's virtual machine."""

    allow_gc, need_update_inputs = True, False

    def __init__(
        self, linker: ProgramLinker, inputs: list[Container], outputs: list[Container]
    ) -> None:
        self._linker, self._inputs, self._outputs = linker, inputs, outputs
        self.storage_map: dict[Any, list[Any]] = {}
        self.lock = RLock()
        _machines.add(self)
        graph = linker.fgraph
        self._updates: dict[int, int] = graph.update_mapping or {}  # from outputs to inputs
        self._returned = [i for i in range(len(outputs)) if i not in self._updates]
        protected = getattr(graph, "_supervisor_protected", graph.inputs)
        rewriter = (linker.mode or Mode(linker, None)).optimizer
        placeholders, results = Lowering(rewriter).program(graph)
        pairs = zip(results, graph.outputs, strict=True)
        self._results = [
            call(r, host=_AsNumber())[0] if isinstance(y.type, aes.ScalarType) else r
            for r, y in pairs
        ]
        self._signature = Signature(
            placeholders,
            [container.storage for container in inputs],
            list(self._updates.values()),
            {place for place, x in enumerate(graph.inputs) if x not in protected},
            [Numbers.NONE] * len(inputs),
            _Converter(inputs),
        )
        self._back_ends: dict[tuple[int, ...] | None, Any] = {}

    def back_end(self, subset: tuple[int, ...] | None = None) -> Any:
        """For some of the outputs, and all the updates. It needs the inputs' final settings."""
        if subset not in self._back_ends:
            chosen = self._returned if subset is None else subset
            results = [self._results[place] for place in (*chosen, *self._updates)]
            signature = self._signature._replace(numbers=[*map(_numbers, self._inputs)])
            with COMPILING:
                self._back_ends[subset] = self._linker.back_end(signature, trimmed(results))
        return self._back_ends[subset]

    def __call__(self, output_subset: Sequence[int] | None = None) -> list[Any]:
        """Run on what the cells hold."""
        places = self._returned
        subset = (
            None if output_subset is None else tuple(sorted({places[i] for i in output_subset}))
        )
        with self.lock:
            try:
                found = self.back_end(subset).run()
            except _Misfit as misfit:
                raise misfit.args[0] from None
        results = dict(zip(places if subset is None else subset, found, strict=True))
        results |= {place: self._inputs[old].storage[0] for place, old in self._updates.items()}
        values = [*map(results.get, range(len(self._outputs)))]
        for container, value in zip(self._outputs, values, strict=True):
            container.storage[0] = value
        return values

    def update_profile(self, profile: ProfileStats) -> None:
        """A node that calls back into Python is listed as `Py`, and the others as `C`."""
        for back_end in self._back_ends.values():
            runs: dict[Any, int] = {}
            for node, seconds, count, is_native in back_end.take_times():
                if origin := node.origin:
                    key = tuple(origin)
                    profile.apply_time[key] = profile.apply_time.get(key, 0) + seconds
                    runs[key] = max(runs.get(key, 0), count)
                    profile.apply_cimpl[key[1]] = is_native and profile.apply_cimpl.get(
                        key[1], True
                    )
            for key, count in runs.items():
                profile.apply_callcount[key] = profile.apply_callcount.get(key, 0) + count


_machines: WeakSet[Machine] = WeakSet()


def _renew_locks() -> None:
    """The threads that held them are not in a forked child."""
    for machine in _machines:
        machine.lock = RLock()


os.register_at_fork(after_in_child=_renew_locks)


def _numbers(container: Container) -> Numbers:
    if container.strict or getattr(container.type, "ndim", 1):
        return Numbers.NONE
    is_default_float = container.allow_downcast is None and container.type.dtype == config.floatX
    return Numbers.ROUNDED if container.allow_downcast or is_default_float else Numbers.EXACT


class _Converter:
    def __init__(self, inputs: Sequence[Container]) -> None:
        self._inputs = inputs

    def __call__(self, place: int, value: Any) -> Any:
        container = self._inputs[place]
        if (
            value is container.storage[0]
            and is_array(container.type)
            and hasattr(value, "__array__")
        ):
            value = np.require(np.asarray(value), requirements="A")  # such as an array on a device
        try:
            value = container.type.filter(
                value, strict=container.strict, allow_downcast=container.allow_downcast
            )
        except Exception as error:
            raise _Misfit(error) from None
        return np.asarray(value, container.type.dtype) if is_array(container.type) else value


class _OnNumpy:
    """The reference, behind the interface of the interpreter."""

    def __init__(self, signature: Signature, results: Sequence[Value]) -> None:
        self._signature, self._results = signature, results
        self._compute = Reference(signature.inputs, results)

    def run(self, *arguments: Any) -> list[Any]:
        _, cells, updated, _, _, convert = self._signature
        given = [*arguments, *(cell[0] for cell in cells[len(arguments) :])]
        pairs = zip(
            self._compute(*map(convert, range(len(given)), given)), self._results, strict=True
        )
        results = [y if value.dtype == OBJECT else np.array(y, order="C") for y, value in pairs]
        count = len(results) - len(updated)
        for place, new in zip(updated, results[count:], strict=True):
            cells[place][0] = new
        return results[:count]

    def take_times(self) -> list[tuple[Node, float, int, bool]]:
        return self._compute.take_times()


class Function(types.Function):
    """A call with just its arguments, in order, goes straight to the back end."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        inputs = self.maker.inputs
        given = [spec for spec in inputs if not spec.shared]
        is_plain = all(spec.value is None and spec.update is None for spec in given)
        is_plain = is_plain and given == inputs[: len(given)] and self.output_keys is None
        self._arity = len(given) if is_plain else None
        self._run: Callable[..., list[Any]] = self.vm.back_end().run

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        if len(arguments) == self._arity and not named and not self.profile:
            try:
                with self.vm.lock:
                    outputs = self._run(*arguments)
            except _Misfit:
                pass
            else:
                if self.unpack_single:
                    return outputs[0]
                return None if self.return_none else outputs
        return super().__call__(*arguments, **named)


copyreg.pickle(Function, types._pickle_Function)


class FunctionMaker(types.FunctionMaker):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options | {"function_builder": Function})
        self.linker.mode = self.mode


class Mode(modes.Mode):
    """It has the name of its base class, since only such a mode can be Aesara's default."""

    @property
    def function_maker(self) -> type[types.FunctionMaker]:
        return FunctionMaker if isinstance(self.linker, ProgramLinker) else types.FunctionMaker

    @property
    def optimizer(self) -> GraphRewriter:
        is_sifted = isinstance(self._optimizer, RewriteDatabaseQuery)
        return rewriter_for(self._optimizer) if is_sifted else self._optimizer


def fast_mode() -> modes.Mode:
    """seqlm's runtime, unless the user has configured a mode."""
    mode = modes.get_default_mode()
    return on_the_runtime(mode) if config.mode in ("Mode", "FAST_RUN") else mode


def on_the_runtime(mode: modes.Mode) -> Mode:
    return Mode(ProgramLinker(), mode.provided_optimizer)
