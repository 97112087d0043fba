"""A program as a `torch.nn.Module`."""

import runpy
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from textwrap import indent

import numpy as np

from seqlm.core.checks import import_extra
from seqlm.engine.runtime.arithmetic import is_zero
from seqlm.engine.runtime.arrays import ALL, joined
from seqlm.engine.runtime.program import OBJECT, Node, Value
from seqlm.engine.runtime.trimming import live_values
from seqlm.exporting import decomposing, formulas
from seqlm.exporting.reading import Program, read_by
from seqlm.exporting.source import (
    HEADING,
    HELPERS,
    Code,
    Identifiers,
    SourceWriter,
    listed,
    returned,
    save_arrays,
    tuple_of,
    used_helpers,
)
from seqlm.kernels.cells import GRU, LSTM, RNN, Recurrence
from seqlm.model.paths import GATES, reorder

RUNTIME = "torch"
GATE_ORDERS = {"lstm": "ifgo", "gru": "rZn", "rnn": "h"}

_RULES = (
    partial(decomposing.correlations, keeps=["float32", "float64"]),
    decomposing.pooling,
    decomposing.slices_as_gathers,
    partial(decomposing.updates_as_scatters, forwards_too=False),
    formulas.widening(["bool", "uint16", "uint32", "uint64"]),
    formulas.by_formulas("flush", "round_away"),
)
_MODULES_OWN = """
    add_module apply bfloat16 buffers children compile cpu cuda device double dump_patches eval
    extra_repr float forward get_buffer get_extra_state get_parameter get_submodule half ipu
    load_state_dict modules mtia named_buffers named_children named_modules named_parameters
    parameters register_buffer register_module register_parameter share_memory state_dict step to
    to_empty train training type xpu zero_grad call_super_init set_extra_state set_submodule
""".split()

_TEMPLATE = """{heading}

from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F
{helpers}

class Model(nn.Module):
    def __init__(self, weights=Path(__file__).with_suffix(".weights.npz")):
        super().__init__()
{declarations}
        self.register_buffer("_anchor", torch.empty(0), persistent=False)
        with np.load(weights) as arrays:
            self.load_state_dict({{name: torch.from_numpy(arrays[name]) for name in arrays}})

    @property
    def device(self):
        return self._anchor.device
{methods}"""


def has_module(cell: Recurrence, dtype: str) -> bool:
    return cell in (LSTM(), GRU(), RNN(), RNN("relu"))


class _Members:
    """The module's parameters, buffers and cells, and the arrays that they are loaded from."""

    def __init__(self, program: Program) -> None:
        self.name = Identifiers(_MODULES_OWN)
        self.declarations: list[str] = []
        self.arrays: dict[str, np.ndarray] = {}
        self.names: dict[Value | Node, str] = {}
        self._stored = {x: (name, program.arrays[name]) for name, x in program.weights.items()}
        cells = {
            value.node: None
            for value in sorted(program.live, key=lambda v: v.serial)
            if value.made_by("cell")
        }
        in_cells = {x for node in cells for x in node.inputs[1:6]}
        trained = live_values(list(program.outputs.values()), read_by)
        for x, (name, array) in self._stored.items():
            if x not in in_cells:
                self._add(x, name, array, x in trained and array.dtype.kind == "f")
        for node in cells:
            self._add_cell(node)

    def code(self, value: Value) -> Code:
        if value not in self.names:
            self._add(value, "constant", value.node["data"], is_parameter=False)
        return Code(f"self.{self.names[value]}")

    def _add(self, value: Value, wish: str, array: np.ndarray, is_parameter: bool) -> None:
        name = self.names[value] = self.name(wish)
        self.arrays[name] = array
        empty = f"torch.empty({tuple_of(array.shape)}, dtype=torch.{array.dtype.name})"
        self.declarations.append(
            f"self.{name} = nn.Parameter({empty})"
            if is_parameter
            else f'self.register_buffer("{name}", {empty})'
        )

    def _add_cell(self, node: Node) -> None:
        cell, (path, weights) = node["recurrence"], self._stored[node.inputs[1]]
        bias, step_weights = (self._stored[x][1] for x in node.inputs[2:4])
        has_step_bias = node.inputs[4].dtype != OBJECT
        step_bias = self._stored[node.inputs[4]][1] if has_step_bias else np.zeros_like(bias)
        name = self.names[node] = self.name(path.removesuffix("layer_input/W") or cell.kernel)
        parts = {
            "weight_ih": weights,
            "weight_hh": step_weights,
            "bias_ih": bias,
            "bias_hh": step_bias,
        }
        for part, array in parts.items():
            self.arrays[f"{name}.{part}_l0"] = reorder(
                array, GATES[cell.kernel], GATE_ORDERS[cell.kernel]
            ).T
        options = (
            ', nonlinearity="relu"' * (cell.activation == "relu")
            + f", dtype=torch.{bias.dtype.name}"
        )
        self.declarations.append(
            f"self.{name} = nn.{cell.kernel.upper()}({len(weights)}, {len(step_weights)}{options})"
        )
        if not has_step_bias:
            self.declarations.append(
                f"self.{name}.bias_hh_l0.requires_grad_(False)  # the cell had one bias"
            )


