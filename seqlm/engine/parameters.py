"""The dictionary of a model's shared variables."""

import math
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from seqlm.core.atomic import StrPath
from seqlm.core.checks import check_integer
from seqlm.core.errors import ArgumentError
from seqlm.core.state import opened
from seqlm.core.store import State, Store
from seqlm.engine.blocks import Blocks, Deferred, Initializer
from seqlm.engine.devices import Device, Placement
from seqlm.engine.streams import RandomStreams, name_hash
from seqlm.engine.variables import Shared, Unfed, assign, read_variables, save_variables, shape_of
from seqlm.model import groups, paths
from seqlm.model.cells import Setup, read_setup, write_setup
from seqlm.model.elements import read_elements
from seqlm.model.file import tied_copies
from seqlm.model.sections import Label, Sections
from seqlm.model.training_state import slot_suffixes

Placeholder = TypeVar("Placeholder", bound=Deferred)


class Parameters(Mapping[str, Shared]):
    """Shared variables by path. A path such as `layers/lstm/W` also names the HDF5 dataset.

    `seed` decides the initial weights and every dropout mask; by default it is random.
    `dtype` is "float32" or "float64", and all floats are cast to it. If it is not given, layers
    use float32, and a NumPy array that you add keeps its own type. A device is "cpu", "cuda0",
    "xla:1" or a context's name; a variable that is given a list of them is sharded over those.
    """

    # A model's parameters are one object, not a value.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __init__(
        self,
        *,
        seed: int | None = None,
        dtype: DTypeLike | None = None,
        default_device: Device = None,
    ) -> None:
        self.dtype = _float_type(dtype)
        self._placement = Placement(default_device)
        self.random = RandomStreams(seed)
        self.saves_cell_setups = True
        self._casts_arrays = dtype is not None
        self._variables: dict[str, Shared] = {}
        self._deferred: dict[str, tuple[Deferred, Blocks]] = {}
        self._layers: dict[str, Setup | None] = {}

    def __getitem__(self, path: str) -> Shared:
        return self._variables[path]

    def __iter__(self) -> Iterator[str]:
        return iter(self._variables)

    def __len__(self) -> int:
        return len(self._variables)

    def __repr__(self) -> str:
        shapes = ", ".join(f"{path}: {shape_of(variable)}" for path, variable in self.items())
        return f"Parameters({shapes})"

    @property
    def default_device(self) -> Device:
        """Where a variable lives unless it is given a device."""
        return self._placement.default

    @property
    def total_size(self) -> int:
        """The number of elements in all the variables."""
        return sum(math.prod(shape_of(variable)) for variable in self.values())

    def get_variables(self) -> dict[str, Shared]:
        """A dict from path to variable, in the order of adding."""
        return dict(self)

    def add(self, path: str, value: ArrayLike, device: Device = None) -> Shared:
        """Add a variable that holds a copy of `value`, and return it."""
        self._check_new(path)
        array = np.asarray(value)
        if array.dtype.kind not in "biufc":
            raise ArgumentError(f"{path}: expected numbers, found dtype {array.dtype}")
        dtype = array.dtype.newbyteorder("=")
        if dtype.kind == "f" and (self._casts_arrays or not hasattr(value, "dtype")):
            dtype = np.dtype(self.dtype)
        return self._own(path, np.array(array, dtype, order="C"), device)

    def create(
        self,
        path: str,
        shape: Sequence[int],
        initializer: Initializer | Deferred,
        *,
        blocks: int = 1,
        axis: int = 0,
        device: Device = None,
    ) -> Shared:
        """Add a float variable that `initializer` fills, and return it.

        The variable is cut into `blocks` along `axis`, and the initializer is asked for one at a
        time, so a large source is never copied whole.
        """
        self._check_new(path)
        shape = tuple(check_integer(f"{path}: a size", size) for size in shape)
        if check_integer("blocks", blocks) > 1 and not (
            -len(shape) <= axis < len(shape) and blocks <= shape[axis]
        ):
            raise ArgumentError(f"{path}: axis {axis} of {shape} cannot make {blocks} blocks")
        if isinstance(initializer, type) or not callable(initializer):
            raise ArgumentError(
                f"{path}: expected an initializer, such as nn.initializers.Normal() or "
                f"Constant(value), found {reprlib.repr(initializer)}"
            )
        layout = Blocks(path, shape, blocks, axis, (self.random.seed, name_hash(path)))
        if not isinstance(initializer, Deferred):
            return self._own(path, layout.fill(initializer, self.dtype), device)
        initializer.check(shape, self.dtype)
        variable = self._own(path, np.empty(shape, self.dtype), device)
        variable.container.storage[0] = Unfed(path, shape)
        self._deferred[path] = initializer, layout
        return variable

    def declare_layer(self, path: str) -> None:
        """Say that the group `path` is a layer's: a file must have no more weights there."""
        if path.strip("/"):
            self._layers.setdefault(path.lstrip("/"), None)

    def declare_cell(self, setup: Setup) -> None:
        """Say how a cell is set up, for a file to record. A composite goes with its first layer."""
        path = setup.first_layer.path.lstrip("/")
        if not setup.cells and path in self._layers:
            self._layers[path] = setup
        elif (first := self._layers.get(path)) and setup not in first.composites:
            self._layers[path] = first._replace(composites=(*first.composites, setup))

    def initialize(self, feed_dict: Mapping[Placeholder, ArrayLike]) -> None:
        """Fill the variables that come from placeholders. Each must have been fed by now."""
        values, feeds = {}, dict[Deferred, ArrayLike](feed_dict.items())
        for path, (placeholder, layout) in self._deferred.items():
            if placeholder in feeds:
                values[path] = layout.fill(placeholder.fed_with(feeds[placeholder]), self.dtype)
            elif isinstance(unfed := self[path].container.data, Unfed):
                unfed.refuse()
        assign({self[path]: value for path, value in values.items()})

    def get_state(self, state: State) -> None:
        """Write the variables, the cells' options and the random state to an HDF5 file or group.

        Several `Parameters` can share a file if their paths differ. Otherwise give each a group.
        """
        store, label = Store.of(state), self._label()
        sections = Sections(store, groups.RANDOM)
        prefix = sections.claim(
            self,
            label,
            self._own_sections(store, sections),
            f"another Parameters has just saved {min(label.paths, default='its seed')} there; "
            "give each a group of its own, as in params.get_state(h5.require_group('teacher'))",
        )
        listed = store.attributes.get(groups.SLOTS, {})
        for path in self._unknown([path for path in listed if listed[path] == ""], sections):
            store.discard(path)  # the layer that was saved there before had it
        save_variables(store, self)
        for setup in self._setups():
            write_setup(store, setup)
        self.random.write_state(store, prefix + groups.RANDOM)

    def set_state(self, state: State | StrPath) -> None:
        """Read the variables from an HDF5 file, a group or a file's path, or from a dict of arrays.

        Raises one `IncompatibleStateError` for all that is wrong, and changes nothing, if a path is
        missing or has another shape or kind of number, if a layer has more weights in the file, or
        if a cell was saved with other options. Floats of another width are cast.
        """
        with opened(state) as source:
            assign(self._read(Store.of(source)))

    def _read(self, store: Store) -> dict[Shared, np.ndarray]:
        sections = Sections(store, groups.RANDOM)
        problems = [
            difference
            for setup in self._setups()
            if (stored := read_setup(store, setup.path.lstrip("/")))
            for difference in setup.differences(stored)
        ]
        if self._layers and (surplus := self._unknown(self._stored_weights(store), sections)):
            problems.append(f"the layers have no place for {', '.join(surplus)}")
        values = read_variables(store, self, problems)
        lone = [*sections.labels] if len(sections.labels) == 1 else []
        for prefix in (self._own_sections(store, sections) or lone)[:1]:
            values |= self.random.read_state(store, prefix + groups.RANDOM)
            sections.hand_over(prefix, self)
        return values

    def _label(self) -> Label:
        return Label("Parameters", paths=frozenset(path.lstrip("/") for path in self))

    def _own_sections(self, store: Store, sections: Sections) -> list[str]:
        """Where the file has the random state that goes with these variables, the best first."""
        own = self._label()
        found = sections.where(lambda label: label == own)
        found += sections.where(lambda label: label and label.paths & own.paths)
        if not own.paths or any(path in store for path in own.paths):
            found += sections.where(lambda label: label is None)
        return found

    def _setups(self) -> list[Setup]:
        """Those of the cells that `load_cell` would find by their weights."""
        setups = filter(None, self._layers.values() if self.saves_cell_setups else ())
        return [setup for setup in setups if f"{setup.path}/{paths.STEP_WEIGHTS}" in self]

    def _stored_weights(self, store: Store) -> list[str]:
        """The float arrays, but for an optimizer's, and for the copy that a tied layer leaves."""
        store = store.copy()
        layers = [line for line in read_elements(store) if {"name", "type"} <= line.keys()]
        others = {*slot_suffixes(store), *tied_copies(layers)}
        listed = store.attributes.get(groups.SLOTS, {})
        # Where a file does not list its slots, any suffix can be that of one.
        suffixed = tuple(f"{path}_" for path in self._label().paths)
        return [
            path
            for path, array in store.arrays.items()
            if path not in others
            and (path in listed or not path.startswith(suffixed))
            and (array if hasattr(array, "dtype") else np.asarray(array)).dtype.kind == "f"
        ]

    def _unknown(self, stored: Iterable[str], sections: Sections) -> list[str]:
        """The paths within these layers that belong neither to these nor to other `Parameters`."""
        own = self._label().paths
        labels = [label for label in sections.labels.values() if label]
        known = own.union(*(label.paths for label in labels if label.paths.isdisjoint(own)))
        return [
            path
            for path in stored
            if groups.is_within(path.lstrip("/"), *self._layers)
            and known.isdisjoint([path.lstrip("/"), path.rpartition("/")[0]])  # a device's part
        ]

    def _own(self, path: str, value: np.ndarray, device: Device) -> Shared:
        self._variables[path] = self._placement.place(value, path, device)
        return self._variables[path]

    def _check_new(self, path: str) -> None:
        if not isinstance(path, str) or {"", "."} & set(path.removeprefix("/").split("/")):
            raise ArgumentError(f"a path must be names joined by single slashes, not {path!r}")
        if path in self:
            raise ArgumentError(
                f"{path} is already among the parameters. Give a second layer another path or, to "
                "build the model again, as when a notebook's cell is rerun, make a new "
                "seqlm.Parameters() in the same cell"
            )
        for other in self:
            if other.startswith(f"{path}/") or path.startswith(f"{other}/"):
                raise ArgumentError(f"{path} and {other} cannot both be saved: one holds the other")


