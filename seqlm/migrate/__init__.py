"""Read Theano-era checkpoints without their libraries, and export models to current formats."""

from seqlm.migrate.cells import build_cell, load_cell
from seqlm.migrate.conversion import convert_language_model
from seqlm.migrate.language_model.tokens import read_vocabulary
from seqlm.migrate.networks import load_model
from seqlm.migrate.readers import read_arrays

__all__ = [
    "build_cell",
    "convert_language_model",
    "load_cell",
    "load_model",
    "read_arrays",
    "read_vocabulary",
]