def write(program: Program, path: Path) -> list[str]:
    """Writes the source and its weights. Gives notes for the user."""
    program = program.through(*_RULES)
    members = _Members(program)
    methods = [_method(program, members, updates=False)]
    methods += [_method(program, members, updates=True)] if program.updates else []
    body = "".join(f"\n{indent(method, '    ')}\n" for method in methods)
    declarations = indent("\n".join(members.declarations), " " * 8)
    path.write_text(
        _TEMPLATE.format(
            heading=HEADING,
            helpers=used_helpers(HELPERS, body),
            declarations=declarations,
            methods=body,
        ),
        "utf-8",
    )
    save_arrays(path, members.arrays)
    return []


def _method(program: Program, members: _Members, updates: bool) -> str:
    results = program.results if updates else list(program.outputs.values())
    writer = _Writer(results, members)
    arguments = {x: writer.name(name) for name, x in program.inputs.items()}
    writer.written.update({x: Code(name) for x, name in arguments.items()})
    if updates:
        writer.line("@torch.no_grad()")
    with writer.indented(
        f"def {'step' if updates else 'forward'}({listed(['self', *arguments.values()])}):"
    ):
        if updates:
            writer.line('"""`forward`, and then the function\'s updates."""')
        for x, name in arguments.items():
            writer.line(
                f"{name} = torch.as_tensor({name}, dtype=torch.{x.dtype}, device=self.device)"
            )
        writer.block(results)
        codes = [*map(writer.tensor, results)]
        outputs = codes[: len(program.outputs)]
        if updates:  # everything is computed from the old values before any is replaced
            outputs = [writer.assigned("output", f"{code.atom}.clone()") for code in outputs]
            news = [
                writer.assigned("new", f"{code.atom}.clone()") for code in codes[len(outputs) :]
            ]
            for name, new in zip(program.updates, news, strict=True):
                writer.line(f"{members.code(program.weights[name])}.data = {new}")
        writer.line(f"return {returned(program, outputs)}")
    return "\n".join(writer.lines)


