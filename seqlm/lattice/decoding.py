"""What a search found: the best paths, and the lattice that they make."""

from itertools import chain
from typing import Any

import numpy as np

from seqlm.core.checks import check_integer
from seqlm.core.errors import ArgumentError
from seqlm.lattice.graph import Lattice, Link
from seqlm.lattice.options import Weights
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
    ) -> None:
        self.lattice = lattice
        self._links, self._weights, self._final = links, weights, final
        self._labels, self._recombined = labels, recombined

    def best(self, n: int | None = None) -> list[Hypothesis]:
        """The `n` best of the paths that were not pruned or recombined, or all of them."""
        count = self._final.size if n is None else min(check_integer("n", n), self._final.size)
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
        return vars(self) | {"_final": final, "_recombined": recombined, "traces": traces}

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
