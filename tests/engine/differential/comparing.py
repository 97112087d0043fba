"""Compile a program in the ways that users do, and compare each call with the oracles."""

import logging
from contextlib import suppress
from functools import cache, partial
from logging.handlers import BufferingHandler

import aesara
import numpy as np

import seqlm
from seqlm.engine.runtime import REFERENCE
from tests.engine.differential.exported import Exported
from tests.engine.differential.generator import random_program
from tests.engine.differential.languages import typed_as
from tests.engine.differential.oracle import STEP, Expectation, distance
from tests.engine.differential.programs import Unsuitable

RATE = 0.125

# A rewrite that fails only logs its traceback, which would frighten a user.
complaints = BufferingHandler(1000)
logging.getLogger("aesara").addHandler(complaints)


def _without_c(*arguments, **options):
    with aesara.config.change_flags(cxx=""):
        return aesara.function(*arguments, **options)


@cache
def _xla_mode():
    from seqlm.engine.xla.linker import xla_mode

    return xla_mode()


EXPORTS = ("onnx", "torch", "jax")
WAYS = {
    "seqlm": seqlm.function,
    "reference": lambda *arguments, **options: seqlm.function(*arguments, REFERENCE, **options),
    "xla": lambda *arguments, **options: seqlm.function(*arguments, _xla_mode(), **options),
    "aesara": aesara.function,
    "aesara-without-c": _without_c,
    **{to: partial(Exported, to) for to in EXPORTS},
}
USUAL_WAYS = ("seqlm", "reference")


class Graph:
    """A program's value, shape, gradients and updates, for one function.

    Weights that the program does not update take a step of descent, which shows their gradient.
    """

    def __init__(self, program):
        self.symbols, self.updates = symbols, _ = program.symbols()
        self.shared = [name for name in program.inputs if name in program.shared]
        self.arguments = [name for name in program.inputs if name not in program.shared]
        self.varied = [
            n for n in program.inputs if program.has_gradient and "float" in symbols[n].dtype
        ]
        self.outputs = {"value": symbols["value"], "shape": symbols["value"].shape}
        self.trained = []
        for name, gradient in self.gradients(symbols.get("cost")).items():
            x = symbols[name]
            if name in self.shared and x not in self.updates:
                self.updates[x] = typed_as(x - RATE * gradient, x)
                self.trained.append(name)
            else:
                self.outputs[f"d{name}"] = gradient

    def gradients(self, cost):
        inputs = [self.symbols[name] for name in self.varied]
        found = inputs and aesara.grad(cost, inputs, disconnected_inputs="ignore")
        return dict(zip(self.varied, found, strict=True))

    def compile(self, way):
        complaints.flush()
        graph = [self.symbols[name] for name in self.arguments], list(self.outputs.values())
        function = WAYS[way](*graph, updates=self.updates, on_unused_input="ignore")
        assert not complaints.buffer, complaints.buffer[0].getMessage()
        return function

    def call(self, function, inputs, resets=True):
        """The outputs, the shared variables and the arguments, as the call leaves them."""
        for name in self.shared if resets else ():
            self.symbols[name].set_value(inputs[name])
        given = {name: inputs[name].copy() for name in self.arguments}
        with np.errstate(all="ignore"):
            outputs = map(np.asarray, function(*given.values()))
        found = dict(zip(self.outputs, outputs, strict=True)) | given
        found |= {name: np.asarray(self.symbols[name].get_value()) for name in self.shared}
        for name in self.trained:
            found[f"d{name}"] = (inputs[name] - found[name]) / RATE
        return found


def compare(program, expectations, ways):
    graph, first_results = Graph(program), {}
    slopes = cache(lambda expected, *names: expected.slopes(names))
    for way in ways:
        function, history = graph.compile(way), []
        for number, expected in enumerate(_calls(program, expectations, history), 1):
            label = f"{way}, call {number}"
            found = graph.call(function, expected.inputs, resets=expected in expectations)
            history.append((found, {name: array.copy() for name, array in found.items()}))
            _assert_values(graph, found, expected, label)
            first = first_results.setdefault(expected, found)
            for name in _assert_slopes(graph.varied, found, expected, slopes, label):
                _assert_same(
                    found, first, f"d{name}", 5 * expected.tolerance, f"{label}, by {ways[0]}"
                )
        for found, copies in history:
            for name in found:
                _assert_same(found, copies, name, 0, f"{way}, after later calls")


