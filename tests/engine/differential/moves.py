"""Lines of the kind that people write. Each move makes one from the value `x`."""

import numpy as np

from tests.engine.differential.programs import CALLS, ONE, need, sizes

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
INTEGER_TYPES = ["bool", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))]
COMPARISONS = "{k} < {m}; {k} >= {m}; eq({k}, {m}); {m} > {k}; {k} <= {m}"
ON_INTEGERS = (
    "{k} + {m}; {k} - {m}; {k} * {m}; {k} // {m}; {k} % {m}; {k} & {m}; {k} | {m}; {k} ^ {m}; "
    "~{k}; -{k}; abs({k}); maximum({k}, {m}); minimum({k}, {m}); where({k} > {m}, {k}, {m}); "
    "cast({k}, '{t}'); cast({k} + {k}, '{t}') // c(3); {k} // c(-2); {k} % c(3); {k} / c(2)"
)


def one_of(p, templates, **names):
    return p.random.choice(templates.split("; ")).format(**names)


def floats(p, x):
    return x if "float" in p.dtype(x) else p.add(f"cast({x}, '{p.random.choice(p.real)}')")


def fitting(p, shape, dtype=None, **limits):
    """A new input, or an earlier value, that broadcasts to `shape`."""
    if not limits and p.random.random() < 0.35:
        for name in p.random.sample(p.reusable, len(p.reusable)):
            own = p.shape(name)
            fits = all(n in (ONE, m) for n, m in zip(own[::-1], shape[::-1], strict=False))
            if fits and len(own) <= len(shape) and dtype in (None, p.dtype(name)):
                need(p.is_tame(name) and p.dtype(name) != "bool")
                return p.fitted(name, shape)
    own = shape[p.random.randint(0, len(shape)) if p.random.random() < 0.3 else 0 :]
    kept = [p.random.random() < 0.7 for _ in own]
    if p.random.random() < 0.5:
        ones = tuple(n if keep else ONE for n, keep in zip(own, kept, strict=True))
        return p.fitted(p.input(ones, dtype, **limits), shape)
    name = p.input(tuple(n for n, keep in zip(own, kept, strict=True) if keep), dtype, **limits)
    return name if all(kept) else p.add(f"{name}[{', '.join(':' if k else 'None' for k in kept)}]")


def _axis(p, x):
    ndim = len(p.shape(x))
    need(ndim)
    return p.random.randrange(-ndim, ndim)


def _operand(p, x):
    if p.random.random() < 0.25:
        return f"c({p.random.choice(LITERALS)})"
    return fitting(p, p.shape(x))


def _ids(p, shape, count, negative=True):
    """Those that cannot be negative are labels, which seqlm's layers make int64."""
    low = tuple(-n for n in count) if negative else 0
    dtype = p.random.choice(["int64", "int32"]) if negative else "int64"
    return p.input(shape, dtype, low, count, reusable=False)


def _sizes_of(p, x):
    return "".join(f"size({x}, {axis}), " for axis in range(len(p.shape(x))))


def unary(p, x):
    x = x if p.dtype(x).startswith(("int", "float")) else floats(p, x)
    return one_of(p, UNARY + "; {x} * constant(tanh({x}))", x=x)


def singular(p, x):
    x = floats(p, x)
    if all(np.all(np.abs(array) > 0.1) for array in p.arrays(x)) and p.random.random() < 0.5:
        return one_of(p, AWAY_FROM_ZERO, x=x)
    x = p.add(one_of(p, "square({x}) + c(0.2); softplus({x}) + c(0.1); exp({x})", x=x))
    need(all(np.all(array > 0.05) for array in p.arrays(x)))
    if p.random.random() < 0.15:
        return one_of(p, AWAY_FROM_ZERO, x=x)
    return one_of(p, POSITIVE + "; {y} / {x}; power({x}, {y})", x=x, y=_operand(p, x))


def binary(p, x):
    x = x if p.dtype(x).startswith(("int", "float")) else floats(p, x)
    if p.random.random() < 0.2:  # `x` is the one that is broadcast
        own = (*[ONE] * p.random.randint(0, 1), *p.shape(x))
        shape = tuple(p.length("batch", own) if n == ONE else n for n in own)
        return one_of(p, BINARY, x=p.fitted(x, shape), y=p.input(shape))
    if p.random.random() < 0.25:
        line = "{x} + {y}; {y} - {x}; {x} * {y}; {x} * {y} * c(0.1); {x} / c(2); {x} / c(0.1)"
        return one_of(p, line, x=x, y=f"c({p.random.choice(LITERALS)})")
    return one_of(p, BINARY, x=x, y=floats(p, fitting(p, p.shape(x))))


