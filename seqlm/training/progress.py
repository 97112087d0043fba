"""A progress bar on a terminal, and plain lines in the log."""

import logging
import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from tqdm import tqdm

from seqlm.training.history import Outcome, Position

log = logging.getLogger(__name__)

_LONGEST_SILENCE = 60.0  # seconds, where there is no bar
_MEMORY = 0.98  # of the running means, at each update
_PACE_MEMORY = 0.999
_FIRST_LINE = 5  # after so many updates the pace is roughly known


def perplexity(loss: float) -> float:
    return math.exp(loss) if loss < 700 else math.inf


def as_perplexity(loss: float) -> str:
    return f"perplexity {perplexity(loss):.5g}"


def as_loss(loss: float) -> str:
    return f"loss {loss:.4g}"


class Pace:
    """How long an update and a validation take."""

    def __init__(self) -> None:
        self.update_seconds = self.validation_seconds = 0.0
        self._weight = -1.0

    def add_update(self, seconds: float) -> None:
        """The first holds only until the second, as it touches new memory."""
        self._weight = self._weight * _PACE_MEMORY + 1
        self.update_seconds += (seconds - self.update_seconds) / max(self._weight, 1)


class Left(NamedTuple):
    """The time until the last epoch is done. Validation `may_stop` the run before that."""

    seconds: float
    may_stop: bool

    def __str__(self) -> str:
        if not math.isfinite(self.seconds):
            return "no last epoch"
        return f"{'at most ' * self.may_stop}{tqdm.format_interval(self.seconds)} left in all"


class Progress:
    """Logs one of the first updates and every `interval`th, and none if that is below 1.

    `describe` words a loss. With `bar`, a terminal shows a bar too.
    """

    def __init__(
        self,
        interval: int,
        describe: Callable[[float], str] = as_loss,
        bar: bool = False,
    ) -> None:
        self._interval, self._describe = interval, describe
        self._wants_bar = bar and interval >= 1 and sys.stderr.isatty()
        self._bar: tqdm | None = None
        self._updates, self._last_line = 0, -math.inf
        self._loss = self._count = self._seconds = 0.0

    def step(
        self,
        position: Position,
        length: int,
        outcome: Outcome,
        rate: float,
        seconds: float,
        left: Left,
    ) -> None:
        """Note an update of an epoch that has about `length` of them."""
        self._updates += 1
        if math.isfinite(outcome.loss):
            self._loss = self._loss * _MEMORY + outcome.loss * outcome.count
            self._count = self._count * _MEMORY + outcome.count
            self._seconds = self._seconds * _MEMORY + seconds
        if self._wants_bar:
            self._draw(position, length, left)
        overdue = not self._wants_bar and time.monotonic() - self._last_line > _LONGEST_SILENCE
        overdue &= self._updates >= min(_FIRST_LINE, length)
        if self._interval >= 1 and (overdue or self._updates % self._interval == 0):
            self._last_line = time.monotonic()
            self.say(
                f"Epoch {position.epoch}, update {position.update} of {length}: {self._figures()}, "
                f"learning rate {rate:.3g}, {left}"
            )

    def say(self, message: str) -> None:
        """Log a line, without tearing the bar."""
        if self._bar is not None:
            self._bar.clear()
        log.info("%s", message)

    def close(self) -> None:
        """Take the bar away. The next update draws a new one."""
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def _draw(self, position: Position, length: int, left: Left) -> None:
        figures = f"{self._figures()}, {left}"
        if self._bar is None:
            self._bar = tqdm(
                desc=f"Epoch {position.epoch}",
                total=length,
                initial=min(position.update, length) - 1,
                postfix=figures,
                leave=False,
                dynamic_ncols=True,
                bar_format="{desc} {percentage:3.0f}%|{bar}|{postfix}",
            )
        self._bar.set_postfix_str(figures, refresh=False)
        self._bar.update(position.update <= length)

    def _figures(self) -> str:
        loss = self._loss / self._count if self._count else math.nan
        return f"{self._describe(loss)}, {self._count / (self._seconds or 1):,.0f} tokens/s"


@contextmanager
def reading_progress(what: str) -> Iterator[Callable[[int, int | None], None]]:
    """Give a callback for the bytes that have been read of `what`, and their total if known."""
    has_bar = log.isEnabledFor(logging.INFO) and sys.stderr.isatty()
    started, next_line = time.monotonic(), 1.0

    def report(done: int, total: int | None) -> None:
        nonlocal next_line
        bar.total = total
        bar.update(done - bar.n)
        if not has_bar and (elapsed := time.monotonic() - started) > next_line:
            next_line = elapsed + min(elapsed, _LONGEST_SILENCE)
            share = f" of {total / 1e6:,.0f}" if total else ""
            log.info("Read %s MB of %s.", f"{done / 1e6:,.0f}{share}", what)

    with tqdm(desc="Reading", unit="B", unit_scale=True, leave=False, disable=not has_bar) as bar:
        yield report
