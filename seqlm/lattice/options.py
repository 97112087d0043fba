"""How the scores of a path are combined, and how the search is pruned."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from seqlm.core.checks import check_integer, check_number
from seqlm.core.errors import ArgumentError
from seqlm.core.messages import flag

Scores: TypeAlias = float | np.ndarray
"""The score of one path, or those of many."""

_PRUNING = ("max_tokens_per_node", "beam", "recombination_order", "prune_relative")
_TOKENS_PER_HYPOTHESIS = 4


@dataclass(frozen=True, kw_only=True)
class DecodingOptions:
    """The flags of `seqlm decode`, with every score as a natural logarithm.

    A path's total is its acoustic score, plus `lm_scale` times the two LMs' interpolated score,
    plus `wi_penalty` for each word and for the end. A token is one partial path.

    Args:
        nnlm_weight: The model's share of the LM score. The recognizer's LM has the rest.
        lm_scale: By default the lattice's own. Without either, decoding and reranking stop.
        wi_penalty: By default the lattice's own, or else 0.
        unk_penalty: The score of an unknown word, in place of its share of `<unk>`.
        share_unk: An unknown word gets a rare word's share of the probability of `<unk>`, not all.
        use_shortlist: Words outside the shortlist share the probability of `<unk>` by frequency.
        unk_from_lattice: An unknown word keeps its link's LM score. This outranks `unk_penalty`.
        linear_interpolation: Mix the probabilities of the whole path, not their logarithms.
        exact: Prune nothing, and stop if a lattice has more than `max_live_tokens` at once.
        max_tokens_per_node: Keep only so many of a node's best tokens, and not `default_tokens`.
        beam: Drop tokens that are this far below the best at their time or later.
        recombination_order: Of a node's tokens that end in so many same words, keep the best.
        prune_relative: Tighten both limits in proportion at a node that more tokens reach.
        abs_min_max_tokens, abs_min_beam: Where that tightening stops.
        max_live_tokens: Prune, and warn, when a lattice has more tokens at once.
        keep_recombined: Only rescored lattices need this, and it takes memory.
        drop_fillers: Labels such as `<sil>`, `[NOISE]`, `++UH++` and `!SIL` are no words. This,
            the marks and the case are None by default: only where the model lacks the label.
        fillers: More labels that are no words.
        drop_pronunciation_marks: Read `word(2)` as `word`.
        fold_case: Look an unknown word up in other cases. If true, the error rate ignores all case.
        default_tokens: A node keeps so many of its best tokens, and as many more that differ in
            their last words. It grows with the number of hypotheses asked for. 0 keeps all.
        default_lm_scale: For input that has no scale of its own.
        allow_unknown: Go on where the model knows hardly any of the words.
        strict: Refuse to mix with LM scores that are absent, and a positive `unk_penalty`. Take a
            lattice's LM scale of 0 for none.
    """

    nnlm_weight: float = 1.0
    lm_scale: float | None = None
    wi_penalty: float | None = None
    unk_penalty: float | None = None
    share_unk: bool = True
    use_shortlist: bool = True
    unk_from_lattice: bool = False
    linear_interpolation: bool = False
    exact: bool = False
    max_tokens_per_node: int | None = None
    beam: float | None = None
    recombination_order: int | None = None
    prune_relative: int | None = None
    abs_min_max_tokens: int = 30
    abs_min_beam: float = 150.0
    max_live_tokens: int | None = None
    keep_recombined: bool = True
    drop_fillers: bool | None = None
    fillers: Collection[str] = ()
    drop_pronunciation_marks: bool | None = None
    fold_case: bool | None = None
    default_tokens: int = 32
    default_lm_scale: float | None = None
    allow_unknown: bool = False
    strict: bool = True

    def __post_init__(self) -> None:
        bounds = (0, 1) if self.linear_interpolation else ()
        check_number("nnlm_weight", self.nnlm_weight, *bounds)
        check_number("abs_min_beam", self.abs_min_beam, 0)
        check_number("abs_min_max_tokens", self.abs_min_max_tokens, 0)
        for name in ("lm_scale", "default_lm_scale", "wi_penalty"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name))
        for name in ("max_tokens_per_node", "prune_relative", "max_live_tokens"):
            if getattr(self, name) is not None:
                check_integer(name, getattr(self, name))
        if self.recombination_order is not None:
            check_integer("recombination_order", self.recombination_order, 0)
        if self.unk_penalty not in (None, -math.inf):
            check_number("unk_penalty", self.unk_penalty)
        if self.strict and (self.unk_penalty or 0) > 0:
            raise ArgumentError(
                f"unk_penalty is a log-probability, so it must be at most 0, not {self.unk_penalty}"
            )
        check_integer("default_tokens", self.default_tokens, 0)
        for name in _PRUNING:
            if self.exact and getattr(self, name) is not None:
                raise ArgumentError(f"give --exact or {flag(name)}, not both")
        if self.beam is not None and not self.beam >= 0:
            raise ArgumentError(f"beam must be at least 0, not {self.beam!r}")
        if isinstance(self.fillers, str):
            raise ArgumentError(f"fillers must be a list of labels, not {self.fillers!r}")

    @property
    def prunes_by_default(self) -> bool:
        """Whether `default_tokens` applies."""
        return bool(self.default_tokens) and self.max_tokens_per_node is None and not self.exact

    def for_n_best(self, n: int) -> "DecodingOptions":
        """These options, with a default pruning that leaves room for the `n` best paths."""
        tokens = _TOKENS_PER_HYPOTHESIS * n
        if n == 1 or not self.prunes_by_default or tokens <= self.default_tokens:
            return self
        return replace(self, default_tokens=tokens)


@dataclass(frozen=True)
class Weights:
    """The weights that one lattice or list is scored with."""

    nnlm_weight: float
    linear: bool
    lm_scale: float
    wi_penalty: float

    @classmethod
    def of(
        cls,
        options: DecodingOptions,
        source: str,
        lm_scale: float | None = None,
        wi_penalty: float | None = None,
    ) -> "Weights":
        """The options' weights, with those of `source` for the ones that they leave open."""
        if options.strict and lm_scale == 0:  # from a pass without an LM; it would mute the model
            lm_scale = None
        scales = options.lm_scale, lm_scale, options.default_lm_scale
        if (scale := next((scale for scale in scales if scale is not None), None)) is None:
            raise ArgumentError(
                f"no LM scale is given by {source}, and the right one depends on the recognizer; "
                "give --lm-scale, which `seqlm tune` finds"
            )
        penalty = next(each for each in (options.wi_penalty, wi_penalty, 0) if each is not None)
        return cls(options.nnlm_weight, options.linear_interpolation, scale, penalty)

    def interpolate(self, network: Scores, lattice: Scores) -> Scores:
        """Mix two scores of a whole path. A weight of zero hides even an infinite score."""
        weight = self.nnlm_weight
        if weight in (0, 1):
            return network if weight else lattice
        if self.linear:
            return np.logaddexp(math.log(weight) + network, math.log1p(-weight) + lattice)
        return weight * network + (1 - weight) * lattice

    def graph_logprob(self, network: Scores, lattice: Scores, length: int | np.ndarray) -> Scores:
        """All of a path's score but the acoustic part. `length` counts `</s>` but not `<s>`."""
        scaled = self.lm_scale * self.interpolate(network, lattice) if self.lm_scale else 0.0
        return scaled + self.wi_penalty * length
