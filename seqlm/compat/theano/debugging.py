"""Test values, `MonitorMode` and the commonest error, as Theano had them."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from aesara import config
from aesara.compile import SharedVariable, monitormode
from aesara.graph import Apply, Constant
from aesara.graph import op as graph_op
from aesara.graph.basic import io_toposort
from aesara.graph.utils import ValidatingScratchpad
from aesara.link import utils as links
from aesara.scan.op import Scan

from seqlm.engine.patches.patching import Original, around

__all__ = ["MonitorMode", "detect_nan"]

_NUMPYS_MISMATCHES = "operands could not be broadcast", "shape mismatch: objects cannot be"

detect_nan = partial(monitormode.detect_nan, None)


class MonitorMode(monitormode.MonitorMode):
    """Aesara would give the script's functions the whole graph first."""

    def eval(self, fgraph: Any, i: int, node: Apply, fn: Callable[[], None]) -> None:
        if self.pre_func:
            self.pre_func(i, node, fn)
        fn()
        if self.post_func:
            self.post_func(i, node, fn)


def patch_debugging() -> None:
    around(links, "raise_with_op")(_word_a_mismatch_as_theano)
    around(ValidatingScratchpad, "__setattr__")(_check_only_used_test_values)
    around(graph_op, "compute_test_value")(_run_a_copy)
    for derivative in ("L_op", "R_op"):
        around(Scan, derivative)(_test_only_the_outside)
    around(Scan, "clone")(_without_test_values)


def _word_a_mismatch_as_theano(report: Original, *arguments: Any, **options: Any) -> None:
    """Tests look for these words, and so do people."""
    error = sys.exc_info()[1]
    if isinstance(error, ValueError) and str(error).startswith(_NUMPYS_MISMATCHES):
        error.args = (f"Input dimension mis-match: {error}",)
    report(*arguments, **options)


def _check_only_used_test_values(assign: Original, tag: Any, name: str, value: Any) -> None:
    """Scripts keep test values that no longer fit, as Theano never looked while they were off."""
    try:
        assign(tag, name, value)
    except TypeError:
        if config.compute_test_value != "off":
            raise
        vars(tag)[name] = value


def _run_a_copy(compute: Original, node: Apply) -> None:
    """Running a loop rewrites its step in place, after which it has no gradient."""
    if not isinstance(node.op, graph_op.HasInnerGraph):
        compute(node)
        return
    copy = _without_test_values(node.clone, clone_inner_graph=True)
    compute(copy)
    for output, copied in zip(node.outputs, copy.outputs, strict=True):
        vars(output.tag).update(vars(copied.tag))


def _test_only_the_outside(differentiate: Original, *arguments: Any) -> list[Any]:
    """The variables of a loop's step have no test values in Aesara."""
    terms = _without_test_values(differentiate, *arguments)
    if config.compute_test_value != "off":
        for node in io_toposort([], [term for term in terms if term is not None]):
            if not hasattr(node.outputs[0].tag, "test_value") and _can_be_tested(node):
                graph_op.compute_test_value(node)
    return terms


def _can_be_tested(node: Apply) -> bool:
    """A loop within a loop has inputs without values."""
    given = Constant, SharedVariable
    return all(isinstance(x, given) or hasattr(x.tag, "test_value") for x in node.inputs)


def _without_test_values(build: Original, *arguments: Any, **options: Any) -> Any:
    if config.compute_test_value == "off":
        return build(*arguments, **options)
    with config.change_flags(compute_test_value="off"):
        return build(*arguments, **options)
