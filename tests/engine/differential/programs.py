"""A program in the language of `languages`, which grows a line at a time."""

import random
import warnings

import aesara.tensor as at
import numpy as np

from tests.engine.differential.languages import ARRAYS, SYMBOLIC, WIDE_ARRAYS, strict_numpy

LARGEST = 300.0


class Unsuitable(Exception):
    """NumPy refuses a line, or its value is too wild to compare."""


class Program:
    """Named inputs, and lines that compute on them. Both meanings are kept up to date.

    Unless `declares` is false, an axis that is broadcast is declared to have length 1.
    """

    def __init__(self, seed, declares=True):
        self.random, self.rng = random.Random(seed), np.random.default_rng(seed)
        self.declares, self.inputs, self.lines = declares, [], {}
        self.arrays, self.symbols = dict(ARRAYS), dict(SYMBOLIC)

    def __str__(self):
        inputs = [f"{n}: {self.symbols[n].type} = {self.arrays[n].shape}" for n in self.inputs]
        return "\n".join([*inputs, *(f"{name} = {line}" for name, line in self.lines.items())])

    def give(self, name, value, static=None):
        self.inputs.append(name)
        self.arrays[name] = value = np.asarray(value)
        self.symbols[name] = at.TensorType(value.dtype.name, static or (None,) * value.ndim)(name)
        return name

    def input(self, shape, dtype=None, low=-2, high=2):
        dtype = dtype or self.random.choice(["float64"] * 6 + ["float32"] * 2 + ["int32"])
        draw = self.rng.uniform if "float" in dtype else self.rng.integers
        known = self.random.random() < 0.1
        static = [n if known or (n == 1 and self.random.random() < 0.5) else None for n in shape]
        return self.give(f"x{len(self.inputs)}", np.array(draw(low, high, shape), dtype), static)

    def add(self, line):
        try:
            with strict_numpy(), warnings.catch_warnings():
                warnings.simplefilter("error")
                value = np.asarray(eval(line, self.arrays))
        except (ArithmeticError, IndexError, TypeError, ValueError, RuntimeWarning) as error:
            raise Unsuitable(line) from error
        if value.size > 200 or value.ndim > 4 or not np.all(np.abs(value) <= LARGEST):
            raise Unsuitable(line)
        name = f"v{len(self.lines)}"
        self.lines[name], self.arrays[name] = line, value
        self.symbols[name] = at.as_tensor_variable(eval(line, self.symbols))
        return name

    def shape(self, name):
        return self.arrays[name].shape

    def dtype(self, name):
        return self.arrays[name].dtype.name

    def fitted(self, name, shape):
        """`name`, ready to be broadcast to `shape`."""
        own, static = self.shape(name), self.symbols[name].type.shape
        axes = [a for a, n in enumerate(own) if n != shape[a - len(own)] and static[a] != 1]
        if not axes or not self.declares:
            return name
        return self.add(f"broadcasts({name}, {', '.join(map(str, axes))})")

    def in_double_precision(self, name, **changed):
        """The value of `name`, with some inputs changed."""
        given = {n: changed.get(n, self.arrays[n]) for n in self.inputs}
        names = WIDE_ARRAYS | {n: _widened(value) for n, value in given.items()}
        with strict_numpy(), np.errstate(all="ignore"):
            for target, line in self.lines.items():
                names[target] = np.asarray(eval(line, names))
        return names[name]


def _widened(value):
    return np.asarray(value, "float64" if value.dtype.kind == "f" else None)
