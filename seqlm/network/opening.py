"""Choose between the kernels and the graph. Only the graph imports Aesara."""

from typing import TYPE_CHECKING, Any

from seqlm.core.atomic import StrPath
from seqlm.core.checks import choose
from seqlm.inference import PRECISIONS, Predictor

if TYPE_CHECKING:
    from seqlm.network.network import Network


def open_predictor(
    path: StrPath, *, exclude_unk: bool = False, precision: str | None = None, device: Any = None
) -> Predictor:
    """A stored model, by default in the precision that it was saved in."""
    from seqlm.network.network import Network

    if precision is not None:
        choose("precision", precision, dict.fromkeys(PRECISIONS))
    return as_predictor(Network.from_file(path, None, exclude_unk, device, dtype=precision))


def as_predictor(
    model: "Network | Predictor", *, dropout: bool = False, profile: bool = False
) -> Predictor:
    """A predictor as it is, or a network's. `dropout` and `profile` need the graph."""
    if isinstance(model, Predictor) and not (dropout or profile):
        return model
    from seqlm.network.stepper import GraphPredictor

    return GraphPredictor(network_of(model), model.exclude_unk, dropout=dropout, profile=profile)


def network_of(model: "Network | Predictor") -> "Network":
    """The network whose weights a predictor scores with."""
    return getattr(model, "network", model)
