"""A program in the language of `languages`, which grows a line at a time.

It is written for several calls at once, so a length is a tuple: its value in each call.
"""

import math
import random
import re
import textwrap
import warnings
from contextlib import contextmanager
from functools import cached_property
from itertools import count

import aesara
import aesara.tensor as at
import numpy as np

from tests.engine.differential.languages import (
    ARRAYS,
    CAREFUL,
    SYMBOLIC,
    collected_updates,
    strict_numpy,
    typed_as,
)

CALLS = 3
ONE = (1,) * CALLS
MOST_ELEMENTS = 300_000
_SMALL = [0] + [1] * 6 + [2, 3] * 9 + [4] * 4 + [5, 7, 8, 9]
_RANGES = {
    "wide": {"steps": (5, 40), "batch": (1, 64), "width": (17, 300), "side": (5, 20)},
    "huge": {"steps": (12, 40), "batch": (33, 64), "width": (200, 300), "side": (20, 40)},
}


class Unsuitable(Exception):
    """NumPy refuses a line, or its value is too wild to compare."""


def need(condition):
    if not condition:
        raise Unsuitable


def sizes(shape):
    """The number of elements in each call."""
    return [math.prod(length[call] for length in shape) for call in range(CALLS)]


def run(code, names):
    """Run lines in NumPy's meaning, among `names`."""
    try:
        with strict_numpy(), warnings.catch_warnings():
            warnings.simplefilter("error")
            exec(code, names)
    except (ArithmeticError, IndexError, TypeError, ValueError, RuntimeWarning) as error:
        raise Unsuitable from error
    return names


