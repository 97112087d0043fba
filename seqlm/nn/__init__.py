"""Cells, `unroll`, layers and initializers. All take and return plain Aesara variables."""

from seqlm.nn import initializers
from seqlm.nn.cell import Cell
from seqlm.nn.composite import BidirectionalCell, ResidualCell, StackedCell
from seqlm.nn.layers import Dense, Dropout, Embedding
from seqlm.nn.normalization import LayerNorm
from seqlm.nn.penalties import activation_penalty
from seqlm.nn.recurrent import GRUCell, LSTMCell, RNNCell
from seqlm.nn.softmax import Softmax, monte_carlo_logprobs
from seqlm.nn.unrolling import unroll
from seqlm.nn.variational import VariationalDropoutCell
from seqlm.nn.zoneout import ZoneoutCell

__all__ = [
    "BidirectionalCell",
    "Cell",
    "Dense",
    "Dropout",
    "Embedding",
    "GRUCell",
    "LSTMCell",
    "LayerNorm",
    "RNNCell",
    "ResidualCell",
    "Softmax",
    "StackedCell",
    "VariationalDropoutCell",
    "ZoneoutCell",
    "activation_penalty",
    "initializers",
    "monte_carlo_logprobs",
    "unroll",
]
