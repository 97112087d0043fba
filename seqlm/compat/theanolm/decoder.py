"""TheanoLM's `LatticeDecoder` and `RescoredLattice`, over seqlm's decoder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from seqlm.compat.theanolm.lattices import Lattice
from seqlm.core.errors import ArgumentError
from seqlm.lattice import Decoding, DecodingOptions, Hypothesis
from seqlm.lattice import LatticeDecoder as Decoder
from seqlm.text import Vocabulary

__all__ = ["LatticeDecoder", "RescoredLattice"]


@dataclass
class Token:
    """A path. Its history has the sentence's tags, ids for known words, and others as strings."""

    history: tuple[int | str, ...]
    ac_logprob: float
    lat_lm_logprob: float
    nn_lm_logprob: float
    graph_logprob: float
    total_logprob: float

    def history_words(self, vocabulary: Vocabulary) -> list[str]:
        return [
            word if isinstance(word, str) else vocabulary.id_to_word[word] for word in self.history
        ]


class LatticeDecoder:
    """Takes TheanoLM's dict of options."""

    Token = Token

    def __init__(
        self, network: Any, decoding_options: Mapping[str, Any], profile: bool = False
    ) -> None:
        # TheanoLM's decoder never read "prune_relative". It reads "prune_extra_limit".
        known = {field.name for field in fields(DecodingOptions)} - {"prune_relative"}
        given = {k: v for k, v in decoding_options.items() if k in known and v is not None}
        self._options = DecodingOptions(**{"abs_min_beam": 0, "abs_min_max_tokens": 0, **given})
        self._extra_limit = decoding_options.get("prune_extra_limit")
        network.profile |= profile
        self._decoder, self._vocabulary = Decoder(network), network.vocabulary

    def decode(self, lattice: Lattice) -> tuple[list[Any], Decoding]:
        """The final tokens, best first, and what `RescoredLattice` needs beside them."""
        self._decoder.options = self._options_for(lattice)
        decoding = self._decoder.decode(lattice.to_seqlm())
        return [self._token(hypothesis) for hypothesis in decoding.best()], decoding

    def _options_for(self, lattice: Lattice) -> DecodingOptions:
        """With "prune_extra_limit", a lattice of more nodes is pruned harder."""
        options = self._options
        if self._extra_limit is None:
            return options
        divisor = len(lattice.sorted_nodes()) // self._extra_limit + 1
        beam, tokens = options.beam, options.max_tokens_per_node
        return replace(
            options,
            beam=beam and max(beam / divisor, options.abs_min_beam),
            max_tokens_per_node=tokens
            and max(tokens // divisor, int(options.abs_min_max_tokens), 1),
        )

    def _token(self, found: Hypothesis) -> Any:
        ids = self._vocabulary.word_to_id
        words = ("<s>", *found.words, "</s>")
        history = tuple(int(ids[word]) if word in ids else word for word in words)
        return Token(history, *(getattr(found, field.name) for field in fields(Token)[1:]))


class RescoredLattice(Lattice):
    """The lattice of the paths that `LatticeDecoder.decode` kept, from both of its results."""

    def __init__(
        self,
        original_lattice: Lattice,
        final_tokens: Sequence[Token],
        recomb_tokens: Decoding,
        vocabulary: Vocabulary,
    ) -> None:
        super().__init__()
        is_decoding = isinstance(recomb_tokens, Decoding)
        if not is_decoding or len(final_tokens) != len(recomb_tokens.best()):
            raise ArgumentError("pass both results of LatticeDecoder.decode as they are")
        self._fill(recomb_tokens.rescored())
        self.utterance_id = original_lattice.utterance_id
