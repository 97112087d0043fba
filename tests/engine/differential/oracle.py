"""What a call of a program must give, by NumPy and by finite differences."""

import numpy as np

from tests.engine.differential.languages import ARRAYS, CAREFUL, in_double_precision
from tests.engine.differential.programs import need, run

STEP = 1e-6


class Expectation:
    """`results` has the value, and each shared variable as the call leaves it."""

    def __init__(self, program, inputs):
        self.program, self.inputs, self._constants = program, inputs, []
        names = run(program.code, ARRAYS | CAREFUL | {n: x.copy() for n, x in inputs.items()})
        precise = self._precisely(CAREFUL, lambda x: self._constants.append(x) or x)
        self.cost = float(precise.get("cost", 0))
        kept = {name: program.updates.get(name, name) for name in inputs if name in program.shared}
        self.results = {n: np.asarray(names[m]) for n, m in {"value": "value", **kept}.items()}

        dtypes = {getattr(names.get(name), "dtype", None) for name in [*inputs, *program.lines]}
        # A function of a short integer is a float32, even within a line.
        single = {"float32", "int8", "int16", "uint8", "uint16", "bool"} & {*map(str, dtypes)}
        self.tolerance = 2e-4 if single or "float32" in str(program) else 1e-10
        for name in ("value", *kept.values()):  # or rounding decides too much
            need(np.shape(names[name]) == np.shape(precise[name]))
            need(distance(names[name], precise[name]) <= self.tolerance / 20)

    def _precisely(self, overrides, constant, moves=None):
        inputs = {
            name: x.astype("float64") + (moves or {}).get(name, 0)
            if x.dtype.kind == "f"
            else x.copy()
            for name, x in self.inputs.items()
        }
        inputs = {name: np.asarray(x) for name, x in inputs.items()}
        return run(self.program.code, ARRAYS | overrides | in_double_precision(constant) | inputs)

    def direction(self, name):
        """A random one of about unit length, so that a small input weighs as much as a large."""
        x = self.inputs[name]
        return np.random.default_rng(int(name[1:])).normal(size=x.shape) / max(1, x.size) ** 0.5

    def slopes(self, names, step=STEP):
        """The cost's slopes on the left and on the right, as these inputs move together."""
        directions, slopes = {name: self.direction(name) for name in names}, []
        for signed in (-step, step):
            constants = iter(self._constants)
            moves = {name: signed * direction for name, direction in directions.items()}
            cost = self._precisely({}, lambda _, given=constants: next(given), moves)["cost"]
            slopes.append((float(cost) - self.cost) / signed)
        return slopes


def distance(found, expected):
    """The largest difference, relative to the largest element if that is above 1."""
    found, expected = np.asarray(found), np.asarray(expected)
    if expected.dtype.kind != "f":
        return 0 if np.array_equal(found, expected) else np.inf
    return np.abs(found - expected).max(initial=0) / np.abs(expected).max(initial=1)
