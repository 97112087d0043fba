"""Fused Aesara Ops, each of which does a whole layer's work in one call.

This package is internal: `seqlm.nn` and `seqlm.optim` are its interface.
"""

from seqlm.engine.ops.affine import affine
from seqlm.engine.ops.lookup import lookup, sparse_rows
from seqlm.engine.ops.recurrent import recur
from seqlm.engine.ops.softmax import cross_entropy, log_normalizer, target_logprobs
from seqlm.engine.ops.update import sum_of_squares, update
from seqlm.kernels.threads import thread_limit

__all__ = [
    "affine",
    "cross_entropy",
    "log_normalizer",
    "lookup",
    "recur",
    "sparse_rows",
    "sum_of_squares",
    "target_logprobs",
    "thread_limit",
    "update",
]
