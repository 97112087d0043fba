"""Pictures, for the commands that draw them."""

from pathlib import Path
from typing import TYPE_CHECKING

from seqlm.core.atomic import StrPath, atomic_write
from seqlm.core.errors import ArgumentError, SeqlmError

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def new_figure(path: StrPath) -> "Figure":
    """An empty figure that can be saved under this name."""
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise SeqlmError("plotting needs matplotlib: pip install matplotlib") from None
    figure = Figure(layout="constrained")
    if _kind(path) not in (known := figure.canvas.get_supported_filetypes()):
        raise ArgumentError(f"{path}: the name must end in one of .{', .'.join(known)}")
    return figure


def save_figure(figure: "Figure", path: StrPath) -> None:
    with atomic_write(path) as file:
        figure.savefig(file, format=_kind(path), dpi=120)


def _kind(path: StrPath) -> str:
    return Path(path).suffix[1:].lower()
