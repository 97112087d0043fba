"""Attention over a source sequence, and the decoder cells that use it."""

from dataclasses import fields
from functools import partial

import aesara.tensor as at
import numpy as np

from seqlm.core.checks import check_flag, choose
from seqlm.core.errors import ArgumentError
from seqlm.engine import ops
from seqlm.engine.blocks import Initializer, or_default
from seqlm.engine.devices import Device
from seqlm.engine.ops.stepping import Masks, without_padding
from seqlm.engine.parameters import Parameters
from seqlm.engine.variables import NEVER, Shared, Tensor, TensorLike, as_mask
from seqlm.engine.widths import as_features, with_width
from seqlm.nn.cell import Cell
from seqlm.nn.composite import Modifier
from seqlm.nn.initializers import Constant, GlorotUniform
from seqlm.nn.normalization import LayerNorm
from seqlm.nn.recurrent import GRUCell
from seqlm.nn.runner import Runner, Source, StepRunner
from seqlm.nn.states import State, flatten

_KINDS = dict.fromkeys(["additive", "dot", "scaled_dot", "general"])


class Attention:
    """A mean of a source's steps, each weighted by how well it matches a query.

    | `kind` | The score of a step s for a query q | Weights |
    | --- | --- | --- |
    | "additive" | `tanh(s K + b + q Q) · v` | `key/W`, `key/b`, `query/W`, `score/W` |
    | "dot" | `s · q` | |
    | "scaled_dot" | `s · q / sqrt(query_size)` | |
    | "general" | `(s K) · q` | `key/W` |

    Args:
        params: Where the weights go.
        path: Their group.
        query_size: The width of a query.
        source_size: The width of the source, and so of the result.
        size: For "additive", the width of its hidden layer. By default `source_size`.
        kind: As above. The first is Bahdanau's, and "dot" and "general" are Luong's.
        layer_norm: For "additive", normalize `s K + b` and `q Q`, as Nematus does.
        initializer: Fills the matrices. By default Glorot's uniform.
        device: Where the weights live, as for `Parameters.add`.

    >>> import seqlm
    >>> attend = Attention(seqlm.Parameters(), "attention", 2, 2, kind="dot")
    >>> context, weights = attend([[0.0, 0.0]], [[[1.0, 2.0]], [[3.0, 4.0]]])
    >>> seqlm.function([], context)().tolist()
    [[2.0, 3.0]]
    """

    def __init__(
        self,
        params: Parameters,
        path: str,
        query_size: int,
        source_size: int,
        size: int | None = None,
        *,
        kind: str = "additive",
        layer_norm: bool = False,
        initializer: Initializer | None = None,
        device: Device = None,
    ) -> None:
        choose(f"{path}: kind", kind, _KINDS)
        if (check_flag("layer_norm", layer_norm) or size is not None) and kind != "additive":
            raise ArgumentError(f"{path}: size and layer_norm are for additive attention only")
        if "dot" in kind and query_size != source_size:
            raise ArgumentError(
                f"{path}: a dot product needs equal widths, not {query_size} and {source_size}; "
                'kind="general" projects the source first'
            )
        self.params, self.path, self.kind = params, path, kind
        self.query_size, self.source_size = query_size, source_size
        self.size = (source_size if size is None else size) if kind == "additive" else query_size

        def matrix(name: str, *shape: int) -> Shared:
            filler = or_default(initializer, GlorotUniform())
            return params.create(f"{path}/{name}/W", shape, filler, device=device)

        if "dot" not in kind:
            self.key_weights = matrix("key", source_size, self.size)
        if kind == "additive":
            self.key_bias = params.create(f"{path}/key/b", (self.size,), Constant(0), device=device)
            self.query_weights = matrix("query", query_size, self.size)
            self.score_weights = matrix("score", self.size, 1)
        self._norms = {
            name: LayerNorm(params, f"{path}/{name}/norm", self.size, device=device)
            for name in (("key", "query") if layer_norm else ())
        }
        params.declare_layer(path)

    def __call__(
        self, query: TensorLike, source: Source | TensorLike, mask: TensorLike | None = None
    ) -> tuple[Tensor, Tensor]:
        """The context (batch, source_size) and the weights (source time, batch).

        Args:
            query: (batch, query_size). With an axis of time first, both results get one too.
            source: (source time, batch, source_size), or a `Source`.
            mask: (source time, batch), zero at padding. A row that is all padding gives zeros.
        """
        values, real, keys = self.prepare(source, mask)
        query = as_features(self.path, query, self.query_size, self.params.dtype, role="query")
        if query.ndim not in (2, 3):
            raise ArgumentError(f"{self.path}: the query must have 2 or 3 axes, not {query.ndim}")
        scores, axis = self._scores(query, keys), query.ndim - 2
        if real is not None:
            scores = at.switch(real, scores, np.array(NEVER, scores.dtype))
        weights = at.special.softmax(scores, axis=axis)
        if real is not None:
            weights = at.switch(real, weights, 0)
        if query.ndim == 2:
            context = (weights[:, :, None] * values).sum(axis=0, acc_dtype=weights.dtype)
        else:
            context = _by_row(weights.dimshuffle(0, 2, 1), at.swapaxes(values, 0, 1))
        return with_width(context, self.source_size), weights

    def prepare(self, source: Source | TensorLike, mask: TensorLike | None = None) -> Source:
        """The source with its keys, which a search can then compute once and not at every step."""
        if isinstance(source, Source) and mask is not None:
            raise ArgumentError(f"{self.path}: a Source has its own mask")
        given = source if isinstance(source, Source) else Source(source, mask)
        dtype, real = self.params.dtype, as_mask(given.mask)
        values = as_features(self.path, given.values, self.source_size, dtype, 3, "source")
        if given.keys is not None:
            keys = as_features(self.path, given.keys, self.size, dtype, 3, "keys")
            return Source(values, real, keys)
        keys = values = without_padding(values, real)
        if self.kind == "additive":
            keys = self._normalized("key", ops.affine(values, self.key_weights, self.key_bias))
        elif self.kind == "general":
            keys = ops.affine(values, self.key_weights)
        return Source(values, real, keys)

    def _scores(self, query: Tensor, keys: Tensor) -> Tensor:
        if self.kind == "additive":
            asked = self._normalized("query", ops.affine(query, self.query_weights))
            hidden = at.tanh(keys + at.shape_padaxis(asked, query.ndim - 2))
            return (hidden * self.score_weights[:, 0]).sum(axis=-1, acc_dtype=hidden.dtype)
        if self.kind == "scaled_dot":
            query = query * np.array(self.query_size**-0.5, query.dtype)
        if query.ndim == 2:
            return (keys * query).sum(axis=2)
        return _by_row(query, keys.dimshuffle(1, 2, 0)).dimshuffle(0, 2, 1)

    def _normalized(self, name: str, x: Tensor) -> Tensor:
        return self._norms[name](x) if self._norms else x


