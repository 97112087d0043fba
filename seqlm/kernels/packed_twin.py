"""`log_normalizers`, for `inference.layers`."""

from seqlm.kernels.strips import log_normalizers

__all__ = ["log_normalizers"]
