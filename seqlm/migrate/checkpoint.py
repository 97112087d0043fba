"""What every reader gives and every writer takes."""

import math
import re
from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from seqlm.core.errors import InputError
from seqlm.core.store import Store, as_text, check_nesting
from seqlm.migrate.limits import MAX_ARRAYS, MAX_NAME_LENGTH, MAX_PATH_LENGTH

_MOST_SHOWN = 8


class SavedObject(NamedTuple):
    """The numbers of the objects in its attributes, and the path of its array, if it has one."""

    children: dict[str, int]
    path: str


@dataclass
class Module:
    """A module of PyTorch or Torch7. A state dict lists its modules, but not their classes.

    In a graph, `inputs` are the paths of the modules that it reads.
    """

    kind: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    inputs: list[str] = field(default_factory=list)
    is_excluded: bool = False


@dataclass
class Checkpoint(Store):
    """Arrays by path, with HDF5's attributes. Text is an array of `str` objects.

    `attributes` has a dict for each group or array that has any, and for each empty group; the
    root's path is "". No writer stores the rest of a pickle: its numbers and strings
    (`loose_values`), its `modules` in the order that each one's parent has them, and its
    `word_lists` from id to token.
    Nor is a `keras_config` from another file stored, or TensorFlow's `object_graph`.
    """

    name: str = "the file"
    format: str = ""
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    attributes: dict[str, dict[str, Any]] = field(default_factory=dict)
    loose_values: dict[str, Any] = field(default_factory=dict)
    modules: dict[str, Module] = field(default_factory=dict)
    word_lists: dict[str, dict[int, str]] = field(default_factory=dict)
    keras_config: dict[str, Any] | None = None
    object_graph: list[SavedObject] = field(default_factory=list)
    added_marks: tuple[str, ...] = ()  # those that a converted model's original lacked
    notes: list[str] = field(default_factory=list)
    left_out: dict[str, list[str]] = field(default_factory=dict)
    _moved: dict[str, str] = field(default_factory=dict)
    _groups: set[str] = field(default_factory=set)
    _uses: Counter[str] = field(default_factory=Counter)

    def add(self, name: str, array: np.ndarray) -> None:
        """Add an array under the nearest free and valid path: a second `W` becomes `W_2`."""
        if len(self.arrays) >= MAX_ARRAYS:
            raise InputError(f"the file has more arrays than the limit of {MAX_ARRAYS:,}")
        *folders, leaf = _valid_parts(name)
        prefix = ""
        for folder in folders:
            group = prefix + folder
            if group in self.arrays:
                group = self._moved.get(group) or self._moved.setdefault(group, self._free(group))
            self._groups.add(group)
            prefix = f"{group}/"
        self.arrays[self._free(prefix + leaf)] = array

    def leave_out(self, reason: str, *paths: str) -> None:
        if paths:
            self.left_out.setdefault(reason, []).extend(paths)

    def remove(self, unwanted: Callable[[str], bool], reason: str) -> None:
        """Take out the arrays and attributes whose paths are `unwanted`, and record them."""
        paths = [path for path in self.arrays | self.attributes if path and unwanted(path)]
        self.leave_out(reason, *(p for p in paths if p in self.arrays or self.attributes[p]))
        for path in paths:
            self.arrays.pop(path, None)
            self.attributes.pop(path, None)

    def account_for(self, used: Container[str]) -> None:
        """Refuse weights that are not `used`. An integer matrix may be quantized weights."""
        unused = [
            path
            for path, array in self.arrays.items()
            if path not in used
            and (array.dtype.kind in "fc" or (array.dtype.kind in "iu" and array.ndim > 1))
        ]
        if unused:
            shown = ", ".join(unused[:_MOST_SHOWN])
            more = f" and {len(unused) - _MOST_SHOWN} more" if len(unused) > _MOST_SHOWN else ""
            raise InputError(
                f"seqlm cannot tell what the model did with {shown}{more}; "
                "--exclude REGEX leaves out what had no part in its predictions, "
                "such as a learning rate"
            )

    def _free(self, path: str) -> str:
        free = path
        while free in self.arrays or free in self._groups:
            self._uses[path] += 1
            free = f"{path}_{self._uses[path] + 1}"
        return free


def _valid_parts(name: str) -> list[str]:
    if len(name) > MAX_PATH_LENGTH:
        raise InputError(f"a path is longer than the limit of {MAX_PATH_LENGTH:,} characters")
    parts = [part for part in name.split("/") if part not in ("", ".")] or ["arr"]
    check_nesting(len(parts))
    return [
        "".join(c if c.isprintable() else "_" for c in part[:MAX_NAME_LENGTH]) for part in parts
    ]


def ancestors(paths: Iterable[str]) -> set[str]:
    """The groups that hold `paths`."""
    groups: set[str] = set()
    for path in paths:
        while (path := path.rpartition("/")[0]) and path not in groups:
            groups.add(path)
    return groups


def is_plain(dtype: np.dtype) -> bool:
    """Numbers, fixed-width text, or flat records of numbers, such as a training history."""
    if dtype.names:
        return all(dtype[name].kind in "biufc" for name in dtype.names)
    return dtype.kind in "biufcSU"


def text_array(values: Any) -> np.ndarray:
    values = np.asarray(values, object)
    return np.array([as_text(value) for value in values.flat], object).reshape(values.shape)


def array_from_bytes(
    data: bytes, shape: Sequence[int], dtype: np.dtype, fortran: bool = False
) -> np.ndarray:
    """A new, writable array in C order."""
    size = math.prod(shape) * dtype.itemsize
    if len(data) != size:
        raise ValueError(f"an array of shape {shape} needs {size} bytes, and has {len(data)}")
    if not size:
        return np.zeros(shape, dtype)
    return np.frombuffer(data, dtype).reshape(shape, order="F" if fortran else "C").copy()


def natural_order(path: str) -> list[str]:
    """A key that sorts `layer_2` before `layer_10`."""
    return [part.zfill(12) if part.isdecimal() else part for part in re.split(r"(\d+)", path)]


TF_SLOT = r"/(Adam|Adadelta|Adagrad|Ftrl|Momentum|RMSProp)(_\d+)?$"

# What other libraries save beside a model's weights, in order to go on training it.
_FOREIGN_STATE = (
    r"^optimizer_weights(/|$)",  # Keras 1 and 2
    r"^(history_errs|uidx|zipped_params|(train|valid|test)_err)(/|$)",  # DL4MT's family
    r"^(adam|adadelta|rmsprop|sgdmomentum)[_.]",  # Nematus
    # PyTorch, Keras 3 and TensorFlow 2
    r"(^|/)(opt|optim|optimizer|(lr_)?scheduler)(_states?(_dict)?)?/",
    r"(^|/)\.OPTIMIZER_SLOT/|^(save_counter|keras_api/metrics|metrics)(/|$)",
    r"(^|/)(state/\d+/(step|exp_\w+|max_exp_avg_sq|\w+_(avg|buffer|delta)|sum|ax|eta|mu)$|param_groups/)",
    # TensorFlow 1
    TF_SLOT,
    r"(^|/)(beta[12]_power(_\d+)?|global_step)$",
)


def is_foreign_training_state(path: str) -> bool:
    return re.search("|".join(_FOREIGN_STATE), path) is not None
