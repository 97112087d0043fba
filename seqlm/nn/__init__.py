"""Cells, `unroll`, layers and initializers. All take and return plain Aesara variables."""

from seqlm.nn import initializers
from seqlm.nn.attention import Attention, AttentionCell, ConditionalGRUCell
from seqlm.nn.cell import Cell
from seqlm.nn.composite import BidirectionalCell, ResidualCell, StackedCell
from seqlm.nn.crf import CRF
from seqlm.nn.layers import Dense, Dropout, Embedding
from seqlm.nn.normalization import LayerNorm
from seqlm.nn.penalties import activation_penalty
from seqlm.nn.recurrent import GRUCell, LSTMCell, RNNCell
from seqlm.nn.runner import Source
from seqlm.nn.search import Hypothesis, beam_search
from seqlm.nn.sequences import Conv1D, pool
from seqlm.nn.softmax import Softmax, monte_carlo_logprobs
from seqlm.nn.unrolling import unroll
from seqlm.nn.variational import VariationalDropoutCell
from seqlm.nn.zoneout import ZoneoutCell

__all__ = [
    "CRF",
    "Attention",
    "AttentionCell",
    "BidirectionalCell",
    "Cell",
    "ConditionalGRUCell",
    "Conv1D",
    "Dense",
    "Dropout",
    "Embedding",
    "GRUCell",
    "Hypothesis",
    "LSTMCell",
    "LayerNorm",
    "RNNCell",
    "ResidualCell",
    "Softmax",
    "Source",
    "StackedCell",
    "VariationalDropoutCell",
    "ZoneoutCell",
    "activation_penalty",
    "beam_search",
    "initializers",
    "monte_carlo_logprobs",
    "pool",
    "unroll",
]
