"""A program as a pure JAX function of a dict of weights."""

import runpy
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from seqlm.core.checks import import_extra
from seqlm.engine.runtime.arithmetic import difference, is_zero
from seqlm.engine.runtime.arrays import joined
from seqlm.engine.runtime.control import Loop
from seqlm.engine.runtime.program import Node, Value, nodes_for
from seqlm.exporting import decomposing, formulas
from seqlm.exporting.reading import Program, distinct_names
from seqlm.exporting.refusing import refusal
from seqlm.exporting.source import (
    HEADING,
    HELPERS,
    Code,
    SourceWriter,
    listed,
    returned,
    save_arrays,
    tuple_of,
    used_helpers,
)
from seqlm.kernels.cells import Recurrence

RUNTIME = "jax"

_RULES = (
    partial(decomposing.correlations, keeps=["float32", "float64"]),
    decomposing.pooling,
    formulas.by_formulas("flush", "round_away"),
)
_TEMPLATE = """{heading}

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

jax.config.update("jax_enable_x64", True)  # the graph's int64 and float64 stay what they are


def load_weights(path=Path(__file__).with_suffix(".weights.npz")):
    with np.load(path) as arrays:
        return {{name: jnp.asarray(arrays[name]) for name in arrays{condition}}}
{helpers}

{body}
"""
_HELPERS = HELPERS | {
    "_constant": """
def _constant(name):
    with np.load(Path(__file__).with_suffix(".weights.npz")) as arrays:
        return jnp.asarray(arrays[name])
""",
    "_cond": '''
def _cond(test, then, otherwise):
    """Under `jit`, the two results must have one shape."""
    if isinstance(test, jax.core.Tracer):
        return lax.cond(test, then, otherwise)
    return then() if test else otherwise()
''',
    "_window": '''
def _window(x, start, length):
    """`x[start : start + length]`. Under `jit` it cannot shrink, and has NaN past the end."""
    if isinstance(start, jax.core.Tracer):
        return jnp.take(x, start + jnp.arange(length), axis=0, mode="fill")
    return x[int(start) : int(start) + length]
''',
    "_set_part": '''
def _set_part(x, index, y):
    """`x.at[index].set(y)`, on which XLA can crash if the index covers all of `x`."""
    if x[index].size < x.size:
        return x.at[index].set(y)
    return jnp.broadcast_to(y, x[index].shape).reshape(x.shape)
''',
    "_scan_until": '''
def _scan_until(step, state, rows, length):
    """`lax.scan`, for a step whose third result says to stop. Gives the number of steps too."""

    def unless_stopped(carried, row):
        state, stopped, taken = carried
        skipped = jax.tree.map(jnp.zeros_like, jax.eval_shape(step, state, row)[1])
        state, outputs, stops = lax.cond(
            stopped, lambda: (state, skipped, stopped), lambda: step(state, row)
        )
        return (state, stops, taken + ~stopped), outputs

    start = state, jnp.array(False), jnp.array(0)
    (state, _, taken), outputs = lax.scan(unless_stopped, start, rows, length)
    return state, outputs, taken
''',
}


def has_module(cell: Recurrence, dtype: str) -> bool:
    return False


