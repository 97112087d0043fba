"""The dictionary of a model's shared variables."""

import math
import os
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

import numpy as np
from aesara.graph import Variable
from aesara.tensor.sharedvar import TensorSharedVariable
from numpy.typing import ArrayLike, DTypeLike

from seqlm.core.atomic import StrPath
from seqlm.core.checks import check_flag, check_integer
from seqlm.core.errors import ArgumentError
from seqlm.core.messages import warn
from seqlm.core.state import opened
from seqlm.core.store import State, Store
from seqlm.engine.blocks import Blocks, Deferred, Initializer
from seqlm.engine.devices import Device, Placement
from seqlm.engine.loading import LoadReport, Renames, matched, renamed
from seqlm.engine.streams import RandomStreams, name_hash
from seqlm.engine.variables import (
    Shared,
    Unfed,
    assign,
    by_name,
    read_variables,
    save_variables,
    shape_of,
)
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
        self.random = RandomStreams(seed, self.dtype)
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

    def add(self, path: str, value: ArrayLike | Shared, device: Device = None) -> Shared:
        """Add a variable that holds a copy of `value`, and return it.

        A shared variable is not copied but adopted, as by `adopt`.
        """
        if isinstance(value, Variable):
            return self.adopt({path: value}, device=device)[path]
        self._check_new(path)
        array = np.asarray(value)
        if array.dtype.kind not in "biufc":
            raise ArgumentError(f"{path}: expected numbers, found dtype {array.dtype}")
        dtype = array.dtype.newbyteorder("=")
        if dtype.kind == "f" and (self._casts_arrays or not hasattr(value, "dtype")):
            dtype = np.dtype(self.dtype)
        return self._own(path, np.array(array, dtype, order="C"), device)

    def adopt(
        self,
        variables: Mapping[str, Shared] | Iterable[Shared],
        group: str = "",
        *,
        device: Device = None,
    ) -> dict[str, Shared]:
        """Add a script's own shared variables. The graphs that use them go on working.

        Args:
            variables: A dict by path, or a list. A variable in a list goes by its name or, unless
                that is its alone, by its position, as in `variable_3`.
            group: Is put before each path.
            device: Where to move them, by default `default_device`. Compile after moving.

        Returns:
            The same variables, by their paths.

        >>> import aesara
        >>> Parameters().adopt([aesara.shared(np.ones(3), "W")], "old")
        {'old/W': W}
        """
        listed = [variables] if isinstance(variables, Variable) else variables
        named = dict(listed) if isinstance(listed, Mapping) else by_name(listed)
        named = {f"{group}/{path}" if group else path: v for path, v in named.items()}
        known = {variable: path for path, variable in self.items()}
        for path, variable in named.items():
            self._check_new(path, known.values())
            if not isinstance(variable, TensorSharedVariable):
                raise ArgumentError(
                    f"{path}: expected a shared variable that holds an array, found "
                    f"{reprlib.repr(variable)}"
                )
            if known.setdefault(variable, path) != path:
                raise ArgumentError(f"{path} is the same variable as {known[variable]}")
            if self._casts_arrays and "float" in variable.dtype != self.dtype:
                raise ArgumentError(
                    f"{path} is {variable.dtype}, and these Parameters are {self.dtype}; "
                    "without dtype=, they take variables of either precision"
                )
        for path, variable in named.items():
            self._placement.take_over(variable, path, device)
        self._variables.update(named)
        return named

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

    def load(
        self,
        source: StrPath | Mapping[str, ArrayLike],
        rename: Renames | None = None,
        partial: bool = False,
    ) -> LoadReport:
        """Set the variables from another program's weights. `set_state` is for resuming a run.

        If anything does not fit, nothing changes, and one `IncompatibleStateError` lists it all.
        Floats of another width are cast. A file's training state and vocabulary are passed over.

        Args:
            source: Any file that `seqlm convert` reads, or a dict of arrays.
            rename: Rules, which apply in turn. A key is a regular expression, which is searched for
                in the arrays' names. Its value is a replacement, as for `re.sub`; or None, to leave
                those arrays out; or a function, which gets the dict of the matching arrays and
                returns a dict to take their place. That can join, split or transpose them.
            partial: Allow variables that get no array, and arrays that no variable takes. An array
                of the wrong shape is an error even so.

        >>> params = Parameters()
        >>> _ = params.add("out/W", np.zeros((2, 3))), params.add("out/b", np.zeros(3))
        >>> old = {"fc_W": np.ones((3, 2)), "fc_b": np.ones(3)}
        >>> params.load(old, {"^fc_": "out/", "W$": lambda found: {"out/W": found["out/W"].T}})
        LoadReport(loaded=['out/W', 'out/b'], missing=[], unused=[])
        """
        check_flag("partial", partial)
        if isinstance(source, str | os.PathLike):
            from seqlm.migrate.weights import read_weights

            store: Store = read_weights(source, wanted=self._label().paths)
        elif isinstance(source, Mapping):
            store = Store("the dict", {name: _value_of(x) for name, x in source.items()})
        else:
            raise ArgumentError(f"expected a path or a dict, found {reprlib.repr(source)}")
        changed = Store(store.name, renamed(store, rename or {}))
        kept = {name for name, array in changed.arrays.items() if array is store.arrays.get(name)}
        same = [s for s in self._setups() if f"{s.path}/{paths.STEP_WEIGHTS}".lstrip("/") in kept]
        values, report = matched(changed, self, partial, _differences(same, store))
        assign(values)
        if not values:
            warn(f"{store.name} has no array under the path of a variable, so nothing was loaded")
        return report

    def _read(self, store: Store) -> dict[Shared, np.ndarray]:
        sections, problems = Sections(store, groups.RANDOM), _differences(self._setups(), store)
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

    def _check_new(self, path: str, others: Iterable[str] | None = None) -> None:
        if not isinstance(path, str) or {"", "."} & set(path.removeprefix("/").split("/")):
            raise ArgumentError(f"a path must be names joined by single slashes, not {path!r}")
        if path in self:
            raise ArgumentError(
                f"{path} is already among the parameters. Give a second layer another path or, to "
                "build the model again, as when a notebook's cell is rerun, make a new "
                "seqlm.Parameters() in the same cell"
            )
        for other in self if others is None else others:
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


def _value_of(array: ArrayLike | Shared) -> ArrayLike:
    return array.get_value() if isinstance(array, TensorSharedVariable) else array


def _differences(setups: Iterable[Setup], store: Store) -> list[str]:
    """How the cells differ from those that were saved under their paths."""
    return [
        difference
        for setup in setups
        if (stored := read_setup(store, setup.path.lstrip("/")))
        for difference in setup.differences(stored)
    ]


def _float_type(dtype: DTypeLike | None) -> str:
    for name in ("float32", "float64"):
        if dtype is None or dtype in (name, np.dtype(name).type):
            return name
    raise ArgumentError(f"dtype must be float32 or float64, not {dtype!r}")