def _by_row(x: Tensor, matrices: Tensor) -> Tensor:
    """(time, batch, m) times each row's own (m, n) matrix."""
    return at.batched_dot(x.dimshuffle(1, 0, 2), matrices).dimshuffle(1, 0, 2)


class AttentionCell(Modifier):
    """A decoder that looks at a source before each step (Bahdanau et al., 2015).

    The query is the last hidden state of the top layer. `base_cell` reads the input and the context
    side by side, and the output is its output and the context side by side. The state is that of
    `base_cell`. Give the source to `unroll`, or to a step by hand, as `source=`.

    Args:
        base_cell: One layer or a stack, whose input is wider by the source's width.
        attention: Its queries are as wide as the top layer's hidden state.

    >>> import seqlm
    >>> from seqlm import nn
    >>> params = seqlm.Parameters()
    >>> base = nn.LSTMCell(params, "decoder", 3 + 4, 5)
    >>> cell = AttentionCell(base, Attention(params, "attention", 5, 4))
    >>> outputs, _ = nn.unroll(cell, np.ones((6, 2, 3)), source=np.ones((7, 2, 4)))
    >>> seqlm.function([], outputs)().shape
    (6, 2, 9)
    """

    def __init__(self, base_cell: Cell, attention: Attention) -> None:
        if not isinstance(attention, Attention):
            raise ArgumentError(f"attention must be an nn.Attention, not {attention!r}")
        super().__init__("attending", base_cell)
        self.require_causal("attention")
        self.attention, self.attends = attention, True
        if attention.params not in getattr(self.params, "parts", [self.params]):
            raise ArgumentError(f"{attention.path} and {base_cell.path} need the same Parameters")
        top = self.layers()[-1]
        if top.state_sizes[0] != attention.query_size:
            raise ArgumentError(
                f"{attention.path} takes queries of {attention.query_size} features, "
                f"but {top.path} has {top.state_sizes[0]}"
            )
        if base_cell.input_size <= attention.source_size:
            raise ArgumentError(
                f"{base_cell.path} takes {base_cell.input_size} features, which leaves none for "
                f"the input beside a context of {attention.source_size}"
            )
        self.input_size -= attention.source_size
        self.output_size += attention.source_size

    def backward_outputs(self) -> np.ndarray:
        return np.zeros(self.output_size, bool)

    def route(self, x: Tensor, state: State, runner: Runner) -> tuple[Tensor, State]:
        source = self.attention.prepare(runner.source_for(self))
        # All the layers take each step together, since the top one steers the lowest.
        settings = {field.name: getattr(runner, field.name) for field in fields(Runner)}
        settings["changes"] = {}  # zoneout applies to the state of all the layers together
        within = StepRunner(
            **settings,
            given_masks=getattr(runner, "given_masks", {}),
            previous_outputs=getattr(runner, "previous_outputs", {}),
        )
        top_hidden = -len(self.layers()[-1].state_sizes)

        def step(x: Tensor, state: State, masks: Masks) -> tuple[Tensor, State]:
            context, _ = self.attention(flatten(state)[top_hidden], source)
            output, state = self.base_cell.route(at.concatenate([x, context], 1), state, within)
            return at.concatenate([output, context], axis=1), state

        changes = tuple(mask for layer in self.layers() for mask in runner.changes_of(layer))
        return runner.zoning({self: changes}).run(self, x, state, step)


