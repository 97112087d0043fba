"""One small language for graphs, with two meanings: Aesara's, and NumPy's as the oracle.

A program is Python text. `c(0.1)` is a literal, which Aesara types by its value. `draw` and
`advance` change the shared variable that they are given, at every step if they are in a loop.
"""

import inspect
from contextlib import contextmanager
from functools import lru_cache, partial
from itertools import pairwise

import aesara
import aesara.tensor as at
import numpy as np
import scipy.special
from aesara.gradient import disconnected_grad
from aesara.ifelse import ifelse
from aesara.scan.utils import until as stop_when
from aesara.tensor import special
from aesara.tensor.shape import specify_broadcastable, unbroadcast
from numpy.lib.stride_tricks import sliding_window_view

import seqlm
from seqlm import nn
from seqlm.compat.facades import import_quietly
from seqlm.engine import ops
from tests import reference

SAME_NAMES = (
    "abs maximum minimum sum prod mean var std max min argmax argmin all any dot outer tensordot "
    "stack concatenate transpose reshape tile repeat roll zeros_like ones_like zeros ones "
    "arange eye diag diagonal tril clip where square sort argsort"
)
REAL_FUNCTIONS = "exp expm1 log log1p log2 sqrt tanh sin cos arctan"
UNITS = 2
CELL = nn.LSTMCell(seqlm.Parameters(seed=1, dtype="float64"), "cell", UNITS, UNITS)
CLOSE = 4e-6  # rounding to float32 could reverse a smaller difference

mrg_uniform = import_quietly("aesara.sandbox.rng_mrg").mrg_uniform
conv2d = import_quietly("aesara.tensor.nnet").conv2d
pool_2d = import_quietly("aesara.tensor.signal.pool").pool_2d


# Aesara's meaning


_updates = []


@contextmanager
def collected_updates():
    """Those that the lines within make, for a step or for the whole function."""
    _updates.append({})
    try:
        yield _updates[-1]
    finally:
        _updates.pop()


def typed_as(new, old):
    """States, branches and updates must agree in what their types say."""
    new = at.as_tensor_variable(new).astype(old.dtype)
    new = unbroadcast(new, *(axis for axis, n in enumerate(old.type.shape) if n != 1))
    return new if old.type.is_super(new.type) else at.specify_shape(new, old.type.shape)


def _symbolic_scan(step, sequences, states, outputs, pairs=False, until=False, **options):
    """`states` has (initial steps, taps). With `pairs`, a step sees the previous entries too."""

    def body(*arguments):
        with collected_updates() as updates:
            results = list(step(*arguments))
        results[: len(states)] = map(typed_as, results, (first[0] for first, _ in states))
        return (results[:-1], updates, stop_when(results[-1])) if until else (results, updates)

    sequences = [{"input": x, "taps": [-1, 0]} if pairs else x for x in sequences]
    starts = [{"initial": x if taps != [-1] else x[0], "taps": taps} for x, taps in states]
    starts += [None] * (outputs - len(states))
    results, updates = aesara.scan(body, sequences, starts, return_list=True, **options)
    _updates[-1].update(updates)
    return results


def _symbolic_draw(state, shape, dtype):
    _updates[-1][state], sample = mrg_uniform.new(state, len(shape), dtype, shape)
    return disconnected_grad(sample)


def _symbolic_advance(state, rule):
    new = _updates[-1][state] = typed_as(rule(state), state)
    return new


SYMBOLIC = {
    **{name: getattr(at, name) for name in f"{SAME_NAMES} {REAL_FUNCTIONS}".split()},
    **{name: getattr(at, name) for name in ("sigmoid", "softplus", "erf", "erfc", "cumsum", "eq")},
    "c": lambda number: number,
    "cast": at.cast,
    "power": at.pow,
    "above": at.gt,
    "softmax": special.softmax,
    "log_softmax": special.log_softmax,
    "logsumexp": at.logsumexp,
    "batched_dot": at.batched_dot,
    "size": lambda x, axis: x.shape[axis],
    "full": lambda shape, value: at.alloc(value, *shape),
    "broadcasts": specify_broadcastable,
    "set": lambda x, index, y: at.set_subtensor(x[index], y),
    "inc": lambda x, index, y: at.inc_subtensor(x[index], y),
    "ifelse": lambda test, yes, no: ifelse(test, yes, typed_as(no, yes)),
    "constant": disconnected_grad,
    "scan": _symbolic_scan,
    "draw": _symbolic_draw,
    "advance": _symbolic_advance,
    "conv2d": conv2d,
    "pool_2d": pool_2d,
    "affine": ops.affine,
    "lookup": ops.lookup,
    "log_normalizer": ops.log_normalizer,
    "target_logprobs": ops.target_logprobs,
    "cross_entropy": ops.cross_entropy,
    "lstm": lambda x, mask: nn.unroll(CELL, x, mask=mask)[0],
    "at": np.s_,
}


