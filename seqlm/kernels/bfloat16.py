"""Products whose factors are rounded to bfloat16, and whose sums are float32."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

from seqlm.kernels.build import cpu_features

is_on: ContextVar[bool] = ContextVar("bfloat16", default=False)


@cache
def has_instructions() -> bool:
    return "avx512_bf16" in cpu_features()


@contextmanager
def products(wanted: bool = True) -> Iterator[None]:
    """Within the block, this thread's float32 kernels use such products if the CPU has them."""
    token = is_on.set(wanted and has_instructions())
    try:
        yield
    finally:
        is_on.reset(token)
