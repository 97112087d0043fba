"""SciPy as it was in Theano's years. As then, the functions for images need Pillow."""

from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

_WINDOWS = "blackman", "gaussian", "hamming", "hann"
_INTERPOLATIONS = {"nearest": 0, "lanczos": 1, "bilinear": 2, "bicubic": 3, "cubic": 3}


def changes(scipy: ModuleType) -> dict[str, object]:
    """It had all of NumPy's names, and importing almost any part of it loaded `misc`."""
    of_numpy = {name: vars(np)[name] for name in {*np.__all__} & {*vars(np)} - {*dir(scipy)}}
    return {**of_numpy, "misc": SimpleNamespace(**changes_of_misc())}


def changes_of_misc(misc: ModuleType | None = None) -> dict[str, object]:
    special = import_module("scipy.special")
    moved = {name: getattr(special, name) for name in ("comb", "factorial", "logsumexp")}
    return moved | {f.__name__: f for f in (imread, imresize, imsave, toimage)}


def changes_of_signal(signal: ModuleType) -> dict[str, object]:
    windows = {name: getattr(signal.windows, name) for name in _WINDOWS}
    return {**windows, "hanning": signal.windows.hann}


def imread(name: Any, flatten: bool = False, mode: str | None = None) -> np.ndarray:
    with import_module("PIL.Image").open(name) as image:
        colours = "RGBA" if "transparency" in image.info else "RGB"
        converted = image.convert(mode or (colours if image.mode == "P" else image.mode))
        return np.array(converted.convert("F") if flatten else converted)


def toimage(arr: ArrayLike) -> Any:
    """Unless the values are bytes, their range is stretched to 0 to 255."""
    pixels = np.asarray(arr)
    if pixels.dtype != np.uint8:
        pixels = pixels.astype(float) if pixels.dtype == bool else pixels
        scaled = (pixels - pixels.min()) * (255 / (np.ptp(pixels) or 1))
        pixels = (scaled + 0.5).astype(np.uint8)
    if pixels.ndim == 3:
        channels = pixels.shape.index(3 if 3 in pixels.shape else 4)
        pixels = np.moveaxis(pixels, channels, -1)
    return import_module("PIL.Image").fromarray(pixels)


def imsave(name: Any, arr: ArrayLike, format: str | None = None) -> None:
    toimage(arr).save(name, format)


def imresize(arr: ArrayLike, size: Any, interp: str = "bilinear") -> np.ndarray:
    """`size` is a percentage, a fraction, or the rows and columns."""
    image = toimage(arr)
    if np.ndim(size):
        columns_and_rows = size[1], size[0]
    else:
        fraction = size / 100 if isinstance(size, int | np.integer) else size
        columns_and_rows = int(image.width * fraction), int(image.height * fraction)
    return np.array(image.resize(columns_and_rows, _INTERPOLATIONS[interp]))