# NumPy's meaning


def _scan(
    step,
    sequences,
    states,
    outputs,
    pairs=False,
    until=False,
    n_steps=None,
    go_backwards=False,
    truncate_gradient=None,
    constant=lambda x: x,
    advanced=(),
):
    sequences = [x[::-1] if go_backwards else x for x in sequences]
    rows = list(zip(*(pairwise(x) if pairs else zip(x) for x in sequences), strict=True))
    rows = rows[:n_steps] if sequences else [()] * int(n_steps)
    pasts, steps = [list(first) for first, _ in states], []
    for time, row in enumerate(rows):
        earlier = [past[tap] for past, (_, taps) in zip(pasts, states, strict=True) for tap in taps]
        before = len(advanced)
        results = [*map(np.asarray, step(*(x for entries in row for x in entries), *earlier))]
        if truncate_gradient and time < len(rows) - truncate_gradient:
            results = [*map(constant, results)]
            for state in advanced[before:]:  # a shared variable is a state like the others
                state[...] = constant(state.copy())
        for index, past in enumerate(pasts):
            results[index] = results[index].astype(past[0].dtype)
            past.append(results[index])
        steps.append(results[:outputs])
        if until and results[-1]:
            break
    return [np.stack(column) for column in zip(*steps, strict=True)]


@lru_cache(maxsize=1000)
def _performed_draw(state, shape, dtype):
    node = mrg_uniform.new(at.imatrix(), len(shape), dtype, shape)[0].owner
    results = [[None], [None]]
    unpatched = inspect.unwrap(mrg_uniform.perform)
    unpatched(node.op, node, [np.array(state, "int32").reshape(-1, 6), shape], results, None)
    return results[0][0], results[1][0]


def _draw(state, shape, dtype):
    state[...], sample = _performed_draw(tuple(state.flat), tuple(map(int, shape)), dtype)
    return sample


def _advance(state, rule):
    state[...] = rule(state)
    return state.copy()


def _set(x, index, y):
    x = np.array(x)
    x[index] = np.asarray(y).astype(x.dtype)
    return x


def _inc(x, index, y):
    x = np.array(x)
    places = np.arange(x.size).reshape(x.shape)[index]
    flat = x.ravel()
    np.add.at(flat, places, np.broadcast_to(y, places.shape).astype(x.dtype))
    return flat.reshape(x.shape)


def _windows(x, size, stride, pad, fill=0):
    padded = np.pad(x, [(0, 0)] * (x.ndim - 2) + [(n, n) for n in pad], constant_values=fill)
    return sliding_window_view(padded, size, (-2, -1))[..., :: stride[0], :: stride[1], :, :]