class ConditionalGRUCell(Cell):
    """The decoder of DL4MT and Nematus: a GRU, additive attention, and a second GRU.

    The first GRU reads the input, and its result is the query. The second goes on from that result,
    and reads the context. The state is `(h,)`, and the output is h and the context side by side.
    Give the source to `unroll`, or to a step by hand, as `source=`.

    Args:
        params: Where the weights go.
        path: Their group, with the parts `first`, `attention` and `second`.
        input_size: The width of the input.
        units: The width of h.
        source_size: The width of the source.
        attention_size: That of the attention's hidden layer. By default `source_size`.
        layer_norm: Normalize every product, as Nematus does.
        depth: That of the second GRU, as for `GRUCell`.
        initializer: Fills the matrices.
        device: Where the weights live, as for `Parameters.add`.
    """

    gates, attends = GRUCell.gates, True

    def __init__(
        self,
        params: Parameters,
        path: str,
        input_size: int,
        units: int,
        source_size: int,
        *,
        attention_size: int | None = None,
        layer_norm: bool = False,
        depth: int = 1,
        initializer: Initializer | None = None,
        device: Device = None,
    ) -> None:
        super().__init__(params, path, input_size, (units,), units + source_size)
        self.units, self.layer_norm = units, layer_norm
        gru = partial(GRUCell, layer_norm=layer_norm, initializer=initializer, device=device)
        self.first = gru(params, f"{path}/first", input_size, units)
        self.attention = Attention(
            params,
            f"{path}/attention",
            units,
            source_size,
            attention_size,
            layer_norm=layer_norm,
            initializer=initializer,
            device=device,
        )
        self.second = gru(
            params, f"{path}/second", source_size, units, recurrent_bias=True, depth=depth
        )

    def route(self, x: Tensor, state: State, runner: Runner) -> tuple[Tensor, State]:
        source = self.attention.prepare(runner.source_for(self))

        def step(x: Tensor, state: State, masks: Masks) -> tuple[Tensor, State]:
            query, state = self.first.step(x, state, masks)
            context, _ = self.attention(query, source)
            hidden, state = self.second.step(context, state, masks)
            return at.concatenate([hidden, context], axis=1), state

        return runner.run(self, x, state, step)