def integers(p, x):
    """Of any width, over their whole range, or so close together that a float would round them."""
    kinds = [p.random.choice(INTEGER_TYPES) for _ in range(3)]
    span, line = p.random.choice([3, 3, 100, 2**64]), f"{ON_INTEGERS}; {COMPARISONS}"
    limits = [{"low": 0, "high": 2} if t == "bool" else _within(t, span) for t in kinds]
    if p.random.random() < 0.15:
        kinds[:2], line = p.random.sample(["int64", "uint64"], 2), COMPARISONS
        limits = [{"low": 2**62, "high": 2**62 + 3}] * 2
    k = p.input(p.shape(x), kinds[0], **limits[0], reusable=False)
    m = fitting(p, p.shape(x), kinds[1], **limits[1], reusable=False)
    line = one_of(p, line, k=k, m=m, t=kinds[2])
    need(not set(line) & set("&|^") or kinds[:2].count("bool") != 1)  # Aesara refuses it
    result = p.add(line)
    if p.is_tame(result) and p.random.random() < 0.7:
        return one_of(p, "{x} * {y}; {x} + {y}", x=floats(p, x), y=result)
    return result


def _within(dtype, span):
    return {"low": max(np.iinfo(dtype).min, -span), "high": min(np.iinfo(dtype).max, span) + 1}


def switch(p, x):
    x = floats(p, x)
    given = {"x": x, "i": fitting(p, p.shape(x), low=-2), "y": _operand(p, x)}
    test = one_of(p, "{i} > c(0); {i} <= c(0.5); eq({i}, c(0)); above({x}, c(0.25))", **given)
    line = (
        "where({t}, {x}, {y}); where({t}, {y}, {x}); where({t}, {x}, c(0)) * {y}; {x} * ({t}); "
        "ifelse(any({t}), {x}, {x} * {x}); ifelse(all({t}), {x} + {y}, tanh({x})); "
        "ifelse(above(sum({x}), c(0.25)), sin({x}), {x} * {y})"
    )
    return one_of(p, line, t=test, **given)


def reduction(p, x):
    ndim = len(p.shape(x))
    some = tuple(sorted(p.random.sample(range(ndim), p.random.randint(min(1, ndim), ndim))))
    axis = p.random.choice([None, _axis(p, x), _axis(p, x), some])
    name = one_of(p, "sum; sum; sum; sum; mean; mean; max; max; min; prod; var; any; all")
    x = floats(p, x) if name in ("mean", "var") else x
    return f"{name}({x}, axis={axis}, keepdims={p.random.random() < 0.3})"


def ordering(p, x):
    line = "argmax({x}, axis={a}); argmin({x}, axis={a}); sort({x}, axis={a})"
    if "float" in p.dtype(x):  # equal integers may come in any order
        line += "; argsort({x}, axis={a})"
    if "float" in p.dtype(x) and len(p.shape(x)) == 2:
        line += "; {x}[arange(size({x}, 0)), argmax({x}, axis=1)]; {x}[argsort({x}[:, 0], axis=0)]"
    return one_of(p, line, x=x, a=_axis(p, x))


def softmax(p, x):
    x, axis = floats(p, x), p.random.choice([-1, -1, _axis(p, x), None])
    need(all(sizes(p.shape(x))))
    line = one_of(p, SOFTMAX, x=x, a=axis)
    need("keepdims" in line or " / " not in line or axis in (0, None))
    return line


def cross_entropy(p, x):
    need(len(p.shape(x)) == 2 and all(sizes(p.shape(x))))
    rows, classes = p.shape(x)
    line = (
        "-log(softmax({x}, axis=-1))[arange(size({t}, 0)), {t}]; "
        "-log(softmax({x}, axis=-1)[arange(size({t}, 0)), {t}]); "
        "log(softmax({x} + {b}, axis=-1)) * {w}[:, None]; "
        "-sum({x} * log(softmax({x} + {b}, axis=-1)), axis=1) * {w}; "
        "log(softmax({x}, axis=-1))[arange(size({x}, 0)), {t}] * {w}"
    )
    given = {"t": _ids(p, (rows,), classes, False), "b": p.input((classes,)), "w": p.input((rows,))}
    return one_of(p, line, x=floats(p, x), **given)


def some_slice(p, length):
    def bound():
        values = [p.random.randint(-n - 1, n + 1) for n in length]
        if p.random.random() < 0.2:
            return p.give(np.array(values, "int64"))
        return p.random.choice(["", "", min(values, key=abs)])

    return f"{bound()}:{bound()}:{p.random.choice(['', '', '', '', 2, -1, -1, -2])}"


