"""An optimizer's configuration, counts and rate in a state file, beside TheanoLM's."""

from numbers import Real
from typing import NamedTuple, cast

import numpy as np

from seqlm.core.errors import IncompatibleStateError
from seqlm.core.state import stamp_version
from seqlm.core.store import State, Store
from seqlm.model.groups import OPTIMIZER, OWN_OPTIMIZER, TIMESTEP


class Progress(NamedTuple):
    iterations: int
    skipped_steps: int
    learning_rate: float | None


def write(state: State, config: str, progress: Progress, dtype: str) -> None:
    """TheanoLM resumes only from a rate in the weights' precision, so the exact one goes apart."""
    store = Store.of(state)
    store.annotate(OWN_OPTIMIZER, {"config": config, **progress._asdict()})
    store.annotate(OPTIMIZER, {"learning_rate": np.array(progress.learning_rate, dtype)[()]})
    stamp_version(store)


def write_timestep(state: State, iterations: np.ndarray) -> None:
    """TheanoLM counts updates only for Adam."""
    Store.of(state).arrays[TIMESTEP] = iterations


def stored_config(state: State) -> str:
    store = Store.of(state)
    if (config := store.attributes.get(OWN_OPTIMIZER, {}).get("config")) is None:
        raise IncompatibleStateError(f"{store.name} has no optimizer configuration")
    return config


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
