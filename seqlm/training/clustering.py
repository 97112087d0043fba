"""`seqlm.cluster`: word classes by the exchange algorithm."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Literal, TextIO

import numpy as np
from scipy import sparse

from seqlm.core.atomic import StrPath
from seqlm.core.checks import check_integer, choose
from seqlm.core.errors import InputError
from seqlm.core.messages import warn
from seqlm.kernels import exchange, kernels_for
from seqlm.text import Corpus, Vocabulary, open_output
from seqlm.text.sentences import END, SPECIAL_WORDS, START, UNKNOWN
from seqlm.training.options import Options
from seqlm.training.progress import reading_progress

log = logging.getLogger(__name__)

FORMATS = {"classes": "{word} {label}\n", "srilm-classes": "CLASS-{label:05} {share:.8g} {word}\n"}
MAX_ITERATIONS = 50
_CHUNK = 1 << 22  # tokens that are counted at a time


def cluster(
    training_set: StrPath | Sequence[StrPath],
    num_classes: int,
    *,
    output_file: StrPath | TextIO | None = None,
    output_format: Literal["classes", "srilm-classes"] = "classes",
    vocabulary: StrPath | None = None,
    max_iterations: int = MAX_ITERATIONS,
    encoding: str | None = None,
) -> dict[str, int]:
    """Group a text's words into classes that make a class bigram model most likely.

    The result gives each word's class, from 0 on, and is the same in every run. `<s>` and `</s>`
    are left out. If the text has `<unk>`, that is alone in the last class.

    Args:
        training_set: a file or several, with a sentence on each line.
        num_classes: how many to make.
        output_file: also write them here, for the `vocabulary` of `seqlm.train`.
        output_format: lines of WORD CLASS, or SRILM's CLASS PROBABILITY WORD.
        vocabulary: a file that lists the words to group. The others count as `<unk>`.
        max_iterations: the most passes over the words. A pass that moves none is the last.
        encoding: of the files that are read, if it is not UTF-8.

    >>> from pathlib import Path
    >>> _ = Path("pets.txt").write_text("a cat\\nthe cat\\na dog\\nthe dog\\n")
    >>> classes = cluster("pets.txt", 2)
    >>> classes["a"] == classes["the"] != classes["cat"] == classes["dog"]
    True
    """
    line = choose("the output format", output_format, FORMATS)
    check_integer("--num-classes", num_classes)
    check_integer("--max-iterations", max_iterations, 0)
    listed = None if vocabulary is None else Vocabulary.from_file(vocabulary, encoding=encoding)
    with nullcontext() if output_file is None else open_output(output_file) as output:
        with reading_progress("the training set") as progress:
            corpus = Corpus(training_set, encoding, progress)
        words = [w for w in (listed.words() if listed else corpus.words) if w not in SPECIAL_WORDS]
        words.sort(key=lambda word: -corpus.word_counts.get(word, 0))
        bigrams = _bigrams(corpus, words)
        counts = dict(zip([*words, UNKNOWN, END], bigrams.sum(axis=1).tolist(), strict=True))
        seen, lists_unk = sum(counts[word] > 0 for word in words), counts[UNKNOWN] > 0
        if not seen:
            raise InputError(f"{', '.join(corpus.names)}: the text has none of the words to group")
        if seen + lists_unk < num_classes:
            warn(f"there are only {seen + lists_unk} words, so each has a class of its own")
        choices = min(max(num_classes - lists_unk, 1), seen)
        labels = _exchanged(bigrams, seen, choices, max_iterations).tolist()
        classes = dict(zip(words, labels, strict=False))
        if lists_unk and choices < num_classes:
            classes[UNKNOWN] = choices
        if output is not None:
            output.writelines(_lines(classes, counts, line.format))
    return classes


def _bigrams(corpus: Corpus, words: list[str]) -> sparse.csr_array:
    """The counts of the pairs of `words`, which are followed by `<unk>` and the sentence's edge."""
    edge, shape = len(words) + 1, (len(words) + 2,) * 2
    index = {word: i for i, word in enumerate(words)} | {START: edge, END: edge}
    ids = np.array([index.get(word, len(words)) for word in corpus.words])
    total, last = sparse.csr_array(shape, dtype="int64"), edge
    for start in range(0, corpus.num_tokens, _CHUNK):
        tokens = np.append(last, ids[corpus.tokens(start, start + _CHUNK)])
        ones, last = np.ones(len(tokens) - 1, "int64"), tokens[-1]
        total += sparse.csr_array((ones, (tokens[:-1], tokens[1:])), shape)
    return total


def _exchanged(bigrams: sparse.csr_array, seen: int, choices: int, passes: int) -> np.ndarray:
    """The class of each id. The first `seen` move, and the last two have classes of their own."""
    counts, repeats, found = bigrams.sum(axis=1), bigrams.diagonal(), bigrams.tocoo()
    # The commonest words each found a class, and the others start together.
    classes = np.minimum(np.arange(len(counts)), choices - 1)
    classes[-2:] = choices, choices + 1
    pairs = np.zeros((choices + 2, choices + 2), "int64")
    np.add.at(pairs, (classes[found.row], classes[found.col]), found.data)
    totals, transposed = pairs.sum(axis=1), pairs.T.copy()
    found.data = found.data * (found.row != found.col)
    sides = _neighbours(found.tocsr()), _neighbours(found.T.tocsr())
    words = np.stack([np.arange(seen), counts[:seen], repeats[:seen]], axis=1)
    kernels = kernels_for(np.dtype("float64"), "exchange", exchange)
    for number in range(1, passes + 1):
        before = classes.copy()
        kernels.exchange(*sides, words, classes, pairs, transposed, totals, choices)
        within, among, both = (exchange.entropy(n).sum() for n in (counts, totals, pairs))
        moved, likelihood = np.count_nonzero(classes != before), both - 2 * among + within
        log.info(
            f"Pass {number}: {moved:,} words moved; class-bigram log-likelihood {likelihood:.1f}, "
            f"perplexity {np.exp(-likelihood / counts.sum()):.2f}"
        )
        if not moved:
            break
    return classes


def _neighbours(counts: sparse.csr_array) -> exchange.Neighbours:
    counts.eliminate_zeros()
    return counts.indptr.astype("int64"), counts.indices.astype("int64"), counts.data


def _lines(
    classes: Mapping[str, int], counts: Mapping[str, int], line: Callable[..., str]
) -> list[str]:
    """Class by class, with the commonest word first. An unseen word has a share too."""
    weights = {word: counts[word] or Options.unseen_count for word in classes}
    totals = defaultdict[int, float](float)
    for word, label in classes.items():
        totals[label] += weights[word]
    ordered = sorted(classes.items(), key=lambda item: item[1])
    return [line(word=w, label=label, share=weights[w] / totals[label]) for w, label in ordered]
