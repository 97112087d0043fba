"""Which of a file's arrays belong to which layer."""

import re
from collections import Counter
from collections.abc import Callable

from seqlm.core.errors import InputError
from seqlm.migrate.checkpoint import Checkpoint, natural_order
from seqlm.migrate.keras.configs import MODELS, Layer
from seqlm.migrate.keras_files import is_numbered, snake_case, weight_groups

GATE_COUNTS = {"LSTM": 4, "GRU": 3, "SimpleRNN": 1}
_STATISTICS = ("moving_mean", "moving_variance", "mean", "variance", "count")

IsCustom = Callable[[Layer], bool]


def cell_of(layer: Layer) -> str | None:
    """The kind of cell of a recurrent layer, or of the cell itself."""
    kind = layer.kind.removeprefix("CuDNN").removesuffix("Cell")
    return kind if kind in GATE_COUNTS else None


def roles_of(layer: Layer) -> list[str]:
    """Keras's names for the layer's own weights, in its order."""
    kind, get = layer.kind, layer.config.get
    bias = ["bias"] if get("use_bias", True) else []
    if cell := cell_of(layer):
        if "inner_init" in layer.config and get("consume_less") != "gpu":
            return [f"{role}_{gate}" for gate in range(GATE_COUNTS[cell]) for role in "WUb"]
        return ["kernel", "recurrent_kernel", *bias]
    if re.fullmatch(r"ConvLSTM[12]D", kind):
        return ["kernel", "recurrent_kernel", *bias]
    if re.fullmatch(r"(Maxout)?Dense|Conv[12]D(Transpose)?", kind):
        return ["kernel", *bias]
    if re.fullmatch(r"(Separable|Depthwise)Conv[12]D", kind):
        return ["depthwise_kernel", *["pointwise_kernel"] * kind.startswith("Separable"), *bias]
    if re.fullmatch(r"(Batch|Layer|Group)Normalization", kind):
        learned = ["gamma"] * bool(get("scale", True)) + ["beta"] * bool(get("center", True))
        return [*learned, *_STATISTICS[:2]] if kind.startswith("Batch") else learned
    return {
        "Embedding": ["embeddings"],
        "PReLU": ["alpha"],
        "Highway": ["kernel", "gate_kernel", *bias, *["gate_bias"] * len(bias)],
        "Normalization": [*_STATISTICS[2:]] if get("mean") is None else [],
    }.get(kind, [])


def assign_weights(model: Layer, checkpoint: Checkpoint, is_custom: IsCustom) -> None:
    """Fill every layer's `arrays`."""
    if checkpoint.object_graph:
        _by_object(model, 0, checkpoint, is_custom)
    elif is_numbered(checkpoint):
        paths = {path.replace("\\", "/"): path for path in checkpoint.arrays}
        _by_path(
            model,
            "",
            {_plain(p): paths[p] for p in sorted(paths, key=natural_order)},
            is_custom,
            {},
        )
    else:
        try:
            _by_group(model, checkpoint, is_custom)
        except InputError as error:
            doubt = "; is the JSON that of these weights? --architecture names another"
            raise InputError(f"{error}{doubt * bool(checkpoint.keras_config)}") from None


def _fill(layer: Layer, paths: list[str], is_custom: IsCustom) -> None:
    roles = [*map(str, range(len(paths)))] if is_custom(layer) else roles_of(layer)
    if len(roles) != len(paths):
        found = f"{len(paths)}: {', '.join(paths[:12])}" if paths else "none"
        raise InputError(f"{layer} should have {len(roles)} arrays, and the file has {found}")
    layer.arrays = dict(zip(roles, paths, strict=True))


def _has_weights(layer: Layer) -> bool:
    return any(map(roles_of, layer.walk()))


def _by_group(model: Layer, checkpoint: Checkpoint, is_custom: IsCustom) -> None:
    """An HDF5 file has one list for each outermost layer, and a `Graph` one for them all."""
    groups = {name: paths for name, paths in weight_groups(checkpoint) if paths}
    parts = list(model.parts.values())
    if model.kind == "Graph" or "nb_layers" in checkpoint.attributes.get("", {}):
        paths = [path for group in groups.values() for path in group.values()]
        _share_out(model, dict(zip(paths, paths, strict=True)), is_custom, by_layer=True)
        return
    owners = [part for part in parts if _has_weights(part) or part.name in groups]
    if not all(part.name in groups for part in owners) and len(owners) == len(groups):
        groups = {part.name: group for part, group in zip(owners, groups.values(), strict=True)}
    for part in owners:
        _share_out(part, groups.get(part.name, {}), is_custom)


