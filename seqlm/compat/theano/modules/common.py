"""Names that several of Theano's modules had."""

from seqlm.compat.facades import picked

OURS = "seqlm.compat.theano"

CONFIG = picked(f"{OURS}.settings", "config")
OP = picked(f"{OURS}.classes", "Op", PureOp="Op")
TYPE = picked(f"{OURS}.classes", "TensorType", Tensor="TensorType")
OLD_TYPE = picked("aesara.link.c.type", "Generic generic", Type="CType")
CLONE = picked(f"{OURS}.compiling", "clone")


def in_aesara(*modules: str) -> list[str]:
    return [f"aesara.{module}" for module in modules]
