"""Cells as a user would write them."""

import aesara.tensor as at

import seqlm
from seqlm import nn
from seqlm.nn.states import flatten


class ThreeStateCell(nn.Cell):
    """Its states have different widths, and the last is one unit wide."""

    def __init__(self, params, path, size):
        super().__init__(params, path, size, (size, 2, 1))
        self.weights = params.create(f"{path}/W", (size, size), nn.initializers.Normal(stddev=0.5))

    def step(self, x, state, masks):
        a, b, c = (s if m is None else s * m for s, m in zip(state, masks, strict=True))
        a = at.tanh(x + a @ self.weights + c.sum(1, keepdims=True))
        return a, (a, b / 2 + a[:, :2], b.mean(1, keepdims=True))


class MaskReporter(nn.Cell):
    """Its output is its input, and its states are the masks that it was given."""

    def __init__(self, params, path, size):
        super().__init__(params, path, size, (size, size))

    def step(self, x, state, masks):
        return x, tuple(at.ones_like(x) if mask is None else mask for mask in masks)


def stepped(cls):
    """A subclass that overrides `step`, and so runs through `scan`."""

    class Stepped(cls):
        def step(self, x, state, masks):
            return super().step(x, state, masks)

    return Stepped


def evaluate(*results):
    return seqlm.function([], flatten(results))()
