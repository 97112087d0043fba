"""Whole random programs: chains of moves, loops with such chains in their steps, and updates."""

from contextlib import suppress
from itertools import count

from tests.engine.differential.moves import MOVES, fitting, floats, one_of, some_slice
from tests.engine.differential.oracle import Expectation
from tests.engine.differential.programs import CALLS, Program, Unsuitable, need

# `a` is what the step computed and `h` its last state. Where an output is one of the numbers that
# it was chosen from, a gradient may go wrong by comparing the stored one with those computed again.
STATES = (
    "tanh({a}); tanh({a}); {h} * c(0.5) + tanh({a}); sigmoid({a}) * {h} + {s}; {a} * c(0.25); "
    "maximum({a} * c(0.5), c(0)); maximum({h}, tanh({a})); minimum({h}, sin({a})); "
    "clip({a}, c(-0.7), c(1.1)); where(above({a}, c(0.25)), tanh({a}), {h} * c(0.5)); "
    "where({m}, tanh({a}), {h}); {m} * tanh({a}) + (c(1) - {m}) * {h}; "
    "max(stack([{h}, tanh({a})]), axis=0)"
)
OUTPUTS = "{a}; max({a}); min({a}, axis=-1); max({a}, axis=0); maximum({a}, {h}); sum({a}); {h}"


def chain(p, x, moves):
    """Make so many moves from `x`, or fewer if the numbers grow wild."""
    while moves and p.is_tame(x):
        (move,) = p.random.choices(list(MOVES), list(MOVES.values()))
        with suppress(Unsuitable):
            x, moves = p.add(move(p, x)), moves - 1
    return x


def loop(p, x):
    """A loop along the first axis of `x`."""
    need(p.shape(x) and p.is_tame(x))
    x, time, shape = floats(p, x), p.shape(x)[0], p.shape(x)[1:]
    need(min(time) > 0 and max(time) <= (40 if not p.depth else 9))
    kind = one_of(p, "plain; plain; plain; backwards; until; truncated; counted; pairs; bare")
    need(min(time) > 1 or kind != "pairs")
    mask = p.input((time, *shape[:-1]), "int8", 0, 2, reusable=False)
    sequences = {"bare": [], "pairs": [x]}.get(kind, [x, mask])
    taps = p.random.choice([[[-1]]] * 5 + [[[-1], [-1]], [[-2, -1]], [[-3, -1], [-1]], [[-2]], []])
    need(taps or kind != "bare")
    starts = [_start(p, ((-own[0],) * CALLS, *shape), p.dtype(x)) for own in taps]

    with p.step() as lines:
        s, m = p.add(f"{x}[0]"), p.add(f"{x}[-1]" if kind == "pairs" else f"{mask}[0]")
        entries = {"bare": [], "pairs": [m, s]}.get(kind, [s, m])
        m = p.add(f"above({m}, c(0.25))" if kind == "pairs" else m + "[..., None]" * bool(shape))
        pasts = [[p.add(f"{x}[{tap}]") for tap in own] for x, own in zip(starts, taps, strict=True)]
        earlier = [h for past in pasts for h in past]
        results = _step(p, s, m, pasts)
        outputs = len(results)
        if kind == "until":
            results.append(f"above(mean({results[0]}), c({p.random.choice([-0.05, 0.1, 0.4])}))")

    steps = p.give([p.random.randint(1, n) for n in time])
    options = {
        "backwards": "go_backwards=True",
        "until": "until=True",
        "truncated": f"truncate_gradient={p.random.randint(1, 4)}",
        "pairs": "pairs=True",
        **dict.fromkeys(["counted", "bare"], f"n_steps={p.random.choice([steps, min(time)])}"),
    }
    states = ", ".join(f"({start}, {own})" for start, own in zip(starts, taps, strict=True))
    arguments = f"[{', '.join(sequences)}], [{states}], {outputs}, {options.get(kind, '')}"
    found = p.add_loop(lines, [*entries, *earlier], results, arguments.rstrip(", "))
    # A step cannot give arrays whose shapes differ from step to step.
    parts = (
        ["-1"] if p.depth and kind == "until" else [":", ":", "-1", "-1", "0", some_slice(p, time)]
    )
    first, second = (
        f"{found}[{p.random.randrange(outputs)}][{p.random.choice(parts)}]" for _ in "12"
    )
    return p.add(first if outputs == 1 else one_of(p, "{a}; {a} + mean({b})", a=first, b=second))


