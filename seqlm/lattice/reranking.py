"""Give n-best lists the scores that the decoder would give the same paths."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from seqlm.lattice.nbest import NBestLists
from seqlm.lattice.options import DecodingOptions, Weights
from seqlm.lattice.survey import Survey
from seqlm.lattice.transcripts import Hypothesis
from seqlm.lattice.words import WordRule, WordRules
from seqlm.scoring.words import Model
from seqlm.text.sentences import END, START

WordScores = list[tuple[WordRule, float]]
"""For each word of a sentence and for its end, the rule and the model's own score."""

_HYPOTHESES_AT_ONCE = 5000


def rerank(model: Model, lists: NBestLists, options: DecodingOptions | None = None) -> NBestLists:
    """Score n-best lists with a model, and give them back with each utterance's best first.

    Args:
        model: What `seqlm.load` gives, or a `Network`. It may be bidirectional.
        lists: From `read_srilm_nbest` or `read_kaldi_nbest`.
        options: The weights, with `lm_scale`, and the treatment of words. Pruning does not apply.
    """
    options = options or DecodingOptions()
    weights, rules = Weights.of(options, "n-best lists"), WordRules(model, options)
    survey = Survey(rules)
    survey.add_lists(lists)
    survey.report()
    ranked: NBestLists = {}
    for utterance_id, entries in score_lists(rules, lists):
        rescored = {key: _weighed(*entry, weights) for key, entry in entries.items()}
        ranked[utterance_id] = dict(sorted(rescored.items(), key=lambda e: -e[1].total_logprob))
    return ranked


def score_lists(
    rules: WordRules, lists: NBestLists
) -> Iterator[tuple[str, dict[str, tuple[Hypothesis, WordScores]]]]:
    """Each list's hypotheses in plain words, with their scores word by word."""
    given = [old for entries in lists.values() for old in entries.values()]
    plain = [replace(old, words=rules.plain_words(old.words)) for old in given]
    scored = _scored(rules, plain)
    for utterance_id, entries in lists.items():
        yield utterance_id, dict(zip(entries, islice(scored, len(entries)), strict=True))


def _weighed(old: Hypothesis, scores: WordScores, weights: Weights) -> Hypothesis:
    logprob = float(sum(rule.score(own) for rule, own in scores))
    graph = weights.graph_logprob(logprob, old.lat_lm_logprob, len(scores))
    return replace(old, nn_lm_logprob=logprob, graph_logprob=float(graph))


def _scored(
    rules: WordRules, hypotheses: list[Hypothesis]
) -> Iterator[tuple[Hypothesis, WordScores]]:
    for first in range(0, len(hypotheses), _HYPOTHESES_AT_ONCE):
        batch = hypotheses[first : first + _HYPOTHESES_AT_ONCE]
        sentences = [
            [START, *(rules(word).spelling for word in entry.words), END] for entry in batch
        ]
        for entry, logprobs in zip(batch, rules.stepper.score_sentences(sentences), strict=True):
            yield entry, list(zip(map(rules, (*entry.words, END)), logprobs.tolist(), strict=True))
