"""NLTK's `FreqDist`, whose order of equal counts numbered the words of many vocabularies."""

from functools import cache
from importlib import import_module
from types import ModuleType

from seqlm.compat.python2 import dicts


@cache
def __getattr__(name: str) -> type:
    """NLTK may be absent, and `pickle` looks for the class here."""
    if name != "FreqDist":
        raise AttributeError(name)
    bases = import_module("nltk.probability").FreqDist, dicts.Counter
    return type(name, bases, {"__iter__": dicts.Counter.__iter__, "__module__": __name__})


def changes(module: ModuleType) -> dict[str, object]:
    return {"FreqDist": __getattr__("FreqDist")}
