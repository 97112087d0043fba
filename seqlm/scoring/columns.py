"""Score sequences that stand side by side, as the columns of a batch."""

from collections.abc import Iterator, Sequence

import numpy as np

from seqlm.core.errors import NumberError
from seqlm.inference import Predictor


def checked(logprobs: np.ndarray) -> np.ndarray:
    if np.count_nonzero(logprobs < np.inf) < logprobs.size:
        raise NumberError("the model gives a probability of NaN: its weights have diverged")
    return logprobs


def score_columns(
    predictor: Predictor,
    word_ids: np.ndarray,
    targets: np.ndarray,
    mask: np.ndarray,
    states: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The log-probability of each target's class, (time, batch), and the final states."""
    time, batch = word_ids.shape
    if states is None:
        states = np.zeros((batch, predictor.state_size), predictor.dtype)
    steps = predictor.token_budget // batch if predictor.causal else time
    steps = max(steps, 1)
    mask, logprobs = mask != 0, np.zeros((time, batch))
    for start in range(0, time, steps):
        now = slice(start, start + steps)
        features, states = predictor.run(states, word_ids[now], mask[now])
        real = features[mask[now]]
        classes = predictor.vocabulary.to_classes(targets[now][mask[now]])
        logprobs[now][mask[now]] = predictor.score(
            real, predictor.normalizers(real), np.arange(len(real)), classes
        )
    return logprobs, states


def score_apart(predictor: Predictor, sentences: Sequence[np.ndarray]) -> np.ndarray:
    """The scores of all the sentences' targets in a row, from batches of like lengths."""
    lengths = np.array([len(ids) - 1 for ids in sentences])
    ends = lengths.cumsum()
    logprobs = np.empty(ends[-1])
    for batch in _batches(lengths, predictor.token_budget):
        mask = np.arange(lengths[batch[0]])[:, None] < lengths[batch]
        word_ids = np.zeros((len(mask) + 1, len(batch)), "int64")
        for column, index in enumerate(batch):
            word_ids[: lengths[index] + 1, column] = sentences[index]
        places = (ends - lengths)[batch] + np.arange(len(mask))[:, None]
        scores, _ = score_columns(predictor, word_ids[:-1], word_ids[1:], mask)
        logprobs[places[mask]] = scores[mask]
    return logprobs


def _batches(lengths: np.ndarray, budget: int) -> Iterator[np.ndarray]:
    order = np.argsort(-lengths, kind="stable")
    while len(order):
        count = max(1, budget // lengths[order[0]])
        yield order[:count]
        order = order[count:]
