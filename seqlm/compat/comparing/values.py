"""Whether two recorded values agree, and if not, where they part."""

import numpy as np

from seqlm.compat.comparing.records import Entry, numbers

# For each precision: the relative tolerance, and the size below which a difference is noise.
_TOLERANCES = {"float64": (1e-6, 1e-12), "float32": (1e-4, 1e-7), "float16": (1e-2, 1e-3)}


class Measure:
    """The tolerance is that of the narrowest floats so far, since all else may derive from them."""

    def __init__(self, chosen: float | None) -> None:
        self._chosen = chosen
        self._limits = _TOLERANCES["float64"]
        self.largest = 0.0
        """The largest relative difference among the values that agreed."""
        self.failed = 0.0
        """That of the floats that last failed to."""

    @property
    def tolerance(self) -> float:
        return self._limits[0] if self._chosen is None else self._chosen

    @property
    def is_narrow(self) -> bool:
        return self._limits != _TOLERANCES["float64"]

    def allow_for(self, value: Entry) -> None:
        dtype = value.get("dtype", "").replace("complex64", "float32")
        self._limits = max(self._limits, _TOLERANCES.get(dtype, self._limits))
        for part in value.get("parts", ()):
            self.allow_for(part)

    def difference(self, old: Entry, new: Entry) -> str | None:
        """In words, with Theano's side first."""
        if _form(old) != _form(new):
            return f"is {_form(old)} under Theano, and {_form(new)} under seqlm"
        if "parts" in old:
            return next(filter(None, map(self.difference, old["parts"], new["parts"])), None)
        a, b = numbers(old), numbers(new)
        is_float = np.dtype(old["dtype"]).kind in "fc"
        errors = self._errors(a, b) if is_float else np.where(a == b, 0, np.inf)
        is_whole = "checksum" not in old
        if not is_whole and old["checksum"] != new["checksum"]:
            return "has NaN or infinity in other places" if is_float else "has other elements"
        if not (is_whole or is_float):
            return None
        if (worst := errors.max(initial=0)) <= self.tolerance:
            self.largest = max(self.largest, worst)
            return None
        self.failed = worst
        size = f", by up to a relative {worst:.1e}" if np.isfinite(worst) else ""
        count = f"{np.sum(errors > self.tolerance):,} of {errors.size:,}"
        if not is_whole:
            return f"differs in {count} sums of its elements{size}"
        place = errors.argmax()
        both = f"{a[place]!s} under Theano, and {b[place]!s} under seqlm"
        if errors.size == 1:
            return f"is {both}"
        parts = errors.size // int(np.prod(old["shape"]))  # a complex number has two
        index = [*map(int, np.unravel_index(place // parts, old["shape"]))]
        return f"differs in {count} elements{size}: at {index} it is {both}"

    def _errors(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Relative to the element plus a typical one, since a sum near 0 has lost its digits."""
        a, b = a.astype(float), b.astype(float)
        sizes = np.abs(a[np.isfinite(a) & (a != 0)])
        typical = np.quantile(sizes, 0.5, method="lower") if sizes.size else 0
        tolerance, noise = self._limits
        with np.errstate(all="ignore"):
            errors = np.abs(a - b) / (np.abs(a) + typical + noise / tolerance)
        is_same = (a == b) | (np.isnan(a) & np.isnan(b))
        return np.where(is_same, 0, np.where(np.isnan(errors), np.inf, errors))


def _form(value: Entry) -> str:
    if "parts" in value:
        return f"an object of {len(value['parts'])} arrays"
    return f"{value['dtype']} of shape {tuple(value['shape'])}"
