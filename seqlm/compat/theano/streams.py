"""Both `RandomStreams`, which give the numbers that Theano's gave for a seed."""

from collections.abc import Callable
from typing import Any

import aesara
import aesara.tensor as at
import numpy as np
from aesara.sandbox import rng_mrg

from seqlm.compat.theano import distributions
from seqlm.compat.theano.marks import as_old_call


def _method(distribution: Callable[..., Any]) -> Callable[..., Any]:
    def draw(self: "RandomStreams", *args: Any, **kwargs: Any) -> Any:
        return self.gen(distribution, *args, **kwargs)

    return draw


class RandomStreams:
    """Random variables that each own a NumPy `RandomState`, which advances at every call."""

    def __init__(self, seed: Any = None) -> None:
        # Old pickles hold these names.
        self.state_updates: list[tuple[Any, Any]] = []
        self.default_instance_seed = seed
        self.gen_seedgen = np.random.RandomState(seed)

    binomial = _method(distributions.binomial)
    choice = _method(distributions.choice)
    multinomial = _method(distributions.multinomial)
    normal = _method(distributions.normal)
    permutation = _method(distributions.permutation)
    poisson = _method(distributions.poisson)
    random_integers = _method(distributions.random_integers)
    uniform = _method(distributions.uniform)

    def shuffle_row_elements(self, input: Any) -> Any:
        """Shuffle along the last axis, each row on its own."""
        *rows, length = input.shape
        order = self.permutation(tuple(rows), length)
        result = at.permute_row_elements(input, order)
        result.permutation = order
        return result

    def gen(self, op: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """A sample from `op`, which maps a state to the next state and the sample."""
        state = aesara.shared(_spawn(self.gen_seedgen), borrow=True)
        state.default_update, sample = op(state, *args, **kwargs)
        sample.rng, sample.update = state, (state, state.default_update)
        self.state_updates.append(sample.update)
        return sample

    def seed(self, seed: Any = None) -> None:
        """Start the existing variables again, from this seed or the first one."""
        parent = np.random.RandomState(self.default_instance_seed if seed is None else seed)
        for state, _ in self.state_updates:
            self[state] = _spawn(parent)

    def updates(self) -> list[tuple[Any, Any]]:
        return self.state_updates.copy()

    def __getitem__(self, state: Any) -> np.random.RandomState:
        return state.get_value(borrow=True)

    def __setitem__(self, state: Any, value: np.random.RandomState) -> None:
        state.set_value(value, borrow=True)


def _spawn(parent: np.random.RandomState) -> np.random.RandomState:
    return np.random.RandomState(parent.randint(2**30))


class MRG_RandomStreams(rng_mrg.MRG_RandomStream):
    """Aesara's MRG31k3p streams. Their draws are the same on every device."""

    def __init__(self, seed: Any = 12345, use_cuda: bool | None = None) -> None:
        super().__init__(seed)

    binomial = as_old_call(rng_mrg.MRG_RandomStream.binomial)
    choice = as_old_call(rng_mrg.MRG_RandomStream.choice)
    multinomial = as_old_call(rng_mrg.MRG_RandomStream.multinomial)
    normal = as_old_call(rng_mrg.MRG_RandomStream.normal)
    truncated_normal = as_old_call(rng_mrg.MRG_RandomStream.truncated_normal)

    @as_old_call
    def uniform(self, size: Any, *args: Any, target: str | None = None, **kwargs: Any) -> Any:
        return super().uniform(size, *args, **kwargs)

    # Aesara compiles a function for these two, and calls it once for each of 15,360 substreams.
    def inc_rstate(self) -> None:
        self.rstate: Any = _jump(self.rstate, rng_mrg.A1p134, rng_mrg.A2p134)

    def get_substream_rstates(self, n_streams: int, dtype: str, inc_rstate: bool = True) -> Any:
        states, first, second = self.rstate[None], rng_mrg.A1p72, rng_mrg.A2p72
        while len(states) < n_streams:
            states = np.concatenate([states, _jump(states, first, second)])
            first = _product(first, first, rng_mrg.M1)
            second = _product(second, second, rng_mrg.M2)
        if inc_rstate:
            self.inc_rstate()
        return states[:n_streams].copy()


def _jump(states: Any, first: Any, second: Any) -> Any:
    """Advance both halves of each state, by their transition matrices."""
    halves = (
        _product(states[..., :3], first.T, rng_mrg.M1),
        _product(states[..., 3:], second.T, rng_mrg.M2),
    )
    return np.concatenate(halves, axis=-1).astype("int32")


def _product(a: Any, b: Any, modulus: Any) -> Any:
    """Three products of 31-bit numbers can be added in 64 unsigned bits."""
    return a.astype("uint64") @ b.astype("uint64") % np.uint64(modulus)
