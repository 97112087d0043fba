"""The length of a tensor's last axis, as far as a graph tells it before it runs."""

from aesara.compile import SharedVariable
from aesara.graph import Constant
from aesara.tensor.basic import Join
from aesara.tensor.elemwise import DimShuffle, Elemwise
from aesara.tensor.math import Dot
from aesara.tensor.subtensor import AdvancedSubtensor, AdvancedSubtensor1, Subtensor

from seqlm.core.errors import ArgumentError
from seqlm.engine.variables import Tensor, TensorLike, as_tensor, shape_of

_DEPTH = 8  # of the search, which seldom passes more Ops between two layers


def with_width(x: Tensor, width: int) -> Tensor:
    """Note the width beside the type. Within it, it would have to match in every `scan`."""
    x.tag.width = width
    return x


def as_features(
    path: str,
    value: TensorLike,
    width: int,
    dtype: str | None = None,
    ndim: int | None = None,
    role: str = "input",
) -> Tensor:
    """Make a tensor of an input of the layer at `path`, which takes `width` features."""
    tensor = as_tensor(f"{path}: the {role}", value, dtype, ndim)
    found = known_width(tensor) if tensor.ndim else "a scalar"
    if found not in (None, width):
        where = "" if role == "input" else f" in the {role}"
        raise ArgumentError(f"{path}: expected {width} features{where}, found {found}")
    return tensor


def known_width(x: Tensor, depth: int = _DEPTH) -> int | None:
    if isinstance(x, SharedVariable):
        return shape_of(x)[-1] or None  # an empty one awaits its value
    if width := x.type.shape[-1] or getattr(x.tag, "width", None):
        return width
    if x.owner is None or not depth:
        return None
    op, inputs = x.owner.op, x.owner.inputs
    if isinstance(op, Join) and isinstance(inputs[0], Constant):
        widths = [known_width(part, depth - 1) for part in inputs[1:]]
        if int(inputs[0].data) % x.ndim < x.ndim - 1:
            return next(filter(None, widths), None)
        return None if None in widths else sum(filter(None, widths))
    found = (known_width(part, depth - 1) for part in _as_wide_as(x))
    # An operand of width 1 may be broadcast.
    return next((w for w in found if w and (w > 1 or len(inputs) == 1)), None)


def _as_wide_as(x: Tensor) -> list[Tensor]:
    """The inputs whose last axis becomes that of `x`."""
    op, inputs = x.owner.op, x.owner.inputs
    if isinstance(op, Elemwise):
        return inputs
    if isinstance(op, Dot):
        return inputs[1:] if inputs[1].ndim == 2 else []
    if isinstance(op, DimShuffle):
        keeps_it = op.new_order[-1] == inputs[0].ndim - 1
    elif isinstance(op, Subtensor):
        keeps_it = len(op.idx_list) < inputs[0].ndim
    else:
        picks_rows = isinstance(op, AdvancedSubtensor | AdvancedSubtensor1) and len(inputs) == 2
        keeps_it = picks_rows and inputs[0].ndim > 1 and "int" in getattr(inputs[1], "dtype", "")
    return inputs[:1] if keeps_it else []
