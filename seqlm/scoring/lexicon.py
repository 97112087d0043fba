"""How a model reads words: as which tokens, and whether it knows them."""

from collections.abc import Sequence

import numpy as np

from seqlm.text import Vocabulary
from seqlm.text.tokenizers import Words


class Lexicon:
    """The arguments are `TextScorer`'s. `offsets` is added to each token's score.

    It is NaN for a token that is not predicted. A model `spells` if a word has several tokens.
    """

    def __init__(self, vocabulary: Vocabulary, use_shortlist: bool, exclude_unk: bool) -> None:
        self.vocabulary, self.tokenizer = vocabulary, vocabulary.tokenizer
        self.spells = not isinstance(self.tokenizer, Words)
        ids = np.arange(vocabulary.num_words())
        with np.errstate(divide="ignore"):
            self.within_class = np.log(vocabulary.get_class_memberships(ids)[1])
        shares_unk = use_shortlist and vocabulary.has_unigram_probs()
        self.known = (ids != vocabulary.unk_id) & (
            (ids < vocabulary.num_shortlist_words()) | shares_unk
        )
        self.offsets = vocabulary.get_oos_logprobs() if shares_unk else np.zeros(len(ids))
        if shares_unk or exclude_unk:
            self.offsets[~self.known] = np.nan

    def spell(self, word: str, first: bool = False) -> np.ndarray:
        """The ids of a word's tokens. The word may be the `first` after `<s>`."""
        return self.vocabulary.words_to_ids(self.tokenizer.spell(word, first))

    def spell_sentence(self, words: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """The ids of all the tokens, and the place where each word's begin."""
        spellings = [self.tokenizer.spell(word, place == 1) for place, word in enumerate(words)]
        ids = self.vocabulary.words_to_ids(token for tokens in spellings for token in tokens)
        return ids, np.cumsum([0, *map(len, spellings)])[:-1]

    def knows(self, word: str) -> bool:
        return bool(self.known[self.spell(word, first=True)].all())
