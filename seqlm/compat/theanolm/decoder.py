"""TheanoLM's `LatticeDecoder` and `RescoredLattice`, over seqlm's decoder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from seqlm.compat.theanolm.lattices import Lattice, Node
from seqlm.compat.theanolm.own_network import predictor_of
from seqlm.core.differences import THEANOLM_DEFAULTS
from seqlm.core.errors import ArgumentError
from seqlm.lattice import Decoding, DecodingOptions, Hypothesis
from seqlm.lattice import LatticeDecoder as Decoder
from seqlm.lattice.options import Weights
from seqlm.lattice.search import Beam
from seqlm.lattice.words import WordRules
from seqlm.network import RecurrentState
from seqlm.text import Vocabulary

__all__ = ["LatticeDecoder", "RescoredLattice"]


@dataclass(eq=False)
class Token:
    """A path. Its history has the sentence's tags, ids for known words, and others as strings."""

    history: tuple[int | str, ...] = ()
    state: Any = None
    ac_logprob: float = 0.0
    lat_lm_logprob: float = 0.0
    nn_lm_logprob: float = 0.0
    recombination_hash: int | None = field(default=None, init=False)
    graph_logprob: Any = field(default=None, init=False)
    total_logprob: Any = field(default=None, init=False)

    @classmethod
    def copy(cls, token: "Token") -> "Token":
        """The copy shares the state, and has no hash or totals yet."""
        return replace(token)

    def recompute_hash(self, recombination_order: int | None) -> None:
        self.recombination_hash = hash(tuple(self.history[-(recombination_order or 0) :]))

    def recompute_total(
        self, nn_lm_weight: float, lm_scale: float, wi_penalty: float, linear: bool = False
    ) -> None:
        scores = self.nn_lm_logprob, self.lat_lm_logprob, len(self.history) - 1
        self.graph_logprob = Weights(nn_lm_weight, linear, lm_scale, wi_penalty).graph_logprob(
            *scores
        )
        self.total_logprob = self.ac_logprob + self.graph_logprob

    def history_words(self, vocabulary: Vocabulary) -> list[str]:
        return [
            word if isinstance(word, str) else vocabulary.id_to_word[word] for word in self.history
        ]


class LatticeDecoder:
    """Takes TheanoLM's dict of options, and a `Network` or any object with TheanoLM's variables."""

    Token = Token

    def __init__(
        self, network: Any, decoding_options: Mapping[str, Any], profile: bool = False
    ) -> None:
        # TheanoLM's decoder never read "prune_relative". It reads "prune_extra_limit".
        known = {field.name for field in fields(DecodingOptions)} - {"prune_relative"}
        pairs = *THEANOLM_DEFAULTS["decode"].items(), *decoding_options.items()
        given = {name: value for name, value in pairs if name in known and value is not None}
        self._options = DecodingOptions(**{"abs_min_beam": 0, "abs_min_max_tokens": 0, **given})
        self._beam, self._max_tokens_per_node = given.get("beam"), given.get("max_tokens_per_node")
        self._prune_extra_limit = decoding_options.get("prune_extra_limit")
        self._predictor, self._vocabulary = predictor_of(network, profile), network.vocabulary
        self._predictor.require_causal()

    def decode(self, lattice: Lattice) -> tuple[list[Any], Decoding]:
        """The final tokens, best first, and what `RescoredLattice` needs beside them."""
        beam, limit = self._limits(len(lattice.sorted_nodes()))
        options = replace(self._options, beam=beam, max_tokens_per_node=limit)
        decoding = Decoder(self._predictor, options).decode(lattice.to_seqlm())
        return [self._token(hypothesis) for hypothesis in decoding.best()], decoding

    def _limits(self, node_count: int) -> tuple[float | None, int | None]:
        """With "prune_extra_limit", a lattice of more nodes is pruned harder."""
        beam, limit = self._beam, self._max_tokens_per_node
        if self._prune_extra_limit is None:
            return beam, limit
        divisor = node_count // self._prune_extra_limit + 1
        return (
            beam and max(beam / divisor, self._options.abs_min_beam),
            limit and max(limit // divisor, int(self._options.abs_min_max_tokens), 1),
        )

    def _token(self, found: Hypothesis) -> Any:
        ids = self._vocabulary.word_to_id
        words = ("<s>", *found.words, "</s>")
        history = tuple(int(ids[word]) if word in ids else word for word in words)
        token = Token(history, None, found.ac_logprob, found.lat_lm_logprob, found.nn_lm_logprob)
        token.graph_logprob, token.total_logprob = found.graph_logprob, found.total_logprob
        token.recompute_hash(self._options.recombination_order)
        return token

    # The steps of TheanoLM's search, for code that moves tokens by itself. `decode` uses neither.

    def _append_word(
        self, tokens: Sequence[Any], target_word: int | str, oov_logprob: float | None = None
    ) -> None:
        options = replace(self._options, unk_penalty=oov_logprob, unk_from_lattice=False)
        rules = WordRules(self._predictor, options)
        words = Token((*(token.history[-1] for token in tokens), target_word))
        *last, rule = map(rules, words.history_words(self._vocabulary))
        state = RecurrentState.combine_sequences([token.state for token in tokens])
        rows, size = rules.stepper.start(len(tokens)), sum(state.sizes)
        rows[:, :size] = np.concatenate([rows[None, :, :0], *state.get()], 2)[0]
        rows = rules.stepper.advance(rows, [word.id for word in last])
        logprobs = rules.stepper.logprobs(rows, range(len(rows)), [rule.id] * len(rows))
        for token, row, logprob in zip(tokens, rows, logprobs, strict=True):
            token.history = (*token.history, target_word)
            parts = np.split(row[None, None], np.cumsum(state.sizes), 2)[:-1]
            token.state = RecurrentState(state.sizes, 1, parts)
            token.nn_lm_logprob += rule.score(logprob)

    def _prune(
        self, node: Node, sorted_nodes: list[Any], tokens: list[list[Any]], recomb_tokens: list[Any]
    ) -> None:
        kept: dict[int, Any] = {}
        for token in sorted(tokens[node.id], key=lambda token: -token.total_logprob):
            if (better := kept.setdefault(token.recombination_hash, token)) is not token:
                recomb_tokens.append((token, better.history, better.nn_lm_logprob))
        beam, limit = self._limits(len(sorted_nodes))
        best, *others = list(kept.values())[:limit]
        if beam is not None:
            scores = Beam(list(range(len(sorted_nodes))), [each.time for each in sorted_nodes])
            for position, each in enumerate(sorted_nodes):
                if each.best_logprob is not None:
                    scores.note(position, each.best_logprob)
            floor = scores.best(sorted_nodes.index(node)) - beam
            others = [token for token in others if token.total_logprob > floor]
        tokens[node.id] = [best, *others]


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
        self._fill(recomb_tokens.rescored(word_scores=THEANOLM_DEFAULTS["decode"]["word_scores"]))
        self.utterance_id = original_lattice.utterance_id
