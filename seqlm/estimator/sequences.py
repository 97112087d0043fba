"""Sequences as users give them: padded to one length, or as a ragged list."""

from typing import Any

import numpy as np

from seqlm.core.errors import InputError


def as_numbers(name: str, value: Any, or_text: bool = False) -> np.ndarray:
    try:
        array = np.asarray(value)
    except ValueError:
        raise InputError(f"{name}: expected an array, found rows of several lengths") from None
    if or_text and array.dtype.kind in "OUT" and all(isinstance(x, str) for x in array.flat):
        return np.array(array.tolist(), str)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name}: expected numbers, found dtype {array.dtype}")
    return array


def is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "dtype", None) == np.dtype(object)


class Sequences:
    """All the steps in one matrix. Row `i` has `room[i]` of them, from `starts[i]` on.

    A step that is a bare number counts as a vector of one.
    """

    def __init__(self, name: str, value: Any, or_text: bool = False) -> None:
        self.name, self.is_list = name, is_list(value)
        if self.is_list:
            if any(isinstance(row, str) for row in value):
                raise InputError(f"{name}: a sequence is one string; split it into a list of words")
            rows = [self._as_steps(as_numbers(name, row, or_text), 1) for row in value]
            filled = [row for row in rows if len(row)] or [np.zeros((0, 1))]
            if len(widths := {row.shape[1] for row in filled}) > 1:
                raise InputError(f"{name}: the steps have several sizes: {sorted(widths)}")
            if len({row.dtype.kind == "U" for row in filled}) > 1:
                raise InputError(f"{name}: some sequences have text, and others numbers")
            self.steps = np.concatenate(filled)
            self.room = np.array([len(row) for row in rows], "int64")
        else:
            array = self._as_steps(as_numbers(name, value, or_text), 2)
            rows_count, time, width = array.shape
            self.steps = array.reshape(rows_count * time, width)
            self.room = np.full(rows_count, time)
        self.starts = np.cumsum(self.room) - self.room

    def __len__(self) -> int:
        return len(self.room)

    @property
    def width(self) -> int:
        return self.steps.shape[1]

    def at(self, rows: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The steps at pairs of a row and a time."""
        return self.steps[self.starts[rows] + times]

    def real(self, lengths: np.ndarray) -> np.ndarray:
        """Which of the `steps` lie within the lengths."""
        return np.arange(len(self.steps)) < np.repeat(self.starts + lengths, self.room)

    def check_lengths(self, lengths: np.ndarray) -> None:
        """Every row must have room for its length."""
        if len(self) != len(lengths):
            raise InputError(f"{self.name}: expected {len(lengths)} sequences, found {len(self)}")
        for row in np.flatnonzero(self.room < lengths):
            raise InputError(
                f"{self.name}: sequence {row} has {self.room[row]} steps, not {lengths[row]}"
            )

    def _as_steps(self, array: np.ndarray, axes: int) -> np.ndarray:
        if array.ndim not in (axes, axes + 1):
            raise InputError(
                f"{self.name}: expected (batch, time, size) or a list of (time, size), "
                f"found {'a sequence of ' if axes == 1 else ''}shape {array.shape}"
            )
        return array[..., None] if array.ndim == axes else array