class Program:
    """Named inputs, and lines that compute on them. A finished one has a `value` and a `cost`.

    Unless `declares` is false, an axis that is broadcast is declared to have length 1.
    """

    def __init__(self, seed, attempt=0, declares=True):
        self.random = random.Random(seed)
        # These belong to the seed, so that what is hard to generate gets its share too.
        self.has_loop, self.has_gradient = self.random.random() < 0.5, self.random.random() < 0.75
        self.scales = self.random.choices(["small", "wide", "huge"], [78, 17, 5], k=CALLS)
        self.real = self.random.choice([["float64"], ["float32"], ["float64"] * 3 + ["float32"]])
        self.random.seed(f"{seed} {attempt}")
        self.rng, self.declares = np.random.default_rng([seed, attempt]), declares
        self.inputs, self.static, self.shared = {}, {}, set()
        self.lines, self.updates, self.reusable, self.depth = {}, {}, [], 0
        self.calls = [ARRAYS | CAREFUL for _ in range(CALLS)]
        self._numbers = count()

    def __str__(self):
        inputs = [
            f"# {name}: {'shared ' * (name in self.shared)}{arrays[0].dtype}{self.static[name]}, "
            f"called with {', '.join(str(a.shape if a.ndim else a) for a in arrays)}"
            for name, arrays in self.inputs.items()
        ]
        updates = [f"# {name} becomes {new}" for name, new in self.updates.items()]
        return "\n".join([*inputs, *self.lines.values(), *updates])

    def length(self, role="width", beside=()):
        """A new one, short enough to be another axis of the shape `beside`."""
        lengths = [
            self.random.choice(_SMALL)
            if scale == "small"
            else min(self.random.randint(*_RANGES[scale][role]), MOST_ELEMENTS // max(1, size))
            for scale, size in zip(self.scales, sizes(beside), strict=True)
        ]
        return (min(lengths),) * CALLS if self.random.random() < 0.1 else tuple(lengths)

    def give(self, arrays, shared=False, reusable=False):
        """A new input, with its array for each call."""
        name = f"x{next(self._numbers)}"
        self.inputs[name] = [np.asarray(array) for array in arrays]
        for names, array in zip(self.calls, self.inputs[name], strict=True):
            names[name] = array.copy()
        known = 0 if shared else self.random.choice([0] * 4 + [1] * 4 + [math.inf])
        self.static[name] = [
            n[0] if len(set(n)) == 1 and 0 < n[0] <= known else None for n in self.shape(name)
        ]
        self.shared |= {name} if shared else set()
        self.reusable += [name] * reusable
        return name

    def input(self, shape, dtype=None, low=-2, high=2, shared=None, reusable=True):
        """A new input of random numbers. The limits can differ from call to call too."""
        dtype = dtype or self.random.choice(self.real)
        need(max(sizes(shape)) <= MOST_ELEMENTS)
        arrays = []
        for call in range(CALLS):
            limits = [n[call] if isinstance(n, tuple) else n for n in (low, high)]
            own = [length[call] for length in shape]
            if "float" in dtype:
                arrays.append(self.rng.uniform(*limits, own).astype(dtype))
            else:
                need(limits[0] < limits[1])
                arrays.append(self.rng.integers(*limits, own, dtype))
        if shared is None:
            shared = bool(shape) and ONE not in shape and self.random.random() < 0.25
        return self.give(arrays, shared, reusable)

    def weights(self, shape, dtype=None, summed=None):
        """An input for a product, so small that sums over the lengths `summed` stay near 1."""
        high = tuple(1.5 / math.sqrt(max(1, n)) for n in sizes(summed or shape[:1]))
        return self.input(shape, dtype, tuple(-n for n in high), high)

    def add(self, line, name=None, before=""):
        name = name or f"v{next(self._numbers)}"
        text = f"{before}{name} = {line}"
        code = compile(text, name, "exec")
        for names in self.calls:
            result = run(code, names)[name]
            for value in map(np.asarray, result if isinstance(result, list) else [result]):
                need(value.size <= 2 * MOST_ELEMENTS and value.ndim <= 4)
                need(value.dtype.kind != "f" or np.all(np.abs(value) < 1e7))
        self.lines[name] = text
        self.reusable += [name] * (not isinstance(result, list))
        return name

    @contextmanager
    def step(self):
        """The lines added within are a loop's step. They are tried on its first values."""
        outer = self.lines, self.reusable
        self.lines, self.reusable, self.depth = {}, list(self.reusable), self.depth + 1
        try:
            yield self.lines
        finally:
            (self.lines, self.reusable), self.depth = outer, self.depth - 1

    def add_loop(self, lines, parameters, results, arguments):
        """`lines` are those of a `step`, and `arguments` those of `scan`."""
        name, returned = f"v{next(self._numbers)}", f"return [{', '.join(results)}]"
        body = _needed({n: line for n, line in lines.items() if n not in parameters}, returned)
        text = textwrap.indent("\n".join([*body.values(), returned]), "    ")
        definition = f"def step_{name}({', '.join(parameters)}):\n{text}\n"
        return self.add(f"scan(step_{name}, {arguments})", name, definition)

    def arrays(self, name):
        return [np.asarray(names[name]) for names in self.calls]

    def shape(self, name):
        return tuple(zip(*(array.shape for array in self.arrays(name)), strict=True))

    def dtype(self, name):
        return self.calls[0][name].dtype.name

    def is_tame(self, name):
        """Small enough for a sine or a difference to keep some digits."""
        return all(np.all(np.abs(array.astype("float64")) < 100) for array in self.arrays(name))

    def fitted(self, name, shape):
        """`name`, ready to be broadcast to `shape`."""
        own = self.shape(name)
        static = self.static.get(name, [None] * len(own))
        axes = [a for a, n in enumerate(own) if n != shape[a - len(own)] and static[a] != 1]
        if not axes or not self.declares:
            return name
        return self.add(f"broadcasts({name}, {', '.join(map(str, axes))})")

    def prune(self):
        """Drop the lines and inputs that nothing needs."""
        wanted = " ".join(["value cost", *self.updates, *self.updates.values()])
        self.lines = _needed(self.lines, wanted)
        used = set(re.findall(r"\w+", " ".join([wanted, *self.lines.values()])))
        self.inputs = {name: arrays for name, arrays in self.inputs.items() if name in used}

    @cached_property
    def code(self):
        return compile("\n".join(self.lines.values()), "program", "exec")

    def symbols(self):
        """Aesara's variable for each name, and the updates."""
        names = dict(SYMBOLIC)
        for name, (array, *_) in self.inputs.items():
            own = at.TensorType(array.dtype.name, self.static[name])(name)
            names[name] = aesara.shared(array, name) if name in self.shared else own
        with collected_updates() as updates:
            exec(self.code, names)
        for name, new in self.updates.items():
            updates[names[name]] = typed_as(names[new], names[name])
        return names, updates


def _needed(lines, wanted):
    used, kept = set(re.findall(r"\w+", wanted)), []
    for name, line in reversed(lines.items()):
        if name in used:
            kept.append((name, line))
            used.update(re.findall(r"\w+", line))
    return dict(reversed(kept))
