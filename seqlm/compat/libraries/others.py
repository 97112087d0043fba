"""What old code used of SciPy and PyYAML, and they have since dropped."""

from importlib import import_module
from types import ModuleType
from typing import Any


def changes_of_scipy_misc(misc: ModuleType) -> dict[str, object]:
    special = import_module("scipy.special")
    return {name: getattr(special, name) for name in ("comb", "factorial", "logsumexp")}


def changes_of_yaml(yaml: ModuleType) -> dict[str, object]:
    def load(stream: Any, Loader: type = yaml.FullLoader) -> Any:
        """The default builds tuples and names, and unlike the old one calls nothing."""
        return yaml.load(stream, Loader)

    return {"load": load}
