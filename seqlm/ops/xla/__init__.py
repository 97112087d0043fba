"""The fused Ops' lowerings to JAX. Importing this registers them."""

from seqlm.ops.xla import recurrent, rows, softmax  # noqa: F401
