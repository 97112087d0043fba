"""Test values, `MonitorMode` and the commonest error, as Theano had them."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from aesara import config
from aesara.compile import monitormode
from aesara.graph import Apply
from aesara.graph.utils import ValidatingScratchpad
from aesara.link import utils as links

from seqlm.compat.theano.marks import is_old
from seqlm.engine.patches.patching import MEANINGS, Original
from seqlm.engine.runtime import errors

__all__ = ["MonitorMode", "detect_nan"]

_MISMATCHES = "operands could not be", "shape mismatch: objects cannot be", "Shapes on dimension"

detect_nan = partial(monitormode.detect_nan, None)


class MonitorMode(monitormode.MonitorMode):
    """Aesara would give the script's functions the whole graph first."""

    def eval(self, fgraph: Any, i: int, node: Apply, fn: Callable[[], None]) -> None:
        if self.pre_func:
            self.pre_func(i, node, fn)
        fn()
        if self.post_func:
            self.post_func(i, node, fn)


def _word_a_mismatch_as_theano(error: BaseException | None) -> None:
    if isinstance(error, ValueError) and str(error).startswith(_MISMATCHES):
        error.args = (f"Input dimension mis-match: {error}",)


@MEANINGS.around(errors, "annotate", test="test_what_the_tutorial_does_with_functions")
def _in_seqlms_mode(annotate: Original, error: BaseException, *rest: Any) -> None:
    """Shapes that do not fit are an "Input dimension mis-match", which tests look for."""
    _word_a_mismatch_as_theano(error)
    annotate(error, *rest)


@MEANINGS.around(links, "raise_with_op", test="test_what_the_tutorial_does_with_functions")
def _in_aesaras_modes(report: Original, *arguments: Any, **options: Any) -> None:
    """So they are in Aesara's own modes."""
    _word_a_mismatch_as_theano(sys.exc_info()[1])
    report(*arguments, **options)


@MEANINGS.around(ValidatingScratchpad, "__setattr__", test="test_what_libraries_read_from_graphs")
def _check_only_used_test_values(assign: Original, tag: Any, name: str, value: Any) -> None:
    """A test value that does not fit its variable is no error while test values are off."""
    try:
        assign(tag, name, value)
    except TypeError:
        type = getattr(tag.attr_filter, "__self__", None)
        if config.compute_test_value != "off" or not is_old(type):
            raise
        vars(tag)[name] = value
