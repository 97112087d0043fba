"""The architecture that Keras saved apart from the weights: as JSON, or in a SavedModel."""

import json
import re
from pathlib import Path
from typing import Any

from seqlm.core.errors import InputError
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.migrate.keras_files import has_layers, weight_groups
from seqlm.migrate.readers.tensorflow import _last, _message

MAX_SIZE = 64 * 2**20
_ROLE = re.compile(r"(?i)\.(gz|bz2|xz)$|weights?|architecture|arch|config|structure|model|[\W_]")


def find_architecture(path: Path, checkpoint: Checkpoint) -> None:
    """Beside `net_weights.h5`, that is `net.json` or a name like `net_architecture.json`."""
    if "model_config" in checkpoint.attributes.get("", {}) or not path.is_file():
        return
    if checkpoint.object_graph and path.parent.name == "variables":
        checkpoint.keras_config = _of_saved_model(path.parent.parent)
    elif checkpoint.object_graph or any(weight_groups(checkpoint)):
        stem = Path(re.sub(r"\.(gz|bz2|xz)$", "", path.name)).stem
        beside = [file for file in path.parent.glob("*.json") if file.is_file()]
        alike = [file for file in beside if _ROLE.sub("", file.stem) == _ROLE.sub("", stem)]
        found = {file: config for file in alike if has_layers(config := _json_in(file))}
        for file in [file for file in found if file.stem == stem or len(found) == 1]:
            checkpoint.keras_config = found[file]
            checkpoint.notes.append(f"the architecture is that of {file.name}")


def take_architecture(path: Path, checkpoint: Checkpoint) -> None:
    """From a file that the user names."""
    path.stat()
    if not has_layers(config := _json_in(path)):
        raise InputError(f"{path} is no architecture that Keras's to_json wrote")
    checkpoint.keras_config = config


def _json_in(path: Path) -> Any:
    try:
        return _decoded(_contents(path))
    except (OSError, ValueError, RecursionError):
        return None


def _contents(path: Path) -> bytes:
    with path.open("rb") as file:
        if len(data := file.read(MAX_SIZE + 1)) > MAX_SIZE:
            raise ValueError(f"{path.name} is over the limit of {MAX_SIZE >> 20} MiB")
    return data


def _decoded(text: bytes) -> Any:
    def plain(value: dict[str, Any]) -> Any:
        is_sequence = value.get("class_name") in ("__tuple__", "TensorShape")
        return value["items"] if is_sequence and "items" in value else value

    value = json.loads(text, object_hook=plain)
    # Many scripts pass the text of `to_json` to `json.dump`.
    return json.loads(value, object_hook=plain) if isinstance(value, str) else value


def _of_saved_model(folder: Path) -> dict[str, Any] | None:
    """The root object's metadata, which had no file of its own before TensorFlow 2.5."""
    try:
        if (own := folder / "keras_metadata.pb").is_file():
            nodes = map(_message, _message(_contents(own))[1])
            text = next((_last(node, 5, b"") for node in nodes if _last(node, 3) == b"root"), b"")
        elif (whole := folder / "saved_model.pb").is_file():
            text = _contents(whole)
            for number in (2, 7, 1, 4, 3):  # a meta graph, its objects, the root, its metadata
                text = next(iter(_message(text)[number]), b"")
        else:
            return None
        metadata = _decoded(text) if text else {}
        kept = {key: metadata[key] for key in ("keras_version", "backend") if key in metadata}
        model = {key: metadata[key] for key in ("class_name", "config") if key in metadata}
    except (EOFError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise InputError(f"the SavedModel's metadata is damaged: {error!s:.120}") from error
    return model | kept or None
