"""Add words to a trained model, and keep all that it has learned."""

from collections.abc import Iterable, Mapping

import numpy as np

from seqlm.core.errors import ArgumentError
from seqlm.model import paths
from seqlm.model.file import UNLIKELY, Model
from seqlm.text import Vocabulary


def grown(model: Model, words: Iterable[str], word_counts: Mapping[str, int]) -> Model:
    """The model with `words` in its shortlist. `word_counts` are those of the new text.

    A new word has a class of its own, and the old ones' mean weights. Its bias is such that it
    starts with at most its share of the new text, in any context.
    """
    old = model.vocabulary
    for layer in model.layers.values():
        if layer.kind in ("hsoftmax", "onehot"):
            raise ArgumentError(f"--grow-vocabulary cannot widen the {layer.kind} {layer.name}")
    listed = set(old.id_to_word[: old.num_shortlist_words()])
    new = [word for word in dict.fromkeys(words) if word not in listed]
    shares = np.array([word_counts.get(word) or 0.5 for word in new]) / sum(word_counts.values())
    counted = old.get_class_probs() if old.has_unigram_probs() else np.ones(old.num_classes())
    if np.count_nonzero(old.word_id_to_class_id == (start := old.to_classes(old.sos_id))) == 1:
        counted[start] = 0  # it is never predicted
    output, weights = model.weights_of(model.output), dict(model.weights)
    counted[output[paths.BIAS] < np.median(output[paths.BIAS]) - UNLIKELY / 2] = 0
    priors = counted / counted.sum()

    def extend(path: str, fill: np.ndarray, axis: int) -> None:
        copies = np.expand_dims(fill, axis).repeat(len(new), axis)
        weights[path] = np.concatenate([weights[path], copies], axis, dtype=model.dtype)

    for layer in model.layers.values():
        if layer.kind == "projection":
            table, by_class = weights[path := f"{layer.path}/{paths.EMBEDDING}"], priors
            if len(table) != len(priors):
                by_class = priors[old.word_id_to_class_id] * old.membership_probs
            extend(path, by_class @ table, 0)
    if not model.output.options["tied_to"]:
        extend(f"{model.output.path}/{paths.WEIGHTS}", output[paths.WEIGHTS] @ priors, 1)
    level = priors @ (output[paths.BIAS] - np.log(priors.clip(1e-30)))
    biases = [output[paths.BIAS], level + np.log(shares)]
    weights[f"{model.output.path}/{paths.BIAS}"] = np.concatenate(biases, dtype=model.dtype)
    return Model(model.architecture, _with_words(old, new, word_counts), weights)


def _with_words(old: Vocabulary, new: list[str], word_counts: Mapping[str, int]) -> Vocabulary:
    vocabulary = Vocabulary(
        [*old.id_to_word[: old.num_shortlist_words()], *new],
        np.append(old.word_id_to_class_id, old.num_classes() + np.arange(len(new))),
        np.append(old.membership_probs, np.ones(len(new))),
        tokenizer=old.tokenizer,
    )
    vocabulary.add_oos_words([*old.id_to_word, *word_counts])
    vocabulary.compute_probs(word_counts, update_class_probs=False)
    if old.unigram_probs is not None and vocabulary.unigram_probs is not None:
        vocabulary.unigram_probs[vocabulary.words_to_ids(old.id_to_word)] += old.unigram_probs
        vocabulary.unigram_probs /= 2  # each text counts for half
    return vocabulary
