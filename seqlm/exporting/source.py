"""A program as Python source that a person can read. `pytorch` and `jax` say what differs.

Text from the user's graph reaches the source only as a made-up identifier or through `repr`.
"""

import builtins
import keyword
import math
import re
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from seqlm.engine.runtime.arithmetic import is_zero
from seqlm.engine.runtime.arrays import joined
from seqlm.engine.runtime.control import Loop
from seqlm.engine.runtime.program import Node, Value, users_of
from seqlm.exporting.reading import Program, read_by
from seqlm.exporting.walking import Walker

ATOM, _LONGEST_INLINED = 9, 48
HEADING = (
    '"""A function that seqlm exported. Its weights are in the .weights.npz file beside it."""'
)

# Each operator's sign, and how tightly it binds.
_OPERATORS = {
    **{
        name: (sign, 1)
        for name, sign in {
            "less": "<",
            "less_equal": "<=",
            "greater": ">",
            "greater_equal": ">=",
            "equal": "==",
            "not_equal": "!=",
        }.items()
    },
    "bitwise_or": ("|", 2),
    "bitwise_xor": ("^", 3),
    "bitwise_and": ("&", 4),
    "add": ("+", 5),
    "subtract": ("-", 5),
    "multiply": ("*", 6),
    "divide": ("/", 6),
    "floor_divide": ("//", 6),
    "remainder": ("%", 6),
    "matmul": ("@", 6),
    "power": ("**", 8),
}
_ON_NUMBERS = {*_OPERATORS, "negative", "maximum", "minimum", "where", "abs"} - {"divide", "power"}
_RESERVED = {
    *keyword.kwlist,
    *dir(builtins),
    *"self torch nn F np jax jnp lax weights key Path".split(),
}

HELPERS = {
    "_joint": '''
def _joint(*lengths):
    """The length that axes of these lengths broadcast to."""
    return next((length for length in lengths if length != 1), 1)
''',
}


class Code(NamedTuple):
    """An expression. A `number` is one of Python's, and anything else an array."""

    text: str
    binding: int = ATOM
    is_number: bool = False

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"

    def __str__(self) -> str:
        return self.text

    @property
    def atom(self) -> str:
        return self.within(ATOM)


