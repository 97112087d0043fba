"""Rules that put simpler primitives in the place of those that a target lacks."""

from collections.abc import Collection, Sequence
from functools import reduce

from seqlm.engine.runtime import arrays
from seqlm.engine.runtime.arithmetic import apply, broadcast, product, zeros
from seqlm.engine.runtime.arrays import (
    gather,
    iota,
    joined,
    matmul,
    moved,
    reshape,
    scatter,
    swapped,
    transpose,
    with_axes,
)
from seqlm.engine.runtime.control import Loop, Stack, State
from seqlm.engine.runtime.program import ONE, ZERO, Node, Shape, Value, scalar
from seqlm.exporting.formulas import add, less, multiply, subtract, where


def _span(length: Value, part: slice) -> tuple[Value, Value, Value]:
    """The first position of a slice, its step, and how many it takes."""
    step = part.step or ONE
    is_backwards = less(step, 0)
    lowest = where(is_backwards, scalar(-1), ZERO)
    highest = add(length, lowest)

    def within(bound: Value) -> Value:
        counted = where(less(bound, 0), add(bound, length), bound)
        return apply("minimum", apply("maximum", counted, lowest), highest)

    first = within(part.start) if part.start else where(is_backwards, highest, lowest)
    end = within(part.stop) if part.stop else where(is_backwards, lowest, highest)
    steps = apply("floor_divide", subtract(first, end), step)
    return first, step, apply("maximum", apply("negative", steps), 0)


def _positions(x: Value, index: Sequence[Value | slice]) -> list[Value]:
    """Index arrays that select what `x[index]` does."""
    ndim, positions, axis = sum(isinstance(part, slice) for part in index), [], 0
    for part, length in zip(index, x.shape, strict=False):
        if isinstance(part, slice):
            first, step, count = _span(length, part)
            part = with_axes(add(first, multiply(iota(count), step)), axis, ndim - 1 - axis)
            axis += 1
        positions.append(part)
    return positions


def _is_plain(part: Value | slice) -> bool:
    """A position, a slice that goes forwards, or the whole axis backwards."""
    if not isinstance(part, slice) or part.step is None:
        return True
    return (part.step.number or 0) > 0 or part == slice(None, None, scalar(-1))


def slices_as_gathers(node: Node, inputs: Shape) -> Shape | None:
    """Those that go backwards from a given place, or that may."""
    if node.name != "sliced" or all(map(_is_plain, index := joined(node["pattern"], inputs[1:]))):
        return None
    return (gather(inputs[0], *_positions(inputs[0], index)),)


def updates_as_scatters(node: Node, inputs: Shape, forwards_too: bool = True) -> Shape | None:
    if node.name != "update":
        return None
    x, y, *bounds = inputs
    index = joined(node["pattern"], bounds)
    if not index:
        y = broadcast(with_axes(y, x.ndim - y.ndim), *x.shape)
        return (add(x, y) if node["add"] else y,)
    goes_forwards = all(
        not getattr(part, "step", None) or (part.step.number or 0) > 0 for part in index
    )
    if goes_forwards and not forwards_too:
        return None
    return (scatter(x, y, *_positions(x, index), add=node["add"]),)


def lengths_by_arithmetic(node: Node, inputs: Shape) -> Shape | None:
    if node.name == "slice_length":
        return _span(inputs[0], joined(node["pattern"], inputs[1:])[0])[2:]
    if node.name == "joint":
        return (reduce(lambda a, b: where(apply("equal", a, 1), b, a), inputs),)
    return None


def one_index(node: Node, inputs: Shape) -> Shape | None:
    """A gather takes rows by one array, and a scatter writes rows of a matrix by a vector."""
    if node.name not in ("gather", "scatter") or (node.name == "gather" and len(inputs) == 2):
        return None
    x, indices = inputs[0], inputs[1 + (node.name == "scatter") :]
    flat = ZERO
    for index, length in zip(indices, x.shape, strict=False):
        flat = add(multiply(flat, length), where(less(index, 0), add(index, length), index))
    count, rest = product(x.shape[: len(indices)]), x.shape[len(indices) :]
    if node.name == "gather":
        return (gather(reshape(x, count, *rest), flat),)
    y, shape = inputs[1], (*flat.shape, *rest)
    y, width = broadcast(with_axes(y, len(shape) - y.ndim), *shape), product(rest)
    y = reshape(y, product(flat.shape), width)
    rows = scatter(reshape(x, count, width), y, reshape(flat, y.shape[0]), add=node["add"])
    return (reshape(rows, *x.shape),)