def _index(p, x, distinct=False):
    """With `distinct`, no place is named twice."""
    shape = p.shape(x)
    need(shape)
    named = shape[: p.random.randint(1, len(shape))]
    if p.random.random() < 0.06:
        return f"{p.input(named, 'int32')} > c(-1)"
    parts, count = [], p.length("batch", shape[1:])
    for length in named:
        kind = p.random.choice("ssssiiaaa:")
        if kind == "i" and min(length):
            parts.append(p.random.choice([p.random.randrange(-min(length), min(length)), 0, -1]))
        elif kind == "a" and distinct:
            count = tuple(map(min, count, *named))
            orders = [p.rng.permutation(n)[:k] for n, k in zip(length, count, strict=True)]
            parts.append(p.give(orders))
        elif kind == "a":
            own = p.random.choice([(count,), (count,), ((2,) * CALLS, count), ()])
            parts.append(_ids(p, own, length))
        else:
            parts.append(some_slice(p, length) if kind == "s" else ":")
    return ", ".join(map(str, parts))


def indexing(p, x):
    return f"{x}[{_index(p, x)}{p.random.choice([''] * 9 + [', None'])}]"


def writing(p, x):
    verb, x = p.random.choice(["set", "inc"]), x if p.dtype(x) != "bool" else floats(p, x)
    index = _index(p, x, distinct=verb == "set")
    part = p.add(f"{x}[{index}]")
    # An integer target cuts a float short. Adding one to it is an error.
    others = ["int8", "int64", *p.real * (verb == "set" or "float" in p.dtype(x))]
    need("uint" not in p.dtype(x))
    y = fitting(p, p.shape(part), p.random.choice([p.dtype(x), p.random.choice(others)]), low=-2)
    y = p.random.choice([y, y, "c(0)", f"{part} * {part}"])
    line = "{v}({x}, at[{i}], {y}); {v}(zeros_like({x}), at[{i}], {y}) + {x}"
    return one_of(p, line + "; {v}({x}, at[{i}], {y})[{i}]", v=verb, x=x, i=index, y=y)


def joining(p, x):
    axis, shape = _axis(p, x), list(p.shape(x))
    shape[axis] = ONE
    shape[axis] = p.length("batch", shape)
    line = (
        "concatenate([{x}, {y}], axis={a}); concatenate([{y}, {x}, -{x}], axis={a}); "
        "stack([{x}, {x} * c(2)], axis={a}); sum(stack([{x}, tanh({x})], axis={a}), axis={a}); "
        "concatenate([zeros_like({y}), {x}], axis={a}); stack([sum({x}), sum({y})]); "
        "repeat({x}, 2, axis={a}); tile({x}, (2, 1)); roll({x}, 1, axis={a}); "
        "cumsum({x}, {a}); cumsum({x}[::-1], {a})"
    )
    need(p.dtype(x) != "bool")
    return one_of(p, line, x=x, y=p.input(tuple(shape)), a=axis)


def reshaping(p, x):
    shape = p.shape(x)
    order = p.random.sample(range(len(shape)), len(shape))
    lengths = [str(shape[a][0]) if len({*shape[a]}) == 1 else f"size({x}, {a})" for a in order]
    lengths.insert(p.random.randint(0, len(lengths)), "1")
    if all(sizes(shape)) and p.random.random() < 0.5:
        lengths[: p.random.randint(1, len(lengths))] = ["-1"]
    line = (
        "reshape({x}, ({s},)); reshape({x}, ({s},)); transpose({x}, {o}); {x}.T; {x}.flatten(); "
        "{x}[None]; {x}[..., None]; full((2, {n}), {x}); {x} / (size({x}, 0) + c(1)); "
        "{x} * arange(size({x}, -1)); {x} + zeros((size({x}, -1),)); diagonal({x}); tril({x})"
    )
    line = one_of(p, line, x=x, s=", ".join(lengths), o=order, n=_sizes_of(p, x))
    need(len(shape) == 2 or not line.startswith(("diagonal", "tril")))
    return line


def product(p, x):
    shape = p.shape(x)
    need(shape and p.dtype(x) != "bool")
    n = p.length("width", shape[:-1])
    if len(shape) == 3 and p.random.random() < 0.5:
        return f"batched_dot({x}, {p.weights((shape[0], shape[2], n), summed=shape[2:])})"
    if len(shape) == 1 and p.random.random() < 0.3:
        return f"outer({x}, {p.input((p.length('width', shape),))})"
    if len(shape) == 2 and p.random.random() < 0.3:
        need(max(shape[1]) < 700)
        y = p.weights((p.length("width", shape[1:]), shape[0]), summed=shape[:1])
        return one_of(p, "dot({x}.T, {x}); dot({y}, {x})", x=x, y=y)
    weights = p.weights(p.random.choice([(shape[-1], n)] * 3 + [shape[-1:]]))
    turned = p.weights((n, shape[-1]), summed=shape[-1:])
    result = p.add(
        one_of(p, "dot({x}, {w}); dot({x}, {w}); dot({x}, {t}.T)", x=x, w=weights, t=turned)
    )
    line = "{r}.T; {r} + {y}; {y} - c(0.1) * {r}; {r} * {y}; c(2) * {r}; maximum({r} + {y}, c(0))"
    return one_of(p, line, r=result, y=fitting(p, p.shape(result)))


