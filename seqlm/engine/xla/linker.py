"""A linker that runs a graph with XLA, and leaves placed variables on their devices."""

import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import jax
import numpy as np
from aesara.compile.mode import Mode
from aesara.graph import Apply, Constant, FunctionGraph, Variable
from aesara.graph.basic import ancestors
from aesara.link.basic import Container
from aesara.link.jax.linker import JAXLinker
from aesara.tensor.basic import MakeVector
from aesara.tensor.shape import Shape

from seqlm.core.errors import DeviceError, SeqlmWarning
from seqlm.engine.xla import (  # noqa: F401
    arithmetic,
    control,
    grouped,
    indexing,
    recurrent,
    rows,
    shaping,
    softmax,
)
from seqlm.engine.xla.donation import Update
from seqlm.engine.xla.rewrites import QUERY
from seqlm.engine.xla.stages import DeviceStage, HostStage
from seqlm.engine.xla.tracing import LoweringError, is_array, lowering_of
from seqlm.engine.xla.variables import PlacedContainer


def xla_mode() -> Mode:
    return Mode(XlaLinker(), QUERY)


class XlaLinker(JAXLinker):
    def make_all(
        self, input_storage: Any = None, output_storage: Any = None, storage_map: Any = None
    ) -> Any:
        fgraph = self.fgraph
        cells = input_storage or [[None] for _ in fgraph.inputs]
        inputs = [Container(v, cell) for v, cell in zip(fgraph.inputs, cells, strict=True)]
        outputs = [Container(variable, [None], readonly=True) for variable in fgraph.outputs]
        return Program(fgraph, cells), inputs, outputs, [], []


def _home(variable: Variable) -> PlacedContainer | None:
    container = getattr(variable, "container", None)
    return container if isinstance(container, PlacedContainer) else None


class Program:
    """What a compiled function calls. `cells` hold the values of the graph's inputs."""

    allow_gc = True
    need_update_inputs = False

    def __init__(self, fgraph: FunctionGraph, cells: Sequence[list[Any]]) -> None:
        self._fgraph, self._cells = fgraph, cells
        self._homes = [*map(_home, fgraph.inputs)]
        devices = {device for home in self._homes if home for device in home.devices}
        if len({device.platform for device in devices}) > 1:
            raise DeviceError(f"one function cannot use devices of several kinds: {devices}")
        self._devices = sorted(devices, key=lambda device: device.id) or jax.local_devices()[:1]
        placed = {variable for variable in fgraph.inputs if _home(variable)}
        self._after_placed: set[Apply] = set()
        for node in fgraph.toposort():
            if any(v in placed or v.owner in self._after_placed for v in node.inputs):
                self._after_placed.add(node)
        self._on_host: set[Apply] = set()
        self._move_to_host([n for n in fgraph.toposort() if not lowering_of(n)], "has no lowering")

    def __call__(self, output_subset: Any = None) -> list[Any]:
        fgraph = self._fgraph
        for home, cell in zip(self._homes, self._cells, strict=True):
            if home and isinstance(cell[0], np.ndarray):  # a function for the CPU has updated it
                cell[0] = home.put(cell[0])
        values = {v: cell[0] for v, cell in zip(fgraph.inputs, self._cells, strict=True)}
        for stage in self._stages:
            given = [values[variable] for variable in stage.inputs]
            try:
                results = stage(given)
            except LoweringError as error:
                results = stage.on_host(given)  # this raises if the inputs are at fault
                self._move_to_host([error.node], f"cannot be lowered ({_reason(error)})")
            values.update(zip(stage.outputs, results, strict=True))
        results, updates = [], fgraph.update_mapping or {}
        for index, variable in enumerate(fgraph.outputs):
            value = variable.data if isinstance(variable, Constant) else values[variable]
            home = self._homes[updates[index]] if index in updates else None
            if home:
                value = home.put(value)
            elif isinstance(value, jax.Array):
                value = np.array(value)
            results.append(value)
        for output, target in updates.items():
            self._cells[target][0] = results[output]
        return results

    def _move_to_host(self, nodes: Collection[Apply], reason: str) -> None:
        """Run these nodes on the CPU, and with them what they need that no device is needed for."""
        costly = (node.op for node in nodes if node in self._after_placed)
        for name in sorted({str(op) for op in costly if not getattr(op, "runs_on_host", False)}):
            warnings.warn(f"{name} {reason}, so it runs on the CPU", SeqlmWarning, stacklevel=1)
        early = [v for node in nodes if node not in self._after_placed for v in node.outputs]
        self._on_host |= {*nodes, *(v.owner for v in ancestors(early) if v.owner)}
        self._stages = _stages(self._fgraph, self._on_host, self._devices)
        if self._stages and isinstance(self._stages[-1], DeviceStage):
            self._allow_overwriting(self._stages[-1])

    def _allow_overwriting(self, last: DeviceStage) -> None:
        """Only the last stage may do so, since no later one can fail or need the old value."""
        fgraph = self._fgraph
        for output, target in (fgraph.update_mapping or {}).items():
            new, old, home = fgraph.outputs[output], fgraph.inputs[target], self._homes[target]
            is_at_home = home and set(home.devices) == set(self._devices)
            is_replaced = old in last.inputs and new in last.outputs
            if is_at_home and is_replaced and old not in fgraph.outputs:
                update = Update(last.outputs.index(new), self._cells[target])
                last.updates[last.inputs.index(old)] = update


def _reason(error: BaseException) -> str:
    while isinstance(error, LoweringError) and error.__cause__:
        error = error.__cause__
    return str(error).partition("\n")[0] or "its result's shape depends on the data"


def _stages(fgraph: FunctionGraph, on_host: Collection[Apply], devices: Sequence[Any]) -> list[Any]:
    """Cut the graph into turns, the even ones for the host and the odd ones for the devices."""
    turn_of: dict[Apply | None, int] = {None: 0}
    turns = defaultdict(list)
    for node in fgraph.toposort():
        ready = max((turn_of[variable.owner] for variable in node.inputs), default=0)
        turn_of[node] = ready + (ready % 2 == (node in on_host))
        turns[turn_of[node]].append(node)
    stages: list[Any] = []
    wanted = dict.fromkeys(fgraph.outputs)
    for turn in sorted(turns, reverse=True):
        if outputs := [variable for variable in wanted if variable.owner in turns[turn]]:
            inputs = _inputs(outputs, set(turns[turn]))
            wanted |= dict.fromkeys(inputs)
            stage = (
                DeviceStage(inputs, outputs, devices) if turn % 2 else HostStage(inputs, outputs)
            )
            stages.insert(0, stage)
    return stages


def _inputs(outputs: Iterable[Variable], nodes: Collection[Apply]) -> list[Variable]:
    """What a stage needs from outside. Shapes, and what is no array, it works out again itself."""
    inputs, seen, pending = [], set(), list(outputs)
    while pending:
        variable = pending.pop()
        if variable in seen or isinstance(variable, Constant):
            continue
        seen.add(variable)
        node = variable.owner
        repeated = node and (not is_array(variable) or isinstance(node.op, Shape | MakeVector))
        if node in nodes or (repeated and lowering_of(node)):
            pending += node.inputs
        else:
            inputs.append(variable)
    return inputs
