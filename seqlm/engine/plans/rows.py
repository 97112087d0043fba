"""Find the instructions in which a row of the batch needs nothing that is computed for another."""

from collections import Counter
from collections.abc import Sequence

from seqlm.engine.plans.values import View
from seqlm.kernels.plans import AXES


def batch_size(results: Sequence[View]) -> int:
    """The commonest length of a first axis. Any number would be correct."""
    lengths = Counter(view.shape[0] for view in results if len(view.shape) > 1)
    return max(lengths, key=lengths.__getitem__, default=0)


def row_axes(
    kind: str, inputs: Sequence[View], outputs: Sequence[View], rows: int
) -> list[int] | None:
    """Each operand's axis of rows (as the kernels count them, or -1), if rows are independent."""
    shape = outputs[0].shape
    if len(shape) < 2 or shape[0] != rows:
        return None
    operands = [*inputs, *outputs]
    if kind == "pass":
        have_rows = [len(x.shape) == len(shape) and x.shape[0] == rows for x in operands]
    else:
        have_rows = [True, False, True] if kind.startswith("product") else [True, True]
    pairs = list(zip(operands, have_rows, strict=True))
    if not all(_is_only_read(x) or (has_rows and _stays_in_its_rows(x)) for x, has_rows in pairs):
        return None
    return [AXES - len(x.shape) if has_rows else -1 for x, has_rows in pairs]


def _is_only_read(view: View) -> bool:
    return view.is_fixed or bool(view.memory.source and view.memory.source.is_sequence)


def _stays_in_its_rows(view: View) -> bool:
    """Whether row i of the view lies within the ith of as many equal parts of its memory."""
    (rows, *lengths), (row_stride, *strides) = view.shape, view.array.strides
    last = view.offset + sum((n - 1) * stride for n, stride in zip(lengths, strides, strict=True))
    is_even = rows * row_stride == view.memory.stand_in.size
    return is_even and min(strides) >= 0 and last < row_stride
