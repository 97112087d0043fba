"""Compile a program in one of the ways that users do, and compare it with the oracles."""

import logging
import re
from contextlib import suppress
from functools import cache
from logging.handlers import BufferingHandler

import aesara
import numpy as np
from aesara.compile.mode import Mode
from aesara.graph.basic import ancestors

import seqlm
from seqlm.compat.facades import import_quietly
from tests.engine.differential.generator import random_program
from tests.engine.differential.looping import random_loop
from tests.engine.plans.watching import on_the_kernels

UNREWRITTEN = Mode("py", None)
STEP = 1e-6

# A rewrite that fails only logs its traceback, which would frighten a user.
complaints = BufferingHandler(1000)
logging.getLogger("aesara").addHandler(complaints)


def _without_c(*arguments, **options):
    with aesara.config.change_flags(cxx=""):
        return aesara.function(*arguments, **options)


def _theano(*arguments, **options):
    from seqlm.compat.theano.compiling import function

    return function(*arguments, **options)


def _kernels(*arguments, **options):
    """Even arrays as small as these go to the kernels, and `nnet` adds its Ops."""
    import_quietly("aesara.tensor.nnet")
    return on_the_kernels()(seqlm.function(*arguments, **options).__call__)


@cache
def _xla_mode():
    from seqlm.engine.xla.linker import xla_mode

    return xla_mode()


WAYS = {
    "seqlm": seqlm.function,
    "kernels": _kernels,
    "aesara": aesara.function,
    "aesara-without-c": _without_c,
    "theano": _theano,
    "xla": lambda *arguments, **options: seqlm.function(*arguments, _xla_mode(), **options),
}


def compare(program, value, cost, way):
    """Check `value`, its shape, and the gradients of `cost`, in one function."""
    symbols, arrays = program.symbols, program.arrays
    used = set(ancestors([symbols[value], symbols[cost]]))
    inputs = [name for name in program.inputs if symbols[name] in used]
    varied = [name for name in inputs if "float" in program.dtype(name)]
    varied = varied if "float" in program.dtype(cost) else []
    gradients = varied and aesara.grad(
        symbols[cost], [symbols[name] for name in varied], disconnected_inputs="ignore"
    )
    outputs = [symbols[value], symbols[value].shape, *gradients]

    def run(compile, **options):
        complaints.flush()
        graph = [symbols[name] for name in inputs], outputs
        function = compile(*graph, on_unused_input="ignore", **options)
        assert not complaints.buffer, complaints.buffer[0].getMessage()
        given = [arrays[name].copy() for name in inputs]
        with np.errstate(all="ignore"):
            results = [np.asarray(result) for result in function(*given)]
        for name, array in zip(inputs, given, strict=True):
            np.testing.assert_array_equal(array, arrays[name], f"{name} was overwritten")
        return results

    tolerance = _tolerance(program)
    plain, found = run(_without_c, mode=UNREWRITTEN), run(WAYS[way])
    for label, (result, shape, *slopes) in {"unrewritten": plain, way: found}.items():
        _assert_same(result, arrays[value], tolerance, f"{label}: the value")
        assert tuple(shape) == arrays[value].shape, f"{label}: the inferred shape is {shape}"
        for name, slope in zip(varied, slopes, strict=True):
            assert slope.shape == program.shape(name), f"{label}: the shape of d{name}"
            _assert_slope(program, cost, name, slope, max(tolerance, 1e-6), label)
    for name, slope, expected in zip(varied, found[2:], plain[2:], strict=True):
        assert slope.dtype == expected.dtype, f"{way}: the dtype of d{name}"


def compare_curvature(program, _, cost, way):
    """Check the second derivative of `cost` along a random direction through all the inputs."""
    symbols, arrays, rng = program.symbols, program.arrays, np.random.default_rng(0)
    used = set(ancestors([symbols[cost]]))
    inputs = [name for name in program.inputs if symbols[name] in used]
    directions = {
        n: rng.normal(size=program.shape(n)) for n in inputs if "float" in program.dtype(n)
    }
    if not directions or "float" not in program.dtype(cost):
        return

    def slope(of):
        terms = aesara.grad(of, [symbols[n] for n in directions], disconnected_inputs="ignore")
        return sum((term * d).sum() for term, d in zip(terms, directions.values(), strict=True))

    def difference(step):
        points = ({n: arrays[n] + t * d for n, d in directions.items()} for t in (-step, 0, step))
        before, here, after = (float(program.in_double_precision(cost, **p)) for p in points)
        return (before - 2 * here + after) / step**2

    graph = [symbols[name] for name in inputs], slope(slope(symbols[cost]))
    found = float(WAYS[way](*graph, on_unused_input="ignore")(*(arrays[n] for n in inputs)))
    expected, finer = difference(2e-4), difference(1e-4)
    allowed = 5e-3 * max(1, abs(expected))
    if abs(expected - finer) < allowed / 10:  # or the cost has a corner there
        assert abs(found - expected) <= allowed, f"{way}: it is {found}, not {expected}"


def compare_undeclared(program, value, cost, way):
    """Where an axis is broadcast without being declared so, an error is right too."""
    with suppress(ValueError):
        compare(program, value, cost, way)


KINDS = {
    "plain": compare,
    "looped": compare,
    "curvature": compare_curvature,
    "undeclared": compare_undeclared,
}


def check(seed, way, kind="plain"):
    if kind == "looped":
        program, value, cost = random_loop(seed)
    else:
        program, value, cost = random_program(seed, declares=kind != "undeclared")
    try:
        KINDS[kind](program, value, cost, way)
    except Exception as error:
        raise AssertionError(f"{program}") from error


def _tolerance(program):
    names = (*program.inputs, *program.lines)
    single = any(program.dtype(name) in ("float32", "int8", "bool") for name in names)
    return 2e-4 if single or re.search(r"float32", str(program)) else 1e-10


def _assert_same(found, expected, tolerance, label):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape), (
        f"{label} is {found.dtype}{found.shape}, not {expected.dtype}{expected.shape}"
    )
    scale = np.abs(expected.astype("float64")).max(initial=1)
    np.testing.assert_allclose(found, expected, 0, tolerance * scale, err_msg=label)


def _assert_slope(program, cost, name, gradient, tolerance, label):
    """Finite differences in a random direction, unless the cost has a corner there."""
    point = program.arrays[name].astype("float64")
    direction = np.random.default_rng(0).normal(size=point.shape)
    before, here, after = (
        float(program.in_double_precision(cost, **{name: point + step * direction}))
        for step in (-STEP, 0, STEP)
    )
    left, right = (here - before) / STEP, (after - here) / STEP
    scale = max(1, abs(left), abs(here), np.abs(gradient).max(initial=0))
    assert np.all(np.isfinite(gradient)), f"{label}: d{name} is {gradient}"
    if abs(left - right) < 1e-3 * scale:
        found, expected = float(np.sum(gradient * direction)), (left + right) / 2
        allowed = 10 * tolerance * scale + abs(left - right)
        assert abs(found - expected) <= allowed, f"{label}: d{name} is {found}, not {expected}"
