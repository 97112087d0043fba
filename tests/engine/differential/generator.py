"""Random programs of the kind that people write. Each move makes a line from the value `x`."""

import math

import numpy as np

from tests.engine.differential.programs import Program, Unsuitable

LITERALS = (0, 1, 1, 2, 2, -1, 3, 0.0, 1.0, 0.5, 0.1, -0.3, 2.5)
UNARY = (
    "-{x}; abs({x}); exp({x}); tanh({x}); sigmoid({x}); softplus({x}); expm1({x}); sin({x}); "
    "erf({x}); square({x}); arctan({x}); log(sigmoid({x})); log(c(1) - sigmoid({x})); "
    "log(c(1) + exp({x})); log1p(exp(-{x})); c(1) / (c(1) + exp(-{x})); exp({x}) - c(1); "
    "exp({x}) / (c(1) + exp({x})); log(exp({x})); log(erfc({x})); sigmoid(-{x}) * exp({x}); "
    "c(1) - erf({x}); maximum({x}, c(0)); clip({x}, c(-0.7), c(1.1)); power({x}, c(2)); "
    "power({x}, c(3)); power({x}, c(1)); power({x}, c(0)); power({x}, c(2.0)); {x} * {x}; "
    "zeros_like({x}) + {x}; ones_like({x}); {x} - {x}; cast({x}, 'float32'); cast({x}, 'float64')"
)
AWAY_FROM_ZERO = (
    "c(1) / {x}; power({x}, c(-1)); power({x}, c(-2)); sqrt(square({x})); {x} / abs({x})"
)
POSITIVE = (
    "log({x}); log2({x}); sqrt({x}); exp(log({x})); square(sqrt({x})); power({x}, c(0.5)); "
    "power({x}, c(-0.5)); power({x}, c(1.3)); log(c(1) + {x}); log({x} / c(2)); exp(log1p({x}))"
)
BINARY = (
    "{x} + {y}; {x} - {y}; {y} - {x}; {x} * {y}; {y} * {x}; {x} * {y} + {x}; -{x} + -{y}; "
    "maximum({x}, {y}); minimum({y}, {x}); square({x} - {y}); log(exp({x}) + exp({y})); "
    "exp({x}) * exp({y}); {x} / exp({y}); {x} + {y} - {y}; {x} * exp({y}) / exp({y}); "
    "zeros_like({y}) * {x}; ones_like({y}) * {x}; {y} * log(sigmoid({x}))"
)
SOFTMAX = (
    "softmax({x}, axis={a}); log(softmax({x}, axis={a})); log(softmax({x}, axis={a})); "
    "log_softmax({x}, axis={a}); logsumexp({x}, axis={a}); log(sum(exp({x}), axis={a})); "
    "exp({x}) / sum(exp({x}), axis={a}, keepdims=True); exp({x}) / sum(exp({x}), axis={a}); "
    "{x} - log(sum(exp({x}), axis={a}, keepdims=True)); {x} - max({x}, axis={a}, keepdims=True)"
)
STEPS = (
    "tanh({s} + {h} * {w}); {h} + {s}; {h} * c(0.5) + {s} * exp({w}); sigmoid({h}) * {s} + {w}; "
    "{s} * {w}; tanh({h} - {s}) * sum({w}); {s}; {h} * {w}"
)


def _one_of(p, templates, **names):
    return p.random.choice(templates.split("; ")).format(**names)


def _length(p):
    return p.random.choice([0] + [1] * 5 + [2, 3] * 7 + [4] * 3)


def _need(condition):
    if not condition:
        raise Unsuitable


def _axis(p, x):
    ndim = len(p.shape(x))
    _need(ndim)
    return p.random.randrange(-ndim, ndim)


def _floats(p, x):
    return x if "float" in p.dtype(x) else p.add(f"cast({x}, 'float64')")


def _fitting(p, shape, dtype=None, **limits):
    """A new input, or an earlier value, that broadcasts to `shape`."""
    earlier = [
        name
        for name in (*p.inputs, *p.lines)
        if len(own := p.shape(name)) <= len(shape)
        and all(n in (1, m) for n, m in zip(own[::-1], shape[::-1], strict=False))
        and dtype in (None, p.dtype(name))
    ]
    if earlier and not limits and p.random.random() < 0.35:
        return p.fitted(p.random.choice(earlier), shape)
    own = shape[p.random.randint(0, len(shape)) if p.random.random() < 0.3 else 0 :]
    kept = [p.random.random() < 0.7 for _ in own]
    if p.random.random() < 0.5:
        ones = tuple(n if keep else 1 for n, keep in zip(own, kept, strict=True))
        return p.fitted(p.input(ones, dtype, **limits), shape)
    name = p.input(tuple(np.compress(kept, own).astype(int).tolist()), dtype, **limits)
    return name if all(kept) else p.add(f"{name}[{', '.join(':' if k else 'None' for k in kept)}]")