def write(program: Program, path: Path) -> list[str]:
    """Writes the source and its weights. Gives notes for the user."""
    program = program.through(*_RULES)
    names = {x: name for name, x in program.weights.items()}
    constants: dict[str, np.ndarray] = {}

    def stored(value: Value) -> Code:
        if value in names:
            return Code(f"weights[{names[value]!r}]")
        (name,) = distinct_names(["constant"], [*program.arrays, *constants])
        constants[name] = value.node["data"]
        return Code(f"_constant({name!r})")

    writer = _Writer(program.results, stored)
    arguments = {x: writer.name(name) for name, x in program.inputs.items()}
    writer.written.update({x: Code(name) for x, name in arguments.items()})
    draws = program.draws
    with writer.indented(
        f"def apply({listed(['weights', *arguments.values(), *['key'] * draws])}):"
    ):
        if program.updates:
            writer.line('"""The outputs, and a dict of the weights that the function updates."""')
        for x, name in arguments.items():
            writer.line(f"{name} = jnp.asarray({name}, {_dtype(x.dtype)})")
        writer.block(program.results)
        codes = [*map(writer.tensor, program.results)]
        outputs = returned(program, codes[: len(program.outputs)])
        if program.updates:
            with writer.indented(f"return {outputs}, {{"):
                for name, code in zip(program.updates, codes[len(program.outputs) :], strict=True):
                    writer.line(f"{name!r}: {code},")
        writer.line("}" if program.updates else f"return {outputs}")
    body = "\n".join(writer.lines)
    condition = f" if name not in {tuple(constants)!r}" if constants else ""
    path.write_text(
        _TEMPLATE.format(
            heading=HEADING, condition=condition, helpers=used_helpers(_HELPERS, body), body=body
        ),
        "utf-8",
    )
    save_arrays(path, program.arrays | constants)
    note = "A shape depends on the values of arrays, so apply runs only without jit."
    return [note] if writer.reads_values else []


