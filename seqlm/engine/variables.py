"""Small things that every user of Aesara's variables needs."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NoReturn, TypeAlias

import aesara.tensor as at
import numpy as np
from aesara.graph import Variable
from aesara.tensor.sharedvar import TensorSharedVariable
from aesara.tensor.var import TensorVariable
from numpy.typing import ArrayLike

from seqlm.core.errors import ArgumentError, IncompatibleStateError, InputError
from seqlm.core.store import State, Store
from seqlm.model import shards

Tensor: TypeAlias = TensorVariable
Shared: TypeAlias = TensorSharedVariable
TensorLike: TypeAlias = TensorVariable | ArrayLike

NEVER = -1e30
"""The score of what is impossible. Unlike -inf, it makes no NaN of a difference or a gradient."""


def as_tensor(
    name: str, value: TensorLike, dtype: str | None = None, ndim: int | None = None
) -> Tensor:
    """Make a tensor of `value`, cast to `dtype`, and check its number of axes."""
    # Aesara would first round a Python float to floatX.
    tensor = at.as_tensor_variable(np.float64(value) if isinstance(value, float) else value)
    if ndim is not None and tensor.ndim != ndim:
        raise ArgumentError(f"{name} must have {ndim} axes, not {tensor.ndim}")
    return tensor if dtype is None else at.cast(tensor, dtype)


def as_ids(name: str, value: TensorLike, ndim: int | None = None) -> Tensor:
    """Make an int64 tensor of `value`, which must be of integers."""
    tensor = as_tensor(name, value, ndim=ndim)
    if np.dtype(tensor.dtype).kind not in "iu":
        raise ArgumentError(f"{name} must be integers, not {tensor.dtype}")
    return at.cast(tensor, "int64")


def as_mask(value: "TensorLike | None") -> Tensor:
    """Make a boolean (time, batch) tensor, which is true at the real steps. None stays None."""
    if value is None:
        return None
    mask = as_tensor("mask", value, ndim=2)
    return mask if mask.dtype == "bool" else at.neq(mask, 0)


def divisor(weights: Tensor) -> Tensor:
    """What a weighted mean is divided by: the sum of the weights, or 1 if they are all zero."""
    total = weights.sum()
    return at.switch(at.eq(total, 0), 1, total)


def by_name(variables: Iterable[Shared]) -> dict[str, Shared]:
    """Each goes by its name or, unless that is its alone, by its position."""
    distinct = {id(variable): variable for variable in variables}.values()
    uses = Counter(names := [getattr(variable, "name", None) for variable in distinct])
    return {
        name if name and uses[name] == 1 else f"variable_{position}": variable
        for position, (name, variable) in enumerate(zip(names, distinct, strict=True))
    }


def shape_of(variable: Shared) -> tuple[int, ...]:
    """The shape of a shared variable's value, without fetching the value."""
    return tuple(variable.container.data.shape)


def devices_of(variable: Variable) -> tuple[object, ...]:
    """The JAX devices that a variable lives on. There are none for one on the CPU."""
    return getattr(getattr(variable, "container", None), "devices", ())


def layout_of(variable: Shared) -> shards.Layout:
    """How a state file holds the variable."""
    return getattr(variable.tag, "layout", shards.Layout())


def save_variables(state: State, variables: Mapping[str, Shared]) -> None:
    """Write each variable to the dataset that its key names."""
    for path, variable in variables.items():
        shards.write(state, path, variable.get_value(borrow=True), layout_of(variable))


def read_variables(
    state: State, variables: Mapping[str, Shared], problems: Sequence[str] = ()
) -> dict[Shared, np.ndarray]:
    """The value for each variable from the dataset that its key names, whole or in parts.

    One error names all that do not fit, and any other `problems` that the caller has found.
    """
    store, values, misfits = Store.of(state), {}, []
    orders = shards.stored_orders(store)
    for path, variable in variables.items():
        try:
            names = shards.datasets(store, path, layout_of(variable), orders)
            values[variable] = shards.read(store, path, names, shape_of(variable), variable.dtype)
        except IncompatibleStateError as error:
            misfits.append(str(error).removeprefix(f"{store.name}: "))
    if misfits or problems:
        raise IncompatibleStateError(f"{store.name}: {'; '.join([*misfits, *problems])}")
    return values


def assign(values: Mapping[Shared, np.ndarray]) -> None:
    """Hand each variable its new array."""
    for variable, value in values.items():
        variable.set_value(value, borrow=True)


class Unfed:
    """Stands in a shared variable for a value that is to come, and objects to any use."""

    size = 6  # Aesara prints any smaller input when it reports an error

    def __init__(self, path: str, shape: tuple[int, ...]) -> None:
        self.path, self.shape = path, shape

    def refuse(self, *_: object, **__: object) -> NoReturn:
        raise InputError(
            f"{self.path} comes from a placeholder that was never fed: call its feed(array), "
            "and then params.initialize(get_init_feed_dict())"
        )

    __array__ = __copy__ = __deepcopy__ = __getitem__ = refuse

    def __getattr__(self, name: str) -> object:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return self.refuse