def _start(p, shape, dtype):
    given = p.input(shape, dtype, -1, 1)
    return p.random.choice([given, given, p.add(f"zeros_like({given})")])


def _step(p, s, m, pasts):
    """The next states, and perhaps an output that is no state."""
    shape, a = p.shape(s), s
    for h in (h for past in pasts for h in past):
        if shape and p.random.random() < 0.6:
            a = p.add(f"{a} + dot({h}, {p.weights((shape[-1], shape[-1]), p.dtype(s))})")
        else:
            a = p.add(f"{a} + {h} * {fitting(p, shape, low=-0.7, high=0.7)}")
    other = chain(p, a, p.random.choice([0, 1, 1, 2]))
    if p.depth == 1 and p.random.random() < 0.25:
        with suppress(Unsuitable):
            other = loop(p, other)
    need(p.is_tame(other))
    other = floats(p, other)
    if other != a:  # a weak link, since a chaotic loop could not be compared
        part = other if p.shape(other) == shape else f"mean({other})"
        a = p.add(f"{a} * c(0.75) + tanh({part}) * c(0.25)")
    results = [p.add(one_of(p, STATES, a=a, h=past[-1], s=s, m=m)) for past in pasts]
    if not results or p.random.random() < 0.4:
        h = pasts[0][0] if pasts else s
        line = one_of(p, OUTPUTS, a=a, h=h)
        need(shape or "axis" not in line)
        results.append(p.random.choice([other, p.add(line)]))
    return results


def _first_input(p):
    if p.has_loop:
        roles = p.random.choice(["steps batch width"] * 3 + ["steps width"] * 2 + ["steps"])
    else:
        usual = ["width", "batch width", "batch width", "width width", "steps batch width"]
        roles = p.random.choice([*usual, "batch side side side"])
    shape = ()
    for role in roles.split():
        shape += (p.length(role, shape),)
    return p.input(shape)


def _update(p, value):
    """Updates in which two names could come to share one buffer."""
    first, second = (p.input(p.shape(value), p.dtype(value), 0, 2, shared=True) for _ in "12")
    given = p.input(p.shape(value), p.dtype(value), 0, 2, shared=False)
    for target in (first, second):
        other = second if target == first else first
        line = "{o}; {o}; {v}; {g}; {t} + {v}; {o}[::-1]; {t}[::-1]; {t} * {o}"
        p.updates[target] = p.add(one_of(p, line, o=other, t=target, g=given, v=value))
    return one_of(p, "{v}; {v}; {f}; {v} * {s}", v=value, f=first, s=second)


def _write(p):
    x = _first_input(p)
    if p.has_loop:
        x = loop(p, chain(p, x, p.random.choice([0, 0, 1])))
        if p.random.random() < 0.1:
            x = loop(p, x)
    x = chain(p, x, p.random.choice([0, 0, 1] if p.has_loop else [1, 1, 2, 2, 3, 3, 4, 6]))
    if p.shape(x) and p.is_tame(x) and p.random.random() < 0.2:
        x = p.add(_update(p, x))
    p.add(x, "value")
    p.has_gradient &= "float" in p.dtype(x)
    if p.has_gradient:
        weights = fitting(p, p.shape(x), p.dtype(x), low=-1)
        p.add(one_of(p, "sum({x} * {w}); sum({x} * {w}); sum({x})", x=x, w=weights), "cost")
    p.prune()
    need(not p.has_loop or "scan(" in str(p))


def random_program(seed, declares=True):
    """A program, and what the oracle expects of each call."""
    for attempt in count():
        with suppress(Unsuitable):
            _write(p := Program(seed, attempt, declares))
            calls = [{name: arrays[k] for name, arrays in p.inputs.items()} for k in range(CALLS)]
            return p, [Expectation(p, inputs) for inputs in calls]
    raise AssertionError
