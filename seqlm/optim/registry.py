"""Keras's serialized form, `{"class_name", "config"}`, for one family of classes."""

import json
from collections.abc import Mapping
from typing import Any, Generic, Protocol, TypeAlias, TypedDict, TypeVar

import numpy as np

from seqlm.core.errors import ArgumentError, SeqlmError

Config: TypeAlias = dict[str, object]
"""A constructor's arguments, by name."""


class Serialized(TypedDict):
    class_name: str
    config: Config


class Configurable(Protocol):
    def get_config(self) -> Config: ...


Member = TypeVar("Member", bound=Configurable)
Class = TypeVar("Class", bound=type)
CustomObjects: TypeAlias = Mapping[str, type] | None


class Registry(Generic[Member]):
    """The classes that a configuration may name. Nothing is ever imported for one."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.classes: dict[str, Any] = {}

    def register(self, cls: Class) -> Class:
        """Let `deserialize` find a class by its name. This works as a decorator."""
        if not isinstance(cls, type) or not hasattr(cls, "from_config"):
            raise ArgumentError(f"expected a class of {self.kind}, found {cls!r}")
        self.classes[cls.__name__] = cls
        return cls

    def serialize(self, instance: Configurable) -> Serialized:
        """The class's name and its configuration, as plain JSON values."""
        if isinstance(instance, type) or not hasattr(instance, "get_config"):
            raise ArgumentError(f"expected a {self.kind}, found {instance!r}")
        return {"class_name": type(instance).__name__, "config": _plain(instance.get_config())}

    def deserialize(
        self, config: Mapping[str, object] | str, custom_objects: CustomObjects = None
    ) -> Member:
        """Build an object from `serialize`'s or Keras's result, from its JSON text, or from a name.

        Nothing is imported: `custom_objects` maps further names to classes, as `register` does.
        """
        try:
            cls, arguments = self._parse(config, custom_objects or {})
            if "custom_objects" in cls.from_config.__code__.co_varnames:
                return cls.from_config(arguments, custom_objects=custom_objects)
            return cls.from_config(arguments)
        except RecursionError:
            raise ArgumentError(f"the {self.kind}'s configuration nests too deeply") from None
        except SeqlmError:
            raise
        except (TypeError, ValueError, OverflowError) as error:
            raise ArgumentError(f"bad {self.kind} configuration: {error}") from None

    def _parse(self, config: Any, custom: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
        if isinstance(config, str):
            config = {"class_name": config} if config.isidentifier() else json.loads(config)
        if isinstance(config, Mapping) and {"name", "lr"} <= config.keys():  # Keras up to 1.0.6
            config = {"class_name": config["name"], "config": config}
        if not isinstance(config, Mapping) or not isinstance(config.get("class_name"), str):
            raise TypeError(f'expected {{"class_name": ..., "config": ...}}, found {config!r}')
        if not isinstance(arguments := config.get("config", {}), Mapping):
            raise TypeError(f'"config" must be a dict of arguments, not {arguments!r}')
        name = config["class_name"]
        if not name.startswith("Addons>"):  # whose AdamW decays the weights whatever the rate
            name = name.rpartition(">")[2]  # Keras may write "package>Name"
        known = {**self.classes, **custom}
        alike = [key for key in known if key.lower() == name.lower()]
        for key in (config.get("registered_name"), config["class_name"], name, *alike):
            if key in known:
                return known[key], {key: _unwrap(value) for key, value in arguments.items()}
        raise ArgumentError(
            f"unknown {self.kind} {name!r}; the known ones are {', '.join(known)}, "
            "and custom_objects or register adds others"
        )


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def _unwrap(value: Any) -> Any:
    """Newer Keras wraps tuples, arrays and tensors in dicts."""
    if isinstance(value, list):
        return [_unwrap(item) for item in value]
    if isinstance(value, Mapping):
        if value.get("class_name") == "__tuple__" and "items" in value:
            return _unwrap(value["items"])
        if value.get("class_name") in ("__tuple__", "__numpy__", "__tensor__"):
            inner = value.get("config")
            return _unwrap(inner.get("value") if isinstance(inner, Mapping) else inner)
    return value