def _operand(p, x):
    if p.random.random() < 0.25:
        return f"c({p.random.choice(LITERALS)})"
    return _fitting(p, p.shape(x))


def _condition(p, shape):
    """Of an input, since rounding must not decide it."""
    test = _fitting(p, shape, low=-2)
    return _one_of(p, "{t} > c(0); {t} <= c(0.5); eq({t}, c(0))", t=test)


def _ids(p, shape, count, negative=True):
    _need(count)
    return p.input(shape, "int64", -count if negative else 0, count)


def unary(p, x):
    _need(p.dtype(x) != "bool")
    return _one_of(p, UNARY, x=x)


def singular(p, x):
    x = _floats(p, x)
    if np.all(np.abs(p.arrays[x]) > 0.1) and p.random.random() < 0.4:
        return _one_of(p, AWAY_FROM_ZERO, x=x)
    if not np.all(p.arrays[x] > 0.05):
        x = p.add(_one_of(p, "square({x}) + c(0.2); softplus({x}) + c(0.1); exp({x})", x=x))
    _need(np.all(p.arrays[x] > 0.05))
    return _one_of(p, POSITIVE + "; {y} / {x}; power({x}, {y})", x=x, y=_operand(p, x))


def binary(p, x):
    _need(p.dtype(x) != "bool")
    if p.random.random() < 0.25:  # `x` is the one that is broadcast
        shape = [_length(p) if n == 1 else n for n in (*[1] * p.random.randint(0, 1), *p.shape(x))]
        return _one_of(p, BINARY, x=p.fitted(x, shape), y=p.input(tuple(shape)))
    if p.random.random() < 0.25:
        line = "{x} + {y}; {y} - {x}; {x} * {y}; {x} * {y} * c(0.1); {x} / c(2); {x} / c(0.1)"
        return _one_of(p, line, x=x, y=f"c({p.random.choice(LITERALS)})")
    y = _fitting(p, p.shape(x))
    _need(p.dtype(y) != "bool")
    return _one_of(p, BINARY, x=x, y=y)


def integers(p, x):
    k = _fitting(p, p.shape(x), p.random.choice(["int32", "int64", "int8"]), low=-3, high=4)
    line = "{k} // c(2); {k} % c(3); {k} / c(2); power({k} * c(2) + c(1), c(-1)); power(c(2), {k})"
    return _one_of(p, "{x} * ({y}); {x} + ({y})", x=x, y=_one_of(p, line, k=k))


def switch(p, x):
    test = _condition(p, p.shape(x))
    line = "where({t}, {x}, {y}); where({t}, {y}, {x}); where({t}, {x}, c(0)) * {y}; {x} * ({t})"
    return _one_of(p, line + "; ifelse(any({t}), {x}, {x} * {x})", t=test, x=x, y=_operand(p, x))


def reduction(p, x):
    ndim = len(p.shape(x))
    some = tuple(sorted(p.random.sample(range(ndim), p.random.randint(min(1, ndim), ndim))))
    axis = p.random.choice([None, _axis(p, x), _axis(p, x), some])
    name = p.random.choice(["sum"] * 5 + ["mean"] * 3 + ["max", "max", "min", "prod", "var"])
    return f"{name}({x}, axis={axis}, keepdims={p.random.random() < 0.3})"


def softmax(p, x):
    x, axis = _floats(p, x), p.random.choice([-1, -1, _axis(p, x), None])
    _need(p.arrays[x].size)
    line = _one_of(p, SOFTMAX, x=x, a=axis)
    _need("keepdims" in line or " / " not in line or axis in (0, None))
    return line


def cross_entropy(p, x):
    _need(len(p.shape(x)) == 2 and p.arrays[x].size)
    rows, classes = p.shape(x)
    line = (
        "-log(softmax({x}, axis=-1))[arange(size({t}, 0)), {t}]; "
        "-log(softmax({x}, axis=-1)[arange(size({t}, 0)), {t}]); "
        "log(softmax({x} + {b}, axis=-1)) * {w}[:, None]; "
        "-sum({x} * log(softmax({x} + {b}, axis=-1)), axis=1) * {w}; "
        "log(softmax({x}, axis=-1))[arange(size({x}, 0)), {t}] * {w}"
    )
    given = {"t": _ids(p, (rows,), classes, False), "b": p.input((classes,)), "w": p.input((rows,))}
    return _one_of(p, line, x=_floats(p, x), **given)


