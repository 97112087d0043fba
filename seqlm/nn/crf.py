"""A linear-chain conditional random field (Lafferty et al., 2001)."""

import aesara.tensor as at
import numpy as np
from aesara.gradient import disconnected_grad

from seqlm.engine import ops
from seqlm.engine.blocks import Initializer, or_default
from seqlm.engine.devices import Device
from seqlm.engine.ops.stepping import Tensors, scan_steps, without_padding
from seqlm.engine.parameters import Parameters
from seqlm.engine.variables import NEVER, Tensor, TensorLike, as_ids, as_mask
from seqlm.engine.widths import as_features
from seqlm.nn.initializers import Constant


class CRF:
    """Scores whole sequences of tags, so that a tag can depend on the one before it.

    A sequence's score is the sum of its tags' `scores`, of the `transitions` from each tag to the
    next, and of `start` and `end` for its first and its last tag. Any of them may be `-inf`, to
    forbid something. Padded steps are skipped, wherever they lie.

    Args:
        params: Where the weights go.
        path: Their group. They are `transitions` (from, to), `start` and `end`.
        num_tags: The number of tags.
        initializer: Fills the three. By default zero.
        device: Where the weights live, as for `Parameters.add`.

    >>> import seqlm
    >>> crf = CRF(seqlm.Parameters(), "crf", 2)
    >>> crf.transitions.set_value(np.array([[0, -np.inf], [0, 0]], "float32"))  # no 1 after a 0
    >>> scores = [[[3.0, 0.0]], [[0.0, 1.0]]]
    >>> seqlm.function([], crf.decode(scores))().tolist()
    [[0], [0]]
    """

    def __init__(
        self,
        params: Parameters,
        path: str,
        num_tags: int,
        *,
        initializer: Initializer | None = None,
        device: Device = None,
    ) -> None:
        self.params, self.path, self.num_tags = params, path, num_tags
        shapes = {"transitions": (num_tags, num_tags), "start": (num_tags,), "end": (num_tags,)}
        initializer = or_default(initializer, Constant(0))
        self.transitions, self.start, self.end = (
            params.create(f"{path}/{name}", shape, initializer, device=device)
            for name, shape in shapes.items()
        )
        params.declare_layer(path)

    def logprobs(
        self, scores: TensorLike, tags: TensorLike, mask: TensorLike | None = None
    ) -> Tensor:
        """The log-probability of each sequence's tags: (batch,).

        `scores` is (time, batch, num_tags), and `tags` and `mask` are (time, batch).
        """
        real = as_mask(mask)
        scores, moves, ends, start = self._lattice(scores, real)
        ids = without_padding(as_ids("tags", tags, ndim=2)[:, :, None], real)
        before_all = at.full((ids.shape[1], 1), self.num_tags, "int64")
        previous, (last,) = scan_steps(
            lambda tag, old: (old[0], [tag]), ids, [before_all], real, (None,)
        )
        one_hot = at.constant(np.eye(self.num_tags, self.num_tags + 1, dtype=scores.dtype))
        terms = scores + ops.lookup(moves, previous[:, :, 0])
        own = (terms * ops.lookup(one_hot, ids[:, :, 0])).sum(axis=2, keepdims=True)

        def step(score: Tensor, old: Tensors) -> tuple[Tensor, Tensors]:
            total = _log_sum_exp(old[0].T[:, :, None] + moves[:, None, :]) + score
            return total, [total]

        # Measured from the given tags' own score, the sums stay small and keep their precision.
        _, (totals,) = scan_steps(step, scores - own, [start], real, (None,))
        return ops.lookup(ends[:, None], last[:, 0])[:, 0] - _log_sum_exp((totals + ends).T)

    def decode(self, scores: TensorLike, mask: TensorLike | None = None) -> Tensor:
        """The most probable tags, by Viterbi's algorithm: (time, batch), and zero at padding."""
        real = as_mask(mask)
        scores, moves, ends, start = self._lattice(scores, real)

        def forward(score: Tensor, old: Tensors) -> tuple[Tensor, Tensors]:
            ways = old[0].T[:, :, None] + moves[:, None, :]
            best = ways.max(axis=0) + score
            return ways.argmax(axis=0), [best - best.max(axis=1, keepdims=True)]

        def backward(origins: Tensor, later: Tensors) -> tuple[Tensor, Tensors]:
            is_taken = at.eq(np.arange(self.num_tags + 1), later[0][:, 0][:, None])
            return later[0], [at.switch(is_taken, origins, 0).sum(axis=1, keepdims=True)]

        origins, (best,) = scan_steps(forward, scores, [start], real, (None,))
        last = (best + ends).argmax(axis=1)[:, None]
        backwards = None if real is None else real[::-1]
        tags, _ = scan_steps(backward, origins[::-1], [last], backwards, (None,))
        return tags[::-1, :, 0]

    def _lattice(self, scores: TensorLike, real: Tensor | None) -> list[Tensor]:
        """The scores, transitions, end scores and first totals, with the start as one more tag."""
        dtype, count = self.params.dtype, self.num_tags
        scores = as_features(self.path, scores, count, dtype, ndim=3, role="scores")
        never = np.array(NEVER, dtype)
        scores, moves, ends = (
            at.switch(x < never, never, x)  # -inf would make a NaN of the gradient
            for x in (
                without_padding(scores, real),
                at.concatenate([self.transitions, self.start[None]]),
                self.end,
            )
        )
        time, batch = scores.shape[0], scores.shape[1]
        return [
            at.concatenate([scores, at.zeros((time, batch, 1), dtype)], axis=2),
            at.concatenate([moves, np.full((count + 1, 1), 100 * NEVER, dtype)], axis=1),
            at.concatenate([ends, np.zeros(1, dtype)]),
            at.alloc(np.array([*[never] * count, 0], dtype), batch, count + 1),
        ]


def _log_sum_exp(x: Tensor) -> Tensor:
    """Over the first axis."""
    largest = disconnected_grad(x.max(axis=0))
    return at.log(at.exp(x - largest).sum(axis=0)) + largest
