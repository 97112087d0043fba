"""How the scores of a path are combined, and how the search is pruned."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from seqlm.core.checks import check_integer, check_number
from seqlm.core.errors import ArgumentError

DEFAULT_LIVE_TOKENS = 100_000


@dataclass(frozen=True, kw_only=True)
class DecodingOptions:
    """The flags of `seqlm decode`, with every score as a natural logarithm.

    `lm_scale` and `wi_penalty` default to the lattice's own. Only rescored lattices need
    `keep_recombined`.
    """

    nnlm_weight: float = 1.0
    lm_scale: float | None = None
    wi_penalty: float | None = None
    unk_penalty: float | None = None
    use_shortlist: bool = False
    unk_from_lattice: bool = False
    linear_interpolation: bool = False
    max_tokens_per_node: int | None = None
    beam: float | None = None
    recombination_order: int | None = None
    prune_relative: int | None = None
    abs_min_max_tokens: int = 30
    abs_min_beam: float = 150.0
    max_live_tokens: int | None = None
    keep_recombined: bool = True

    def __post_init__(self) -> None:
        bounds = (0, 1) if self.linear_interpolation else ()
        check_number("nnlm_weight", self.nnlm_weight, *bounds)
        check_number("abs_min_beam", self.abs_min_beam, 0)
        check_number("abs_min_max_tokens", self.abs_min_max_tokens, 0)
        for name in ("lm_scale", "wi_penalty"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name))
        for name in ("max_tokens_per_node", "prune_relative", "max_live_tokens"):
            if getattr(self, name) is not None:
                check_integer(name, getattr(self, name))
        if self.recombination_order is not None:
            check_integer("recombination_order", self.recombination_order, 0)
        if self.unk_penalty not in (None, -math.inf):
            check_number("unk_penalty", self.unk_penalty)
        if self.beam is not None and not self.beam >= 0:
            raise ArgumentError(f"beam must be at least 0, not {self.beam!r}")


@dataclass(frozen=True)
class Weights:
    """The weights that one lattice or list is scored with. Scores may be arrays or numbers."""

    nnlm_weight: float
    linear: bool
    lm_scale: float
    wi_penalty: float

    @classmethod
    def of(
        cls,
        options: DecodingOptions,
        lm_scale: float | None = None,
        wi_penalty: float | None = None,
    ) -> "Weights":
        """The options' weights, with those given here for the ones that they leave open."""
        return cls(
            options.nnlm_weight,
            options.linear_interpolation,
            next(scale for scale in (options.lm_scale, lm_scale, 1.0) if scale is not None),
            next(penalty for penalty in (options.wi_penalty, wi_penalty, 0) if penalty is not None),
        )

    def interpolate(self, network: Any, lattice: Any) -> Any:
        """Mix two scores of a whole path. A weight of zero hides even an infinite score."""
        weight = self.nnlm_weight
        if weight in (0, 1):
            return network if weight else lattice
        if self.linear:
            return np.logaddexp(math.log(weight) + network, math.log1p(-weight) + lattice)
        return weight * network + (1 - weight) * lattice

    def graph_logprob(self, network: Any, lattice: Any, length: Any) -> Any:
        """All of a path's score but the acoustic part. `length` counts `</s>` but not `<s>`."""
        scaled = self.lm_scale * self.interpolate(network, lattice) if self.lm_scale else 0.0
        return scaled + self.wi_penalty * length


def node_limits(options: DecodingOptions, arrivals: int) -> tuple[float | None, int | None]:
    """The beam and the token limit of a node that `arrivals` tokens have reached."""
    beam, limit, relative = options.beam, options.max_tokens_per_node, options.prune_relative
    if relative is not None and arrivals > relative:
        if beam is not None:
            beam = min(beam, max(beam * relative / arrivals, options.abs_min_beam))
        if limit is not None:
            limit = min(
                limit, max(limit * relative // arrivals, int(options.abs_min_max_tokens), 1)
            )
    return beam, limit
