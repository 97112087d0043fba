"""From a checkpoint that describes its whole network to a model of any kind."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import DTypeLike

from seqlm.core.atomic import StrPath
from seqlm.core.errors import InputError
from seqlm.core.messages import warn
from seqlm.migrate import edits
from seqlm.migrate.readers import read_checkpoint

if TYPE_CHECKING:
    from seqlm.engine.parameters import Parameters
    from seqlm.migrate.keras.model import KerasModel


def load_model(
    path: StrPath,
    *,
    architecture: StrPath | None = None,
    functions: Mapping[str, Callable[..., Any]] | None = None,
    backend: str | None = None,
    exclude: Sequence[str] = (),
    params: "Parameters | None" = None,
    name: str = "",
    dtype: DTypeLike | None = None,
) -> "KerasModel":
    """The network of a Keras file, with `.params` and `.predict(x)`, and callable on variables.

    Keras is not needed, and nothing in the file is run. A layer, a setting or an array that cannot
    be computed exactly raises `InputError`, and an assumption is reported as a `SeqlmWarning`.

    Args:
        path: An HDF5 file, a `.keras` file or a SavedModel's folder, of Keras 0.3 or later.
        architecture: For a file of weights, the JSON that `to_json` wrote. By default, one beside
            it with a like name.
        functions: What a `Lambda`, a custom layer or a custom activation computes, by its name or
            that of its class. It takes an Aesara variable or a list of them, and any of the
            keywords `weights`, `mask` and `config`.
        backend: "theano" or "tensorflow", where the file does not say what trained it.
        exclude: Regular expressions for arrays that had no part in the predictions.
        params: Where to add the weights, if they are to be trained with others.
        name: A group for them there.
        dtype: Without `params`, "float32" or "float64". By default that of the weights.
    """
    from seqlm.migrate.keras.model import build_model  # reading arrays must not wait for Aesara

    checkpoint = read_checkpoint(path, architecture)
    edits.select(checkpoint, (), exclude)
    try:
        model = build_model(checkpoint, functions or {}, backend, params, name, dtype)
    except InputError as error:
        raise InputError(f"{Path(path)}: {error}") from error.__cause__
    for note in checkpoint.notes:
        warn(f"{path}: {note}")
    return model
