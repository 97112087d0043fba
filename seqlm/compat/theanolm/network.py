"""`theanolm.network`."""

from typing import Any

import aesara

from seqlm import network
from seqlm.compat.theanolm.seeds import next_seed
from seqlm.core.differences import THEANOLM_DEFAULTS
from seqlm.network import RecurrentState

__all__ = ["Architecture", "Network", "RecurrentState"]


class Architecture(network.Architecture):
    """Reads a description as TheanoLM does."""

    _DEFAULT_FORMAT = THEANOLM_DEFAULTS["train"]["architecture_format"]


class Network(network.Network):
    """seqlm's network, in the precision of `theano.config.floatX` as TheanoLM's was."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **{"seed": next_seed(), **kwargs, "dtype": aesara.config.floatX})
        self.vocabulary.normalize_unicode = THEANOLM_DEFAULTS["score"]["normalize_unicode"]

    @property
    def features(self) -> Any:
        """The output layer's inputs, in the graph of the named inputs."""
        return self._graph[0]
