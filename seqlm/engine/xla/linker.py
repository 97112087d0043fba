"""The back end that runs a program with XLA, and leaves placed variables on their devices."""

import warnings
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np
from aesara.graph.rewriting.db import RewriteDatabaseQuery

from seqlm.core.errors import DeviceError, SeqlmWarning
from seqlm.engine.runtime import Mode, ProgramLinker
from seqlm.engine.runtime.program import OBJECT, Node, Value, new_placeholder, nodes_for, rewritten
from seqlm.engine.runtime.schedule import scheduled
from seqlm.engine.runtime.signature import Signature
from seqlm.engine.xla.donation import Update
from seqlm.engine.xla.stages import DeviceStage, HostBackEnd, HostStage
from seqlm.engine.xla.tracing import UntraceableError, without_rule
from seqlm.engine.xla.variables import FETCH_REWRITE, PlacedContainer


def xla_mode() -> Mode:
    return Mode(XlaLinker(), RewriteDatabaseQuery(["fast_run"], exclude=[FETCH_REWRITE]))


class XlaLinker(ProgramLinker):
    def back_end(self, signature: Signature, results: Sequence[Value]) -> "OnDevices":
        containers = (getattr(x, "container", None) for x in self.fgraph.inputs)
        homes = {i: c for i, c in enumerate(containers) if isinstance(c, PlacedContainer)}
        return OnDevices(signature, results, homes, super().back_end)


Key = Value | int
"""A value of the whole program that stages hand on, or the place of one of its results."""


class _Part(NamedTuple):
    """A piece of the program, as a program of its own."""

    host: HostStage
    device: DeviceStage | None
    reads: list[Value]  # of the whole program
    writes: list[Key]
    originals: dict[Node, Node]  # for its own nodes, those of the whole program