def run(program: Program, path: Path, arguments: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The outputs and then the updated weights, from JAX."""
    jax = import_extra(RUNTIME)
    was_wide = jax.config.jax_enable_x64
    try:
        module = runpy.run_path(str(path))
        key = [jax.random.key(0)] if program.draws else []
        found = module["apply"](module["load_weights"](), *arguments, *key)
        found, updated = found if program.updates else (found, {})
        outputs = program.listed(found)
        return [np.asarray(array) for array in (*outputs, *updated.values())]
    finally:
        jax.config.update("jax_enable_x64", was_wide)


def _dtype(name: str) -> str:
    return "bool" if name == "bool" else f"jnp.{name}"


class _Writer(SourceWriter):
    library = "jnp"
    functions = {  # noqa: RUF012
        **{name: f"jax.nn.{name}" for name in ("sigmoid", "softplus")},
        **{name: f"jax.scipy.special.{name}" for name in ("erf", "erfc", "gammaln")},
    }
    reads_values = False  # of arrays, for shapes
    _key, _draws = "key", 0

    def array(self, number: str, dtype: str) -> Code:
        return Code(f"jnp.array({number}, {_dtype(dtype)})")

    def converted(self, x: Code, dtype: str) -> Code:
        return Code(f"{x.atom}.astype({_dtype(dtype)})")

    def permutation(self, order: Sequence[int]) -> str:
        return f".transpose({listed(order)})"

    def integer(self, value: Value) -> Code:
        if not self.of(value).is_number:
            self.reads_values = True
        return super().integer(value)

    def function(self, name: str, operands: Sequence[Value]) -> Code:
        if name in ("maximum", "minimum") and not all(map(self.is_number, operands)):
            return Code(f"jnp.{name}({listed(map(self.of, operands))})")
        return super().function(name, operands)

    def _broadcast(self, node: Node, x: Value, *shape: Value) -> Code:
        if not self.is_number(x):
            return Code(f"jnp.broadcast_to({self.of(x)}, {self.shape(shape)})")
        return Code(f"jnp.{self.filling(x, shape)}, {_dtype(x.dtype)})")

    def _window(self, node: Node, x: str, bounds: Sequence[Value]) -> str | None:
        """A slice of a fixed length at a computed place, as a batch of a data set is."""
        if node["pattern"] != ((True, True, False),) or self.is_number(bounds[0]):
            return None
        length = difference(bounds[1], bounds[0])
        is_fixed = length is not None and length >= 0
        return f"_window({x}, {self.of(bounds[0])}, {length})" if is_fixed else None

    def _sliced(self, node: Node, x: Value, *bounds: Value) -> Code:
        window = self._window(node, self.of(x).text, bounds)
        return Code(window or f"{self.of(x).atom}[{self.index(joined(node['pattern'], bounds))}]")

    def _slice_length(self, node: Node, length: Value, *bounds: Value) -> Code:
        if window := self._window(node, f"np.arange({self.integer(length)})", bounds):
            return Code(f"len({window})", is_number=True)
        return super()._slice_length(node, length, *bounds)

    def _changed(self, node: Node, x: Value, index: str, y: Value) -> Code:
        method = "add" if node["add"] else "set"
        return Code(f"{self.tensor(x).atom}.at[{index}].{method}({self.of(y)})")

    def _update(self, node: Node, x: Value, y: Value, *bounds: Value) -> Code:
        parts = joined(node["pattern"], bounds)
        index, new = self.index(parts) or "...", self.tensor(y)
        if any(getattr(part, "step", None) and (part.step.number or 0) < 1 for part in parts):
            return self._changed(node, x, index, y)
        whole = self.tensor(x)
        if node["add"] and not is_zero(x):
            whole = whole if whole.text.isidentifier() else self.assigned("v", whole)
            new = self.operator("add", Code(f"{whole}[{index}]"), new)
        return Code(f"_set_part({whole}, np.s_[{index}], {new})")

    def _scatter(self, node: Node, x: Value, y: Value, *indices: Value) -> Code:
        return self._changed(node, x, listed(map(self.of, indices)), y)

    def _nonzero(self, node: Node, mask: Value) -> Code:
        self.reads_values = True
        return Code(f"jnp.flatnonzero({self.of(mask)})")

    def _distinct(self, node: Node, ids: Value) -> list[Code]:
        """It is filled up with ids past any table's end, which JAX does not write to."""
        given = self.assigned("ids", self.of(ids))
        names = [Code(self.name(wish)) for wish in ("ids", "places")]
        options = f"return_inverse=True, size=len({given}), fill_value=2**31 - 1"
        self.line(f"{listed(names)} = jnp.unique({given}, {options})")
        return names

    def _iota(self, node: Node, length: Value) -> Code:
        return Code(f"jnp.arange({self.integer(length)})")

    def _reduction(self, node: Node, x: Value) -> Code:
        axes, function = node["axes"], node["function"]
        given = "" if len(axes) == x.ndim else axes[0] if len(axes) == 1 else axes
        method = {"add": "sum", "multiply": "prod"}.get(function, function[:3])
        total = Code(f"{self.of(x).atom}.{method}({given})")
        keeps_dtype = x.dtype == node["dtype"] and (
            x.dtype in ("int64", "float32", "float64") or method[0] == "m"
        )
        return total if keeps_dtype else self.converted(total, node["dtype"])

    def _argsort(self, node: Node, x: Value) -> Code:
        return self.converted(Code(f"jnp.argsort({self.of(x)})"), "int64")

    def _softmax(self, node: Node, x: Value) -> Code:
        return Code(f"jax.nn.{node.name}({self.of(x)})")

    _log_softmax = _softmax

    def _correlate(self, node: Node, images: Value, filters: Value) -> Code:
        options = f"rhs_dilation={node['dilation']}, feature_group_count={node['groups']}"
        operands = listed([self.of(images), self.of(filters), node["strides"]])
        return Code(f'lax.conv_general_dilated({operands}, "VALID", {options})')

    def _pool(self, node: Node, x: Value) -> Code:
        window, strides = ((1, 1, *node[name]) for name in ("window", "strides"))
        return Code(
            f'lax.reduce_window({self.of(x)}, -jnp.inf, lax.max, {window}, {strides}, "VALID")'
        )

    def _random(self, node: Node, *shape: Value) -> Code:
        arguments = listed([self._new_key(), self.shape(shape), _dtype(node["dtype"])])
        return Code(f"jax.random.{node['distribution']}({arguments})")

    def _new_key(self) -> str:
        self._draws += 1
        return f"jax.random.fold_in({self._key}, {self._draws})"

    def _cond(self, node: Node, test: Value, *branches: Value) -> Code:
        if self.is_number(test):
            return super()._cond(node, test, *branches)
        names = [self.name(wish) for wish in ("then", "otherwise")]
        for name, branch in zip(names, branches, strict=True):
            with self.indented(f"def {name}():"):
                self.block([branch])
                self.line(f"return {self.tensor(branch)}")
        return self.assigned(
            self.wish_for(node.outputs[0]) or "chosen", f"_cond({self.of(test)}, {listed(names)})"
        )

    def _loop(self, node: Node, *_: Value) -> list[Code | None]:
        loop, finals, stacks = self.live_part(node)
        draws = any(inner.name == "random" for inner in loop.step_nodes())
        if not _keeps_its_shapes(loop):
            if draws:
                raise refusal(node, "JAX cannot draw in a loop whose shapes change")
            self.reads_values = True
            return super()._loop(node)
        steps = self.integer(loop.steps)
        rows = [
            str(code) if source.sequence.shape[0] is loop.steps else f"{code}[:{steps}]"
            for source, code in zip(loop.sources, self.sequences(loop), strict=True)
        ]
        rows += [f"jax.random.split({self._new_key()}, {steps})"] if draws else []
        step = self._step(loop, draws)
        names = [
            [self.name(wish) for _ in some]
            for wish, some in (("final", finals), ("outputs", stacks))
        ]
        taken = self.name("taken") if loop.until else None
        initial = tuple_of([self.tensor(state.initial) for state in loop.states])
        left = listed([*map(tuple_of, names), *filter(None, [taken])])
        scan = "_scan_until" if taken else "lax.scan"
        self.line(f"{left} = {scan}({step}, {initial}, {tuple_of(rows)}, {steps})")
        written = dict(zip(finals, map(Code, names[0]), strict=True))
        written[node.outputs[0]] = Code(taken) if taken else steps
        for y, stack, name in zip(stacks, loop.stacks, names[1], strict=True):
            is_last = stack.keep == 1 and stack.prefix.shape[0].number == 0
            self.reads_values |= bool(taken) and not is_last
            cut = (
                name
                if not taken
                else f"{name}[{taken} - 1][None]"
                if is_last
                else f"{name}[: int({taken})]"
            )
            whole = self.with_prefix(stack.prefix, cut)
            written[y] = Code(name) if whole == name else self.assigned("outputs", whole)
        return [written.get(y) for y in node.outputs]

    def _step(self, loop: Loop, draws: bool) -> str:
        step, state, row = (self.name(wish) for wish in ("step", "carried", "row"))
        states = {s.previous: Code(self.name("state")) for s in loop.states}
        rows = {
            s.row: Code(self.name(f"{self.wish_for(s.sequence) or 'x'}_t")) for s in loop.sources
        }
        outer_key, self._key = self._key, self.name("key_t") if draws else self._key
        with self.indented(f"def {step}({state}, {row}):", states | rows):
            for names, whole in (
                ([*states.values()], state),
                ([*rows.values(), *[self._key] * draws], row),
            ):
                if names:
                    self.line(f"{tuple_of(names)} = {whole}")
            results = self.next_values(loop)
            stops = [results.pop()] if loop.until else []
            parts = results[: len(states)], results[len(states) :]
            self.line(f"return {listed([*map(tuple_of, parts), *stops])}")
        self._key = outer_key
        return step


def _keeps_its_shapes(loop: Loop) -> bool:
    """Whether no length within the step comes from the values of its arrays."""
    for node in loop.step_nodes():
        lengths = [
            n for y in node.outputs for n in y.shape if loop.varies(n) and not n.made_by("size")
        ]
        is_counted = node.name == "nonzero" or (node.name == "loop" and Loop.of(node).until)
        if is_counted or not all(map(_comes_from_sizes, lengths)):
            return False
    return True


def _comes_from_sizes(length: Value) -> bool:
    nodes = nodes_for([length], lambda node: () if node.name == "size" else node.inputs)
    return not any(node.name == "placeholder" and node.scopes for node in nodes)
