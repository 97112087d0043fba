"""The rule for `scan`. Its layout of taps and histories is decoded here, and nowhere else."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from aesara.compile.mode import Mode
from aesara.graph import Apply
from aesara.scan.op import Scan

from seqlm.engine.runtime.arithmetic import (
    apply,
    broadcast,
    cast,
    difference,
    is_zero,
    zeros,
)
from seqlm.engine.runtime.arrays import concatenate, entry, joined, part, row_at, with_axes
from seqlm.engine.runtime.control import Loop, Results, Stack, State
from seqlm.engine.runtime.host import is_array
from seqlm.engine.runtime.lowering.graph import inline, lowers
from seqlm.engine.runtime.program import ONE, Value, new_placeholder, scalar

Finish = Callable[[Results], Value]


@lowers(Scan)
def _scan(node: Apply, steps: Value, *inputs: Value) -> list[Value] | None:
    op, info, given = node.op, node.op.info, iter(inputs)
    stacked = node.outputs[: len(node.outputs) - info.n_shared_outs]
    if _is_watched(op.mode_instance) or not all(is_array(y.type) for y in stacked):
        return None
    loop = Loop(cast(steps, dtype="int64"))
    rows = [loop.row_of(sequence) for sequence in islice(given, info.n_seqs)]
    written = zip(info.mit_mot_in_slices, info.mit_mot_out_slices, strict=True)
    outputs: list[_Window | _History | _Shared | _Rows] = [
        *(_Window(loop, next(given), *taps) for taps in written),
        *(_History(loop, next(given), taps) for taps in info.tap_array[info.n_mit_mot :]),
    ]
    shared = [_Shared(loop, value) for value in islice(given, info.n_shared_outs)]
    read = [value for output in (*outputs, *shared) for value in output.read]
    outputs += [*(_Rows(loop, length) for length in islice(given, info.n_nit_sot)), *shared]
    results = iter(inline(op.fgraph, [*rows, *read, *given]))
    finishes = [output.write(results) for output in outputs]
    loop.until = cast(next(results), dtype="bool") if info.as_while else None
    built = loop.build()
    return [finish(built) for finish in finishes]


def _is_watched(mode: Mode) -> bool:
    """A loop with a mode such as `NanGuardMode` must run in it."""
    return type(mode).__name__ != "Mode" or getattr(mode.linker, "callback", None) is not None


def _like(value: Value, model: Value) -> Value:
    return broadcast(cast(value, dtype=model.dtype), *model.shape)


def _shift(
    loop: Loop, window: Sequence[Value], initial: Sequence[Value], new: Sequence[Value]
) -> slice:
    """Make states of a window's rows. Gives their places."""
    loop.states += map(State, window, initial, new)
    return slice(len(loop.states) - len(window), len(loop.states))


def _stack(loop: Loop, prefix: Value | None, row: Value) -> Finish:
    loop.stacks.append(Stack(prefix or loop.no_rows(row), row))
    place = len(loop.stacks) - 1
    return lambda results: results.stacks[place]


def _fitted(loop: Loop, finish: Finish, spare: int | None, length: Value) -> Finish:
    """Aesara's result has a `length` of its own: it ends with zeros, or has only the last rows."""

    def fit(results: Results) -> Value:
        rows, wanted = finish(results), length
        if loop.until:
            wanted = apply("subtract", length, apply("subtract", loop.steps, results.taken))
        missing = apply("subtract", wanted, rows.shape[0])
        filling = zeros(rows.dtype, [apply("maximum", missing, 0), *rows.shape[1:]])
        start = apply("maximum", apply("negative", missing), 0)
        return part(concatenate(rows, filling, axis=0), [slice(start, None)])

    return finish if spare == 0 else fit


class _Rows:
    """An output that no step reads."""

    read = ()

    def __init__(self, loop: Loop, length: Value) -> None:
        self.loop, self.length = loop, cast(length, dtype="int64")

    def write(self, results: Iterator[Value]) -> Finish:
        spare = difference(self.length, self.loop.steps)
        return _fitted(self.loop, _stack(self.loop, None, next(results)), spare, self.length)


class _Shared:
    """A shared variable that the step updates. Its shape may change."""

    def __init__(self, loop: Loop, initial: Value) -> None:
        self.loop, self.initial = loop, initial
        self.read = [new_placeholder(initial.dtype, [None] * initial.ndim, loop.scope)]

    def write(self, results: Iterator[Value]) -> Finish:
        place = _shift(self.loop, self.read, [self.initial], [next(results)])
        return lambda built: built.finals[place][0]


class _History:
    """An output that later steps read. Its buffer begins with the initial rows."""

    def __init__(self, loop: Loop, buffer: Value, taps: Sequence[int]) -> None:
        self.loop, self.length, depth = loop, buffer.shape[0], -min(taps)
        self.prefix = _first_rows(buffer, depth)
        self.initial = [row_at(self.prefix, place) for place in range(depth)]
        self.window = [*map(loop.like, self.initial)]
        self.read = [self.window[tap] for tap in taps]
        self.given = _given_rows(buffer) or scalar(depth)

    def write(self, results: Iterator[Value]) -> Finish:
        new = _like(next(results), self.window[0])
        _shift(self.loop, self.window, self.initial, [*self.window[1:], new])
        spare = difference(self.length, apply("add", self.loop.steps, self.given))
        return _fitted(self.loop, _stack(self.loop, self.prefix, new), spare, self.length)


def _given_rows(buffer: Value) -> Value | None:
    """If `scan` has made this buffer and put the initial rows in it, how many those are."""
    node = buffer.made_by("update")
    if node is None or node["add"] or not is_zero(node.inputs[0]):
        return None
    is_start = joined(node["pattern"], node.inputs[2:]) == (slice(None, *node.inputs[1].shape[:1]),)
    return node.inputs[2] if is_start and node.inputs[1].ndim == buffer.ndim else None


def _first_rows(buffer: Value, depth: int) -> Value:
    """The buffer itself is then not needed."""
    rows = buffer.node.inputs[1] if _given_rows(buffer) else part(buffer, [slice(scalar(depth))])
    return broadcast(rows, scalar(depth), *buffer.shape[1:])


class _Window:
    """A buffer in which each step reads some rows and writes some, as a loop's gradient does."""

    def __init__(
        self, loop: Loop, buffer: Value, reads: Sequence[int], writes: Sequence[int]
    ) -> None:
        self.loop, self.buffer, first = loop, buffer, min(reads)
        self.writes = [tap - first for tap in writes]
        self.depth = max(max(reads) - first, *self.writes)
        self.initial = [entry(buffer, place) for place in range(self.depth)]
        self.window = [*map(loop.like, self.initial)]
        self.window.append(loop.row_of(part(buffer, [slice(scalar(self.depth), None)])))
        self.read = [self.window[tap - first] for tap in reads]

    def write(self, results: Iterator[Value]) -> Finish:
        new = list(self.window)
        for place in self.writes:
            new[place] = _like(next(results), new[place])
        places = _shift(self.loop, self.window[:-1], self.initial, new[1:])
        done = int(0 not in self.writes)  # the first row that no later step writes
        stack = _stack(self.loop, part(self.buffer, [slice(ONE)]) if done else None, new[done])

        def finish(built: Results) -> Value:
            last = [with_axes(row, 1) for row in built.finals[places][done:]]
            taken = built.taken if self.loop.until else self.loop.steps
            rest = part(self.buffer, [slice(apply("add", taken, self.depth), None)])
            return concatenate(stack(built), *last, rest, axis=0)

        return finish
