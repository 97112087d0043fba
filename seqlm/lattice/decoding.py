"""What a search found: the best paths, and the lattice that they make."""

from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np

from seqlm.core.checks import check_integer
from seqlm.core.errors import ArgumentError
from seqlm.lattice.graph import Lattice, Link
from seqlm.lattice.options import DecodingOptions, Weights
from seqlm.lattice.rescoring import Paths, with_path_scores, with_word_scores
from seqlm.lattice.tokens import Tokens, Trace, flattened, nested, unseen_steps
from seqlm.lattice.transcripts import Hypothesis


class Decoding:
    """The result of decoding `lattice`. A `LatticeDecoder` makes it, and it can be pickled."""

    def __init__(
        self,
        lattice: Lattice,
        links: list[Link],
        labels: list[str | None],
        weights: Weights,
        final: Tokens,
        recombined: list[tuple[Trace, Trace]] | None,
        crowded_under: DecodingOptions | None,  # if a node had more than their `default_tokens`
    ) -> None:
        self.lattice = lattice
        self._links, self._weights, self._final = links, weights, final
        self._labels, self._recombined = labels, recombined
        self._crowded_under = crowded_under
        self._search_again: Callable[[Lattice, DecodingOptions], Decoding] | None = None

    def best(self, n: int | None = None) -> list[Hypothesis]:
        """The `n` best paths, or else all that were not pruned or recombined.

        If the default pruning left no room for so many, the lattice is searched again.
        """
        count = self._final.size if n is None else min(check_integer("n", n), self._final.size)
        if n and (used := self._crowded_under) and (wider := used.for_n_best(n)) is not used:
            if self._search_again is None:
                raise ArgumentError(
                    f"the search kept too few paths for the {n} best, and a copy has no model to "
                    f"search again with; decode with default_tokens={wider.default_tokens}"
                )
            return self._search_again(self.lattice, wider).best(n)
        return [self._hypothesis(row) for row in range(count)]

    def rescored(self, *, word_scores: bool = True) -> Lattice:
        """A lattice of the paths that were not pruned, with its interpolated score on each link.

        Without `word_scores` it is TheanoLM's: the words keep their old LM scores, and a path's
        last link adds the network's score of the whole path.
        """
        paths = paths_of(self)
        if word_scores:
            return with_word_scores(paths, self._labels, self._weights)
        return with_path_scores(paths)

    def __getstate__(self) -> dict[str, object]:
        traces = flattened(chain(self._final.trace, *self._recombined or ()))
        final, recombined = self._final._replace(trace=np.empty(0)), self._recombined and []
        flat = {"_final": final, "_recombined": recombined, "traces": traces}
        return vars(self) | flat | {"_search_again": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        traces, count = nested(*state.pop("traces")), state["_final"].size
        vars(self).update(state)
        self._final = self._final._replace(trace=np.fromiter(traces, object, count))
        if self._recombined is not None:
            self._recombined = list(zip(traces[count::2], traces[count + 1 :: 2], strict=True))

    def _hypothesis(self, row: int) -> Hypothesis:
        final = self._final
        labels = (self._links[step[1]].word for step in unseen_steps(final.trace[row])[:-1])
        network, lattice = float(final.network_lm[row]), float(final.lattice_lm[row])
        graph = self._weights.graph_logprob(network, lattice, final.length[row])
        words = tuple(filter(None, labels))
        return Hypothesis(words, float(final.acoustic[row]), lattice, network, float(graph))


def paths_of(decoding: Decoding) -> Paths:
    if decoding._recombined is None:
        raise ArgumentError("a rescored lattice needs the option keep_recombined")
    final = list(decoding._final.trace)
    return Paths(decoding.lattice, decoding._links, final, decoding._recombined)
