"""What a PyTorch model did between its layers: the modules that keep the width."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from seqlm.core.errors import InputError
from seqlm.migrate.checkpoint import Checkpoint, Module
from seqlm.migrate.language_model.draft import Draft, Part
from seqlm.migrate.readers.unpickling import Name
from seqlm.model.functions import FUNCTIONS

_FUNCTIONS = {name.replace("_", ""): name for name in FUNCTIONS if name not in ("linear", "exp")}
_FUNCTIONS |= {"hardsigmoid": "hard_sigmoid_sixth", "hardswish": "hard_silu", "swish": "silu"}
_SLOPES = {"leakyrelu": ("negative_slope", 0.01), "elu": ("alpha", 1.0)}
_FIXED = {"softplus": {"beta": 1}, "hard_tanh": {"min_val": -1, "max_val": 1}}
_LAYERS = re.compile(
    r"torch\.nn\..*\.(Embedding|Linear|(LSTM|GRU|RNN)(Cell)?|AdaptiveLogSoftmaxWithLoss)"
)
_CONTAINERS = re.compile(
    r"torch\.nn\..*\.(Sequential|Module(List|Dict)|(Distributed)?DataParallel)|"
    r".*\.(WeightDrop(out)?|EmbeddingDropout|AWD_LSTM|RNN_Encoder|RNNCore|LinearDecoder)"
)
_NO_EFFECT = re.compile(r".*\.(\w*Dropout(\dd)?|\w*Loss|\w*Criterion)|torch\.nn\..*\.Identity")
_NO_EFFECT_NAME = re.compile(r"(?i).*(drop|(^|[._])dps?(\.|$)|loss|criterion)[^/]*")
_KNOWN_HOOKS = re.compile(r"torch\.nn\.utils\.(weight_norm|prune)\.")
_CHANGES_RESULT = re.compile(r"(?i)(use_)?(residual|skip)\w*|(\w+_)?(scale|temperature)")
_NORMS = ("layernorm", "rmsnorm", "batchnorm")
_VECTORS = ("weight", "bias", "running_mean", "running_var")


@dataclass(eq=False)
class Step:
    """`function` is None where the file is silent. It may be a normalization, or "softmax"."""

    name: str
    function: str | None
    settings: dict[str, Any] = field(default_factory=dict)
    vectors: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def width(self) -> int | None:
        sizes = [len(vector) for vector in self.vectors.values()]
        return sizes[0] if sizes and self.function != "leakyrelu" else None

    def settle(self, draft: Draft) -> None:
        """Take the function from the user, if the file has none."""
        if self.function is None or (self.function == "leakyrelu" and not self.settings):
            usual = ("rmsnorm", "layernorm") if self.vectors else ("linear", "relu", "tanh")
            self.function = draft.decide_activation(self.name, f"what {self.name} did", usual)
            if bool(self.vectors) != (self.function in _NORMS):
                raise InputError(f"{self.name} cannot be {self.function}; try {' or '.join(usual)}")

    def add_to(self, draft: Draft, last: Part) -> Part:
        name, function, settings, vectors = (
            self.name,
            str(self.function),
            self.settings,
            self.vectors,
        )
        draft.used.update(f"{name}.{part}" for part in vectors)
        if function not in _NORMS:
            key, usual = _SLOPES.get(function, ("", None))
            return draft.function(name, [last], function, settings.get(key, usual))
        if self.width not in (None, last.size):
            raise InputError(f"{name} has {self.width} features, and {last.name} {last.size}")
        scale, shift, mean, variance = map(vectors.get, _VECTORS)
        epsilon = settings.get("eps", np.finfo("float32").eps if function == "rmsnorm" else 1e-5)
        if not settings:
            draft.notes.append(
                f"assumed that {name} is a {function} with PyTorch's default epsilon"
            )
        if function != "batchnorm":
            return draft.layer_norm(name, [last], scale, shift, epsilon, function == "layernorm")
        if mean is None or variance is None:
            raise InputError(f"{name} keeps no statistics, so its result depended on the batch")
        scale = (1 if scale is None else scale) / np.sqrt(variance + epsilon)
        return draft.scaled(name, [last], scale, (0 if shift is None else shift) - mean * scale)


def parent(path: str) -> str:
    """The module that holds a module or an array. Dots join modules, and slashes all else."""
    return path[: max(path.rfind("."), path.rfind("/"), 0)]


def lineage(path: str) -> list[str]:
    """The path, and then each module that holds it."""
    found = [path]
    while path:
        found.append(path := parent(path))
    return found


def definition_order(source: Checkpoint) -> Callable[[str], list[int]]:
    """A key that sorts paths as their modules were defined."""
    ranks = {path: number for number, path in enumerate(source.modules)}

    def key(path: str) -> list[int]:
        names = [(p, p.removeprefix(parent(p)).lstrip("./")) for p in reversed(lineage(path)[:-1])]
        return [int(n) if n.isdecimal() else ranks.get(p, len(ranks)) for p, n in names]

    return key


def find_steps(source: Checkpoint, owners: list[str]) -> list[Step]:
    """Account for each module of the model whose layers lie in the modules `owners`."""
    root = owners[0].rpartition("/")[0]
    modules = {p: m for p, m in source.modules.items() if root in (p, p.rpartition("/")[0])}
    modules = modules or _implied_modules(source, owners)
    holders = {holder for path in modules for holder in lineage(path)[1:]}
    weighted = {holder for path in source.arrays for holder in lineage(path)[1:]}
    excluded = {parent(path) for path in source.left_out.get("not selected", ())} - weighted
    outermost = set.intersection(*(set(lineage(owner)) for owner in owners))
    steps: list[Step] = []
    for path, module in modules.items():
        is_alias = modules.get(parent(path), module).kind.endswith(".EmbeddingDropout")
        if path in excluded or module.is_excluded or is_alias:
            continue
        if ".parametrizations" in path or _NO_EFFECT.fullmatch(module.kind):
            continue
        steps += _check_settings(path, module, is_own=not module.kind.startswith("torch."))
        if path in outermost or (path in weighted and _LAYERS.fullmatch(module.kind)):
            continue
        if path in holders or path in owners or _CONTAINERS.fullmatch(module.kind):
            if module.kind and not _CONTAINERS.fullmatch(module.kind):
                raise _unknown(path, module)
        elif step := _step(path, module, source, path in weighted):
            steps.append(step)
    return steps


def _implied_modules(source: Checkpoint, owners: list[str]) -> dict[str, Module]:
    """Bare arrays show the modules that have weights, and the gaps in a `Sequential`."""
    paths = [parent(path) for path in source.arrays if re.search(r"\.(weight|bias)\w*$", path)]
    for holder in {holder for path in paths for holder in lineage(path)}:
        if numbered := re.fullmatch(r"(.*[./])?(\d{1,3})", holder):
            paths += [f"{numbered[1] or ''}{n}" for n in range(int(numbered[2]))]
    return {path: Module() for path in paths}


def _check_settings(path: str, module: Module, is_own: bool) -> Iterator[Step]:
    """A function that is an attribute is a step, whose place the file does not record."""
    for hook in module.settings.get("hooks", ()):
        if not _KNOWN_HOOKS.match(str(hook)):
            raise InputError(
                f"{path or 'the model'} has a hook, {hook}, whose code is not in the file"
            )
    for key, value in module.settings.items() if is_own else ():
        name = f"{path}/{key}".lstrip("/")
        if isinstance(value, Name) and not _NO_EFFECT_NAME.fullmatch(value):
            yield Step(name, _function_named(value))
        elif _CHANGES_RESULT.fullmatch(key) and value and not (value == 1 and value is not True):
            raise InputError(
                f"seqlm cannot tell what {name}={value} did; --exclude it if it had no part in the "
                "model's predictions"
            )


def _function_named(name: str) -> str | None:
    word = re.sub(r"_|(?<!relu)\d+$", "", re.split(r"[./]", name)[-1].lower())
    return "softmax" if word in ("softmax", "logsoftmax") else _FUNCTIONS.get(word)


def _step(path: str, module: Module, source: Checkpoint, has_arrays: bool) -> Step | None:
    found = {part: source.arrays.get(f"{path}.{part}") for part in _VECTORS}
    vectors = {part: a for part, a in found.items() if a is not None and a.ndim == 1}
    kind, settings = module.kind.rpartition(".")[2].lower(), module.settings
    if has_arrays and not module.kind:
        if "weight" not in vectors and "running_mean" not in vectors:
            return None  # its arrays are reported as unused
        if len({len(vector) for vector in vectors.values()} | {1}) != 2:
            return None
        kind = (
            "batchnorm" if "running_mean" in vectors else "layernorm" if "bias" in vectors else ""
        )
        return Step(path, kind or None, {}, vectors)
    if not module.kind:
        return None if _NO_EFFECT_NAME.fullmatch(path) else Step(path, _function_named(path))
    if not module.kind.startswith("torch.nn."):
        if has_arrays:
            raise _unknown(path, module)
        return Step(path, None)
    if kind.removesuffix("1d") in _NORMS and (vectors or not has_arrays):
        return Step(path, kind.removesuffix("1d"), settings, vectors)
    if kind == "prelu" and len(vectors.get("weight", ())) == 1:
        return Step(path, "leakyrelu", {"negative_slope": float(vectors["weight"][0])}, vectors)
    function = "gelu_tanh" if settings.get("approximate") == "tanh" else _function_named(kind)
    fixed = _FIXED.get(function or "", {})
    if function is None or any(settings.get(key) != value for key, value in fixed.items()):
        raise _unknown(path, module)
    return Step(path, function, settings)


def _unknown(path: str, module: Module) -> InputError:
    return InputError(
        f"seqlm does not compute what {path}, a {module.kind}, did; if it only called its parts or "
        f"had no effect, give --exclude '^{re.escape(path)}$'"
    )