class OnDevices:
    """`run(*arguments)` gives the outputs, and puts the updates into their cells.

    `homes` has the container of each input that is placed on devices.
    """

    def __init__(
        self,
        signature: Signature,
        results: Sequence[Value],
        homes: dict[int, PlacedContainer],
        on_cpu: HostBackEnd,
    ) -> None:
        self._signature, self._results = signature, results
        self._homes, self._on_cpu = homes, on_cpu
        devices = {device for home in homes.values() for device in home.devices}
        if len({device.platform for device in devices}) > 1:
            raise DeviceError(f"one function cannot use devices of several kinds: {devices}")
        self._devices = sorted(devices, key=lambda device: device.id) or jax.local_devices()[:1]
        count = len(results) - len(signature.updated)
        self._updates = dict(enumerate(signature.updated, count))  # the inputs, by result
        self._after_placed = {signature.inputs[place].node for place in homes}
        for node in nodes_for(results):
            if any(x.node in self._after_placed for x in node.inputs):
                self._after_placed.add(node)
        # What only a branch or a loop's step needs goes with its `cond` or its loop.
        steps = [turn.step for turn in scheduled(results).turns if not turn.guard]
        self._certain = {step.node for step in steps}
        self._on_host: set[Node] = set()
        self._warned: set[str] = set()
        for step in steps:
            if culprit := without_rule(step):
                self._on_host.add(step.node)
                if step.node in self._after_placed:
                    self._warn(culprit, "has no lowering")
        self._parts = self._cut()

    def run(self, *arguments: object) -> list[object]:
        inputs, cells = self._signature.inputs, self._signature.cells
        given = [*arguments, *(cell[0] for cell in cells[len(arguments) :])]
        values: dict[Key, object] = {x: self._input(i, given[i]) for i, x in enumerate(inputs)}
        for part in self._parts:
            found = self._take(part, [values[x] for x in part.reads])
            values.update(zip(part.writes, found, strict=True))
        results = [self._result(place, values[place]) for place in range(len(self._results))]
        for result, place in self._updates.items():
            cells[place][0] = results[result]
        return results[: len(results) - len(self._updates)]

    def take_times(self) -> Iterator[tuple[Node, float, int, bool]]:
        """Of what ran on the CPU. XLA's programs have no parts that can be timed."""
        for part in self._parts:
            yield from part.host.take_times()

    def _input(self, place: int, value: object) -> object:
        if (home := self._homes.get(place)) is None:
            return self._signature.convert(place, value)
        if not isinstance(value, jax.Array):  # a function for the CPU has updated it
            value = self._signature.cells[place][0] = home.put(value)
        return value

    def _result(self, place: int, value: object) -> object:
        if home := self._homes.get(self._updates.get(place, -1)):
            return home.put(value)
        return np.array(value) if isinstance(value, jax.Array) else value

    def _take(self, part: _Part, given: Sequence[object]) -> Sequence[object]:
        """Run a part. If a node of it proves untraceable, the program is cut anew around that."""
        try:
            return (part.device or part.host)(given)
        except UntraceableError as error:
            failure = error
        results = part.host(given)  # this raises if the inputs are at fault
        node = part.originals.get(failure.node, failure.node)
        if node in self._after_placed:
            self._report(failure)
        # Later parts then get such sizes as inputs, and so know how much room they need.
        sizes = (x.node for x in node.inputs if x.node.name in ("elementwise", "cast"))
        self._on_host |= {node, *filter(_is_size, sizes)}
        self._parts = self._cut()
        return results

    def _report(self, error: UntraceableError) -> None:
        self._warn(error.culprit, f"cannot be lowered ({error})")

    def _warn(self, node: Node, reason: str) -> None:
        op = node.origin and node.origin.node.op
        if op and not getattr(op, "runs_on_host", False) and str(op) not in self._warned:
            self._warned.add(str(op))
            warnings.warn(f"{op} {reason}, so it runs on the CPU", SeqlmWarning, stacklevel=1)

    def _turns(self) -> dict[Node, int]:
        """When each node runs: the even turns are the host's, and the odd ones the devices'."""
        # A node on the host takes along what it needs, if no device is needed for any of that.
        early = (node.outputs[0] for node in self._on_host - self._after_placed)
        on_host = {*self._on_host, *nodes_for(early)}
        turns: dict[Node, int] = {}
        for node in nodes_for(self._results):
            ready = max((turns[x.node] for x in node.inputs), default=0)
            turns[node] = ready + (node in self._certain and ready % 2 == (node in on_host))
        return turns

    def _cut(self) -> list[_Part]:
        turns, parts = self._turns(), []
        wanted: dict[Key, Value] = dict(enumerate(self._results))
        # A result that is just an input or a constant is copied, an array by a device.
        turns |= {
            y.node: int(y.dtype != OBJECT) for y in self._results if y.node not in self._certain
        }
        for turn in range(max(turns.values(), default=0), -1, -1):
            if writes := {key: y for key, y in wanted.items() if turns[y.node] == turn}:
                done = [node for node in self._certain if self._hands_on(node, turns[node], turn)]
                parts.append(self._part(writes, done, is_on_device=turn % 2 == 1))
                wanted |= {x: x for x in parts[-1].reads if x.node in self._certain}
        if parts:
            self._allow_overwriting(parts[0])
        return parts[::-1]

    def _hands_on(self, node: Node, source: int, target: int) -> bool:
        """Whether one turn gives a node's results to another, which otherwise computes them too.

        A device can give out nothing but arrays, and must see where its sizes come from.
        """
        if source >= target or (source % 2 and any(y.dtype == OBJECT for y in node.outputs)):
            return False
        return not (target % 2 and _is_size(node)) or node in self._on_host

    def _part(self, writes: dict[Key, Value], done: Collection[Node], is_on_device: bool) -> _Part:
        new = {
            y: new_placeholder(y.dtype, [None if n.number is None else n for n in y.shape])
            for node in done
            for y in node.outputs
        }
        sources = {x: x for x in self._signature.inputs} | {x: y for y, x in new.items()}
        results = rewritten([*writes.values()], given=new)
        inputs = [y for node in nodes_for(results) for y in node.outputs if y in sources]
        host = HostStage(inputs, results, self._on_cpu)
        device = DeviceStage(host, self._devices, self._report) if is_on_device else None
        originals = {x.node: y.node for y, x in reversed(new.items())}
        return _Part(host, device, [sources[x] for x in inputs], [*writes], originals)

    def _allow_overwriting(self, last: _Part) -> None:
        """Only the last part may do so, since no later one can fail or need the old value."""
        for result, place in self._updates.items():
            old, home = self._signature.inputs[place], self._homes.get(place)
            is_at_home = home and set(home.devices) == set(self._devices)
            if last.device and is_at_home and old in last.reads and result in last.writes:
                cell = self._signature.cells[place]
                last.device.updates[old] = Update(last.writes.index(result), cell)


def _is_size(node: Node) -> bool:
    is_arithmetic = node.name in ("size", "joint", "slice_length", "elementwise", "cast", "check")
    return is_arithmetic and not node.outputs[0].ndim and "float" not in node.outputs[0].dtype
