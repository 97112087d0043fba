"""The types of arguments that are numbers within bounds."""

import argparse
import math
from collections.abc import Callable
from typing import Any


def _bounded(kind: type, wanted: str, is_valid: Callable[[Any], bool]) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            if is_valid(kind(text)):
                return kind(text)
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"expected {wanted}, found {text!r}")

    return parse


count = _bounded(int, "an integer of at least 0", lambda n: 0 <= n < 2**63)
size = _bounded(int, "an integer of at least 1", lambda n: n >= 1)
amount = _bounded(float, "a number of at least 0", lambda x: 0 <= x < math.inf)
positive = _bounded(float, "a number above 0", lambda x: 0 < x < math.inf)
fraction = _bounded(float, "a number from 0 up to, but not including, 1", lambda x: 0 <= x < 1)
logarithm_base = _bounded(float, "a number above 1", lambda x: 1 < x < math.inf)
