"""Dynamic evaluation (Krause et al., 2018, arXiv:1709.07432): learn from the text just scored.

The paper scales each weight's steps by the size of its gradients on the training text. A model file
has no such text, so they are measured on text that the model makes up.
"""

from collections.abc import Iterator
from threading import Lock

import aesara
import aesara.tensor as at
import numpy as np

from seqlm.core import contexts
from seqlm.core.errors import ArgumentError
from seqlm.core.store import State
from seqlm.engine.compilation import function
from seqlm.engine.ops.update import in_own_dtype
from seqlm.engine.variables import Shared, Tensor
from seqlm.inference import Predictor
from seqlm.network.network import Network
from seqlm.scoring.sampler import draw

_MADE_UP_BATCHES, _MADE_UP_STEPS, _MADE_UP_ROWS = 12, 20, 32
_UNIT_RATE = 2e-4
_DAMPING = 2.0  # of the mean size of a gradient, so that no rare weight takes huge steps


class Learner:
    """A private copy of a stored model, which its `Lesson`s take turns to use."""

    def __init__(self, state: State, predictor: Predictor) -> None:
        network = Network.from_state(state, None, False, contexts.CPU, dtype=predictor.dtype)
        self.lock, self.zero_state = Lock(), network.zero_state(1)
        self.weights = [v for path, v in network.params.items() if path not in network.frozen]
        if not self.weights:
            raise ArgumentError("dynamic evaluation has nothing to change: every layer is frozen")
        self.start = [variable.get_value() for variable in self.weights]

        words, classes = at.lmatrix("words"), at.lmatrix("classes")
        before = [at.matrix("state", predictor.dtype) for _ in self.zero_state]
        features, after = network.forward(words, state=before)
        head, unknown = network.predicting_layer(predictor.exclude_unk), predictor.excluded_class
        counted = at.neq(classes, -1 if unknown is None else unknown).astype(predictor.dtype)
        loss = head.loss(features, classes, weights=counted)
        gradients = aesara.grad(loss, self.weights, disconnected_inputs="ignore")
        logprobs = head.logprobs(features, classes)
        if predictor.renormalizes:
            rest = at.log1mexp(head.logprobs(features, at.zeros_like(classes) + unknown))
            logprobs = at.switch(counted, logprobs - rest, -np.inf)
        inputs, outputs = [words, classes, *before], [logprobs, features]

        sizes = _gradient_sizes(predictor, network, inputs, gradients, after)
        rate, decay = at.dscalar("rate"), at.dscalar("decay")
        updates = self._updates(gradients, sizes, rate * _UNIT_RATE, decay)
        self.score = function(inputs, outputs, on_unused_input="ignore")
        self.score_and_learn = function([*inputs, rate, decay], [*outputs, *after], updates=updates)

    def _updates(
        self, gradients: list[Tensor], sizes: list[np.ndarray], rate: Tensor, decay: Tensor
    ) -> list[tuple[Shared, Tensor]]:
        mean = float(sum(a.sum(dtype="float64") for a in sizes) / sum(a.size for a in sizes)) or 1.0

        def step(gradient: Tensor, weights: Tensor, start: Tensor, size: Tensor) -> list[Tensor]:
            back = (start - weights) * at.minimum(size * (decay / mean), 1)
            return [weights + back - gradient * rate / (size + _DAMPING * mean)]

        updates = []
        for weights, gradient, *fixed in zip(
            self.weights, gradients, self.start, sizes, strict=True
        ):
            arrays = (aesara.shared(array, borrow=True) for array in fixed)
            updates.append((weights, in_own_dtype(step, gradient, weights, *arrays)[0]))
        return updates


class Lesson:
    """What a `Learner` has learned of one document. It takes a step after every `steps` tokens."""

    def __init__(self, learner: Learner, rate: float, decay: float, steps: int) -> None:
        self._learner, self._settings, self._steps = learner, (rate, decay), steps
        self._weights = [array.copy() for array in learner.start]
        self._state = learner.zero_state
        self._unlearned = np.empty((2, 0, 1), "int64")  # words and classes, scored already

    def read(self, words: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log-probability of each class after its word, and the features that gave it."""
        learner, again = self._learner, self._unlearned.shape[1]
        pairs = np.concatenate([self._unlearned, np.array([words, classes])[..., None]], axis=1)
        with learner.lock:
            for variable, value in zip(learner.weights, self._weights, strict=True):
                variable.set_value(value, borrow=True)
            logprobs, features = map(np.concatenate, zip(*self._segments(pairs), strict=True))
            self._weights = [variable.get_value(borrow=True) for variable in learner.weights]
        return logprobs[again:, 0].astype("float64"), features[again:, 0]

    def _segments(self, pairs: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        learner = self._learner
        while pairs.shape[1] >= self._steps:
            now, pairs = pairs[:, : self._steps], pairs[:, self._steps :]
            logprobs, features, *self._state = learner.score_and_learn(
                *now, *self._state, *self._settings
            )
            yield logprobs, features
        self._unlearned = pairs
        if pairs.size:
            yield learner.score(*pairs, *self._state)


def _gradient_sizes(
    predictor: Predictor,
    network: Network,
    inputs: list[Tensor],
    gradients: list[Tensor],
    after: tuple[Tensor, ...],
) -> list[np.ndarray]:
    """The root mean square of each weight's gradient."""
    measure = function(inputs, [*gradients, *after])
    state, squares = network.zero_state(_MADE_UP_ROWS), [0] * len(gradients)
    for words, classes in _made_up_batches(predictor):
        results = measure(words, classes, *state)
        squares = [total + g * g for total, g in zip(squares, results, strict=False)]
        state = results[len(gradients) :]
    return [np.sqrt(np.ascontiguousarray(total) / _MADE_UP_BATCHES) for total in squares]


def _made_up_batches(predictor: Predictor) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    vocabulary, random = predictor.vocabulary, np.random.default_rng(0)
    histories, last = predictor.start(_MADE_UP_ROWS), np.full(_MADE_UP_ROWS, vocabulary.sos_id)
    for _ in range(_MADE_UP_BATCHES):
        words, classes = np.empty((2, _MADE_UP_STEPS, _MADE_UP_ROWS), "int64")
        for step in range(_MADE_UP_STEPS):
            words[step] = np.where(last == vocabulary.eos_id, vocabulary.sos_id, last)
            histories = predictor.advance(histories, words[step])
            classes[step] = draw(predictor.class_logprobs(histories), random)
            last = np.array(vocabulary.class_ids_to_word_ids(classes[step], random))
        yield words, classes
