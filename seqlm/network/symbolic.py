"""The one graph, with named inputs, that TheanoLM's networks have."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias, cast

import aesara
import aesara.tensor as at
import numpy as np

from seqlm.core.errors import ArgumentError
from seqlm.core.messages import warn
from seqlm.engine.parameters import Parameters
from seqlm.engine.variables import Shared, Tensor
from seqlm.network.noise import Noise, sampled_logits
from seqlm.network.outputs import OutputLayer
from seqlm.text import Vocabulary


@dataclass(frozen=True)
class Mode:
    """Whether the graph takes whole sequences, or one step from `recurrent_state_input`."""

    minibatch: bool = True
    nce: bool = False

    def __post_init__(self) -> None:
        if self.nce:
            warn("Mode(nce=True) changes nothing: NCECost works with every softmax network")


_Mode: TypeAlias = Mode  # within the class below, that name is an attribute


class SymbolicInterface:
    """For scripts that compile their own functions. seqlm itself uses `Network.forward`."""

    Mode = Mode

    params: Parameters
    vocabulary: Vocabulary
    output_layer: OutputLayer
    forward: Callable[..., tuple[Tensor, tuple[Tensor, ...]]]
    causal: bool
    has_dropout: bool
    exclude_unk: bool
    class_prior_probs: np.ndarray | None
    recurrent_state_size: list[int]

    def __init__(self, mode: _Mode | None) -> None:
        self.mode = mode or Mode()
        if not self.mode.minibatch:
            self.require_causal()
        self.input_word_ids = at.lmatrix("network/input_word_ids")
        self.input_class_ids = at.lmatrix("network/input_class_ids")
        self.target_word_ids = at.lmatrix("network/target_word_ids")
        self.target_class_ids = at.lmatrix("network/target_class_ids")
        self.is_training = at.bscalar("network/is_training")
        self.num_noise_samples = at.lscalar("network/num_noise_samples")
        self.noise_distribution: Noise | None = None
        self.mask = at.bmatrix("network/mask")
        self.recurrent_state_input = [
            at.tensor3(f"network/recurrent_state_{index}", self.params.dtype)
            for index in range(len(self.recurrent_state_size))
        ]

    def require_causal(self) -> None:
        if not self.causal:
            raise ArgumentError(
                "the model has a bidirectional layer, which needs the whole sentence, so it can "
                "score sentences but cannot sample, decode or carry its state along a stream"
            )

    def predicting_layer(self, exclude_unk: bool | None = None) -> OutputLayer:
        """The output layer, without `<unk>` if that is to be excluded."""
        if not (self.exclude_unk if exclude_unk is None else exclude_unk):
            return self.output_layer
        unknown = int(self.vocabulary.to_classes(self.vocabulary.unk_id))
        return cast("OutputLayer", self.output_layer.excluding(unknown))

    @cached_property
    def oos_logprobs(self) -> Shared | None:
        if not self.vocabulary.has_unigram_probs():
            return None
        logprobs = self.vocabulary.get_oos_logprobs().astype(self.params.dtype)
        return aesara.shared(logprobs, "network/oos_logprobs")

    @property
    def recurrent_state_output(self) -> list[Tensor]:
        return [state[None, ...] for state in self._graph[1:]]

    def output_probs(self) -> Tensor:
        """The probability of every class: (time, batch, classes)."""
        return at.exp(self.predicting_layer().all_logprobs(self._graph[0]))

    def target_probs(self) -> Tensor:
        """The probability of each of `target_class_ids`: (time, batch)."""
        return at.exp(self.predicting_layer().logprobs(self._graph[0], self.target_class_ids))

    def unnormalized_logprobs(self) -> Tensor:
        """The logit of each of `target_class_ids`: (time, batch)."""
        targets = self.target_class_ids[:, :, None]
        return sampled_logits(self.output_layer, self._graph[0], targets)[:, :, 0]

    def set_sampling(self, type: str, dampening: float, sharing: str | None) -> None:
        """Choose the noise that `noise_sample` draws."""
        classes, priors = self.vocabulary.num_classes(), self.class_prior_probs
        self.noise_distribution = Noise(classes, type, dampening, sharing, priors)

    def noise_sample(self) -> tuple[Tensor, Tensor]:
        """`num_noise_samples` classes for each target, and their logits."""
        if self.noise_distribution is None:
            raise ArgumentError("call set_sampling before noise_sample")
        shape = *tuple(self.input_word_ids.shape), self.num_noise_samples
        classes = self.noise_distribution.sample(self.params.random, *shape)
        return classes, sampled_logits(self.output_layer, self._graph[0], classes)

    @cached_property
    def _graph(self) -> list[Tensor]:
        """The output layer's inputs, and the final state."""
        mask, state = self.mask, None
        if not self.mode.minibatch:
            mask, state = None, [step[0] for step in self.recurrent_state_input]
        arguments = self.input_word_ids, self.input_class_ids, mask, state
        features, final = self.forward(*arguments)
        plain = [features, *final]
        if not self.has_dropout:
            return plain
        features, final = self.forward(*arguments, training=True)
        dropped = [features, *final]
        return [at.switch(self.is_training, a, b) for a, b in zip(dropped, plain, strict=True)]