def _calls(program, expectations, history):
    """Each shape in turn, the first again, and then once more from the state that this left."""
    yield from (*expectations, expectations[0])
    if state := {name: x for name, x in history[-1][1].items() if name in program.shared}:
        try:
            continued = Expectation(program, expectations[0].inputs | state)
        except Unsuitable:
            return
        if all(np.all(np.abs(x) < 10) for x in state.values() if x.dtype.kind == "f"):
            yield continued


def _assert_values(graph, found, expected, label):
    shape = {"shape": np.array(expected.results["value"].shape, "int64")}
    for name in graph.arguments:
        _assert_same(found, expected.inputs, name, 0, f"{label}, an input")
    for name in [*expected.results, "shape"]:
        if name not in graph.trained:
            _assert_same(found, expected.results | shape, name, expected.tolerance, label)
    for name, variable in graph.outputs.items():
        assert found[name].dtype == variable.dtype, f"{label}: {name} is {found[name].dtype}"


def _assert_same(found, expected, name, tolerance, label):
    found, expected = found[name], expected[name]
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape), (
        f"{label}: {name} is {found.dtype}{found.shape}, not {expected.dtype}{expected.shape}"
    )
    error = distance(found, expected)
    assert error <= tolerance, f"{label}: {name} is off by {error:.3g}:\n{found}\nnot\n{expected}"


def _assert_slopes(names, found, expected, slopes, label):
    """Finite differences through all inputs at once, and if that is in doubt through each.

    It gives the inputs along which the cost has no corner.
    """
    for name in names:
        gradient = found[f"d{name}"]
        assert gradient.shape == expected.inputs[name].shape, f"{label}: the shape of d{name}"
        assert np.all(np.isfinite(gradient)), f"{label}: d{name} is {gradient}"
    if not names:
        return []
    left, right = slopes(expected, *names)
    terms = [float(np.sum(found[f"d{name}"] * expected.direction(name))) for name in names]
    scale = max(1, abs(left), *(np.std(found[f"d{n}"]) for n in names if found[f"d{n}"].size))
    allowed = max(5 * expected.tolerance, 1e-6) * scale + 1e-14 * abs(expected.cost) / STEP
    is_smooth = abs(left - right) < 1e-4 * scale + allowed
    agrees = abs(sum(terms) - (left + right) / 2) <= allowed + abs(left - right)
    if is_smooth and agrees:
        return names
    if len(names) > 1:
        return [m for n in names for m in _assert_slopes([n], found, expected, slopes, label)]
    assert not is_smooth, f"{label}: the slope along {names[0]} is {terms[0]}, not {left}"
    return []


def compare_curvature(program, expectations, ways):
    """Check the second derivative of the cost, along a direction through all the inputs."""
    if any(word in str(program) for word in ("constant(", "truncate_gradient")):
        return  # what they give is not the derivative of any cost
    graph, expected = Graph(program), expectations[0]
    if not graph.varied:
        return

    def slope(cost):
        return sum((g * expected.direction(n)).sum() for n, g in graph.gradients(cost).items())

    def difference(step):
        left, right = expected.slopes(graph.varied, step)
        return (right - left) / step

    graph.outputs = {"curvature": slope(slope(graph.symbols["cost"]))}
    with suppress(Unsuitable):
        coarse, fine = difference(2e-4), difference(1e-4)
        allowed = 5e-3 * max(1, abs(coarse))
        for way in ways if abs(coarse - fine) < allowed / 10 else ():  # or it has a corner there
            found = graph.call(graph.compile(way), expected.inputs)["curvature"]
            assert abs(found - coarse) <= allowed, f"{way}: it is {found}, not {coarse}"


def compare_undeclared(program, expectations, ways):
    """Where an axis is broadcast without being declared so, an error is right too."""
    with suppress(ValueError):
        compare(program, expectations, ways)


KINDS = {"plain": compare, "curvature": compare_curvature, "undeclared": compare_undeclared}


def check(seed, ways=USUAL_WAYS, kind="plain"):
    program, expectations = random_program(seed, declares=kind != "undeclared")
    if "draw(" in str(program):
        ways = [way for way in ways if way not in EXPORTS]  # a target has its own draws
    try:
        KINDS[kind](program, expectations, ways)
    except Exception as error:
        if isinstance(error, seqlm.ExportError) and "for uint64" in str(error):
            return  # a limit that the manual states
        raise AssertionError(f"seed {seed}:\n{program}") from error
