"""From a recognizer's labels to a model's words: fillers, marks, case, and unknown words."""

import math
import re
import unicodedata
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from seqlm.lattice.graph import Link
from seqlm.lattice.options import DecodingOptions, Scores
from seqlm.scoring import LanguageModel
from seqlm.scoring.words import Model, WordStepper
from seqlm.text.sentences import END, START, UNKNOWN
from seqlm.text.tokenizers import Words

_FILLER = re.compile(
    r"(?![<\[]unk[>\]]$)(<.+>|\[.+\]|\{.+\}|\+\+.+\+\+|![\w-]+|-pau-|sent[-_](start|end)"
    r"|sil|sp|spn|nsn)",
    re.IGNORECASE,
)
_PRONUNCIATION_MARK = re.compile(r"(?<=.)\(\d+\)$")


class WordRule(NamedTuple):
    """How a word is scored: as `fixed` if that is given, or else by the model, plus `log_share`."""

    spelling: str
    id: int
    known: bool
    log_share: float
    fixed: float | None

    def score(self, model_logprob: Scores) -> Scores:
        return model_logprob + self.log_share if self.fixed is None else self.fixed


class WordRules:
    """The options for words, applied to a model. Each job needs its own."""

    def __init__(self, model: Model, options: DecodingOptions) -> None:
        self.stepper, self.options = WordStepper(model, shortlist=options.use_shortlist), options
        self._vocabulary = self.stepper.vocabulary
        self._spells = not isinstance(self._vocabulary.tokenizer, Words)
        self._mix = model.scorer.reader.mix if isinstance(model, LanguageModel) else None
        self._rules: dict[str, WordRule] = {}
        self._words: dict[str, str | None] = {}

    def __call__(self, word: str, lattice_logprob: float | None = None) -> WordRule:
        if (rule := self._rules.get(word)) is None:
            rule = self._rules[word] = self._rule(word)
        if self.options.unk_from_lattice and not rule.known:
            return rule._replace(fixed=lattice_logprob)
        return rule

    def plain_word(self, label: str) -> str | None:
        """The word that a label stands for, or None if it is a filler."""
        if label not in self._words:
            self._words[label] = self._plain_word(label)
        return self._words[label]

    def plain_words(self, labels: Iterable[str]) -> tuple[str, ...]:
        return tuple(filter(None, map(self.plain_word, labels)))

    def plain_links(self, links: Iterable[Link]) -> list[Link]:
        words = ((link, link.word and self.plain_word(link.word)) for link in links)
        return [link if word == link.word else link._replace(word=word) for link, word in words]

    def written_label(self, label: str) -> str | None:
        """What a rescored lattice keeps of a label: all that no option asks to drop."""
        if self.options.drop_pronunciation_marks:
            label = _PRONUNCIATION_MARK.sub("", label)
        # A bare `sil` may be a word of the language.
        is_filler = self.options.drop_fillers and not label.isalpha() and _FILLER.fullmatch(label)
        return None if is_filler or label in self.options.fillers else label

    def _plain_word(self, label: str) -> str | None:
        options, word = self.options, self.written_label(label)
        if word is None or self._lists(word):
            return word
        if options.drop_pronunciation_marks is None:
            word = _PRONUNCIATION_MARK.sub("", word)
        is_filler = options.drop_fillers is not False and _FILLER.fullmatch(word)
        return None if word in options.fillers or (is_filler and not self._lists(word)) else word

    def _lists(self, label: str) -> bool:
        """Whether the model has the label as a word. That it could spell it does not count."""
        if self._spells:
            return label in self._vocabulary and not label.isalpha() and label not in (START, END)
        spelling = self._in_known_case(label)
        listed = spelling in self._vocabulary or self.stepper.knows(spelling)
        return listed and spelling not in (START, END)

    def _rule(self, word: str) -> WordRule:
        spelling = self._in_known_case(word)
        if self._knows(spelling):
            return WordRule(spelling, self.stepper.id_of(spelling), True, 0.0, None)
        spelling = spelling if self._spells else UNKNOWN
        share = self._unknown_log_share
        return WordRule(
            spelling, self.stepper.id_of(spelling), False, share, self.options.unk_penalty
        )

    def _knows(self, word: str) -> bool:
        """A word that is listed with probability zero is no better known than one that is not."""
        if self._vocabulary.word_to_id.find(word) in self._impossible_ids:
            return bool(self._mix and self._mix.adds(word))
        return self.stepper.knows(word)

    def _in_known_case(self, word: str) -> str:
        if self.options.fold_case is False:
            return word
        if self._knows(word):
            return self._likelier_case(word) if self._spells and word.isupper() else word
        cases = self._by_folded.get(folded(word)), word.lower(), word.upper(), word.capitalize()
        return next((c for c in cases if c and c not in (START, END) and self._knows(c)), word)

    def _likelier_case(self, capitals: str) -> str:
        """A model that can spell both THE and NATO has seen only one of them."""
        if not self._knows(lower := capitals.lower()):
            return capitals
        as_it_is, lowered = self.stepper.score_sentences(
            [[START, UNKNOWN, capitals], [START, UNKNOWN, lower]]
        )
        return lower if lowered[-1] > as_it_is[-1] else capitals

    @cached_property
    def _by_folded(self) -> dict[str, str]:
        """Of the words that differ only by case, the most frequent, or else that in lower case."""
        vocabulary = self._vocabulary
        if self._spells:
            return {}
        probs = vocabulary.unigram_probs
        ranked = sorted(
            (0 if probs is None else probs[word_id], word.islower(), word)
            for word, word_id in vocabulary.word_to_id.items()
        )
        return {folded(word): word for *_, word in ranked}

    @cached_property
    def _impossible_ids(self) -> frozenset[int]:
        vocabulary = self._vocabulary
        if self._spells or not self.options.share_unk:
            return frozenset()
        shares = vocabulary.membership_probs
        if vocabulary.unigram_probs is not None:
            shares = np.concatenate([shares, vocabulary.unigram_probs[len(shares) :]])
        return frozenset(np.flatnonzero(shares == 0).tolist()) - {
            vocabulary.sos_id,
            vocabulary.eos_id,
            vocabulary.unk_id,
        }

    @cached_property
    def _unknown_log_share(self) -> float:
        """An unknown word is taken to be half as frequent as the rarest word of training.

        Where the model does not record how frequent `<unk>` was, as TheanoLM's need not, `<unk>`
        stands for at least as many such words as the shortlist has.
        """
        if not self.options.share_unk:
            return 0.0
        vocabulary = self._vocabulary
        size, probs = vocabulary.num_shortlist_words(), vocabulary.unigram_probs
        if probs is None or not probs.any():
            return -math.log(2 * size)
        rarest = probs[probs > 0].min()
        least = rarest if probs[vocabulary.eos_id] else rarest * size
        # The counts may be of another text than the weights, so the model is asked as well.
        ((first,),) = self.stepper.score_sentences([[START, UNKNOWN]])
        of_unk = max(least, probs[vocabulary.unk_id] + probs[size:].sum(), math.exp(first))
        return math.log(rarest / 2 / of_unk)


def folded(word: str) -> str:
    return unicodedata.normalize("NFC", word.casefold())
