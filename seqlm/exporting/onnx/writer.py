"""A program as an ONNX model of standard operators."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from seqlm.core.checks import import_extra
from seqlm.engine.runtime.arrays import joined
from seqlm.engine.runtime.control import Stack
from seqlm.engine.runtime.program import OBJECT, ZERO, Node, Value
from seqlm.exporting import decomposing, formulas
from seqlm.exporting.onnx.cells import CellArrays, cell_node, has_node
from seqlm.exporting.onnx.graph import Graph
from seqlm.exporting.reading import Program, distinct_names
from seqlm.exporting.refusing import refusal
from seqlm.exporting.walking import Walker
from seqlm.kernels.cells import Recurrence

RUNTIME = "onnxruntime"
_OPSET = 18
_LARGEST_INSIDE = 2**31 - 2**24  # protobuf's limit, less room for the graph
_END = 2**63 - 1

_RULES = (
    partial(decomposing.correlations, keeps=["float32"]),
    decomposing.pooling,
    decomposing.products_along_rows,
    decomposing.slices_as_gathers,
    decomposing.updates_as_scatters,
    decomposing.one_index,
    decomposing.lengths_by_arithmetic,
    formulas.widening(["bool", "int8", "int16", "uint8", "uint16", "uint32", "uint64"]),
    formulas.by_formulas(*formulas.FORMULAS),
)
_FUNCTIONS = {
    **{name: name.title() for name in "add abs sign sqrt exp log sin cos tanh sigmoid".split()},
    **{name: name.title() for name in "erf floor ceil less greater equal where".split()},
    "arctan": "Atan",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "negative": "Neg",
    "power": "Pow",
    "maximum": "Max",
    "minimum": "Min",
    "rint": "Round",
    "less_equal": "LessOrEqual",
    "greater_equal": "GreaterOrEqual",
    "isnan": "IsNaN",
    "isinf": "IsInf",
}
_LOGICAL = {"bitwise_and": "And", "bitwise_or": "Or", "bitwise_xor": "Xor", "invert": "Not"}
_REDUCTIONS = {
    "add": "ReduceSum",
    "multiply": "ReduceProd",
    "maximum": "ReduceMax",
    "minimum": "ReduceMin",
}


def has_module(cell: Recurrence, dtype: str) -> bool:
    """ONNX Runtime has recurrent nodes only in float32."""
    return dtype == "float32" and has_node(cell)


def write(program: Program, path: Path) -> list[str]:
    """Writes the model, and beside it any weights that do not fit. Gives notes for the user."""
    program, graph = program.through(*_RULES), Graph()
    ports = [*program.inputs, *program.weights, *program.outputs]
    updates = distinct_names([f"next/{name}" for name in program.updates], ports)
    graph.reserved.update(ports, updates)
    writer = _Writer(program, graph)
    for name, x in program.inputs.items():
        writer.written[x] = graph.input(name, x.dtype, _dimensions(name, x))
    for name, x in program.weights.items():
        if name in program.updates:
            writer.written[x] = graph.input(name, x.dtype, _dimensions(name, x))
            graph.constant(program.arrays[name], name)
    names = [*program.outputs, *updates]
    for name, y, found in zip(names, program.results, writer.block(program.results), strict=True):
        graph.output(name, found, _dimensions(name, y), dtype=y.dtype)
    _save(graph, path)
    return []


def _dimensions(name: str, x: Value) -> list[int | str]:
    return [f"{name}_{axis}" if n.number is None else n.number for axis, n in enumerate(x.shape)]


def _save(graph: Graph, path: Path) -> None:
    if sum(array.nbytes for array in graph.constants.values()) <= _LARGEST_INSIDE:
        path.write_bytes(graph.model(_OPSET).SerializeToString())
    else:
        large = {
            name: graph.constants.pop(name)
            for name, a in [*graph.constants.items()]
            if a.nbytes > 1024
        }
        model, beside = graph.model(_OPSET), path.with_name(f"{path.name}.data")
        with beside.open("wb") as file:
            for name, array in large.items():
                kind = graph.onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
                tensor = model.graph.initializer.add(name=name, data_type=kind, dims=array.shape)
                tensor.data_location = tensor.EXTERNAL
                place = {"location": beside.name, "offset": file.tell(), "length": array.nbytes}
                for key, value in place.items():
                    tensor.external_data.add(key=key, value=str(value))
                file.write(np.ascontiguousarray(array).data)
        path.write_bytes(model.SerializeToString())
    graph.onnx.checker.check_model(path)


def run(program: Program, path: Path, arguments: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The outputs and then the updated weights, from ONNX Runtime."""
    runtime = import_extra(RUNTIME)
    options = runtime.SessionOptions()
    options.log_severity_level = 4  # it would warn of each weight that is also an input
    session = runtime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return session.run(None, dict(zip(program.inputs, arguments, strict=True)))


