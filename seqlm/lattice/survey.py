"""Tell the user where a recognizer's output and the model do not fit together."""

import logging
from collections import Counter
from collections.abc import Iterator

from seqlm.core.messages import HIGH_UNKNOWN_SHARE, warn
from seqlm.lattice.graph import Lattice
from seqlm.lattice.labels import FILLER, PRONUNCIATION_MARK, plain_word
from seqlm.lattice.nbest import NBestLists
from seqlm.lattice.unknown import WordRules
from seqlm.text.sentences import warn_of_normal_forms

log = logging.getLogger(__name__)


class Survey:
    """Counts the words of lattices or lists, and looks at their scores."""

    def __init__(self, rules: WordRules) -> None:
        self._rules, self._options = rules, rules.options
        self._labels: Counter[str] = Counter()

    def add_lattice(self, lattice: Lattice) -> Lattice:
        links = lattice.links
        labels = [link.word for link in links if link.word]
        self._labels.update(labels)
        if labels and not any(link.lm_logprob for link in links):
            self._lacks_lm_scores("a lattice has no LM scores (l=, or Kaldi's graph costs)")
        if labels and all(link.ac_logprob is None for link in links):
            warn("a lattice has no acoustic scores (a=), so the LMs alone choose its words")
        return lattice

    def add_lists(self, lists: NBestLists) -> None:
        hypotheses = [entry for entries in lists.values() for entry in entries.values()]
        self._labels.update(word for entry in hypotheses for word in entry.words)
        if hypotheses and not any(entry.lat_lm_logprob for entry in hypotheses):
            self._lacks_lm_scores("the lists have no LM scores")

    def unknown(self) -> Counter[str]:
        return Counter({w: n for w, n in self._words().items() if not self._rules(w).known})

    def report(self, *, may_warn: bool = True) -> bool:
        """Log how many words are unknown. It is a warning, and True, if something can be done."""
        words, unknown = self._words(), self.unknown()
        total = words.total()
        if not total:
            return False
        share = unknown.total() / total
        message = f"{unknown.total()} of {total} words ({share:.1%}) are unknown to the model"
        if unknown:
            message += f", such as {', '.join(repr(word) for word, _ in unknown.most_common(3))}"
        advice = list(self._advice(words, unknown))
        if may_warn and self._options.nnlm_weight and (advice or share >= HIGH_UNKNOWN_SHARE):
            warn("; ".join([message, *advice]))
            warn_of_normal_forms(unknown, self._rules.stepper.vocabulary.word_to_id, "the model")
            return True
        log.info("%s", message)
        return False

    def _words(self) -> Counter[str]:
        words: Counter[str] = Counter()
        for label, count in self._labels.items():
            if word := plain_word(label, self._options):
                words[word] += count
        return words

    def _lacks_lm_scores(self, problem: str) -> None:
        if self._options.nnlm_weight != 1:
            warn(
                f"{problem}, so --nnlm-weight mixes the model with nothing; --ngram adds an n-gram"
            )
        if self._options.unk_from_lattice:
            warn(f"{problem}, so --unk-from-lattice has none to keep; use --unk-penalty")

    def _advice(self, words: Counter[str], unknown: Counter[str]) -> Iterator[str]:
        rules, options = self._rules, self._options
        if unknown and options.unk_penalty is None and not options.unk_from_lattice:
            yield "they score as <unk>, often better than real words do: set --unk-penalty"
        # A subword model can spell these, so they need not be unknown.
        foreign = [word for word in words if word not in rules.stepper.vocabulary.word_to_id]
        if filler := next(filter(FILLER.fullmatch, foreign), None):
            yield f"--drop-fillers passes over words like {filler!r}"
        if marked := next(filter(PRONUNCIATION_MARK.search, foreign), None):
            yield f"--drop-pronunciation-marks mends words like {marked!r}"
        miscased = [word for word in unknown if rules.in_known_case(word) != word]
        if len(miscased) > len(unknown) / 10:
            yield f"--fold-case finds words like {miscased[0]!r}"
        if sum(map(str.isdigit, unknown)) > len(words) / 2:
            yield "if the words are ids, give --kaldi-vocabulary"
