"""An optimizer's configuration, counts and rate in a state file, beside TheanoLM's."""

import json
import reprlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from numbers import Real
from typing import NamedTuple, cast

import h5py
import numpy as np

from seqlm.core.errors import ArgumentError, IncompatibleStateError
from seqlm.core.state import file_name
from seqlm.core.store import State, Store, as_text
from seqlm.model.groups import OPTIMIZER, OWN_OPTIMIZER, SLOTS, TIMESTEP
from seqlm.model.sections import Label, Sections
from seqlm.optim.targets import frozen_among


class Progress(NamedTuple):
    iterations: int
    skipped_steps: int
    learning_rate: float | None


def sections_of(state: h5py.Group) -> Sections:
    if not isinstance(state, h5py.Group):
        raise ArgumentError(f"expected a file from seqlm.open_state, found {reprlib.repr(state)}")
    return Sections(state, OWN_OPTIMIZER, OPTIMIZER)


def section_to_write(
    state: h5py.Group, owner: object, label: Label, earlier: Label | None
) -> h5py.Group:
    """The place of the optimizer with `label`, which last saved or loaded as `earlier`."""
    sections = sections_of(state)
    # A state without a label is this optimizer's if that has loaded it, or could have written it.
    slots = Store.of(state).attributes.get(SLOTS, {})
    trained = frozenset(path.removesuffix(as_text(slots[path])) for path in slots if slots[path])
    is_alike = _stored_name(state) in (None, label.name) and not label.excludes(
        Label(paths=trained)
    )
    is_alike |= earlier is not None and not earlier.name
    former = sections.where(lambda found: found == earlier if found else is_alike)
    own = sections.where(lambda found: found == label)
    own += [prefix for prefix in former if not sections.is_taken(prefix, owner)]
    remedy = f"another {label} has just been saved there; give each optimizer a name= of its own"
    return state[sections.claim(owner, label, own, remedy) or "."]


def section_named(state: h5py.Group, name: str | None, paths: frozenset[str]) -> str:
    """The prefix of the one optimizer that has this name and these variables, if they are given."""
    sections, unlabelled = sections_of(state), Label(_stored_name(state) or "")
    labels = {prefix: label or unlabelled for prefix, label in sections.labels.items()}
    found = [p for p, label in labels.items() if name in (None, label.name)]
    found = [p for p in found if not labels[p].excludes(Label(paths=paths))]
    found = [p for p in found if paths and labels[p].paths == paths] or found
    if len(found) == 1 or not sections.labels:
        return next(iter(found), "")
    raise IncompatibleStateError(
        f"{file_name(state)} has the states of {sections.listed(found or sections.labels)}; "
        "choose one with name= or params="
    )


def _stored_name(state: State) -> str | None:
    """That of the first optimizer, from its configuration."""
    try:
        return json.loads(stored_config(state))["config"]["name"]
    except (IncompatibleStateError, KeyError, TypeError, ValueError):
        return None


def write(state: State, config: str, progress: Progress, dtype: str, data_parallel: bool) -> None:
    """TheanoLM resumes only from a rate in the weights' precision, so the exact one goes apart."""
    store = Store.of(state)
    store.annotate(OWN_OPTIMIZER, {"config": config, **progress._asdict()})
    store.annotate(OWN_OPTIMIZER, {"data_parallel": int(data_parallel)})
    store.annotate(OPTIMIZER, {"learning_rate": np.array(progress.learning_rate, dtype)[()]})


def write_timestep(state: State, iterations: np.ndarray) -> None:
    """TheanoLM counts updates only for Adam."""
    Store.of(state).arrays[TIMESTEP] = iterations


def stored_config(state: State) -> str:
    store = Store.of(state)
    if (config := store.attributes.get(OWN_OPTIMIZER, {}).get("config")) is None:
        raise IncompatibleStateError(f"{store.name} has no optimizer configuration")
    return config


def untrained(state: State, label: Label | None) -> Callable[[str], bool]:
    """Whether the run that saved `state` had left a path out of its updates."""
    frozen: list[str] = []
    with suppress(IncompatibleStateError, KeyError, TypeError, ValueError):
        frozen = [*map(str, json.loads(stored_config(state))["config"]["frozen"])]
    return partial(_is_untrained, frozen, label.paths if label else frozenset())


def _is_untrained(frozen: list[str], trained: frozenset[str], path: str) -> bool:
    if trained:
        return path.lstrip("/") not in trained
    return bool(frozen_among({path: None}, frozen))


def was_data_parallel(state: State) -> bool:
    """Keras has no such setting, so it is kept out of the configuration."""
    return bool(_number(Store.of(state), OWN_OPTIMIZER, "data_parallel"))


def read_progress(state: State) -> Progress:
    store = Store.of(state)
    if OPTIMIZER not in store:
        raise IncompatibleStateError(f"{store.name} has no optimizer state")
    iterations, skipped, exact = (_number(store, OWN_OPTIMIZER, name) for name in Progress._fields)
    if iterations is None and TIMESTEP in store:
        iterations = store.read(TIMESTEP, (), "float64").item()
    rate = _number(store, OPTIMIZER, "learning_rate")
    if rate is not None and exact is not None and type(rate)(exact) == rate:
        rate = exact  # as TheanoLM has not changed its own since
    return Progress(int(iterations or 0), int(skipped or 0), None if rate is None else float(rate))


def _number(store: Store, group: str, name: str) -> float | None:
    value = store.attributes.get(group, {}).get(name)
    if value is not None and not (isinstance(value, Real) and 0 <= float(value) < np.inf):
        raise IncompatibleStateError(
            f"{store.name}: {group} has {name}={value!r}; expected a number of at least 0"
        )
    return cast("float | None", value)
