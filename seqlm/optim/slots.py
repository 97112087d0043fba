"""The state that an optimizer keeps for each variable, and saves beside it."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import aesara
import h5py
import numpy as np

from seqlm.core.errors import ArgumentError, IncompatibleStateError
from seqlm.core.state import write_array
from seqlm.core.store import Store
from seqlm.engine.devices import place_beside
from seqlm.engine.variables import Shared, layout_of, read_variables, save_variables, shape_of
from seqlm.model import groups, shards
from seqlm.optim.targets import by_path


class Slot(NamedTuple):
    """State of a variable's shape, which is saved under the variable's path and `suffix`.

    Every element starts as `initial`.
    """

    suffix: str
    initial: float = 0.0


class SlotStore:
    """The slots of one optimizer. `paths` has the path of each variable that it has met."""

    def __init__(self) -> None:
        self.paths: dict[Shared, str] = {}
        self.by_owner: dict[tuple[Shared, str], Shared] = {}
        self.by_path: dict[str, Shared] = {}
        self.unclaimed = StoredSlots()

    @property
    def dtype(self) -> str:
        """The precision of the weights, which TheanoLM expects of the optimizer's numbers."""
        return "float64" if any(v.dtype == "float64" for v in self.paths) else "float32"

    def add(self, variable: Shared, name: str, slot: Slot, from_variable: bool = False) -> Shared:
        """Unless a file gave it, a new slot is `slot.initial`, or a copy `from_variable`."""
        if (variable, name) not in self.by_owner:
            path = self.paths.setdefault(variable, *by_path([variable])) + slot.suffix
            if path in self.by_path:
                raise ArgumentError(f"two variables would both keep a slot in {path}; name them")
            value = self.unclaimed.take(path, variable, slot)
            if value is None and from_variable:
                value = variable.get_value()
            elif value is None:
                value = np.full(shape_of(variable), slot.initial, variable.dtype)
            shared = place_beside(variable, value, path, slot.suffix)
            self.by_owner[variable, name] = self.by_path[path] = shared
        return self.by_owner[variable, name]

    @contextmanager
    def swapped_in(self, name: str, spared: Collection[Shared]) -> Iterator[None]:
        """Within the block, all but the `spared` variables hold their slots of that name."""
        pairs = [(v, slot) for (v, kind), slot in self.by_owner.items() if kind == name]
        if not pairs:
            raise ArgumentError("the optimizer does not know its variables; call build(params)")
        pairs = [(variable, slot) for variable, slot in pairs if variable not in spared]
        originals = [variable.get_value() for variable, _ in pairs]
        try:
            for variable, slot in pairs:
                variable.set_value(slot.get_value(), borrow=True)
            yield
        finally:
            for (variable, _), value in zip(pairs, originals, strict=True):
                variable.set_value(value, borrow=True)

    def get_state(self, state: h5py.Group) -> None:
        save_variables(state, self.by_path)
        for path, value in self.unclaimed.arrays.items():
            if path not in state:  # it may be a parameter that is merely named like a slot
                write_array(state, path, value)

    def read(
        self,
        state: h5py.Group,
        slots: Mapping[str, Slot],
        untrained: Callable[[str], bool],
        others: Mapping[str, Shared],
    ) -> dict[Shared, np.ndarray]:
        """The values of the slots and of `others`. Those of `untrained` paths may start anew."""
        fresh, orders = {}, shards.stored_orders(state)
        paths = {slot: path for path, slot in self.by_path.items()}
        for (variable, name), slot in self.by_owner.items():
            owner = self.paths[variable]
            stored = shards.datasets(state, paths[slot], layout_of(slot), orders)[0]
            if stored in state or not untrained(owner):
                continue
            if name != "average":
                initial = slots.get(name, Slot("")).initial
                fresh[slot] = np.full(shape_of(variable), initial, variable.dtype)
            elif owner in state:  # the variable itself may not have been loaded yet
                fresh[slot] = read_variables(state, {owner: variable})[variable]
            else:
                fresh[slot] = variable.get_value()
        saved = {path: slot for slot, path in paths.items() if slot not in fresh}
        return fresh | read_variables(state, {**saved, **others})

    def read_unclaimed(
        self, state: h5py.Group, suffixes: Collection[str], untrained: Callable[[str], bool]
    ) -> "StoredSlots":
        """The datasets that end in one of `suffixes`, and belong to no slot made so far."""
        stored = StoredSlots(shards.stored_orders(state), required=not self.by_path)
        stored.untrained = untrained
        claimed = {
            name.lstrip("/")
            for path, slot in self.by_path.items()
            for name in shards.datasets(state, path, layout_of(slot), stored.orders)
        }

        def visit(path: str, item: h5py.HLObject) -> None:
            is_slot = isinstance(item, h5py.Dataset) and path.endswith(tuple(suffixes))
            if is_slot and path not in claimed and not groups.is_within(path, groups.OWN):
                stored.arrays[path] = item[()]

        if suffixes:
            state.visititems(visit)
        return stored


class StoredSlots:
    """Slots from a file, kept until their variables are known.

    While they are `required`, one that the file lacks is an error, unless the run that saved
    them left its variable `untrained`. Otherwise it starts anew.
    """

    def __init__(
        self, orders: Mapping[str, Sequence[str]] | None = None, required: bool = False
    ) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self.orders, self.required = orders or {}, required
        self.untrained: Callable[[str], bool] | None = None

    def take(self, path: str, variable: Shared, slot: Slot) -> np.ndarray | None:
        """Remove and return the slot `path` of `variable`, or None for one that starts anew."""
        is_thawed = self.untrained and self.untrained(path.removesuffix(slot.suffix))
        path, layout = path.lstrip("/"), layout_of(variable)._replace(suffix=slot.suffix)
        names = shards.datasets(self.arrays, path, layout, self.orders)
        if (is_thawed or not self.required) and names[0] not in self.arrays:
            return None
        value = shards.read(self.arrays, path, names, shape_of(variable), variable.dtype)
        for name in names:
            del self.arrays[name]
        return value


class RowCounters:
    """An integer for each row of some matrices, which is saved under `group` and their paths."""

    def __init__(self, group: str) -> None:
        self._group = group
        self._counters: dict[str, Shared] = {}

    def of(self, path: str, rows: int) -> Shared:
        """Zeros, unless a file has given them."""
        name = f"{self._group}/{path.lstrip('/')}"
        counter = self._counters.setdefault(name, aesara.shared(np.zeros(rows, "int64"), name))
        if (stored := len(counter.get_value(borrow=True))) != rows:
            raise IncompatibleStateError(f"{name} was saved for {stored} rows, not for {rows}")
        return counter

    def get_state(self, state: h5py.Group) -> None:
        save_variables(state, self._counters)

    def read(self, state: h5py.Group) -> dict[str, np.ndarray]:
        """The values for `assign`. Those that `state` lacks are zeros."""
        store = Store.of(state)
        counts = {name: np.zeros_like(c.get_value()) for name, c in self._counters.items()}
        for name in (name for name in store.arrays if groups.is_within(name, self._group)):
            rows = counts.get(name, store.arrays[name]).size
            counts[name] = store.read(name, (rows,), "int64")
        return counts

    def assign(self, counts: Mapping[str, np.ndarray]) -> None:
        for name, values in counts.items():
            self._counters.setdefault(name, aesara.shared(values, name)).set_value(values)
