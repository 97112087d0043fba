"""`seqlm plot`."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from seqlm.commands.overwriting import check_apart
from seqlm.core.atomic import atomic_write
from seqlm.core.errors import ArgumentError, IncompatibleStateError, SeqlmError
from seqlm.core.state import open_state
from seqlm.training import History
from seqlm.training.history import Position, Record

# For each panel's title: its x values, its y values, and the scale of the latter.
Curves = dict[str, tuple[Any, Any, str]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model_path", metavar="MODEL-FILE", help="a model that has been trained")
    parser.add_argument(
        "--output-file",
        "-o",
        metavar="FILE",
        help="the picture, such as a .png, .svg or .pdf (default: MODEL-FILE with .png)",
    )


def run(arguments: argparse.Namespace) -> None:
    output = Path(arguments.output_file or Path(arguments.model_path).with_suffix(".png"))
    with open_state(arguments.model_path) as state:
        x_label, curves = _curves(state)
    if not curves:
        raise IncompatibleStateError(f"{arguments.model_path} has no history of training")
    figure = _figure(Path(arguments.model_path).name, x_label, curves)
    kind, known = output.suffix[1:].lower(), figure.canvas.get_supported_filetypes()
    if kind not in known:
        raise ArgumentError(f"{output}: the name must end in one of .{', .'.join(known)}")
    check_apart("--output-file", output, [arguments.model_path])  # the default, too
    with atomic_write(output) as file:
        figure.savefig(file, format=kind, dpi=120)
    print(output)


def _curves(state: Any) -> tuple[str, Curves]:
    if Record.from_state(state) is None:  # TheanoLM keeps the perplexities alone
        costs = (Position.from_state(state) or Position()).costs
        curve = np.arange(len(costs)) + 1, costs, "log"
        return "validation", {"Validation perplexity": curve} if costs else {}
    history = History.from_state(state)
    rows, validations = history.training, history.validation
    curves = {
        "Training loss": (rows["update"], rows["loss"], "linear"),
        "Validation perplexity": (validations["update"], validations["cost"], "log"),
        "Learning rate": (rows["update"], rows["learning_rate"], "linear"),
        "Gradient norm": (rows["update"], rows["gradient_norm"], "linear"),
        "Tokens a second": (rows["update"], rows["count"] / rows["seconds"], "linear"),
    }
    return "update", {title: curve for title, curve in curves.items() if len(curve[0])}


def _figure(title: str, x_label: str, curves: Curves) -> Any:
    try:
        from matplotlib.figure import Figure
        from matplotlib.ticker import LogFormatter
    except ImportError:
        raise SeqlmError("plotting needs matplotlib: pip install matplotlib") from None
    figure = Figure(figsize=(7, 1 + 1.8 * len(curves)), layout="constrained")
    figure.suptitle(title, parse_math=False)
    panels = figure.subplots(len(curves), sharex=True, squeeze=False)[:, 0]
    for panel, (name, (x, y, scale)) in zip(panels, curves.items(), strict=True):
        panel.plot(x, y, marker="." if len(x) < 60 else None, linewidth=1)
        panel.set_title(name, loc="left", fontsize="medium")
        panel.set_yscale(scale)
        if scale == "log":  # plain numbers, not powers of ten
            panel.yaxis.set_major_formatter(LogFormatter())
            panel.yaxis.set_minor_formatter(LogFormatter(minor_thresholds=(2, 0.5)))
        panel.grid(alpha=0.3, which="both")
    panels[-1].set_xlabel(x_label)
    return figure
