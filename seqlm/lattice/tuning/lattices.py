"""Lattices, for tuning: one search gives the model's scores, and every setting reuses them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from seqlm.lattice.accuracy import ErrorCounter
from seqlm.lattice.decoder import search_all
from seqlm.lattice.decoding import paths_of
from seqlm.lattice.graph import Lattice, Link
from seqlm.lattice.options import DecodingOptions
from seqlm.lattice.rescoring import Paths, token_graph
from seqlm.lattice.survey import Survey
from seqlm.lattice.tuning.grid import (
    ACOUSTIC,
    AS_UNK,
    FEATURES,
    KNOWN,
    LENGTH,
    OLD_LM,
    Grid,
    finite,
)
from seqlm.lattice.tuning.paths import ScoreGraph, Utterance, Words
from seqlm.lattice.words import WordRules
from seqlm.scoring.words import Model
from seqlm.text.sentences import END


class Lattices:
    def __init__(self, model: Model, lattices: Iterable[Lattice], counter: ErrorCounter) -> None:
        self._model, self._counter = model, counter
        self._lattices = [each for each in lattices if counter.admit(str(each.utterance_id))]
        self.has_old_lm = any(link.lm_logprob for each in self._lattices for link in each.links)

    def show(self, survey: Survey) -> None:
        for lattice in self._lattices:
            survey.add_lattice(lattice)

    def utterances(self, grid: Grid, first_pass: Grid) -> Iterator[Utterance]:
        rules = WordRules(self._model, replace(grid.options(grid.typical()), keep_recombined=True))
        for decoding in search_all(rules, self._lattices):
            paths, lattice = paths_of(decoding), decoding.lattice
            words, features = _link_features(paths.links, rules)
            positions = {node: position for position, node in enumerate(lattice.sorted_nodes())}
            positions[len(lattice.times)] = len(positions)  # where the ends of sentences lead
            reached = [index for index, link in enumerate(paths.links) if link.start in positions]
            nodes = np.array([[positions[node] for node in paths.links[at][:2]] for at in reached])
            whole = ScoreGraph(nodes[:, 0], nodes[:, 1], words[reached], features[reached])
            utterance_id = str(lattice.utterance_id)
            yield Utterance(
                utterance_id,
                _first_pass(whole, lattice),
                whole.best_paths(first_pass.coefficients),
                _searched(paths, words, features, rules.options).best_paths(grid.coefficients),
                self._oracle(nodes, words[reached], self._counter.reference(utterance_id)),
            )

    def choices(self, grid: Grid, setting: int) -> Iterator[Words]:
        """Pruning goes by the weights, so only another search tells what `decode` will find."""
        rules = WordRules(self._model, replace(grid.options(setting), keep_recombined=False))
        return (decoding.best(1)[0].words for decoding in search_all(rules, self._lattices))

    def _oracle(self, nodes: np.ndarray, labels: np.ndarray, reference: Sequence[str]) -> int:
        """The fewest errors of any path.

        A node's row has the errors against each start of the reference, less that start's length.
        A deletion then costs nothing, and is a running minimum.
        """
        distinct = list(set(labels))
        spelled = ([label] if label else [] for label in distinct)
        reference, *heard = self._counter.comparable(reference, *spelled)
        said = np.array(reference, object)
        matches = {
            label: [said == word for word in words]
            for label, words in zip(distinct, heard, strict=True)
        }
        rows, here = {0: np.zeros(len(reference) + 1, int)}, 0
        order = np.argsort(nodes[:, 0], kind="stable")
        for (start, end), label in zip(nodes[order].tolist(), labels[order], strict=True):
            if start != here:
                del rows[here]
            row = rows[here := start]
            for match in matches[label]:
                before, row = row, row + 1
                np.minimum(row[1:], before[:-1] - match, out=row[1:])
                np.minimum.accumulate(row, out=row)
            rows[end] = np.minimum(rows[end], row) if end in rows else row
        return int(rows[max(rows)][-1]) + len(reference)


def _first_pass(whole: ScoreGraph, lattice: Lattice) -> Words | None:
    if lattice.lm_scale is None:
        return None
    coefficients = np.zeros((len(FEATURES), 1))
    coefficients[[ACOUSTIC, OLD_LM, LENGTH], 0] = 1, lattice.lm_scale, lattice.wi_penalty or 0
    return whole.best_paths(coefficients).words[0]


def _link_features(links: list[Link], rules: WordRules) -> tuple[np.ndarray, np.ndarray]:
    """Each link's word and features, with 1 in the place where the model's score goes."""
    rows = []
    for link in links:
        is_word = link.word is not None
        known = link.word is not None and rules(link.word).known
        unknown = is_word and not known
        rows.append((link.ac_logprob or 0, link.lm_logprob or 0, known, unknown, unknown, is_word))
    words = [None if link.word == END else link.word for link in links]
    return np.array(words, object), finite(np.array(rows, float))


def _searched(
    paths: Paths, words: np.ndarray, features: np.ndarray, options: DecodingOptions
) -> ScoreGraph:
    starts, ends, traces = zip(*token_graph(paths)[1], strict=True)
    indices = np.array([trace[1] for trace in traces])
    if options.unk_from_lattice:
        scores = [trace[2] - trace[0][2] for trace in traces]
    else:
        scores = [trace[4] for trace in traces]
    features = features[indices]
    features[:, [KNOWN, AS_UNK]] *= finite(np.array(scores))[:, None]
    return ScoreGraph(np.array(starts), np.array(ends), words[indices], features)
