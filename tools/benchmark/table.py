"""The results, as a Markdown table and as a plot."""

from collections.abc import Sequence
from typing import NamedTuple

HEADER = "| Work | Peer | Goal | Measured | Detail |\n| --- | --- | --- | --- | --- |"


class Row(NamedTuple):
    """`ratio` is seqlm's speed over the peer's, or None if the peer is absent."""

    work: str
    peer: str
    goal: float | None
    ratio: float | None
    detail: str

    def __str__(self) -> str:
        goal = "" if self.goal is None else f"{self.goal:g}×"
        ratio = "skipped" if self.ratio is None else f"{self.ratio:.2f}×"
        return f"| {self.work} | {self.peer} | {goal} | {ratio} | {self.detail} |"


def plot(rows: Sequence[Row], path: str) -> None:
    """A bar for each ratio that has a goal, with a mark at the goal."""
    from matplotlib.figure import Figure

    rows = [row for row in reversed(rows) if row.goal and row.ratio]
    labels = [f"{row.work}\nbeside {row.peer}".replace("`", "") for row in rows]
    figure = Figure(figsize=(8, 1 + 0.5 * len(rows)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(labels, [row.ratio for row in rows], color="#8fb8de")
    axes.bar_label(bars, fmt="%.2f×", padding=6)
    axes.scatter([row.goal for row in rows], labels, marker="|", s=400, c="black", label="goal")
    axes.set(xlabel="seqlm's speed over the peer's", xmargin=0.12)
    axes.legend(loc="upper right")
    figure.savefig(path, dpi=90)
