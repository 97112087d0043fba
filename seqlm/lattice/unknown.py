"""How words outside the shortlist or the vocabulary are scored."""

from typing import Any, NamedTuple

from seqlm.lattice.options import DecodingOptions
from seqlm.text import Vocabulary


class WordRule(NamedTuple):
    """How a word is scored: as `fixed` if that is given, or else by the network, plus `offset`."""

    id: int
    offset: float
    fixed: float | None

    def score(self, network_logprob: Any) -> Any:
        return network_logprob + self.offset if self.fixed is None else self.fixed


class WordRules:
    """The unknown-word options, applied to a vocabulary."""

    def __init__(self, vocabulary: Vocabulary, options: DecodingOptions) -> None:
        self.vocabulary, self.options = vocabulary, options
        shared = options.use_shortlist and vocabulary.has_unigram_probs()
        self.shares = vocabulary.get_oos_logprobs() if shared else None

    def __call__(self, word: str, lattice_logprob: float | None) -> WordRule:
        word_id = self.vocabulary.word_to_id.get(word)
        if word_id is not None and self.shares is not None:
            return WordRule(word_id, float(self.shares[word_id]), None)
        if word_id is not None and self.vocabulary.in_shortlist(word_id):
            return WordRule(word_id, 0.0, None)
        fixed = lattice_logprob if self.options.unk_from_lattice else self.options.unk_penalty
        return WordRule(self.vocabulary.unk_id, 0.0, fixed)
