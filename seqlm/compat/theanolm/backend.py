"""`theanolm.backend`: errors, files, devices and log-probabilities."""

import argparse
import gzip
import sys
from collections.abc import Sequence
from typing import IO, Any

import aesara
import numpy as np

from seqlm.core.errors import (
    ArgumentError,
    DeviceError,
    IncompatibleStateError,
    InputError,
    NumberError,
    TheanoConfigurationError,
)
from seqlm.engine.devices import check_present
from seqlm.engine.parameters import Parameters
from seqlm.lattice.options import Weights
from seqlm.text.files import refuse_model

__all__ = [
    "BinaryFileType",
    "IncompatibleStateError",
    "InputError",
    "NumberError",
    "Parameters",
    "TextFileType",
    "TheanoConfigurationError",
    "get_default_device",
    "interpolate_linear",
    "interpolate_loglinear",
    "log_free_mem",
    "logprob_type",
    "test_value",
]

logprob_type = np.dtype(aesara.config.floatX).type


class TextFileType:
    """An argparse type that opens a UTF-8 file, which may be gzipped, or "-"."""

    _binary = False

    def __init__(self, mode: str = "r") -> None:
        self._mode = mode

    def __call__(self, string: str | None) -> IO[str] | IO[bytes] | None:
        if string is None:
            return None
        reads = "r" in self._mode
        mode = self._mode + ("b" if self._binary else "t")
        encoding = None if self._binary else "utf-8-sig" if reads else "utf-8"
        if string == "-":
            stream: Any = sys.stdin if reads else sys.stdout
            if self._binary:
                return stream.buffer
            stream.reconfigure(encoding=encoding)
            return stream
        opener: Any = gzip.open if str(string).endswith(".gz") else open
        try:
            if not (reads or self._binary):
                refuse_model(string)
            return opener(string, mode, encoding=encoding)
        except ArgumentError as error:
            raise argparse.ArgumentTypeError(str(error)) from None
        except OSError as error:
            raise argparse.ArgumentTypeError(f"{string}: {error.strerror}") from None


class BinaryFileType(TextFileType):
    """The same for bytes."""

    _binary = True


def get_default_device(requested: str | None) -> str | None:
    """Check that a device is present. None leaves the choice to `THEANO_FLAGS`."""
    if requested is not None:
        try:
            check_present(requested)
        except DeviceError as error:
            raise ValueError(str(error)) from None
    return requested


def log_free_mem() -> None:
    """TheanoLM logged a line for each of Theano's GPU contexts, of which there are none."""


def interpolate_linear(logprob1: float, logprob2: float, weight1: float) -> np.floating:
    """The logarithm of a mixture of two probabilities."""
    weights = Weights(float(weight1), linear=True, lm_scale=1, wi_penalty=0)
    return logprob_type(weights.interpolate(logprob1, logprob2))


def interpolate_loglinear(logprob1: float, logprob2: float, prior1: float, prior2: float) -> float:
    """A weighted sum, in which a weight of zero cancels even minus infinity."""
    return sum(
        prior * logprob for logprob, prior in [(logprob1, prior1), (logprob2, prior2)] if prior
    )


def test_value(size: int | Sequence[int], high: float) -> np.ndarray:
    """Random numbers below `high`, of its kind, for `tag.test_value`."""
    dtypes = {"b": "int8", "i": "int64", "f": aesara.config.floatX}
    if (kind := np.asarray(high).dtype.kind) not in dtypes:
        raise TypeError(f"high must be a bool, an integer or a float, not {high!r}")
    return (np.random.random_sample(size) * high).astype(dtypes[kind])
