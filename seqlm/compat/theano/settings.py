"""`theano.config`: Aesara's settings under their dotted names, and those that it dropped."""

import warnings
from collections.abc import Container
from importlib import import_module
from operator import attrgetter
from typing import Any

import aesara
import numpy as np
from aesara.configparser import BoolParam

from seqlm.compat.theano import flags, placing
from seqlm.core.errors import SeqlmWarning

__all__ = ["AddConfigVar", "change_flags", "config"]

_retired = dict(flags.RETIRED)


class _Section:
    """The settings whose names begin with a prefix."""

    _prefix: str

    def __init__(self, prefix: str) -> None:
        vars(self)["_prefix"] = prefix

    def __getattr__(self, key: str) -> Any:
        if key.startswith("_"):
            return getattr(aesara.config, key)
        name = self._prefix + key
        if name in _retired:
            return _retired[name]
        if key in self._keys() and flags.aesara_name(name) not in aesara.config._config_var_dict:
            return _Section(f"{name}.")
        if not hasattr(aesara.config, flags.aesara_name(name)):
            raise AttributeError(f"theano.config has no setting {name}")
        return getattr(aesara.config, flags.aesara_name(name))

    def __setattr__(self, key: str, value: Any) -> None:
        _set(self._prefix + key, value)

    def __dir__(self) -> list[str]:
        return sorted(self._keys())

    def __str__(self) -> str:
        return str(aesara.config)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Section, (self._prefix,)

    def _all_names(self) -> list[str]:
        return [*_retired, *(name.replace("__", ".") for name in aesara.config._config_var_dict)]

    def _keys(self) -> set[str]:
        inside = (name for name in self._all_names() if name.startswith(self._prefix))
        return {name.removeprefix(self._prefix).partition(".")[0] for name in inside}


config = _Section("")


def _set(name: str, value: Any) -> None:
    if name in flags.DEVICE_SETTINGS:
        placing.choose(name, value)
    elif flags.is_retired(name):
        kind = type(flags.RETIRED.get(name, value))
        _retired[name] = BoolParam(False).apply(value) if kind is bool else kind(value)
    else:
        setattr(aesara.config, flags.aesara_name(name), value)
        if name in ("mode", "linker", "optimizer"):
            import_module("seqlm.compat.theano.compiling").choose_default_mode()


class _Setting:
    """One of Theano's list of settings, through which libraries change and restore them."""

    def __init__(self, fullname: str) -> None:
        self.fullname = fullname

    def __get__(self, *_: object) -> Any:
        return attrgetter(self.fullname)(config)

    def __set__(self, _: object, value: Any) -> None:
        _set(self.fullname, value)


_config_var_list = [_Setting(name) for name in config._all_names()]


def change_flags(args: Any = (), **kwargs: Any) -> Any:
    """Change settings inside a `with` block or a decorated function."""
    changes = {**dict(args), **kwargs}
    return aesara.config.change_flags(
        {flags.aesara_name(name): v for name, v in changes.items() if not flags.is_retired(name)}
    )


def AddConfigVar(
    name: str, doc: str, configparam: Any, root: Any = None, in_c_key: bool = True
) -> None:
    """Add a setting of the script's own, which `THEANO_FLAGS` can set."""
    aesara.config.add(flags.aesara_name(name), doc, configparam, in_c_key)


def configure(skipped: Container[str] = ()) -> None:
    """Apply whatever `THEANO_FLAGS` and `.theanorc` say that Aesara did not get as it loaded."""
    for name, value in flags.read_flags().items():
        if flags.is_retired(name) and name not in skipped:
            _set(name, value)
    for name, value in flags.aesara_flags().items() - flags.handed_over.items():
        flags.handed_over[name] = value
        setting = aesara.config._config_var_dict.get(name)
        if setting is None:
            warnings.warn(f"there is no setting {name}", SeqlmWarning, stacklevel=1)
        elif setting.mutable:
            setattr(aesara.config, name, value)
        elif str(getattr(aesara.config, name)) != value:
            warnings.warn(
                f"{name} cannot change once Aesara has loaded; call seqlm.compat.install() and "
                "set THEANO_FLAGS before that",
                SeqlmWarning,
                stacklevel=1,
            )
    actions = {kind: _retired[f"numpy.seterr_{kind}"] for kind in ("all", *np.geterr())}
    np.seterr(**{kind: action for kind, action in actions.items() if action != "None"})
