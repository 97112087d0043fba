"""A random program as the step of a loop, so that every move is tried within `scan` too."""

from contextlib import suppress
from itertools import count

from tests.engine.differential.generator import random_program
from tests.engine.differential.programs import Program, Unsuitable


def random_loop(seed):
    """Like `random_program`."""
    for attempt in count():
        with suppress(Unsuitable):
            return _around(Program(seed), *random_program(100 * seed + attempt))
    raise AssertionError


def _around(p, step, _, cost):
    if not step.arrays["x0"].size or any("scan(" in s or "lstm(" in s for s in step.lines.values()):
        raise Unsuitable
    for name in step.inputs:
        p.give(name, step.arrays[name], step.symbols[name].type.shape)
    dtype, static = step.dtype("x0"), step.symbols["x0"].type.shape
    taps = p.random.choice([(-1,)] * 3 + [(-2, -1)])
    for name, length in {"entries": p.random.randint(1, 5), "initial": len(taps)}.items():
        p.give(
            name, p.rng.uniform(-1, 1, (length, *step.shape("x0"))).astype(dtype), (None, *static)
        )

    body = f"tanh(x0 * cast({cost}, '{dtype}') * c(0.125))"
    for name, line in reversed(step.lines.items()):
        body = f"(lambda {name}: {body})({line})"
    earlier = [f"h{-tap}" for tap in taps]
    # A small change keeps the step's logarithms and divisions within their domains.
    body = f"(lambda x0: {body})(x0 + (s + {' - '.join(earlier)}) * c(0.015625))"
    option = p.random.choice(["", "", "go_backwards=True"])
    line = f"scan(lambda s, {', '.join(earlier)}: {body}, [entries], initial, {taps}, {option})"
    value = p.add(line + p.random.choice(["", "", "[-1]"]))
    return p, value, p.add(f"sum({value} * {p.input(p.shape(value), dtype)})")
