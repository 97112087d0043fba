"""Read Theano-era checkpoints without their libraries, and export models to current formats."""

from seqlm.migrate.cells import load_cell
from seqlm.migrate.readers import read_arrays

__all__ = ["load_cell", "read_arrays"]
