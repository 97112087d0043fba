"""The output layers. All have the methods of `nn.Softmax`, and `pair_logprobs`."""

from collections.abc import Mapping
from typing import TypeAlias, cast

import aesara.tensor as at
import numpy as np
from numpy.typing import ArrayLike

from seqlm import nn
from seqlm.engine import ops
from seqlm.engine.ops.grouped import GroupedProduct
from seqlm.engine.variables import Tensor, as_ids, as_tensor, divisor
from seqlm.model import paths
from seqlm.model.layers import split_groups
from seqlm.network.layers import GraphLayer, LayerContext, Projection


class Softmax(nn.Softmax):
    def __init__(
        self,
        context: LayerContext,
        size: int,
        bias: ArrayLike = 0.0,
        tied_to: nn.Embedding | None = None,
    ) -> None:
        super().__init__(
            context.params,
            context.layer.path,
            context.layer.input_size,
            size,
            tied_to=tied_to,
            initializer=None if tied_to else context.weight_initializer(),
            bias_initializer=context.bias_initializer(bias),
            device=context.device,
        )
        self.name, self.tied_to = context.layer.name, tied_to

    def pair_logprobs(
        self, outputs: Tensor, normalizers: Tensor, classes: Tensor, rows: Tensor, places: Tensor
    ) -> Tensor:
        """log p(classes[places[k]] | outputs[rows[k]]), from the columns of `classes` alone."""
        logits = ops.affine(outputs, ops.lookup(self.weights.T, classes).T, self.bias[classes])
        return logits[rows, places] - normalizers[rows]


class HierarchicalSoftmax:
    """A softmax over about sqrt(size) groups, times one over the members of the target's group.

    Slots of the last group that no class fills still take their share, as in TheanoLM.
    """

    def __init__(self, context: LayerContext) -> None:
        layer = context.layer
        self.name, self.input_size, self.size = layer.name, layer.input_size, layer.size
        self.group_size = layer.shapes[paths.MEMBER_BIAS][-1]
        self.groups = Softmax(context, layer.shapes[paths.BIAS][0])
        self.member_weights = context.weights(paths.MEMBER_WEIGHTS)
        self.member_bias = context.bias(paths.MEMBER_BIAS)

    def loss(
        self,
        outputs: Tensor | ArrayLike,
        targets: Tensor | ArrayLike,
        *,
        weights: Tensor | ArrayLike | None = None,
    ) -> Tensor:
        """The mean cross-entropy, in nats."""
        targets, dtype = as_ids("targets", targets), self.member_bias.dtype
        weights = as_tensor(
            "weights", at.ones(targets.shape) if weights is None else weights, dtype
        )
        within = (self._within_groups(outputs, targets) * weights).sum()
        among = self.groups.loss(outputs, self._group_of(targets), weights=weights)
        return among - within / divisor(weights)

    def logprobs(
        self,
        outputs: Tensor | ArrayLike,
        targets: Tensor | ArrayLike,
        *,
        mask: Tensor | ArrayLike | None = None,
    ) -> Tensor:
        """The log-probability of each target, and zero where `mask` is."""
        targets = as_ids("targets", targets)
        within = self._within_groups(outputs, targets)
        within = within if mask is None else at.switch(mask, within, 0)
        return within + self.groups.logprobs(outputs, self._group_of(targets), mask=mask)

    def all_logprobs(self, outputs: Tensor | ArrayLike) -> Tensor:
        """The log-probability of every class: (..., size)."""
        outputs = as_tensor("outputs", outputs)
        leading = tuple(outputs.shape)[:-1]
        weights = self.member_weights.transpose(1, 0, 2).flatten(2)
        logits = ops.affine(outputs, weights, self.member_bias.flatten())
        logits = logits.reshape((*leading, self.groups.size, self.group_size))
        both = (
            at.special.log_softmax(logits, axis=-1) + self.groups.all_logprobs(outputs)[..., None]
        )
        return both.reshape((*leading, self.groups.size * self.group_size))[..., : self.size]

    def log_normalizer(self, outputs: Tensor | ArrayLike) -> Tensor:
        """That of the groups."""
        return self.groups.log_normalizer(outputs)

    def pair_logprobs(
        self, outputs: Tensor, normalizers: Tensor, classes: Tensor, rows: Tensor, places: Tensor
    ) -> Tensor:
        groups = self._group_of(classes)
        among = self.groups.pair_logprobs(outputs, normalizers, groups, rows, places)
        return among + self._within_groups(outputs[rows], classes[places])

    def excluding(self, class_id: int) -> "HierarchicalSoftmax":
        """This layer as it is, as in TheanoLM. A `Predictor` takes the class out afterwards."""
        return self

    def _group_of(self, classes: Tensor) -> Tensor:
        return classes // self.group_size

    def _within_groups(self, outputs: Tensor | ArrayLike, targets: Tensor) -> Tensor:
        classes = targets.flatten()
        rows = as_tensor("outputs", outputs, self.member_bias.dtype, targets.ndim + 1)
        rows, groups = rows.reshape((classes.shape[0], self.input_size)), classes // self.group_size
        logits = GroupedProduct()(rows, self.member_weights, groups)
        logprobs = at.special.log_softmax(logits + ops.lookup(self.member_bias, groups), axis=-1)
        is_target = at.eq(np.arange(self.group_size), (classes % self.group_size)[:, None])
        return at.switch(is_target, logprobs, 0).sum(-1).reshape(targets.shape, targets.ndim)


