"""The Op that draws from a NumPy `RandomState`, in the order in which Theano drew."""

from collections.abc import Callable
from typing import Any

import aesara.tensor as at
import numpy as np
from aesara.compile import optdb
from aesara.gradient import grad_undefined
from aesara.graph import Apply, Op, node_rewriter
from aesara.graph.rewriting.basic import in2out
from numpy.random.bit_generator import ISeedSequence

__all__ = [
    "RandomFunction",
    "choice_helper",
    "multinomial_helper",
    "permutation_helper",
    "random_integers_helper",
]

Size = tuple[int, ...] | None


class RandomFunction(Op):
    """Maps a state, a size and parameters to the next state and a sample.

    `fn` is the name of a method of `RandomState`, or a function that is called like one.
    The sample has `ndim_added` more axes than the size.
    """

    __props__ = ("fn", "outtype", "inplace", "ndim_added")

    def __init__(
        self, fn: str | Callable[..., Any], outtype: Any, inplace: bool = False, ndim_added: int = 0
    ) -> None:
        self.fn, self.outtype, self.inplace, self.ndim_added = fn, outtype, inplace, ndim_added
        self.destroy_map = {0: [0]} if inplace else {}

    def make_node(self, r: Any, shape: Any, *args: Any) -> Apply:
        size = at.as_tensor_variable(shape, ndim=1).astype("int64")
        return Apply(self, [r, size, *map(at.as_tensor_variable, args)], [r.type(), self.outtype()])

    def perform(self, node: Apply, inputs: list[Any], outputs: list[list[Any]]) -> None:
        state, size, *parameters = inputs
        state = state if self.inplace else _copied(state)
        draw = getattr(np.random.RandomState, self.fn) if isinstance(self.fn, str) else self.fn
        sample = np.asarray(draw(state, *parameters, tuple(size) or None), self.outtype.dtype)
        if sample.ndim != self.outtype.ndim:
            raise ValueError(f"expected {self.outtype.ndim} dimensions, drew {sample.shape}")
        outputs[0][0], outputs[1][0] = state, sample

    def grad(self, inputs: list[Any], gradients: list[Any]) -> list[Any]:
        return [grad_undefined(self, i, x, "a draw has no gradient") for i, x in enumerate(inputs)]

    def R_op(self, inputs: list[Any], eval_points: list[Any]) -> list[None]:
        return [None, None]


class _NoSeed(ISeedSequence):
    def generate_state(self, n_words: int, dtype: object = None) -> np.ndarray:
        return np.zeros(n_words, "uint32")


def _copied(state: np.random.RandomState) -> np.random.RandomState:
    """`deepcopy` seeds a new generator first, which takes longer than most draws."""
    copy = np.random.RandomState(np.random.MT19937(_NoSeed()))  # type: ignore[arg-type]
    copy.set_state(state.get_state())
    return copy


@node_rewriter([RandomFunction], inplace=True)
def _draw_in_place(fgraph: Any, node: Apply) -> Any:
    """Copying the state takes longer than most draws."""
    op = node.op
    if op.inplace:
        return None
    return RandomFunction(op.fn, op.outtype, True, op.ndim_added)(*node.inputs)


optdb.register(
    "draw_in_place",
    in2out(_draw_in_place, ignore_newtrees=True),
    "fast_run",
    "inplace",
    position=99,
)


def random_integers_helper(random_state: Any, low: Any, high: Any, size: Size) -> Any:
    return random_state.randint(low, high.astype("int64") + 1, size)


def choice_helper(random_state: Any, a: Any, replace: Any, p: Any, size: Size) -> Any:
    return random_state.choice(a, size, bool(replace), p if p.size else None)


def permutation_helper(random_state: Any, n: Any, shape: Size) -> Any:
    sample = np.empty((*(shape or ()), int(n)), "int64")
    for index in np.ndindex(sample.shape[:-1]):
        sample[index] = random_state.permutation(int(n))
    return sample


def multinomial_helper(random_state: Any, n: Any, pvals: Any, size: Size) -> Any:
    size = size or np.broadcast_shapes(n.shape, pvals.shape[:-1])
    counts, rows = np.broadcast_to(n, size), np.broadcast_to(pvals, (*size, pvals.shape[-1]))
    sample = np.empty(rows.shape, "int64")
    for index in np.ndindex(size):
        row = rows[index]
        # NumPy refuses a sum that rounding took past 1. The margins decide the numbers drawn.
        if 1 < row.sum() < 1 + 1e-5 or row[-1] < 5e-5:
            row = row * (1 - 5e-5)
        sample[index] = random_state.multinomial(counts[index], row.astype("float64"))
    return sample