def _pair(p, *choices):
    return p.random.choice(choices), p.random.choice(choices)


def convolution(p, x):
    x = floats(p, x)
    need(2 <= len(p.shape(x)) <= 4 and 0 < min(sizes(p.shape(x))) <= max(sizes(p.shape(x))) < 1e5)
    x = x if len(p.shape(x)) == 4 else p.add(f"{x}[{'None, ' * (4 - len(p.shape(x)))}]")
    window = (p.shape(x)[1], *((n,) * CALLS for n in _pair(p, 1, 2, 3, 3, 5)))
    filters = p.weights(
        (p.length("side", p.shape(x)[:1] + p.shape(x)[2:]), *window), p.dtype(x), window
    )
    need(all(p.shape(filters)[0]))
    border = p.random.choice(["valid", "valid", "full", "half", _pair(p, 0, 1, 2)])
    steps = f"subsample={_pair(p, 1, 1, 1, 2, 3)}, filter_dilation={_pair(p, 1, 1, 1, 1, 2)}"
    flips = p.random.random() < 0.7
    return f"conv2d({x}, {filters}, border_mode={border!r}, {steps}, filter_flip={flips})"


def pooling(p, x):
    x, size = floats(p, x), _pair(p, 1, 2, 2, 3)
    need(len(p.shape(x)) >= 2 and all(sizes(p.shape(x))))
    mode = one_of(p, "max; max; sum; average_inc_pad; average_exc_pad")
    if p.random.random() < 0.3:
        return f"pool_2d({x}, {size}, False, {size}, (0, 0), {mode!r})"
    pad = tuple(p.random.choice([0, 0, n - 1]) for n in size)
    return f"pool_2d({x}, {size}, True, {p.random.choice([size, _pair(p, 1, 2)])}, {pad}, {mode!r})"


def drawing(p, x):
    need(p.shape(x) and max(sizes(p.shape(x))) <= 2000 / 20**p.depth)  # the oracle is slow
    streams = (p.random.choice([1, 3, 8, 60]),) * CALLS
    state = p.input((streams, (6,) * CALLS), "int32", 1, 2**30, shared=True, reusable=False)
    sample = p.add(f"draw({state}, ({_sizes_of(p, x)}), '{p.random.choice(p.real)}')")
    return one_of(p, "{x} * above({u}, c(0.5)); {x} + {u}", x=floats(p, x), u=sample)


def advancing(p, x):
    x = floats(p, x)
    state = p.input(p.shape(x), p.dtype(x), shared=True, reusable=False)
    rule = one_of(p, "old * c(0.5) + {x}; maximum(old, {x}); tanh(old - {x})", x=x)
    return f"advance({state}, lambda old: {rule})"


def fused(p, x):
    x = floats(p, x)
    need(p.shape(x))
    (*rows, width), dtype = p.shape(x), p.dtype(x)
    rows, classes = tuple(rows), p.length("width", rows)
    if len(rows) == 2 and all(sizes(p.shape(x))) and p.random.random() < 0.5:
        x = p.add(f"dot({x}, {p.weights((width, (2,) * CALLS), 'float64')})")
        return f"lstm({x}, {p.input(rows, 'int8', 0, 2, reusable=False)})"
    if len(rows) == 1 and p.random.random() < 0.3:
        return f"lookup({x}, {_ids(p, (p.length('batch'), (2,) * CALLS), rows[0], False)})"
    line = (
        "affine({x}, {w}, {b}); log_normalizer({x}, {w}, {b}); "
        "target_logprobs({x}, {w}, {b}, {t}); cross_entropy({x}, {w}, {b}, {t}, {r})"
    )
    given = {"t": _ids(p, rows, classes, False), "r": p.input(rows, dtype)}
    given |= {"w": p.weights((width, classes), dtype), "b": p.input((classes,), dtype)}
    return one_of(p, line, x=x, **given)


MOVES = {
    unary: 10,
    singular: 4,
    binary: 12,
    integers: 7,
    switch: 6,
    reduction: 9,
    ordering: 5,
    softmax: 6,
    cross_entropy: 4,
    indexing: 9,
    writing: 9,
    joining: 6,
    reshaping: 7,
    product: 9,
    convolution: 5,
    pooling: 4,
    drawing: 3,
    advancing: 3,
    fused: 3,
}