class JointParameters(Parameters):
    """The variables of several `parts`, which keep their own seeds. New ones go to the first."""

    def __init__(self, parts: Iterable[Parameters]) -> None:
        leaves = (leaf for part in parts for leaf in getattr(part, "parts", [part]))
        self.parts: list[Parameters] = list(dict.fromkeys(leaves))
        vars(self).update(vars(self.parts[0]))

    def __getitem__(self, path: str) -> Shared:
        return self._joined()[path]

    def __iter__(self) -> Iterator[str]:
        return iter(self._joined())

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    def initialize(self, feed_dict: Mapping[Placeholder, ArrayLike]) -> None:
        for part in self.parts:
            part.initialize(feed_dict)

    def get_state(self, state: State) -> None:
        self._joined()
        for part in self.parts:
            part.get_state(state)

    def _read(self, store: Store) -> dict[Shared, np.ndarray]:
        self._joined()
        return {v: value for part in self.parts for v, value in part._read(store).items()}

    def _joined(self) -> dict[str, Shared]:
        joined: dict[str, Shared] = {}
        for part in self.parts:
            if clashes := joined.keys() & part.keys():
                raise ArgumentError(
                    f"two of the cells have a {min(clashes)}, so they cannot be trained or saved "
                    "together; give them different paths, as with load_cell's name="
                )
            joined |= part
        return joined


def _float_type(dtype: DTypeLike | None) -> str:
    for name in ("float32", "float64"):
        if dtype is None or dtype in (name, np.dtype(name).type):
            return name
    raise ArgumentError(f"dtype must be float32 or float64, not {dtype!r}")