def _slice(p, length):
    def bound():
        if p.random.random() < 0.4:
            return ""
        value = p.random.randint(-length - 1, length + 1)
        return p.give(f"i{len(p.inputs)}", np.int64(value)) if p.random.random() < 0.15 else value

    return f"{bound()}:{bound()}:{p.random.choice(['', '', '', '', 2, -1, -1, -2])}"


def _index(p, x, distinct=False):
    """With `distinct`, no place is named twice."""
    shape = p.shape(x)
    _need(shape)
    if p.random.random() < 0.06:
        return f"{p.input(shape[: p.random.randint(1, len(shape))], 'int32')} > c(-1)"
    parts, count = [], _length(p)
    for length in shape[: p.random.randint(1, len(shape))]:
        kind = p.random.choice("ssssiiaa:")
        if kind == "i" and length:
            parts.append(p.random.choice([p.random.randrange(-length, length), 0, -1]))
        elif kind == "a" and distinct:
            _need(count <= length)
            parts.append(p.give(f"i{len(p.inputs)}", p.rng.permutation(length)[:count]))
        elif kind == "a":
            parts.append(_ids(p, p.random.choice([(count,), (count,), (2, count), ()]), length))
        else:
            parts.append(_slice(p, length) if kind == "s" else ":")
    return ", ".join(map(str, parts))


def indexing(p, x):
    return f"{x}[{_index(p, x)}{p.random.choice([''] * 9 + [', None'])}]"


def writing(p, x):
    verb, x = p.random.choice(["set", "inc"]), _floats(p, x)
    index = _index(p, x, distinct=verb == "set")
    part = p.add(f"{x}[{index}]")
    y = p.random.choice([_fitting(p, p.shape(part), p.dtype(x)), "c(0)", f"tanh({part})"])
    line = "{v}({x}, at[{i}], {y}); {v}(zeros_like({x}), at[{i}], {y}) + {x}"
    return _one_of(p, line + "; {v}({x}, at[{i}], {y})[{i}]", v=verb, x=x, i=index, y=y)


def joining(p, x):
    axis, shape = _axis(p, x), list(p.shape(x))
    shape[axis] = _length(p)
    line = (
        "concatenate([{x}, {y}], axis={a}); concatenate([{y}, {x}, -{x}], axis={a}); "
        "stack([{x}, {x} * c(2)], axis={a}); sum(stack([{x}, tanh({x})], axis={a}), axis={a}); "
        "concatenate([zeros_like({y}), {x}], axis={a}); stack([sum({x}), sum({y})]); "
        "repeat({x}, 2, axis={a}); tile({x}, (2, 1)); roll({x}, 1, axis={a}); cumsum({x}, {a})"
    )
    _need(p.dtype(x) != "bool")
    return _one_of(p, line, x=x, y=p.input(tuple(shape)), a=axis)


def reshaping(p, x):
    shape = p.shape(x)
    order = p.random.sample(range(len(shape)), len(shape))
    sizes = [p.random.choice([str(shape[a]), f"size({x}, {a})"]) for a in order]
    sizes.insert(p.random.randint(0, len(sizes)), "1")
    if math.prod(shape) and p.random.random() < 0.5:
        sizes[: p.random.randint(1, len(sizes))] = ["-1"]
    line = (
        "reshape({x}, ({s},)); reshape({x}, ({s},)); transpose({x}, {o}); {x}.T; {x}.flatten(); "
        "{x}[None]; {x}[..., None]; full((2, {n}), {x}); {x} / (size({x}, 0) + c(1)); "
        "{x} * arange(size({x}, -1)); {x} + zeros((size({x}, -1),)); diagonal({x}); tril({x})"
    )
    own = "".join(f"size({x}, {a}), " for a in range(len(shape)))
    line = _one_of(p, line, x=x, s=", ".join(sizes), o=order, n=own)
    _need(len(shape) == 2 or not line.startswith(("diagonal", "tril")))
    return line


