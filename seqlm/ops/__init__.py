"""Fused Aesara Ops, each of which does a whole layer's work in one call.

This package is internal: `seqlm.nn` and `seqlm.optim` are its interface.
"""

from seqlm.ops.affine import affine
from seqlm.ops.kernels.threads import thread_limit
from seqlm.ops.lookup import lookup, sparse_rows
from seqlm.ops.penalty import squared_norm
from seqlm.ops.recurrent import recur
from seqlm.ops.softmax import cross_entropy, log_normalizer, target_logprobs
from seqlm.ops.update import sum_of_squares, update

__all__ = [
    "affine",
    "cross_entropy",
    "log_normalizer",
    "lookup",
    "recur",
    "sparse_rows",
    "squared_norm",
    "sum_of_squares",
    "target_logprobs",
    "thread_limit",
    "update",
]