def _conv2d(x, filters, border_mode, subsample, filter_dilation, filter_flip):
    spans = (np.array(filters.shape[2:]) - 1) * filter_dilation + 1
    pad = {"valid": (0, 0), "full": spans - 1, "half": spans // 2}.get(border_mode, border_mode)
    windows = _windows(x, spans, subsample, pad)[..., :: filter_dilation[0], :: filter_dilation[1]]
    filters = filters[..., ::-1, ::-1] if filter_flip else filters
    return np.moveaxis(np.tensordot(windows, filters, [(1, 4, 5), (1, 2, 3)]), -1, 1)


def _pool_2d(x, size, ignore_border, stride, pad, mode, largest=np.max):
    if not ignore_border:  # the last windows are cut short; they do not overlap here
        short = [(0, -length % n) for length, n in zip(x.shape[-2:], size, strict=True)]
        x = np.pad(x, [(0, 0)] * (x.ndim - 2) + short, constant_values=np.nan)
    windows = _windows(x, size, stride, pad, 0 if mode == "average_inc_pad" else np.nan)
    if mode == "max":
        return largest(np.nan_to_num(windows, nan=-1e9), axis=(-2, -1))
    return (np.nansum if mode == "sum" else np.nanmean)(windows, axis=(-2, -1))


def _literal(number):
    kinds = ("int8", "int16", "int32") if isinstance(number, int) else ("float32", "float64")
    return next(a for kind in kinds if (a := np.array(number).astype(kind)).item() == number)


def _real(function):
    return lambda x, **options: function(x.astype(np.result_type(x.dtype, "float32")), **options)


def _power(base, exponent):
    dtype = np.result_type(base.dtype, exponent.dtype)
    return np.power(base.astype("float64"), exponent.astype("float64")).astype(dtype)


def _target_logprobs(x, weights, bias, targets):
    logprobs = scipy.special.log_softmax(x @ weights + bias, axis=-1)
    return np.take_along_axis(logprobs, targets[..., None], -1)[..., 0]


ARRAYS = {
    **{name: getattr(np, name) for name in SAME_NAMES.split()},
    **{name: _real(getattr(np, name)) for name in REAL_FUNCTIONS.split()},
    **{name: _real(getattr(scipy.special, name)) for name in ("erf", "erfc", "logsumexp")},
    "sigmoid": _real(scipy.special.expit),
    "softplus": _real(lambda x: np.logaddexp(x, np.zeros_like(x))),
    "softmax": scipy.special.softmax,
    "log_softmax": scipy.special.log_softmax,
    "cumsum": lambda x, axis: np.cumsum(x, axis, x.dtype),
    "eq": np.equal,
    "c": lru_cache(maxsize=None, typed=True)(_literal),
    "cast": lambda x, dtype: x.astype(dtype),
    "power": _power,
    "above": np.greater,
    "batched_dot": np.matmul,
    "size": lambda x, axis: np.int64(x.shape[axis]),
    "full": lambda shape, value: np.broadcast_to(value, shape),
    "broadcasts": lambda x, *axes: x,
    "set": _set,
    "inc": _inc,
    "ifelse": lambda test, yes, no: yes if test else no.astype(yes.dtype),
    "constant": lambda x: x,
    "scan": _scan,
    "draw": _draw,
    "advance": _advance,
    "conv2d": _conv2d,
    "pool_2d": _pool_2d,
    "affine": lambda x, weights, bias: x @ weights + bias,
    "lookup": lambda table, ids: table[ids],
    "log_normalizer": lambda x, weights, bias: scipy.special.logsumexp(x @ weights + bias, -1),
    "target_logprobs": _target_logprobs,
    "cross_entropy": lambda *given: -np.sum(given[-1] * _target_logprobs(*given[:-1])),
    "lstm": lambda x, mask: reference.run_cell(CELL, x, mask)[0],
    "at": np.s_,
}


def in_double_precision(constant):
    """For finite differences, which need all their digits. `constant` stops a gradient."""
    advanced = []
    return {
        "cast": lambda x, dtype: x.astype(dtype.replace("float32", "float64")),
        "draw": lambda *arguments: _draw(*arguments).astype("float64"),
        "constant": constant,
        "advance": lambda state, rule: advanced.append(state) or _advance(state, rule),
        "scan": partial(_scan, constant=constant, advanced=advanced),
    }


def _careful(function, gaps, may_tie=True):
    """Refuse a choice that rounding could change. A tie is harmless unless the result jumps."""

    def decide(x, *others, **options):
        if np.result_type(x, *others).kind == "f":
            distances = np.abs(gaps(x, *others, **options))
            close = distances < CLOSE * np.abs(x[x > -1e9]).max(initial=1)
            if np.any(close & (distances > 0) if may_tie else close):
                raise ArithmeticError("too close to call")
        return function(x, *others, **options)

    return decide


def _below(extreme):
    return lambda x, axis=None, **_: x - extreme(x, axis, keepdims=True)


def _runner_up(end):
    return lambda x, axis: np.diff(np.take(np.sort(x, axis), end, axis), axis=axis)


def _neighbours(x, axis):
    return np.diff(np.sort(x, axis), axis=axis)


def _untied_maxima(windows, axis):
    """Pooling gives each tied maximum the whole gradient, as in Theano. That is no derivative."""
    most = np.max(windows, axis, keepdims=True)
    if np.any(((windows == most) & (most != 0)).sum(axis) > 1):
        raise ArithmeticError("a tie")
    return CAREFUL["max"](windows, axis=axis)


CAREFUL = {
    "abs": _careful(np.abs, np.abs),
    "maximum": _careful(np.maximum, np.subtract),
    "minimum": _careful(np.minimum, np.subtract),
    "clip": _careful(np.clip, lambda x, low, high: np.minimum(abs(x - low), abs(x - high))),
    "max": _careful(np.max, _below(np.max)),
    "min": _careful(np.min, _below(np.min)),
    "sort": _careful(np.sort, _neighbours, may_tie=False),
    "argsort": _careful(np.argsort, _neighbours, may_tie=False),
    "argmax": _careful(np.argmax, _runner_up([-2, -1]), may_tie=False),
    "argmin": _careful(np.argmin, _runner_up([0, 1]), may_tie=False),
    "above": _careful(np.greater, np.subtract, may_tie=False),
    "pool_2d": lambda *arguments: _pool_2d(*arguments, largest=_untied_maxima),
}


@contextmanager
def strict_numpy():
    """NumPy 2's rules for dtypes, which are Aesara's too, on NumPy 1 as well."""
    old = np.__version__.startswith("1.")
    if old:
        np._set_promotion_state("weak")
    try:
        with np.errstate(all="raise", under="ignore"):
            yield
    finally:
        if old:
            np._set_promotion_state("legacy")
