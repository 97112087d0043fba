"""Choose between the kernels and the graph. Only the graph imports Aesara."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from seqlm.core import contexts
from seqlm.core.checks import choose
from seqlm.core.errors import ArgumentError
from seqlm.core.store import State, Store
from seqlm.inference import PRECISIONS, Predictor
from seqlm.inference.predictor import KernelPredictor
from seqlm.model import groups
from seqlm.model.architecture import Architecture
from seqlm.model.file import Model

if TYPE_CHECKING:
    from seqlm.engine.devices import Device
    from seqlm.network.network import Network


def open_predictor(
    state: State, exclude_unk: bool = False, precision: str | None = None, device: "Device" = None
) -> Predictor:
    """The model in an open file, by default in the precision that it was saved in."""
    dtype = None if precision is None else choose("precision", precision, PRECISIONS)
    int8 = precision == "int8"
    if int8 and device not in (None, contexts.CPU):
        raise ArgumentError(f"int8 scoring runs only on the CPU, not on {device!r}")
    if int8 or _stays_on_the_cpu(Architecture.from_state(state), device):
        return _StoredPredictor(Store.of(state), dtype, exclude_unk, int8)
    from seqlm.network.network import Network

    return as_predictor(Network.from_state(state, None, exclude_unk, device, dtype=dtype))


def as_predictor(
    model: "Network | Predictor", *, dropout: bool = False, profile: bool = False
) -> Predictor:
    """A predictor as it is, or a network's. `dropout` and `profile` need the graph."""
    if isinstance(model, Predictor) and not (dropout or profile):
        return model
    if isinstance(model, KernelPredictor) and model.weights.int8:
        raise ArgumentError("int8 scoring can neither sample dropout masks nor be profiled")
    from seqlm.network.stepper import GraphPredictor

    return GraphPredictor(network_of(model), model.exclude_unk, dropout=dropout, profile=profile)


def network_of(model: object) -> "Network":
    """The network whose weights a predictor scores with, or in int8 the one that they came from."""
    return cast("Network", getattr(model, "network", model))


def _stays_on_the_cpu(architecture: Architecture, device: "Device") -> bool:
    named = [name for layer in architecture.layers for name in layer["devices"]]
    named.append(device or contexts.configured_default() or contexts.CPU)
    known = contexts.contexts()
    return all(isinstance(name, str) and known.get(name, name) == contexts.CPU for name in named)


class _StoredPredictor(KernelPredictor):
    """Hands over to the graph once someone has the `network`, and so may change its weights."""

    _graph: Predictor | None = None

    def __init__(self, store: Store, dtype: str | None, exclude_unk: bool, int8: bool) -> None:
        super().__init__(Model.read(store, dtype), exclude_unk=exclude_unk, int8=int8)
        self._path = Path(store.name).absolute()
        self._random = dict(store.attributes.get(groups.RANDOM, {}))

    @cached_property
    def network(self) -> "Network":
        from seqlm.network.network import Network

        if self.weights.int8:
            return Network.from_file(self._path, None, self.exclude_unk, contexts.CPU)
        store = Store(str(self._path))  # the file itself may have been replaced by now
        self.weights.unpacked().write(store)
        if self._random:
            store.annotate(groups.RANDOM, self._random)
        network = Network.from_state(store, None, self.exclude_unk, contexts.CPU)
        self._graph = as_predictor(network)
        return network

    def _run(
        self, states: np.ndarray, word_ids: np.ndarray, mask: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return (self._graph._run if self._graph else super()._run)(states, word_ids, mask)

    def _normalizers(self, features: np.ndarray) -> np.ndarray:
        return (self._graph._normalizers if self._graph else super()._normalizers)(features)

    def _score(
        self, features: np.ndarray, normalizers: np.ndarray, rows: np.ndarray, class_ids: np.ndarray
    ) -> np.ndarray:
        score = self._graph._score if self._graph else super()._score
        return score(features, normalizers, rows, class_ids)

    def _distribution(self, features: np.ndarray) -> np.ndarray:
        return (self._graph._distribution if self._graph else super()._distribution)(features)
