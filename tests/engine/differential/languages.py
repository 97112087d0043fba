"""One small language for graphs, with two meanings: Aesara's, and NumPy's as the oracle.

A program is Python text. `c(0.1)` is a literal, which Aesara types by its value.
"""

from contextlib import contextmanager

import aesara
import aesara.tensor as at
import numpy as np
import scipy.special
from aesara.ifelse import ifelse
from aesara.scan.utils import until
from aesara.tensor import special
from aesara.tensor.shape import specify_broadcastable

import seqlm
from seqlm import nn
from seqlm.engine import ops
from tests import reference

SAME_NAMES = (
    "abs maximum minimum sum prod mean var std max min argmax argmin all any dot outer tensordot "
    "stack concatenate transpose reshape tile repeat roll zeros_like ones_like zeros ones "
    "arange eye diag diagonal tril clip where square"
)
REAL_FUNCTIONS = "exp expm1 log log1p log2 sqrt tanh sin cos arctan"
UNITS = 2
CELL = nn.LSTMCell(seqlm.Parameters(seed=1, dtype="float64"), "cell", UNITS, UNITS)


def _symbolic_scan(step, sequences=(), initial=None, taps=(-1,), others=(), stop=None, **options):
    def body(*arguments):
        new = step(*arguments)
        new = new if initial is None else new.astype(initial.dtype)
        return new if stop is None else (new, until(stop(new)))

    if initial is not None:
        state = {"initial": initial if len(taps) > 1 else initial[0], "taps": list(taps)}
    outputs = [None if initial is None else state]
    return aesara.scan(body, list(sequences), outputs, list(others), **options)[0]


def _scan(step, sequences=(), initial=None, taps=(-1,), others=(), stop=None, **options):
    sequences = [s[::-1] if options.get("go_backwards") else s for s in sequences]
    past, outputs = [] if initial is None else list(initial), []
    for t in range(options.get("n_steps") or min(map(len, sequences))):
        earlier = [] if initial is None else [past[tap] for tap in taps]
        new = np.asarray(step(*(s[t] for s in sequences), *earlier, *others))
        past.append(new if initial is None else new.astype(initial.dtype))
        outputs.append(past[-1])
        if stop is not None and stop(past[-1]):
            break
    return np.stack(outputs)


def _set(x, index, y):
    x = np.array(x)
    x[index] = y
    return x


def _inc(x, index, y):
    x = np.array(x)
    places = np.arange(x.size).reshape(x.shape)[index]
    flat = x.ravel()
    np.add.at(flat, places, np.broadcast_to(y, places.shape).astype(x.dtype))
    return flat.reshape(x.shape)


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


SYMBOLIC = {
    **{name: getattr(at, name) for name in f"{SAME_NAMES} {REAL_FUNCTIONS}".split()},
    **{name: getattr(at, name) for name in ("sigmoid", "softplus", "erf", "erfc", "cumsum", "eq")},
    "c": lambda number: number,
    "cast": at.cast,
    "power": at.pow,
    "softmax": special.softmax,
    "log_softmax": special.log_softmax,
    "logsumexp": at.logsumexp,
    "batched_dot": at.batched_dot,
    "size": lambda x, axis: x.shape[axis],
    "full": lambda shape, value: at.alloc(value, *shape),
    "broadcasts": specify_broadcastable,
    "set": lambda x, index, y: at.set_subtensor(x[index], y),
    "inc": lambda x, index, y: at.inc_subtensor(x[index], y),
    "ifelse": ifelse,
    "scan": _symbolic_scan,
    "affine": ops.affine,
    "lookup": ops.lookup,
    "squared_norm": ops.squared_norm,
    "log_normalizer": ops.log_normalizer,
    "target_logprobs": ops.target_logprobs,
    "cross_entropy": ops.cross_entropy,
    "lstm": lambda x, mask: nn.unroll(CELL, x, mask=mask)[0],
    "at": np.s_,
}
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
    "c": _literal,
    "cast": lambda x, dtype: x.astype(dtype),
    "power": _power,
    "batched_dot": np.matmul,
    "size": lambda x, axis: np.int64(x.shape[axis]),
    "full": lambda shape, value: np.broadcast_to(value, shape),
    "broadcasts": lambda x, *axes: x,
    "set": _set,
    "inc": _inc,
    "ifelse": lambda test, yes, no: yes if test else no,
    "scan": _scan,
    "affine": lambda x, weights, bias: x @ weights + bias,
    "lookup": lambda table, ids: table[ids],
    "squared_norm": lambda x: np.sum(x * x),
    "log_normalizer": lambda x, weights, bias: scipy.special.logsumexp(x @ weights + bias, -1),
    "target_logprobs": _target_logprobs,
    "cross_entropy": lambda *given: -np.sum(given[-1] * _target_logprobs(*given[:-1])),
    "lstm": lambda x, mask: reference.run_cell(CELL, x, mask)[0],
    "at": np.s_,
}
# For finite differences, which need all their digits.
WIDE_ARRAYS = ARRAYS | {"cast": lambda x, dtype: x.astype(dtype.replace("float32", "float64"))}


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