class SplitSoftmax(HierarchicalSoftmax):
    """Its groups have any sizes, and the classes before the first group need no second level."""

    def __init__(self, context: LayerContext) -> None:
        super().__init__(context)
        self._heads = np.array(split_groups(context.layer)[0])
        self._first = context.options["cutoffs"][0]

    def all_logprobs(self, outputs: Tensor | ArrayLike) -> Tensor:
        outputs = as_tensor("outputs", outputs, self.member_bias.dtype)
        rows = outputs.reshape((-1, self.input_size))
        both = self.groups.all_logprobs(rows).T[self._heads].T + self._every_within(rows)
        return both.reshape((*tuple(outputs.shape)[:-1], self.size))

    def _group_of(self, classes: Tensor) -> Tensor:
        return at.constant(self._heads).take(classes)

    def _within_groups(self, outputs: Tensor | ArrayLike, targets: Tensor) -> Tensor:
        classes = targets.flatten()
        rows = as_tensor("outputs", outputs, self.member_bias.dtype, targets.ndim + 1)
        within = self._every_within(rows.reshape((classes.shape[0], self.input_size)))
        return within[at.arange(classes.shape[0]), classes].reshape(targets.shape, targets.ndim)

    def _every_within(self, rows: Tensor) -> Tensor:
        """In float64, one shift keeps the sums of all the groups in range."""
        _, groups = np.unique(self._heads[self._first :], return_inverse=True)
        logits = ops.affine(rows, self.member_weights, self.member_bias).T.astype("float64")
        logits = logits - logits.max(axis=0)
        zeros = at.zeros((groups.max() + 1, rows.shape[0]), "float64")
        sums = at.inc_subtensor(zeros[groups], at.exp(logits))
        within = (logits - at.log(sums)[groups]).T.astype(rows.dtype)
        return at.concatenate([at.zeros((rows.shape[0], self._first), rows.dtype), within], axis=1)


OutputLayer: TypeAlias = Softmax | HierarchicalSoftmax


def softmax_layer(context: LayerContext, built: Mapping[str, GraphLayer]) -> Softmax:
    prior, tied_to = context.class_prior_probs, context.options["tied_to"]
    bias = 0.0 if prior is None else np.log(prior + 1e-10)
    embedding = cast(Projection, built[tied_to]).embedding if tied_to else None
    return Softmax(context, context.layer.size, bias, embedding)
