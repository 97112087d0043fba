"""Turn the signals that end a job into a request to stop after the present update."""

import signal
import threading
from typing import Any

_ALWAYS = (signal.SIGINT, signal.SIGTERM)
# A closed terminal, and schedulers' warnings. `nohup` ignores the first, and a program may have
# its own use for any of them.
_IF_FATAL = (signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


class StopRequest:
    """Within a `with` block, `received` is the number of the signal that came, or 0.

    A second Ctrl-C interrupts at once. A second SIGTERM does not, as schedulers often send two.
    """

    def __init__(self) -> None:
        self.received = 0
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> "StopRequest":
        if threading.current_thread() is threading.main_thread():
            fatal = [number for number in _IF_FATAL if signal.getsignal(number) == signal.SIG_DFL]
            self._previous = {n: signal.signal(n, self._note) for n in (*_ALWAYS, *fatal)}
        return self

    def __exit__(self, *_: Any) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _note(self, number: int, _: Any) -> None:
        if number == self.received == signal.SIGINT:
            raise KeyboardInterrupt
        self.received = number