def products_along_rows(node: Node, inputs: Shape) -> Shape | None:
    """A running product, as a loop."""
    if node.name != "cumulative" or node["function"] != "multiply":
        return None
    columns = moved(inputs[0], -1, 0)
    loop = Loop(columns.shape[0])
    start = broadcast(scalar(1, columns.dtype), *columns.shape[1:])
    new = multiply(previous := loop.like(start), loop.row_of(columns))
    loop.states, loop.stacks = [State(previous, start, new)], [Stack(loop.no_rows(new), new)]
    return (moved(loop.build().stacks[0], 0, -1),)


# Correlation and pooling, through the windows of the images.


def _window_indices(
    window: Shape, counts: Shape, strides: Sequence[int], dilation: Sequence[int]
) -> list[Value]:
    """They select (*positions, *taps) from an array whose spatial axes come first."""
    space = len(window)
    return [
        add(
            with_axes(multiply(iota(counts[k]), strides[k]), k, 2 * space - 1 - k),
            with_axes(multiply(iota(window[k]), dilation[k]), space + k, space - 1 - k),
        )
        for k in range(space)
    ]


def _rotated(x: Value, count: int) -> Value:
    """The last axes come first."""
    split = x.ndim - count
    return transpose(x, order=(*range(split, x.ndim), *range(split)))


def correlations(node: Node, inputs: Shape, keeps: Collection[str] = ()) -> Shape | None:
    """`keeps` has the dtypes in which the target computes a forward one itself."""
    result = node.outputs[0]
    if not node.name.startswith("correlate") or (
        node.name == "correlate" and result.dtype in keeps
    ):
        return None
    first, second, *given = inputs
    shapes = {
        "correlate": (first.shape, second.shape),
        "correlate_to_filters": (first.shape, tuple(given)),
        "correlate_to_images": (tuple(given), first.shape),
    }
    (batch, _, *space), (outputs, channels, *window) = image_shape, filter_shape = shapes[node.name]
    steps, n = (node["strides"], node["dilation"]), len(space)
    counts = tuple(map(arrays.window_count, space, window, *steps))
    indices, groups = _window_indices(tuple(window), counts, *steps), scalar(node["groups"])
    rows, depth = product([batch, *counts]), product([channels, *window])
    outputs = apply("floor_divide", outputs, groups)
    # From (*positions, *taps, batch, group, channel) to (group, batch, *positions, channel, *taps).
    order = (2 * n + 1, 2 * n, *range(n), 2 * n + 2, *range(n, 2 * n))

    def patches(images: Value) -> Value:
        windows = gather(_rotated(reshape(images, batch, groups, channels, *space), n), *indices)
        return reshape(transpose(windows, order=order), groups, rows, depth)

    def by_group(top: Value) -> Value:
        grouped = reshape(top, batch, groups, outputs, product(counts))
        return reshape(transpose(grouped, order=(1, 0, 3, 2)), groups, rows, outputs)

    if node.name == "correlate":
        top = matmul(patches(first), swapped(reshape(second, groups, outputs, depth)))
        top = transpose(reshape(top, groups, batch, product(counts), outputs), order=(1, 0, 3, 2))
        return (reshape(top, batch, filter_shape[0], *counts),)
    if node.name == "correlate_to_filters":
        return (reshape(matmul(swapped(by_group(second)), patches(first)), *filter_shape),)
    spread = matmul(by_group(second), reshape(first, groups, outputs, depth))
    spread = reshape(spread, groups, batch, *counts, channels, *window)
    spread = transpose(spread, order=tuple(map(order.index, range(len(order)))))
    total = scatter(
        zeros(result.dtype, [*space, batch, groups, channels]), spread, *indices, add=True
    )
    return (reshape(_rotated(total, 3), *image_shape),)


def pooling(node: Node, inputs: Shape) -> Shape | None:
    """All but the maxima of images with two leading axes, which every target has."""
    if node.name not in ("pool", "unpool"):
        return None
    x, n = inputs[0], len(node["window"])
    if node.name == "pool" and node["function"] == "maximum" and x.ndim == n + 2:
        return None
    options = {"window": node["window"], "strides": node["strides"]}
    counts = arrays.pool(x, function="add", **options).shape[-n:]
    indices = _window_indices(tuple(map(scalar, node["window"])), counts, node["strides"], [1] * n)
    windows = gather(turned := _rotated(x, n), *indices)
    if node.name == "pool":
        taps = tuple(range(n, 2 * n))
        return (
            _rotated(
                arrays.reduction(windows, function=node["function"], axes=taps, dtype=x.dtype),
                x.ndim - n,
            ),
        )
    order = (*range(x.ndim - n, x.ndim), *[None] * n, *range(x.ndim - n))
    top, *largest = (transpose(y, order=order) for y in inputs[1:])
    top = where(apply("equal", windows, largest[0]), top, 0) if largest else top
    return (_rotated(scatter(zeros(x.dtype, turned.shape), top, *indices, add=True), x.ndim - n),)