def _share_out(
    outer: Layer, named: dict[str, str], is_custom: IsCustom, by_layer: bool = False
) -> None:
    """Most releases list all the trainable weights within a layer, and then all the others."""
    layers = [layer for layer in outer.walk() if not layer.parts]
    if len(layers) == 1:
        _fill(layers[0], list(named.values()), is_custom)
        return
    for layer in filter(is_custom, layers):  # only their names tell how many they have
        own = [name for name in named if re.search(rf"(^|/){re.escape(layer.name)}(/|_\D)", name)]
        _fill(layer, [named.pop(name) for name in own], is_custom)
    known = [layer for layer in layers if not is_custom(layer)]
    slots = [(layer, role) for layer in known for role in roles_of(layer)]
    if len(slots) != len(named):
        raise InputError(f"{outer} should have {len(slots)} arrays, and the file has {len(named)}")
    trained, fixed = _by_training(outer)
    by_training = [slot for slot in trained + fixed if not is_custom(slot[0])]
    orders = [slots] if by_layer else [_by_name(known, list(named)), by_training, slots]
    for order in orders:
        if order and all(map(_may_be, order, named)):
            for (layer, role), path in zip(order, named.values(), strict=True):
                layer.arrays[role] = path
            return
    raise InputError(f"the names of the arrays of {outer} do not fit its layers")


Slots = list[tuple[Layer, str]]


def _by_name(layers: list[Layer], names: list[str]) -> Slots | None:
    """The slot for each name, if the names tell their layers. A loaded model's often do not."""
    roles = {layer: roles_of(layer) for layer in layers}
    slots = []
    for name in names:
        parts = name.split("/")
        owners = [layer for layer in layers if layer.name in parts and roles[layer]]
        if len(owners) != 1:
            return None
        slots.append((owners[0], roles[owners[0]].pop(0)))
    return slots


def _may_be(slot: tuple[Layer, str], name: str) -> bool:
    """From Keras 2 on, a name ends in its role."""
    role = re.sub(r"(_\d+)?(:0)?$", "", name.rpartition("/")[2])
    return role == slot[1] or role not in (
        "bias",
        "recurrent_kernel",
        "gamma",
        "beta",
        *_STATISTICS,
    )


def _by_training(layer: Layer) -> tuple[Slots, Slots]:
    own = roles_of(layer)
    trained = [(layer, role) for role in own if role not in _STATISTICS]
    fixed = [(layer, role) for role in own if role in _STATISTICS]
    for more_trained, more_fixed in map(_by_training, layer.parts.values()):
        trained, fixed = trained + more_trained, fixed + more_fixed
    return (trained, fixed) if layer.config.get("trainable", True) else ([], trained + fixed)


def _plain(path: str) -> str:
    return path.replace("_layer_checkpoint_dependencies/", "layers/")


def _by_path(
    layer: Layer, prefix: str, paths: dict[str, str], is_custom: IsCustom, seen: dict[str, Layer]
) -> None:
    """Keras 3 follows the attributes, and names the items of a list after their classes."""
    if not layer.parts:
        own = [paths[path] for path in paths if path.startswith(prefix)]
        first = seen.setdefault(layer.name, layer)
        if not own and first.config == layer.config and first.arrays:
            layer.arrays = first.arrays  # a layer that two inner models share is saved once
        elif is_custom(layer) or roles_of(layer):
            pattern = re.compile(r"(cell/)?vars/\d+")
            direct = [
                paths[p] for p in paths if pattern.fullmatch(p, len(prefix)) and paths[p] in own
            ]
            _fill(layer, own if is_custom(layer) else direct, is_custom)
    counts: Counter[str] = Counter()
    for attribute, part in layer.parts.items():
        if layer.kind in (*MODELS, "StackedRNNCells") and not part.kind.startswith("ops."):
            name = snake_case(part.class_name.rpartition(">")[2])
            folder = "layers" if layer.kind in MODELS else "cells"
            attribute = f"{folder}/{name}_{counts[name]}" if counts[name] else f"{folder}/{name}"
            counts[name] += 1
        _by_path(part, f"{prefix}{attribute}/", paths, is_custom, seen)


def _by_object(layer: Layer, number: int, checkpoint: Checkpoint, is_custom: IsCustom) -> None:
    """TensorFlow's checkpoints record the graph of Python's objects."""
    objects = checkpoint.object_graph
    children = objects[number].children
    if not layer.parts:
        children = objects[children["cell"]].children if "cell" in children else children
        saved = {role: path for role, child in children.items() if (path := objects[child].path)}
        wanted = saved if is_custom(layer) else roles_of(layer)
        _fill(layer, [saved[role] for role in wanted if role in saved], is_custom)
        return
    if layer.kind in MODELS:
        # A Sequential may leave out its input layer, or keep one that its config lacks.
        listed = sorted(
            (name for name in children if re.fullmatch(r"layer-\d+", name)), key=natural_order
        )
        names = [name for name in layer.parts if layer.parts[name].kind != "InputLayer"]
        names = names if layer.kind == "Sequential" else list(layer.parts)
        places = zip(names, listed[-len(names) :], strict=True)
        children = {name: children[place] for name, place in places}
    elif layer.kind == "StackedRNNCells":
        children = objects[children["cells"]].children
    for attribute, part in layer.parts.items():
        if part.kind != "InputLayer":
            _by_object(part, children[attribute], checkpoint, is_custom)
