"""The results, as a Markdown table."""

from typing import NamedTuple

HEADER = "| Work | Peer | Measured | Detail |\n| --- | --- | --- | --- |"


class Row(NamedTuple):
    """`ratio` is seqlm's speed over the peer's, or None if the peer is absent."""

    work: str
    peer: str
    ratio: float | None
    detail: str

    def __str__(self) -> str:
        ratio = "skipped" if self.ratio is None else f"{self.ratio:.2f}×"
        return f"| {self.work} | {self.peer} | {ratio} | {self.detail} |"


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"
