"""Unpickle what Theano pickled. This is pickle, so a file must be trusted.

A pickled model often holds graphs and compiled functions beside its shared variables. No part of
those may stop it from loading, so what cannot be revived becomes a `Remnant`.
"""

import codecs
import io
import pickle
import zipfile
from contextvars import ContextVar
from functools import cache, cached_property
from importlib import import_module
from typing import IO, Any

import numpy as np

from seqlm.compat.facades import FacadeFinder
from seqlm.engine.patches.patching import MEANINGS

__all__ = ["CompatUnpickler", "PersistentNdarrayLoad", "dump", "load"]

# Aesara has these classes, but with other attributes.
_MACHINERY = (
    *(f"theano.compile.{m}." for m in ("builders", "function_module", "io", "mode", "profiling")),
    *(f"theano.gof.{m}." for m in ("cc", "destroyhandler", "fg", "opt", "optdb", "toolbox", "vm")),
    "theano.scan_module.",
    "theano.tensor.opt.ShapeFeature",
)


class Remnant:
    """Keeps the arguments and attributes of an object, and can do nothing."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        vars(self).update(state if isinstance(state, dict) else {"state": state})

    def __reduce__(self) -> tuple[Any, ...]:
        return _new_remnant, (type(self).__name__,), vars(self)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"the pickle's {type(self).__name__} cannot run here; build the graph again from the "
            "shared variables, which have loaded"
        )


@cache
def _remnant_class(name: str) -> type:
    return type(name, (Remnant,), {})


def _new_remnant(name: str) -> Any:
    return _remnant_class(name)()


class OldFunction:
    """A compiled function, which is compiled anew from its graph when it is first called."""

    def __init__(self, maker: Any, *storage: Any) -> None:
        self.maker = maker

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    @cached_property
    def _function(self) -> Any:
        theano, made = import_module("theano"), vars(self.maker)
        made = made["arguments"][0] if "arguments" in made else made  # before Theano 0.9
        inputs, updates = [], []
        for i in made["inputs"]:
            if not isinstance(i.variable, theano.compile.SharedVariable):
                options = {"allow_downcast": i.allow_downcast, "strict": i.strict}
                inputs.append(theano.In(i.variable, i.name, i.value, i.update, **options))
            elif i.update is not None:
                updates.append((i.variable, i.update))
        outputs = made["outputs"]
        if made.get("unpack_single"):
            [outputs] = outputs
        elif made.get("return_none"):
            outputs = None
        if isinstance(outputs, list | tuple):
            outputs = [output.variable for output in outputs]
            if keys := made.get("output_keys"):
                outputs = dict(zip(keys, outputs, strict=True))
        elif outputs is not None:
            outputs = outputs.variable
        return theano.function(
            inputs, outputs, updates=updates, no_default_updates=True, on_unused_input="ignore"
        )


class CompatUnpickler(pickle.Unpickler):
    """Reads Python 2's arrays too: Latin-1 reads whatever ASCII, the usual default, does."""

    def __init__(self, file: Any, *, encoding: str = "latin1", **options: Any) -> None:
        super().__init__(file, encoding=encoding, **options)

    def find_class(self, module: str, name: str) -> Any:
        if not module.startswith("theano.") or not _theano_is_ours():
            return super().find_class(module, name)
        if name == "_constructor_Function":
            return OldFunction
        if not f"{module}.{name}".startswith(_MACHINERY):
            try:
                found = super().find_class(module, name)
            except (AttributeError, ImportError):
                return _remnant_class(name)
            # Some classes of Ops are functions now.
            if isinstance(found, type) or not name[0].isupper() or name.endswith("_unpickler"):
                return found
        return _remnant_class(name)


def _theano_is_ours() -> bool:
    return isinstance(import_module("theano").__loader__, FacadeFinder)


class _Detecting(CompatUnpickler):
    """Python's own unpickler, unless the pickle names something of Theano's.

    A string may come before the first such name, so the error for one that is not ASCII waits.
    """

    names_theano = False
    error: UnicodeDecodeError | None = None

    def __init__(self, file: IO[bytes], **options: Any) -> None:
        is_chosen = options.keys() & {"encoding", "errors"}
        errors = "strict" if is_chosen else __name__
        super().__init__(file, **{"encoding": "ASCII", "errors": errors, **options})

    def find_class(self, module: str, name: str) -> object:
        self.names_theano |= module.startswith("theano.")
        return super().find_class(module, name)

    def load(self) -> object:
        token = _loading.set(self)
        try:
            loaded = super().load()
        finally:
            _loading.reset(token)
        if self.error and not self.names_theano:
            raise self.error
        return loaded


_loading: ContextVar[_Detecting] = ContextVar("loading")


def _decode_as_latin1(error: Any) -> tuple[str, int]:
    _loading.get().error = _loading.get().error or error
    return error.object[error.start :].decode("latin1"), len(error.object)


@MEANINGS.declare("pickle.load", "pickle.loads", test="test_install_changes_only_theanos_pickles")
def patch_pickle() -> None:
    """After `install`, they read a pickle that names Theano as `CompatUnpickler` does."""

    def load(file: IO[bytes], **options: object) -> object:
        return _Detecting(file, **options).load()

    def loads(data: bytes, /, **options: object) -> object:
        return load(io.BytesIO(data), **options)

    codecs.register_error(__name__, _decode_as_latin1)
    for function in (load, loads):
        setattr(pickle, function.__name__, function)
        function.__module__, function.__qualname__ = "pickle", function.__name__


def unpickle_gpu_array(array: np.ndarray, context: str | None = None) -> np.ndarray:
    """A GPU array was pickled as a call with its NumPy copy."""
    return array


class PersistentNdarrayLoad:
    """Finds the arrays that `pkl_utils.dump` put beside the pickle, GPU ones included."""

    def __init__(self, zip_file: zipfile.ZipFile) -> None:
        self.zip_file = zip_file
        self.cache: dict[str, np.ndarray] = {}

    def __call__(self, persid: str) -> np.ndarray:
        kind, _, name = persid.partition(".")
        if name not in self.cache:
            member = io.BytesIO(self.zip_file.read(name))
            if kind == "gpuarray":
                CompatUnpickler(member).load()  # the name of its context comes first
            self.cache[name] = np.lib.format.read_array(member)
        return self.cache[name]


def load(f: Any, persistent_load: Any = PersistentNdarrayLoad) -> Any:
    """Read what `pkl_utils.dump` wrote."""
    with zipfile.ZipFile(f) as archive:
        find = persistent_load(archive)

        class Unpickler(CompatUnpickler):
            def persistent_load(self, name: Any) -> Any:
                return find(name)

        return Unpickler(io.BytesIO(archive.read("pkl"))).load()


def dump(
    obj: Any,
    file_handler: Any,
    protocol: int = pickle.DEFAULT_PROTOCOL,
    persistent_id: Any = None,
) -> None:
    """Aesara's assigns to `Pickler.persistent_id`, which Python 3.13.0 does not allow."""
    from aesara.misc.pkl_utils import PersistentSharedVariableID  # not before the flags are read

    persistent_id = persistent_id or PersistentSharedVariableID
    with zipfile.ZipFile(file_handler, "w", zipfile.ZIP_DEFLATED) as archive:
        set_aside, pickled = persistent_id(archive), io.BytesIO()

        class Pickler(pickle.Pickler):
            def persistent_id(self, value: Any) -> Any:
                return set_aside(value)

        Pickler(pickled, protocol).dump(obj)
        archive.writestr("pkl", pickled.getvalue())
