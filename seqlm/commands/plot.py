"""`seqlm plot`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

import h5py
import numpy as np

from seqlm.commands.outputs import check_apart, new_figure, save_figure
from seqlm.core.errors import IncompatibleStateError
from seqlm.core.state import open_state
from seqlm.training import History
from seqlm.training.history import Position, Record

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# For each panel's title: its x values, its y values, and the scale of the latter.
Curves = dict[str, tuple[np.ndarray, np.ndarray, str]]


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
    figure = new_figure(output)
    check_apart("--output-file", output, [arguments.model_path])  # the default, too
    _draw(figure, Path(arguments.model_path).name, x_label, curves)
    save_figure(figure, output)
    print(output)


def _curves(state: h5py.File) -> tuple[str, Curves]:
    if Record.from_state(state) is None:  # TheanoLM keeps the perplexities alone
        costs = (Position.from_state(state) or Position()).costs
        curve = np.arange(len(costs)) + 1, np.array(costs), "log"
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


def _draw(figure: "Figure", title: str, x_label: str, curves: Curves) -> None:
    from matplotlib.ticker import LogFormatter

    figure.set_size_inches(7, 1 + 1.8 * len(curves))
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