class _Writer(Walker[str]):
    """A primitive is written by the method of its name, from its node and its inputs' names."""

    def __init__(self, program: Program, graph: Graph) -> None:
        super().__init__(program.results)
        self.graph = graph
        self._stored = {x: (name, program.arrays[name]) for name, x in program.weights.items()}

    def write(self, node: Node) -> Sequence[str | None]:
        if node.name in ("scalar", "constant"):
            return [self.graph.constant(node["data"])]
        if node.name == "placeholder":
            name, array = self._stored[node.outputs[0]]
            return [self.graph.constant(array, name)]
        found = getattr(self, f"_{node.name}")(node, *node.inputs)
        return [found] if isinstance(found, str) else found

    def _op(self, op: str, *operands: Value | Any, **attributes: Any) -> str:
        given = (self.of(x) if isinstance(x, Value) else x for x in operands)
        return self.graph(op, *given, **attributes)

    def _vector(self, scalars: Sequence[Value | int]) -> str:
        numbers = [n if isinstance(n, int) else n.number for n in scalars]
        dtype = next((n.dtype for n in scalars if isinstance(n, Value)), "int64")
        if None not in numbers:
            return self.graph.constant(np.array(numbers, dtype))
        pairs = zip(scalars, numbers, strict=True)
        parts = (
            self._op("Unsqueeze", x, [0]) if n is None else np.array([n], dtype) for x, n in pairs
        )
        return self._op("Concat", *parts, axis=0)

    def _type(self, dtype: str) -> int:
        return self.graph.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def _size(self, node: Node, x: Value) -> str:
        return self._op("Gather", self._op("Shape", x), node["axis"])

    def _pack(self, node: Node, *scalars: Value) -> str:
        return self._vector(scalars)

    def _broadcast(self, node: Node, x: Value, *shape: Value) -> str:
        is_empty = ZERO in shape  # ONNX Runtime would optimize such an Expand away
        if x.number is None and not is_empty:
            return self._op("Expand", x, self._vector(shape))
        filling = np.zeros(1, x.dtype) if is_empty else x.node["data"][None]
        value = self.graph.onnx.numpy_helper.from_array(filling)
        return self._op("ConstantOfShape", self._vector(shape), value=value)

    def _cast(self, node: Node, x: Value) -> str:
        return self._op("Cast", x, to=self._type(node["dtype"]))

    def _elementwise(self, node: Node, *operands: Value) -> str:
        function, dtype = node["function"], operands[-1].dtype
        if function in _LOGICAL:
            return self._op("Bitwise" * (dtype != "bool") + _LOGICAL[function], *operands)
        if function in ("remainder", "floor_divide"):
            return self._divided(function, *operands)
        if function == "not_equal":
            return self._op("Not", self._op("Equal", *operands))
        if function not in _FUNCTIONS:
            raise refusal(node, f"ONNX has no {function}")
        return self._op(_FUNCTIONS[function], *operands)

    def _divided(self, function: str, x: Value, y: Value) -> str:
        is_float, zero = "float" in x.dtype, np.zeros((), x.dtype)
        rest = self._op("Mod", x, y, fmod=int(is_float))
        if is_float:  # then it has the sign of the dividend, and not of the divisor
            is_opposite = self._op("Less", self._op("Mul", self._op("Sign", rest), y), zero)
            rest = self._op("Where", is_opposite, self._op("Add", rest, y), rest)
        if function == "remainder":
            return rest
        quotient = self._op("Div", self._op("Sub", x, rest), y)
        return self._op("Round", quotient) if is_float else quotient

    def _transpose(self, node: Node, x: Value) -> str:
        kept = [axis for axis in node["order"] if axis is not None]
        result = self.of(x)
        if dropped := [axis for axis in range(x.ndim) if axis not in kept]:
            result = self._op("Squeeze", result, dropped)
        if kept != sorted(kept):
            result = self._op("Transpose", result, perm=[*map(sorted(kept).index, kept)])
        new = [place for place, axis in enumerate(node["order"]) if axis is None]
        return self._op("Unsqueeze", result, new) if new else result

    def _reshape(self, node: Node, x: Value | str, *shape: Value) -> str:
        return self._op("Reshape", x, self._vector(shape), allowzero=1)

    def _sliced(self, node: Node, x: Value, *bounds: Value) -> str:
        index, result = dict(enumerate(joined(node["pattern"], bounds))), self.of(x)
        slices = {axis: p for axis, p in index.items() if isinstance(p, slice) and p != slice(None)}
        if slices:
            ends = [
                (-1, -_END) if p.step and p.step.number < 0 else (0, _END) for p in slices.values()
            ]
            starts = [p.start or first for p, (first, _) in zip(slices.values(), ends, strict=True)]
            stops = [p.stop or last for p, (_, last) in zip(slices.values(), ends, strict=True)]
            steps = [p.step or 1 for p in slices.values()]
            result = self._op(
                "Slice", result, *map(self._vector, (starts, stops, [*slices], steps))
            )
        for axis, position in reversed(index.items()):
            if isinstance(position, Value):
                result = self._op("Gather", result, position, axis=axis)
        return result

    def _gather(self, node: Node, x: Value, index: Value) -> str:
        return self._op("Gather", x, index)

    def _scatter(self, node: Node, x: Value, y: Value, index: Value) -> str:
        """Unlike ScatterND, this takes repeated indices in turn."""
        repeats = self._op("Concat", [1], self._op("Shape", y, start=1), axis=0)
        places = self._op("Tile", self._op("Unsqueeze", index, [1]), repeats)
        return self._op("ScatterElements", x, places, y, reduction="add" if node["add"] else "none")

    def _nonzero(self, node: Node, mask: Value) -> str:
        return self._op("Squeeze", self._op("NonZero", mask), [0])

    def _distinct(self, node: Node, ids: Value) -> list[str]:
        return self.graph.several(3, "Unique", self.of(ids))[::2]

    def _iota(self, node: Node, length: Value) -> str:
        return self._op("Range", 0, length, 1)

    def _concatenate(self, node: Node, *parts: Value) -> str:
        return self._op("Concat", *parts, axis=node["axis"])

    def _reduction(self, node: Node, x: Value) -> str:
        total = self._op(_REDUCTIONS[node["function"]], x, node["axes"], keepdims=0)
        return (
            total
            if x.dtype == node["dtype"]
            else self._op("Cast", total, to=self._type(node["dtype"]))
        )

    def _argmax(self, node: Node, x: Value) -> str:
        return self._op("ArgMax", x, axis=x.ndim - 1, keepdims=0)

    def _argsort(self, node: Node, x: Value) -> str:
        count = self._op("Shape", x, start=-1)
        return self.graph.several(2, "TopK", self.of(x), count, largest=0)[1]

    def _cumulative(self, node: Node, x: Value) -> str:
        return self._op("CumSum", x, x.ndim - 1)

    def _softmax(self, node: Node, x: Value) -> str:
        return self._op("Softmax", x)

    def _log_softmax(self, node: Node, x: Value) -> str:
        return self._op("LogSoftmax", x)

    def _matmul(self, node: Node, a: Value, b: Value) -> str:
        if a.dtype != "float64":
            return self._op("MatMul", a, b)
        # ONNX Runtime 1.23 would fuse a MatMul into an operator that it has only in float32.
        return self._op("Einsum", a, b, equation="...ij,...jk->...ik")

    def _correlate(self, node: Node, images: Value, filters: Value) -> str:
        options = {
            "strides": node["strides"],
            "dilations": node["dilation"],
            "group": node["groups"],
        }
        return self._op("Conv", images, filters, **options)

    def _pool(self, node: Node, x: Value) -> str:
        return self._op("MaxPool", x, kernel_shape=node["window"], strides=node["strides"])

    def _random(self, node: Node, *inputs: Value) -> str:
        like = self._op(
            "Expand", np.zeros((), node["dtype"]), self._vector(inputs[node["anchors"] :])
        )
        return self._op(f"Random{node['distribution'].title()}Like", like)

    def _cell(self, node: Node, x: Value, *others: Value) -> list[str]:
        arrays: list[Any] = [None if w.dtype == OBJECT else self._stored[w][1] for w in others[:5]]
        initial = [self.of(state) for state in others[5:] if state.dtype != OBJECT]
        return cell_node(self.graph, node["recurrence"], self.of(x), initial, CellArrays(*arrays))

    def _subgraph(self, fill: Callable[[Graph], Sequence[tuple[str, str, int]]]) -> Any:
        """`fill` writes into it, and gives each output's name, dtype and number of axes."""
        outer, self.graph = self.graph, Graph(self.graph)
        with self.inner({}):
            for value, dtype, ndim in fill(self.graph):
                self.graph.output(outer.new_name("result"), value, [None] * ndim, dtype=dtype)
        body, self.graph = self.graph.body(), outer
        return body

    def _cond(self, node: Node, test: Value, *branches: Value) -> str:
        def fill(y: Value, _: Graph) -> list[tuple[str, str, int]]:
            return [(self.block([y])[0], y.dtype, y.ndim)]

        then, otherwise = (self._subgraph(partial(fill, y)) for y in branches)
        return self._op("If", test, then_branch=then, else_branch=otherwise)

    def _loop(self, node: Node, *_: Value) -> list[str | None]:
        loop, finals, stacks = self.live_part(node)
        counts = node.outputs[0] in self.live

        def fill(body: Graph) -> list[tuple[str, str, int]]:
            def given(dtype: str, ndim: int) -> str:
                return body.input(body.new_name("step"), dtype, [None] * ndim)

            number, going = given("int64", 0), given("bool", 0)
            self.written.update(
                {s.previous: given(s.previous.dtype, s.previous.ndim) for s in loop.states}
            )
            count = [(body("Add", given("int64", 0), 1), "int64", 0)] if counts else []
            self.written.update(
                {row: self._op("Gather", rows, number) for row, rows in loop.sources}
            )
            values = loop.step_results
            results = [
                (r, y.dtype, y.ndim)
                for r, y in zip(self.block(values, loop.scope), values, strict=True)
            ]
            going = body("Not", results.pop()[0]) if loop.until else going
            return [(going, "bool", 0), *results[: len(finals)], *count, *results[len(finals) :]]

        initial = [*(self.of(state.initial) for state in loop.states), *[0] * counts]
        operands: list[Any] = [self.of(loop.steps), np.array(True), *initial]
        found = self.graph.several(
            len(initial) + len(stacks), "Loop", *operands, body=self._subgraph(fill)
        )
        written = dict(zip([*finals, *node.outputs[:counts]], found, strict=False))
        for y, stack, rows in zip(stacks, loop.stacks, found[len(initial) :], strict=True):
            rows = self._shaped(rows, stack, is_open=any(map(loop.varies, stack.row.shape)))
            has_prefix = stack.prefix.shape[0].number != 0
            written[y] = self._op("Concat", stack.prefix, rows, axis=0) if has_prefix else rows
        return [written.get(y) for y in node.outputs]

    def _shaped(self, rows: str, stack: Stack, is_open: bool) -> str:
        """After no steps, the rows' shape would be lost."""
        if is_open or not stack.row.ndim:
            return rows
        lengths = self._op("Shape", rows, end=1), self._op("Shape", stack.prefix, start=1)
        return self._op("Reshape", rows, self._op("Concat", *lengths, axis=0), allowzero=1)