class Identifiers:
    """Gives out Python names that differ from each other, and from those that the source uses."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = {*_RESERVED, *taken}

    def __call__(self, wish: str) -> str:
        stem = re.sub(r"[^A-Za-z0-9]+", "_", wish).strip("_")[:60]
        name = stem = stem if stem[:1].isalpha() else f"v{stem}"
        number = 1
        while name in self._taken:
            name = f"{stem}_{(number := number + 1)}"
        self._taken.add(name)
        return name


def tuple_of(parts: Sequence[object]) -> str:
    return f"({parts[0]},)" if len(parts) == 1 else f"({listed(parts)})"


def listed(parts: Iterable[object]) -> str:
    return ", ".join(map(str, parts))


def save_arrays(source: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """Beside the source. `np.savez` could not take every name as a keyword."""
    with zipfile.ZipFile(source.with_suffix(".weights.npz"), "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, np.asarray(array), allow_pickle=False)


def returned(program: Program, outputs: Sequence[Code]) -> str:
    """The outputs, as the function gave them."""
    if program.returns is dict:
        pairs = zip(program.keys, outputs, strict=True)
        return f"{{{listed(f'{key!r}: {code}' for key, code in pairs)}}}"
    return f"[{listed(outputs)}]" if program.returns is list else listed(outputs) or "None"


def used_helpers(helpers: Mapping[str, str], source: str) -> str:
    return "".join(f"\n{text}\n" for name, text in helpers.items() if f"{name}(" in source)


class SourceWriter(Walker[Code]):
    """Writes the body of one function. A primitive is written by the method of its name."""

    library: ClassVar[str]
    functions: ClassVar[Mapping[str, str]]  # those that the library does not call by NumPy's names

    def __init__(
        self, results: Sequence[Value], stored: Callable[[Value], Code], taken: Collection[str] = ()
    ) -> None:
        super().__init__(results)
        self.lines: list[str] = []
        self.name = Identifiers(taken)
        self._stored, self._depth = stored, 0
        nodes = {value.node for value in self.live}
        self._users = users_of(nodes, results)
        self._numbers: dict[Value, bool] = {}

    # What the libraries must say.

    def array(self, number: str, dtype: str) -> Code:
        raise NotImplementedError

    def converted(self, x: Code, dtype: str) -> Code:
        raise NotImplementedError

    # Statements and names.

    def line(self, text: str) -> None:
        self.lines.append("    " * self._depth + text)

    @contextmanager
    def indented(self, header: str, given: dict[Value, Code] | None = None) -> Iterator[None]:
        self.line(header)
        self._depth += 1
        with self.inner(given or {}):
            yield
        self._depth -= 1

    def assigned(self, wish: str, code: Code | str) -> Code:
        self.line(f"{(name := self.name(wish))} = {code}")
        return Code(name, ATOM, isinstance(code, Code) and code.is_number)

    def wish_for(self, value: Value) -> str | None:
        """The name of the user's variable that a value stands for."""
        origin = value.node.origin
        if origin is None or len(origin.node.outputs) > 1:
            return None
        is_result = any(
            user is None or user.origin != origin for user in self._users.get(value, ())
        )
        return origin.node.out.name if is_result else None

    def write(self, node: Node) -> Sequence[Code | None]:
        result = node.outputs[0]
        if node.name in ("placeholder", "constant"):
            return [self._stored(result)]
        found = getattr(self, f"_{node.name}")(node, *read_by(node))
        if not isinstance(found, Code):
            return found
        users, wish = self._users.get(result, ()), self.wish_for(result)
        measured = {n: axis for axis, n in enumerate(result.shape) if self._is_formula(n)}
        is_read_here = len(users) == 1 and (users[0] is None or users[0].scopes == node.scopes)
        is_short = found.binding == ATOM and len(found.text) < 20 and found.is_number
        is_inlined = is_short or (is_read_here and len(found.text) < _LONGEST_INLINED and not wish)
        if not (
            found.text.isidentifier() or node.name == "scalar" or (is_inlined and not measured)
        ):
            found = self.assigned(wish or ("n" if found.is_number else "v"), found)
        self.written.update(
            {n: Code(f"{found}.shape[{axis}]", ATOM, True) for n, axis in measured.items()}
        )
        return [found]

    def _is_formula(self, length: Value) -> bool:
        """Whether a length is still to be worked out, which asking an array for it spares."""
        is_read = any(u is None or u.name != "placeholder" for u in self._users.get(length, ()))
        return (
            is_read and length.node.name in ("joint", "slice_length") and length not in self.written
        )

    # Python's numbers, which sizes are.

    def is_number(self, value: Value) -> bool:
        if value not in self._numbers:
            node = value.node
            if node.name == "elementwise" and not value.ndim:
                fits = node["function"] in _ON_NUMBERS and node.inputs[-1].dtype in (
                    "int64",
                    "bool",
                )
                found = fits and all(map(self.is_number, node.inputs))
            elif node.name == "cast" and not value.ndim:
                found = (
                    node.inputs[0].dtype == "int64"
                    and "float" in value.dtype
                    and self.is_number(node.inputs[0])
                )
            else:
                found = node.name in ("scalar", "size", "joint", "slice_length")
            self._numbers[value] = found
        return self._numbers[value]

    def waits(self, value: Value) -> bool:
        return self.is_number(value)

    def tensor(self, value: Value) -> Code:
        code = self.of(value)
        return self.array(code.text, value.dtype) if code.is_number else code

    def integer(self, value: Value) -> Code:
        code = self.of(value)
        return code if code.is_number else Code(f"int({code})", ATOM, True)

    def shape(self, lengths: Sequence[Value]) -> str:
        return tuple_of([*map(self.integer, lengths)])

    def filling(self, x: Value, shape: Sequence[Value]) -> str:
        """The start of a call that fills an array with a number."""
        lengths = self.shape(shape)
        return f"zeros({lengths}" if is_zero(x) else f"full({lengths}, {self.of(x)}"

    def _scalar(self, node: Node) -> Code:
        number = node["data"][()]
        if node["data"].dtype.kind == "f" and not math.isfinite(number):
            return Code(f'float("{number}")', ATOM, True)
        return Code(str(number), 7 if str(number).startswith("-") else ATOM, True)

    def _size(self, node: Node, x: Value) -> Code:
        return Code(f"{self.tensor(x).atom}.shape[{node['axis']}]", ATOM, True)

    def _joint(self, node: Node, *lengths: Value) -> Code:
        return Code(f"_joint({listed(map(self.integer, lengths))})", ATOM, True)

    def _slice_length(self, node: Node, length: Value, *bounds: Value) -> Code:
        index = self.index(joined(node["pattern"], bounds))
        return Code(f"len(range({self.integer(length)})[{index}])", ATOM, True)

    def index(self, parts: Sequence[Value | slice]) -> str:
        def bound(value: Value | None) -> str:
            return self.integer(value).text if value else ""

        def written(part: Value | slice) -> str:
            if isinstance(part, Value):
                return self.of(part).text
            return f"{bound(part.start)}:{bound(part.stop)}" + (
                f":{bound(part.step)}" if part.step else ""
            )

        return listed(map(written, parts))

    # What the libraries write alike.

    def operator(self, function: str, a: Code, b: Code) -> Code:
        sign, binding = _OPERATORS[function]
        left = a.within(binding + (binding in (1, 8)))
        return Code(f"{left} {sign} {b.within(binding + 1)}", binding, a.is_number and b.is_number)

    def _elementwise(self, node: Node, *operands: Value) -> Code:
        function, codes = node["function"], [*map(self.of, operands)]
        if self.is_number(node.outputs[0]):
            if function == "where":
                return Code(
                    f"{codes[1].within(1)} if {codes[0].within(1)} else {codes[2]}", 0, True
                )
            if function in ("maximum", "minimum", "abs"):
                return Code(f"{function[:3]}({listed(codes)})", ATOM, True)
        elif function == "where":
            if codes[1].is_number and codes[2].is_number:
                codes[1] = self.tensor(operands[1])
            return Code(f"{self.library}.where({self.tensor(operands[0])}, {codes[1]}, {codes[2]})")
        elif all(code.is_number for code in codes):
            codes[0] = self.tensor(operands[0])
        if function in _OPERATORS:
            return self.operator(function, *codes)
        if function in ("negative", "invert"):
            return Code(
                f"{'-' if function == 'negative' else '~'}{codes[0].within(8)}",
                7,
                codes[0].is_number,
            )
        return self.function(function, operands)

    def function(self, name: str, operands: Sequence[Value]) -> Code:
        called = self.functions.get(name, f"{self.library}.{name}")
        return Code(f"{called}({listed(map(self.tensor, operands))})")

    def _cast(self, node: Node, x: Value) -> Code:
        if self.is_number(node.outputs[0]):
            return self.of(x)
        return self.converted(self.tensor(x), node["dtype"])

    def _matmul(self, node: Node, a: Value, b: Value) -> Code:
        return self.operator("matmul", self.of(a), self.of(b))

    def _transpose(self, node: Node, x: Value) -> Code:
        kept = [axis for axis in node["order"] if axis is not None]
        text = self.tensor(x).atom
        is_sorted = kept == sorted(kept)
        if len(kept) < x.ndim:
            parts = [":" if axis in kept else "0" for axis in range(x.ndim)]
            text += f"[{listed(parts).rstrip(':, ')}]"
        if not is_sorted:
            text += ".T" if len(kept) == 2 else self.permutation([*map(sorted(kept).index, kept)])
        if None in node["order"]:
            parts = ["None" if axis is None else ":" for axis in node["order"]]
            text += f"[{listed(parts).rstrip(':, ')}]"
        return Code(text)

    def permutation(self, order: Sequence[int]) -> str:
        raise NotImplementedError

    def _reshape(self, node: Node, x: Value, *shape: Value) -> Code:
        return Code(f"{self.tensor(x).atom}.reshape({listed(map(self.integer, shape)) or '()'})")

    def _gather(self, node: Node, x: Value, *indices: Value) -> Code:
        return Code(f"{self.of(x).atom}[{listed(map(self.of, indices))}]")

    def _pack(self, node: Node, *scalars: Value) -> Code:
        if all(map(self.is_number, scalars)):
            return self.array(f"[{listed(map(self.of, scalars))}]", scalars[0].dtype)
        return Code(f"{self.library}.stack([{listed(map(self.tensor, scalars))}])")

    def _concatenate(self, node: Node, *parts: Value) -> Code:
        return Code(f"{self.library}.concatenate([{listed(map(self.of, parts))}], {node['axis']})")

    def _argmax(self, node: Node, x: Value) -> Code:
        return Code(f"{self.of(x).atom}.argmax(-1)")

    def _cumulative(self, node: Node, x: Value) -> Code:
        return Code(f"{self.of(x).atom}.{'cumsum' if node['function'] == 'add' else 'cumprod'}(-1)")

    def _cond(self, node: Node, test: Value, *branches: Value) -> Code:
        name = self.name(self.wish_for(node.outputs[0]) or "chosen")
        for header, branch in zip((f"if {self.of(test)}:", "else:"), branches, strict=True):
            with self.indented(header):
                self.block([branch])
                self.line(f"{name} = {self.tensor(branch)}")
        return Code(name)

    # Loops.

    def sequences(self, loop: Loop) -> list[Code]:
        """The loop's sequences, each under a name."""
        wholes = (s.sequence for s in loop.sources)
        codes = (self.of(x) for x in wholes)
        return [code if code.text.isidentifier() else self.assigned("rows", code) for code in codes]

    def next_values(self, loop: Loop) -> list[Code]:
        self.block(loop.step_results, loop.scope)
        return [*map(self.tensor, loop.step_results)]

    def with_prefix(self, prefix: Value, rows: str) -> str:
        if prefix.shape[0].number == 0:
            return rows
        return f"{self.library}.concatenate([{self.of(prefix)}, {rows}])"

    def _loop(self, node: Node, *_: Value) -> list[Code | None]:
        """Python's own `for`."""
        loop, finals, stacks = self.live_part(node)
        sequences, steps = self.sequences(loop), self.integer(loop.steps)
        states = [self.assigned("state", self.tensor(state.initial)) for state in loop.states]
        lists = [self.assigned("outputs", "[]") for _ in stacks]
        taken = (
            self.assigned("taken", Code("0", ATOM, True)) if node.outputs[0] in self.live else None
        )
        time = self.name("t")
        given = dict(zip((state.previous for state in loop.states), states, strict=True))
        given |= {
            s.row: Code(f"{code}[{time}]") for s, code in zip(loop.sources, sequences, strict=True)
        }
        with self.indented(f"for {time} in range({steps}):", given):
            results = self.next_values(loop)
            stops = self.assigned("stops", results.pop()) if loop.until else None
            for rows, row in zip(lists, results[len(states) :], strict=True):
                self.line(f"{rows}.append({row})")
            if states:
                self.line(f"{listed(states)} = {listed(results[: len(states)])}")
            if taken:
                self.line(f"{taken} += 1")
            if stops:
                self.line(f"if {stops}:")
                self.line("    break")
        written = dict(zip([node.outputs[0], *finals], [taken, *states], strict=True))
        for y, stack, rows in zip(stacks, loop.stacks, lists, strict=True):
            whole = self.with_prefix(stack.prefix, f"{self.library}.stack({rows})")
            self.line(f"{rows} = {whole} if {rows} else {self.of(stack.prefix)}")
            written[y] = rows
        return [written.get(y) for y in node.outputs]
