"""N-best lists, for tuning: the model scores each hypothesis once."""

from collections.abc import Iterator

import numpy as np

from seqlm.lattice.accuracy import ErrorCounter
from seqlm.lattice.nbest import NBestLists
from seqlm.lattice.reranking import WordScores, score_lists
from seqlm.lattice.survey import Survey
from seqlm.lattice.transcripts import Hypothesis
from seqlm.lattice.tuning.grid import Grid, finite
from seqlm.lattice.tuning.paths import Candidates, Utterance, Words
from seqlm.lattice.words import WordRules
from seqlm.scoring.words import Model


class Lists:
    def __init__(self, model: Model, lists: NBestLists, counter: ErrorCounter) -> None:
        self._model, self._counter = model, counter
        self._lists = {key: entries for key, entries in lists.items() if counter.admit(key)}
        self._candidates: list[Candidates] = []
        self.has_old_lm = any(
            entry.lat_lm_logprob for entries in self._lists.values() for entry in entries.values()
        )

    def show(self, survey: Survey) -> None:
        survey.add_lists(self._lists)

    def utterances(self, grid: Grid, first_pass: Grid) -> Iterator[Utterance]:
        rules = WordRules(self._model, grid.options(grid.typical()))
        self._candidates = []
        for utterance_id, entries in score_lists(rules, self._lists):
            words = [hypothesis.words for hypothesis, _ in entries.values()]
            features = finite(np.array([_features(*entry) for entry in entries.values()]))
            self._candidates.append(candidates := Candidates(words, features))
            oracle = int(self._counter.count(utterance_id, words).min())
            yield Utterance(utterance_id, words[0], candidates, candidates, oracle)

    def choices(self, grid: Grid, setting: int) -> Iterator[Words]:
        for words, features in self._candidates:
            yield words[grid.winners(features, [setting])[0]]


def _features(hypothesis: Hypothesis, scores: WordScores) -> tuple[float, ...]:
    known = sum(own for rule, own in scores if rule.known)
    unknown = [own + rule.log_share for rule, own in scores if not rule.known]
    old = hypothesis.ac_logprob, hypothesis.lat_lm_logprob
    return *old, known, sum(unknown), len(unknown), len(scores)
