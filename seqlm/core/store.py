"""One view of arrays and attributes by path, whether they lie in an HDF5 file or in memory."""

from collections.abc import Hashable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import h5py
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from seqlm.core.errors import ArgumentError, IncompatibleStateError, InputError
from seqlm.core.spelling import spelled

MAX_GROUPS = 100_000
MAX_NESTING = 1_000

Array: TypeAlias = np.ndarray | h5py.Dataset


@dataclass
class Store:
    """Arrays by path, and the attributes of groups and arrays. The root's path is "".

    An array may be an `h5py.Dataset` that is not yet read. `name` is for messages.
    """

    name: str = "the state"
    arrays: MutableMapping[str, Array] = field(default_factory=dict)
    attributes: MutableMapping[str, Any] = field(default_factory=dict)

    @staticmethod
    def of(state: "State") -> "Store":
        """The view of an open HDF5 file or group, which writes through, or of a dict of arrays."""
        if isinstance(state, h5py.Group):
            return _FileStore(state)
        if isinstance(state, Mapping):
            return Store(arrays=state)  # type: ignore[arg-type]
        if not isinstance(state, Store):
            raise ArgumentError(f"expected a file from seqlm.open_state, found {state!r}")
        return state

    @property
    def root(self) -> "Store":
        """The whole file, if this is one of its groups."""
        return self

    @property
    def identity(self) -> Hashable:
        """What two views of one group of an open file have in common. None for one in memory."""
        return None

    def __contains__(self, path: str) -> bool:
        return path in self.arrays or path in self.attributes or bool(self.members(path))

    def members(self, path: str) -> list[str]:
        """The names of the groups and arrays directly within a group."""
        prefix = f"{path}/".lstrip("/")
        below = [p for p in (*self.arrays, *self.attributes) if p and p.startswith(prefix)]
        return list(dict.fromkeys(p.removeprefix(prefix).partition("/")[0] for p in below))

    def annotate(self, path: str, values: Mapping[str, Any]) -> None:
        """Add attributes, and the group if it is new."""
        self.attributes[path] = {**self.attributes.get(path, {}), **values}

    def discard(self, path: str) -> None:
        """Remove an array, or a group with all that it holds."""
        for entries in (self.arrays, self.attributes):
            for within in [p for p in entries if f"{p}/".startswith(f"{path}/")]:
                del entries[within]

    def copy(self) -> "Store":
        """A store in memory with the same arrays, unread. Changing it leaves this one alone."""
        return Store(self.name, dict(self.arrays), dict(self.attributes))

    def write_to(self, other: "Store") -> None:
        for path, array in self.arrays.items():
            other.arrays[path] = array[...]
        for path, values in self.attributes.items():
            other.annotate(path, values)

    def read(self, path: str, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        """Read an array of a known shape into new memory. A float of another width is cast."""
        where, stored, wanted = f"{self.name}: {path}", self._array(path), np.dtype(dtype)
        if stored.shape != shape:
            raise IncompatibleStateError(f"{where}: expected shape {shape}, found {stored.shape}")
        if stored.dtype.kind != wanted.kind or not (
            wanted.kind == "f" or np.can_cast(stored.dtype, wanted)
        ):
            raise IncompatibleStateError(f"{where}: expected dtype {wanted}, found {stored.dtype}")
        try:
            with np.errstate(over="raise"):
                if isinstance(stored, h5py.Dataset):
                    return np.asarray(stored[()], wanted, order="C")
                return np.array(stored[()], wanted, order="C")
        except FloatingPointError:
            raise IncompatibleStateError(f"{where} has values too large for {wanted}") from None
        except OSError as error:
            raise InputError(f"{where} is damaged: {error}") from None

    def read_text(self, path: str) -> list[str]:
        """Read a list of strings, which are stored as UTF-8."""
        stored = self._array(path)
        try:
            return [s if isinstance(s, str) else str(s, "utf-8") for s in stored[()].tolist()]
        except (AttributeError, OSError, TypeError, UnicodeError) as error:
            raise IncompatibleStateError(f"{self.name}: {path} is not text: {error}") from None

    def _array(self, path: str) -> Array:
        stored = self.arrays.get(path)
        if stored is None and path not in self:
            raise IncompatibleStateError(f"{self.name}: {path} is missing")
        if stored is None or isinstance(stored, Mapping):
            raise IncompatibleStateError(f"{self.name}: {path}: expected an array, found a group")
        return stored if hasattr(stored, "dtype") else np.asarray(stored)


State: TypeAlias = h5py.Group | Store | Mapping[str, ArrayLike]


class _FileStore(Store):
    def __init__(self, group: h5py.Group) -> None:
        super().__init__(group.file.filename, _Datasets(group), _Attributes(group))
        self._group = group

    @property
    def root(self) -> Store:
        return _FileStore(self._group.file)

    @property
    def identity(self) -> Hashable:
        return self._group.id.fileno, self._group.name

    def __contains__(self, path: str) -> bool:
        return path in self._group

    def members(self, path: str) -> list[str]:
        group = self._group.get(path or ".")
        return list(map(as_text, group)) if isinstance(group, h5py.Group) else []

    def annotate(self, path: str, values: Mapping[str, Any]) -> None:
        item = self._group.get(path or ".")
        item = self._group.create_group(path) if item is None else item
        item.attrs.update({name: _storable(value) for name, value in values.items()})

    def discard(self, path: str) -> None:
        if path in self._group:
            del self._group[path]

    def copy(self) -> Store:
        items = {path: item for path, item in walk(self._group) if item is not None}
        arrays = {path: item for path, item in items.items() if isinstance(item, h5py.Dataset)}
        return Store(self.name, arrays, {path: item.attrs for path, item in items.items()})


class _Items(MutableMapping[str, Any]):
    def __init__(self, group: h5py.Group) -> None:
        self._group = group

    def __iter__(self) -> Iterator[str]:
        return (path for path, item in walk(self._group) if item is not None and path in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __delitem__(self, path: str) -> None:
        del self._group[path]


class _Datasets(_Items):
    def __getitem__(self, path: str) -> h5py.Dataset:
        if not isinstance(dataset := self._group.get(path or "."), h5py.Dataset):
            raise KeyError(path)
        return dataset

    def __setitem__(self, path: str, value: ArrayLike) -> None:
        array, old = _storable(value), self.get(path)
        fits = old is not None and (old.shape, old.dtype) == (array.shape, array.dtype)
        if fits and not array.dtype.hasobject:
            self[path][...] = array  # HDF5 does not reclaim the space of a deleted dataset
            return
        if path in self._group:
            del self[path]
        self._group.create_dataset(path, data=array)


class _Attributes(_Items):
    def __getitem__(self, path: str) -> h5py.AttributeManager:
        return self._group[path or "."].attrs

    def __setitem__(self, path: str, values: Mapping[str, Any]) -> None:
        values = dict(values)
        self.get(path, {}).clear()
        _FileStore(self._group).annotate(path, values)


def walk(root: h5py.Group) -> Iterator[tuple[str, h5py.HLObject | None]]:
    """Each group, followed by its arrays, with their paths. A link is None, and is not followed.

    h5py's own `visititems` takes time quadratic in the depth, and sets it no limit.
    """
    pending, entered = [("", root, 0)], set()
    while pending:
        path, group, depth = pending.pop()
        if group.id in entered:
            yield path, None
            continue
        entered.add(group.id)
        check_nesting(depth)
        if len(entered) > MAX_GROUPS:
            raise InputError(f"the file has more groups than the limit of {MAX_GROUPS:,}")
        yield path, group
        subgroups = []
        for name in group:
            within = f"{path}/{as_text(name)}".removeprefix("/")
            link = group.id.links.get_info(name if isinstance(name, bytes) else name.encode())
            item = group[name] if link.type == h5py.h5l.TYPE_HARD else None
            if isinstance(item, h5py.Group):
                subgroups.append((within, item, depth + 1))
            else:
                yield within, item
        pending += reversed(subgroups)


def check_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise InputError(f"the contents are nested deeper than the limit of {MAX_NESTING:,} levels")


def as_text(value: object) -> str:
    """Python 2 and old h5py give bytes for text."""
    return spelled(value) if isinstance(value, bytes) else str(value)


def _storable(value: ArrayLike) -> np.ndarray:
    array = np.asarray(value)
    return array.astype(h5py.string_dtype()) if array.dtype.kind in "OU" else array
