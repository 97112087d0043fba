"""A progress bar on a terminal, and plain lines in the log."""

import logging
import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from seqlm.training.history import Outcome, Position

log = logging.getLogger(__name__)

_LONGEST_SILENCE = 60.0  # seconds, where there is no bar
_MEMORY = 0.98  # of the running means, at each update


def perplexity(loss: float) -> float:
    return math.exp(loss) if loss < 700 else math.inf


def as_perplexity(loss: float) -> str:
    return f"perplexity {perplexity(loss):.5g}"


def as_loss(loss: float) -> str:
    return f"loss {loss:.4g}"


class Progress:
    """Logs the first and every `interval`th update, and none if that is below 1.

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
        self._loss = self._count = self._seconds = self._weight = 0.0

    def step(
        self, position: Position, length: int, outcome: Outcome, rate: float, seconds: float
    ) -> None:
        """Note an update of an epoch that has about `length` of them."""
        self._updates += 1
        if math.isfinite(outcome.loss):
            self._loss = self._loss * _MEMORY + outcome.loss * outcome.count
            self._count = self._count * _MEMORY + outcome.count
            self._seconds = self._seconds * _MEMORY + seconds
            self._weight = self._weight * _MEMORY + 1
        if self._wants_bar:
            self._draw(position, length)
        overdue = not self._wants_bar and time.monotonic() - self._last_line > _LONGEST_SILENCE
        if self._interval >= 1 and (overdue or self._updates % self._interval == 0):
            self._last_line = time.monotonic()
            left = max(length - position.update, 0) * self._seconds / (self._weight or 1)
            self.say(
                f"Epoch {position.epoch}, update {position.update} of {length}: {self._figures()}, "
                f"learning rate {rate:.3g}, {tqdm.format_interval(left)} left in the epoch"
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

    def _draw(self, position: Position, length: int) -> None:
        if self._bar is None:
            self._bar = tqdm(
                desc=f"Epoch {position.epoch}",
                total=length,
                initial=min(position.update, length) - 1,
                postfix=self._figures(),
                leave=False,
                dynamic_ncols=True,
                bar_format="{desc} {percentage:3.0f}%|{bar}| {remaining} left{postfix}",
            )
        self._bar.set_postfix_str(self._figures(), refresh=False)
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