def run(program: Program, path: Path, arguments: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The outputs and then the updated weights, from PyTorch."""
    torch = import_extra(RUNTIME)
    model = runpy.run_path(str(path))["Model"]()
    with torch.no_grad():
        found = (model.step if program.updates else model)(*map(np.array, arguments))
    outputs = program.listed(found)
    names = _Members(program).names
    updated = (getattr(model, names[program.weights[name]]) for name in program.updates)
    return [tensor.detach().numpy() for tensor in (*outputs, *updated)]


class _Writer(SourceWriter):
    library = "torch"
    functions = {"softplus": "F.softplus", "rint": "torch.round", "gammaln": "torch.lgamma"}  # noqa: RUF012

    def __init__(self, results: Sequence[Value], members: _Members) -> None:
        super().__init__(results, members.code)
        self._members = members

    def _placed(self, dtype: str) -> str:
        return f"dtype=torch.{dtype}, device=self.device"

    def array(self, number: str, dtype: str) -> Code:
        return Code(f"torch.tensor({number}, {self._placed(dtype)})")

    def converted(self, x: Code, dtype: str) -> Code:
        return Code(f"{x.atom}.to(torch.{dtype})")

    def permutation(self, order: Sequence[int]) -> str:
        return f".permute({listed(order)})"

    def function(self, name: str, operands: Sequence[Value]) -> Code:
        if name in ("maximum", "minimum") and sum(self.of(x).is_number for x in operands) == 1:
            x, bound = sorted(operands, key=lambda x: self.of(x).is_number)
            side = "min" if name == "maximum" else "max"
            return Code(f"{self.of(x).atom}.clamp({side}={self.of(bound)})")
        if name == "softplus" and operands[0].dtype == "float64":
            return Code(f"F.softplus({self.tensor(operands[0])}, threshold=40)")
        return super().function(name, operands)

    def _broadcast(self, node: Node, x: Value, *shape: Value) -> Code:
        if not self.is_number(x):
            return Code(f"{self.of(x).atom}.expand({self.shape(shape)})")
        return Code(f"torch.{self.filling(x, shape)}, {self._placed(x.dtype)})")

    def _sliced(self, node: Node, x: Value, *bounds: Value) -> Code:
        index = list(joined(node["pattern"], bounds))
        flipped = [
            axis for axis, p in enumerate(index) if getattr(p, "step", None) and p.step.number < 0
        ]
        text = self.of(x).atom + (f".flip({listed(flipped)})" if flipped else "")
        index = [ALL if axis in flipped else part for axis, part in enumerate(index)]
        return Code(text if all(part == ALL for part in index) else f"{text}[{self.index(index)}]")

    def _update(self, node: Node, x: Value, y: Value, *bounds: Value) -> Code:
        is_new = is_zero(x) and not self.of(x).text.isidentifier()
        copy = self.assigned(
            self.wish_for(node.outputs[0]) or "v", self.of(x).atom + ".clone()" * (not is_new)
        )
        sign = "+=" if node["add"] else "="
        self.line(f"{copy}[{self.index(joined(node['pattern'], bounds))}] {sign} {self.of(y)}")
        return copy

    def _scatter(self, node: Node, x: Value, y: Value, *indices: Value) -> Code:
        places = tuple_of([*map(self.tensor, indices)])
        option = ", accumulate=True" if node["add"] else ""
        return Code(f"{self.of(x).atom}.index_put({places}, {self.tensor(y)}{option})")

    def _nonzero(self, node: Node, mask: Value) -> Code:
        return Code(f"{self.of(mask).atom}.nonzero()[:, 0]")

    def _distinct(self, node: Node, ids: Value) -> list[Code]:
        names = [Code(self.name(wish)) for wish in ("ids", "places")]
        self.line(f"{listed(names)} = {self.of(ids).atom}.unique(return_inverse=True)")
        return names

    def _iota(self, node: Node, length: Value) -> Code:
        return Code(f"torch.arange({self.integer(length)}, device=self.device)")

    def _reduction(self, node: Node, x: Value) -> Code:
        axes, text, function = node["axes"], self.of(x).atom, node["function"]
        if function == "multiply":
            text += "".join(f".prod({axis})" for axis in reversed(axes))
        else:
            given = "" if len(axes) == x.ndim else axes[0] if len(axes) == 1 else axes
            text += f".{'sum' if function == 'add' else 'a' + function[:3]}({given})"
        has_dtype = x.dtype if "float" in x.dtype or function in ("maximum", "minimum") else "int64"
        return (
            Code(text) if has_dtype == node["dtype"] else self.converted(Code(text), node["dtype"])
        )

    def _argsort(self, node: Node, x: Value) -> Code:
        return Code(f"{self.of(x).atom}.argsort(stable=True)")

    def _softmax(self, node: Node, x: Value) -> Code:
        return Code(f"{self.of(x).atom}.{node.name}(-1)")

    _log_softmax = _softmax

    def _correlate(self, node: Node, images: Value, filters: Value) -> Code:
        options = {
            "stride": node["strides"],
            "dilation": node["dilation"],
            "groups": node["groups"],
        }
        given = [
            f"{name}={value}" for name, value in options.items() if np.any(np.not_equal(value, 1))
        ]
        return Code(
            f"F.conv{images.ndim - 2}d({listed([self.of(images), self.of(filters), *given])})"
        )

    def _pool(self, node: Node, x: Value) -> Code:
        return Code(f"F.max_pool{x.ndim - 2}d({self.of(x)}, {node['window']}, {node['strides']})")

    def _random(self, node: Node, *shape: Value) -> Code:
        draw = "rand" if node["distribution"] == "uniform" else "randn"
        return Code(f"torch.{draw}({self.shape(shape)}, {self._placed(node['dtype'])})")

    def _cell(self, node: Node, x: Value, *others: Value) -> list[Code]:
        initial = [
            f"{self.of(state).atom}[None].contiguous()"
            for state in others[5:]
            if state.dtype != OBJECT
        ]
        outputs, *finals = (
            self.name(wish) for wish in ("outputs", "hidden", "memory")[: 1 + len(initial)]
        )
        given, taken = (some[0] if len(some) == 1 else tuple_of(some) for some in (initial, finals))
        self.line(f"{outputs}, {taken} = self.{self._members.names[node]}({self.of(x)}, {given})")
        return [Code(outputs), *(Code(f"{state}[0]") for state in finals)]
