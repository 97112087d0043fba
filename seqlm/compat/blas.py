"""Load NumPy with a BLAS whose waiting threads sleep.

An old graph goes back and forth between NumPy's products and the kernels. OpenBLAS's threads would
spin for a tenth of a second after each product, on the cores that the kernels need.
"""

import os
from importlib import import_module

_SETTING = "OPENBLAS_THREAD_TIMEOUT"

if _SETTING not in os.environ:
    os.environ[_SETTING] = "16"  # a power of two, in cycles
    try:
        import_module("numpy")
    finally:
        del os.environ[_SETTING]