def product(p, x):
    shape, n = p.shape(x), _length(p)
    _need(shape and p.dtype(x) != "bool")
    if len(shape) == 3 and p.random.random() < 0.5:
        return f"batched_dot({x}, {p.input((shape[0], shape[2], n))})"
    if len(shape) == 1 and p.random.random() < 0.3:
        return f"outer({x}, {p.input((n,))})"
    if len(shape) == 2 and p.random.random() < 0.3:
        return _one_of(p, "dot({x}.T, {x}); dot({y}, {x})", x=x, y=p.input((n, shape[0])))
    result = p.add(f"dot({x}, {p.input(p.random.choice([(shape[-1], n)] * 3 + [shape[-1:]]))})")
    line = "{r}.T; {r} + {y}; {y} - c(0.1) * {r}; {r} * {y}; c(2) * {r}"
    return _one_of(p, line, r=result, y=_fitting(p, p.shape(result)))


def loop(p, x):
    x = _floats(p, x)
    _need(p.shape(x) and p.shape(x)[0])
    time, *shape = p.shape(x)
    taps = p.random.choice([(-1,)] * 4 + [(-2, -1), (-3, -1), ()])
    earlier = [f"h{-tap}" for tap in taps]
    step = _one_of(p, STEPS, s="s", h=f"({' - '.join(earlier) or 's'})", w="w")
    sequences, names = [x], ["s"]
    if shape and taps and p.random.random() < 0.4:
        sequences, names = [x, p.input((time, shape[0]), "int8", 0, 2)], ["s", "m"]
        mask = f"m[:{', None' * (len(shape) - 1)}]"
        step = _one_of(p, "where({m}, {n}, h1); {m} * ({n}) + (c(1) - {m}) * h1", m=mask, n=step)
    line = f"scan(lambda {', '.join([*names, *earlier])}, w: {step}, [{', '.join(sequences)}]"
    if taps:
        initial = p.add(f"zeros_like({p.input((-taps[0], *shape), 'float64')})")
        line += f", {p.random.choice([initial, p.inputs[-1], p.inputs[-1]])}, {taps}"
    options = ["", "", "", "go_backwards=True", "stop=lambda h: sum(h) > 0.77"]
    option = p.random.choice([*options, f"n_steps={p.random.randint(1, time)}"])
    result = p.add(f"{line}, others=[{_fitting(p, shape, 'float64')}], {option})")
    return f"{result}[{p.random.choice([':', ':', '-1', '-1', '0', _slice(p, time)])}]"


def fused(p, x):
    x = _floats(p, x)
    _need(p.shape(x))
    (*rows, width), dtype, classes = p.shape(x), p.dtype(x), _length(p)
    if len(rows) == 2 and p.arrays[x].size and p.random.random() < 0.5:
        x = p.add(f"dot({x}, {p.input((width, 2), 'float64')})")
        return f"lstm({x}, {p.input(tuple(rows), 'int8', 0, 2)})"
    if len(rows) == 1 and p.random.random() < 0.3:
        return f"lookup({x}, {_ids(p, (_length(p), 2), rows[0], False)})"
    line = (
        "affine({x}, {w}, {b}); log_normalizer({x}, {w}, {b}); squared_norm({x}); "
        "target_logprobs({x}, {w}, {b}, {t}); cross_entropy({x}, {w}, {b}, {t}, {r})"
    )
    given = {"t": _ids(p, tuple(rows), classes, False), "r": p.input(tuple(rows), dtype)}
    given |= {"w": p.input((width, classes), dtype), "b": p.input((classes,), dtype)}
    return _one_of(p, line, x=x, **given)


MOVES = {
    unary: 10,
    singular: 5,
    binary: 14,
    integers: 2,
    switch: 5,
    reduction: 10,
    softmax: 7,
    cross_entropy: 3,
    indexing: 10,
    writing: 6,
    joining: 6,
    reshaping: 8,
    product: 7,
    loop: 1.5,
    fused: 3,
}


def random_program(seed, declares=True):
    """A program whose last line is a cost, and the name of the value that it is made from."""
    p = Program(seed, declares)
    shape = tuple(_length(p) for _ in range(p.random.choice([1, 2, 2, 2, 3])))
    x = p.input(shape, p.random.choice(["float64"] * 3 + ["float32"]))
    remaining = p.random.choice([1, 1, 2, 2, 2, 3, 4])
    while remaining:
        (move,) = p.random.choices(list(MOVES), list(MOVES.values()))
        try:
            x, remaining = p.add(move(p, x)), remaining - 1
        except Unsuitable:
            continue
    weights = _fitting(p, p.shape(x), "float64", low=-1)
    try:
        cost = p.add(_one_of(p, "sum({x} * {w}); sum({x} * {w}); sum({x})", x=x, w=weights))
    except Unsuitable:
        cost = p.add("c(0.5)")
    return p, x, cost
