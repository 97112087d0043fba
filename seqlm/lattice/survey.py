"""Stop, or tell the user, where a recognizer's output and the model do not fit together."""

import logging
from collections import Counter

from seqlm.core.errors import ArgumentError, InputError
from seqlm.core.messages import warn
from seqlm.lattice.graph import Lattice
from seqlm.lattice.nbest import NBestLists
from seqlm.lattice.words import WordRules

# A lattice is full of wrong and rare words, so a small model that fits it may lack half of them.
_SUSPECT_SHARE = 0.8
_USELESS_SHARE = 0.95
_ENOUGH_WORDS = 50  # fewer may all be rare by chance
_QUESTION = "is it a model of the recognizer's language and spelling?"

log = logging.getLogger(__name__)


class Survey:
    """Counts the words of lattices or lists, and looks at their scores."""

    def __init__(self, rules: WordRules) -> None:
        self._rules, self._options = rules, rules.options
        self._total = 0
        self.unknown: Counter[str] = Counter()

    def add_lattice(self, lattice: Lattice) -> Lattice:
        links = lattice.links
        words = self._rules.plain_words(link.word for link in links if link.word)
        self._count(words)
        if words and not any(link.lm_logprob for link in links):
            # A single lattice's scores may be zero by right.
            absent = all(link.lm_logprob is None for link in links)
            self._lacks_lm_scores("a lattice has no LM scores (l=, or Kaldi's graph costs)", absent)
        if words and all(link.ac_logprob is None for link in links):
            warn("a lattice has no acoustic scores (a=), so the LMs alone choose its words")
        self._refuse_foreign()
        return lattice

    def add_lists(self, lists: NBestLists) -> None:
        hypotheses = [entry for entries in lists.values() for entry in entries.values()]
        for entry in hypotheses:
            self._count(self._rules.plain_words(entry.words))
        if hypotheses and not any(entry.lat_lm_logprob for entry in hypotheses):
            self._lacks_lm_scores("the lists have no LM scores", absent=True)
        are_numbers = all(word.isdigit() for entry in hypotheses for word in entry.words)
        if are_numbers and self._lacks(_SUSPECT_SHARE) and not self._options.allow_unknown:
            raise ArgumentError(
                "the words are numbers that the model lacks; for ids, give --kaldi-vocabulary"
            )
        self._refuse_foreign()

    def report(self) -> None:
        if self._lacks(_SUSPECT_SHARE):
            warn(f"{self._summary()}; {_QUESTION}")
        elif self._total:
            log.info("%s", self._summary())

    def _count(self, words: tuple[str, ...]) -> None:
        self._total += len(words)
        self.unknown.update(word for word in words if not self._rules(word).known)

    def _summary(self) -> str:
        count, total = self.unknown.total(), self._total
        message = f"{count} of {total} words ({count / total:.1%}) are unknown to the model"
        examples = ", ".join(repr(word) for word, _ in self.unknown.most_common(3))
        return f"{message}, such as {examples}" if examples else message

    def _lacks(self, share: float) -> bool:
        return bool(self._options.nnlm_weight) and self.unknown.total() > share * self._total

    def _refuse_foreign(self) -> None:
        """Such a model would replace the recognizer's LM with little more than a count of words."""
        may_refuse = self._total >= _ENOUGH_WORDS and not self._options.allow_unknown
        if may_refuse and self._lacks(_USELESS_SHARE):
            raise InputError(f"{self._summary()}; {_QUESTION} To go on, give --allow-unknown")

    def _lacks_lm_scores(self, problem: str, absent: bool) -> None:
        options = self._options
        if options.unk_from_lattice:
            effect = "--unk-from-lattice has none to keep; leave it out"
        elif options.nnlm_weight == 1:
            return
        elif options.nnlm_weight:
            effect = "--nnlm-weight mixes the model with nothing; leave it out, or mix with --ngram"
        else:
            effect, absent = "with --nnlm-weight 0 the sound alone chooses the words", False
        if absent and options.strict:
            raise ArgumentError(f"{problem}, so {effect}")
        warn(f"{problem}, so {effect}")
