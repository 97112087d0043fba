"""Stop, or tell the user, where a recognizer's output and the model do not fit together."""

import logging
from collections import Counter

from seqlm.core.errors import ArgumentError
from seqlm.core.messages import warn
from seqlm.lattice.graph import Lattice
from seqlm.lattice.nbest import NBestLists
from seqlm.lattice.words import WordRules

# A lattice is full of wrong and rare words, so a small model that fits it may lack half of them.
_SUSPECT_SHARE = 0.8

log = logging.getLogger(__name__)


class Survey:
    """Counts the words of lattices or lists, and looks at their scores."""

    def __init__(self, rules: WordRules) -> None:
        self._rules, self._options = rules, rules.options
        self._words: Counter[str] = Counter()

    def add_lattice(self, lattice: Lattice) -> Lattice:
        links = lattice.links
        words = self._rules.plain_words(link.word for link in links if link.word)
        self._words.update(words)
        if words and not any(link.lm_logprob for link in links):
            # A single lattice's scores may be zero by right.
            absent = all(link.lm_logprob is None for link in links)
            self._lacks_lm_scores("a lattice has no LM scores (l=, or Kaldi's graph costs)", absent)
        if words and all(link.ac_logprob is None for link in links):
            warn("a lattice has no acoustic scores (a=), so the LMs alone choose its words")
        return lattice

    def add_lists(self, lists: NBestLists) -> None:
        hypotheses = [entry for entries in lists.values() for entry in entries.values()]
        for entry in hypotheses:
            self._words.update(self._rules.plain_words(entry.words))
        if hypotheses and not any(entry.lat_lm_logprob for entry in hypotheses):
            self._lacks_lm_scores("the lists have no LM scores", absent=True)
        are_numbers = self._words and all(map(str.isdigit, self._words))
        if are_numbers and self._is_foreign():
            raise ArgumentError(
                "the words are numbers that the model lacks; for ids, give --kaldi-vocabulary"
            )

    def unknown(self) -> Counter[str]:
        return Counter({w: n for w, n in self._words.items() if not self._rules(w).known})

    def report(self) -> None:
        if not (total := self._words.total()):
            return
        unknown = self.unknown()
        count = unknown.total()
        message = f"{count} of {total} words ({count / total:.1%}) are unknown to the model"
        if unknown:
            message += f", such as {', '.join(repr(word) for word, _ in unknown.most_common(3))}"
        if self._is_foreign():
            warn(f"{message}; is it a model of the recognizer's language and spelling?")
        else:
            log.info("%s", message)

    def _is_foreign(self) -> bool:
        is_high = self.unknown().total() > _SUSPECT_SHARE * self._words.total()
        return is_high and bool(self._options.nnlm_weight)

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
