"""Each operation of a graph in Aesara."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import aesara
import aesara.tensor as at
import numpy as np
from aesara.tensor.shape import specify_broadcastable, unbroadcast

from seqlm import nn
from seqlm.engine.parameters import Parameters
from seqlm.engine.runtime.linker import fast_mode
from seqlm.engine.variables import Tensor
from seqlm.migrate.cells import make_cell
from seqlm.migrate.cells.layer import Layer
from seqlm.migrate.keras.graph import Node, in_order
from seqlm.migrate.keras.layers import function_options
from seqlm.model.functions import apply_function
from seqlm.nn.activations import ACTIVATIONS

with warnings.catch_warnings():
    warnings.simplefilter("ignore", DeprecationWarning)  # Aesara has nothing in their place
    from aesara.tensor.nnet.abstract_conv import conv2d
    from aesara.tensor.signal.pool import pool_2d

_ARITHMETIC = {
    "add": at.add,
    "subtract": at.sub,
    "multiply": at.mul,
    "divide": at.true_divide,
    **{name: getattr(at, name) for name in ("maximum", "minimum", "abs", "sqrt", "exp", "log")},
}
_TESTS = {
    "equal": at.eq,
    "not_equal": at.neq,
    "greater": at.gt,
    "logical_and": lambda x, y: at.neq(x, 0) & at.neq(y, 0),
    "logical_or": lambda x, y: at.neq(x, 0) | at.neq(y, 0),
}


class Builder:
    """Adds each weight to `params` once, however often its layer is called."""

    def __init__(self, params: Parameters, prefix: str = "") -> None:
        self.params, self._prefix = params, prefix
        self._made: dict[str, Any] = {}

    def build(self, results: Sequence[Node], given: dict[Node, Tensor]) -> list[Tensor]:
        tensors: dict[Node, Any] = dict(given)
        for node in in_order(results):
            if node not in tensors:
                method = getattr(self, f"_{node.op}")
                tensors[node] = method(node, *(tensors[x] for x in node.inputs), **node.options)
        return [self._float(tensors[node]) for node in results]

    def _float(self, x: Tensor) -> Tensor:
        return at.cast(x, self.params.dtype)

    def _once(self, path: str, make: Callable[[str], Any]) -> Any:
        if path not in self._made:
            parts = filter(None, f"{self._prefix}/{path}".split("/"))
            self._made[path] = make("/".join(part.replace(".", "_") for part in parts))
        return self._made[path]

    def _weight(self, node: Node, path: str, value: np.ndarray) -> Tensor:
        return self._once(path, lambda free: self.params.add(free, value.astype(self.params.dtype)))

    def _constant(self, node: Node, value: np.ndarray) -> Tensor:
        return at.constant(value.astype(self.params.dtype) if value.dtype.kind == "f" else value)

    def _state(self, node: Node, x: Tensor, name: str) -> Tensor:
        return at.zeros((x.shape[0], node.shape[1]), self.params.dtype)

    def _size(self, node: Node, x: Tensor, axis: int) -> Tensor:
        return x.shape[axis]

    def _item(self, node: Node, results: Sequence[Tensor], index: int) -> Tensor:
        return results[index]

    def _supplied(self, node: Node, *inputs: Tensor, function: Any) -> list[Tensor]:
        results = function(*map(self._float, inputs))
        return [*map(self._float, results if isinstance(results, list | tuple) else [results])]

    def _elementwise(self, node: Node, *given: Tensor, function: str) -> Tensor:
        inputs = [
            specify_broadcastable(x, *(axis for axis, size in enumerate(source.shape) if size == 1))
            for x, source in zip(given, node.inputs, strict=True)
        ]
        if function == "where":
            return at.switch(inputs[0], *map(self._float, inputs[1:]))
        if function in _TESTS:
            return _TESTS[function](*inputs)
        return _ARITHMETIC[function](*map(self._float, inputs))

    def _activation(self, node: Node | None, x: Tensor, **options: Any) -> Tensor:
        if callable(options["function"]):
            return self._float(options["function"](self._float(x)))
        return apply_function(at, at.sigmoid, at.erf, options, self._float(x))

    def _softmax(self, node: Node, x: Tensor, axis: int) -> Tensor:
        return at.special.softmax(self._float(x), axis)

    def _log_softmax(self, node: Node, x: Tensor, axis: int) -> Tensor:
        return at.special.log_softmax(self._float(x), axis)

    def _lookup(self, node: Node, ids: Tensor, table: Tensor) -> Tensor:
        return table[at.cast(ids, "int64")]

    def _product(self, node: Node, x: Tensor, matrix: Tensor) -> Tensor:
        return at.dot(self._float(x), matrix)

    def _contract(self, node: Node, x: Tensor, y: Tensor) -> Tensor:
        return at.batched_dot(self._float(x), self._float(y))

    def _reduce(self, node: Node, x: Tensor, function: str, axes: list[int], keep: bool) -> Tensor:
        if function in ("any", "all"):
            return getattr(at, function)(at.neq(x, 0), axes, keepdims=keep)
        return self._float(getattr(at, function)(self._float(x), axes, keepdims=keep))

    def _standardize(self, node: Node, x: Tensor, axes: list[int], epsilon: float) -> Tensor:
        x = self._float(x) - self._float(x).mean(axes, keepdims=True)
        return x / at.sqrt((x * x).mean(axes, keepdims=True) + np.asarray(epsilon, x.dtype))

    def _transpose(self, node: Node, x: Tensor, order: Sequence[int | None]) -> Tensor:
        return x.dimshuffle(["x" if axis is None else axis for axis in order])

    def _reshape(self, node: Node, x: Tensor, *sizes: Tensor) -> Tensor:
        return x.reshape(sizes)

    def _slice(self, node: Node, x: Tensor, axis: int, index: slice | int) -> Tensor:
        return x[(*[slice(None)] * axis, index)]

    def _concatenate(self, node: Node, *inputs: Tensor, axis: int) -> Tensor:
        return at.concatenate([*map(self._float, inputs)], axis)

    def _pad(self, node: Node, x: Tensor, axis: int, margins: Any, fill: float = 0) -> Tensor:
        def border(width: Any) -> list[Tensor]:
            shape = [width if i == axis else x.shape[i] for i in range(x.ndim)]
            is_empty = isinstance(width, int) and not width
            return [] if is_empty else [at.alloc(np.asarray(fill, self.params.dtype), *shape)]

        return at.concatenate([*border(margins[0]), self._float(x), *border(margins[1])], axis)

    def _framed(self, node: Node, x: Tensor, fill: float = 0) -> Tensor:
        """With a window's margins, and with two axes of space even if it slides along one."""
        steps = zip(*(node.options[key] for key in ("reaches", "strides", "margins")), strict=True)
        for axis, (reach, stride, margins) in enumerate(steps, 2):
            if margins is None:
                size = node.inputs[0].shape[axis] or (x.shape[axis] if stride > 1 else 1)
                total = reach - 1 - (size - 1) % stride
                total *= total > 0
                margins = total // 2, total - total // 2
            x = self._pad(node, x, axis, margins, fill)
        return at.shape_padright(x, 4 - x.ndim)

    def _correlate(self, node: Node, x: Tensor, filters: Tensor, **options: Any) -> Tensor:
        y = conv2d(
            self._framed(node, x),
            at.shape_padright(filters, 4 - filters.ndim),
            subsample=_pair(options["strides"]),
            filter_flip=False,
            filter_dilation=_pair(options["dilation"]),
            num_groups=options["groups"],
        )
        return y[:, :, :, 0] if node.ndim == 3 else y

    def _pool(self, node: Node, x: Tensor, function: str, **options: Any) -> Tensor:
        window, strides = _pair(options["reaches"]), _pair(options["strides"])
        pool = partial(pool_2d, ws=window, ignore_border=True, stride=strides)
        if function == "max":
            y = pool(self._framed(node, x, -np.inf), mode="max")
        elif function == "mean_with_margins":
            y = pool(self._framed(node, x), mode="average_inc_pad")
        else:
            counts = pool(self._framed(node, at.ones_like(x[:1, :1])), mode="sum")[0, 0]
            y = pool(self._framed(node, x), mode="sum") / counts
        return y[:, :, :, 0] if node.ndim == 3 else y

    def _recurrent(
        self, node: Node, x: Tensor, *others: Tensor, cell: Layer, is_masked: bool
    ) -> list[Tensor]:
        def make(path: str) -> nn.Cell:
            functions = {
                name: partial(self._activation, None, **function_options(function))
                for name, function in cell.settings.items()
                if name.endswith("activation") and function not in ACTIVATIONS
            }
            own = replace(cell, settings=cell.settings | functions)
            return make_cell(own, self.params, path, {})[0]

        outputs, final = nn.unroll(
            self._once(cell.name, make),
            x.swapaxes(0, 1),
            mask=others[0].T if is_masked else None,
            initial_state=others[is_masked:] or None,
        )
        return [outputs.swapaxes(0, 1), *final]

    def _loop(self, node: Node, x: Tensor, step: dict[Node, Node | None]) -> list[Tensor]:
        """`step` has a step's input, and then each state, which starts at zero, with its next."""
        (_, *states), following = step, list(filter(None, step.values()))
        shapes = [(x.shape[0], state.shape[1], *tuple(x.shape)[3:]) for state in states]

        def loose(tensors: Iterable[Tensor]) -> list[Tensor]:
            return [unbroadcast(tensor, *range(tensor.ndim)) for tensor in tensors]

        histories, _ = aesara.scan(
            lambda *given: loose(self.build(following, dict(zip(step, given, strict=True)))),
            x.swapaxes(0, 1),
            loose(at.zeros(shape, self.params.dtype) for shape in shapes),
            mode=fast_mode(),
        )
        return [history.swapaxes(0, 1) for history in histories]

    def _hold(self, node: Node, x: Tensor, mask: Tensor) -> Tensor:
        """At a masked step, Keras repeats the output before it."""
        real = at.neq(mask, 0).T
        latest, _ = aesara.scan(
            lambda step, is_real, before: at.switch(is_real, step, before),
            [at.arange(real.shape[0]), real],
            at.zeros((real.shape[1],), "int64"),
            mode=fast_mode(),
        )
        return x[at.arange(x.shape[0])[:, None], latest.T]


def _pair(numbers: Sequence[int]) -> tuple[int, ...]:
    return (*numbers, 1)[:2]
