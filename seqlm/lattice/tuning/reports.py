"""A tuning's result as flags, as text and as a picture."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from seqlm.core.messages import flag
from seqlm.lattice.tuning import Tuning

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class _Table(NamedTuple):
    """The rates in percent for two weights, with the other two at their best."""

    names: list[str]
    labels: list[list[str]]
    rates: np.ndarray
    best: list[int]


def flags(tuning: Tuning) -> str:
    values = {name: getattr(tuning.options, name) for name in tuning.axes}
    # argparse takes -inf for a flag, unless it follows an equals sign.
    pairs = ((flag(name), label(value)) for name, value in values.items() if value is not None)
    return " ".join(f"{name}{'=' if value[-1].isalpha() else ' '}{value}" for name, value in pairs)


def lines(tuning: Tuning) -> Iterator[str]:
    for (down, across), (rows, columns), rates, best in _tables(tuning):
        yield f"%WER by {down} (down) and {across} (across), with the others at their best"
        yield "".join(f"{heading:>7} " for heading in ["", *columns]).rstrip()
        for row, heading in enumerate(rows):
            marks = ("*" if [row, column] == best else " " for column in range(len(columns)))
            cells = (f"{rate:7.2f}{mark}" for rate, mark in zip(rates[row], marks, strict=True))
            yield f"{heading:>7} {''.join(cells)}".rstrip()
        yield ""
    gain = tuning.baseline - tuning.errors.rate
    yield f"first pass      {tuning.first_pass.rate:7.2%}"
    yield f"tuned, no model {tuning.baseline:7.2%}"
    yield f"tuned           {tuning.errors.rate:7.2%}  {_confidence(tuning.interval)}"
    yield f"model's gain    {gain:7.2%}  {_confidence(tuning.gain_interval)}"
    yield f"oracle          {tuning.oracle:7.2%}"
    yield str(tuning.errors)


def draw(tuning: Tuning, figure: "Figure") -> None:
    tables = list(_tables(tuning))
    figure.set_size_inches(5.5 * len(tables), 5)
    figure.suptitle(f"Word error rate in percent. The best is {100 * tuning.errors.rate:.2f}.")
    for panel, table in zip(figure.subplots(1, len(tables), squeeze=False)[0], tables, strict=True):
        (down, across), (rows, columns), rates, best = table
        # Hopeless settings must not take up the colours.
        image = panel.imshow(rates, "viridis_r", aspect="auto", vmax=np.quantile(rates, 0.75))
        panel.set(xlabel=across, ylabel=down)
        panel.set_xticks(range(len(columns)), columns)
        panel.set_yticks(range(len(rows)), rows)
        panel.plot(*best[::-1], "r*", markersize=14)
        figure.colorbar(image, extend="max")


def _tables(tuning: Tuning) -> Iterator[_Table]:
    axes = list(tuning.axes.items())
    best = [values.index(getattr(tuning.options, name)) for name, values in axes]
    order = sorted(range(len(axes)), key=lambda axis: len(axes[axis][1]) == 1)
    for pair in (sorted(order[:2]), sorted(order[2:])):
        chosen = tuple(slice(None) if axis in pair else at for axis, at in enumerate(best))
        if tuning.rates[chosen].size > 1 or order[0] in pair:
            names = [flag(axes[axis][0]) for axis in pair]
            labels = [list(map(label, axes[axis][1])) for axis in pair]
            yield _Table(names, labels, 100 * tuning.rates[chosen], [best[axis] for axis in pair])


def label(value: float | None) -> str:
    return "none" if value is None else np.format_float_positional(value, trim="-")


def _confidence(interval: tuple[float, float]) -> str:
    return f"(95% bootstrap interval: {interval[0]:.2%} to {interval[1]:.2%})"
