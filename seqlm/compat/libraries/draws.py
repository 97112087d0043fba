"""The `random` module, which took anything as a seed, a set to sample, and floats as limits."""

import math
import random
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from seqlm.core.python2.hashing import hash as python2_hash


class Random(random.Random):
    def seed(self, a: Any = None, version: int = 2) -> None:
        super().seed(self.as_seed(a), version)

    @staticmethod
    def as_seed(seed: Any) -> Any:
        if isinstance(seed, np.generic):
            return seed.item()
        return (
            seed if isinstance(seed, int | float | str | bytes | bytearray | None) else hash(seed)
        )

    def randrange(self, *limits: Any) -> int:
        return super().randrange(*(int(n) if n == int(n) else n for n in limits))

    def randint(self, a: Any, b: Any) -> int:
        return self.randrange(a, b + 1)

    def sample(self, population: Any, k: int, **options: Any) -> list[Any]:
        listed = population if isinstance(population, range) else list(population)
        return super().sample(listed, k, **options)

    def shuffle(self, x: Any, random: Callable[[], float] | None = None) -> None:
        drawing: Any = self
        if random:
            drawing = Python2Random()
            drawing.random = random
        super(Random, drawing).shuffle(x)


class Python2Random(Random):
    """The same seed shuffles and chooses as it did."""

    def _randbelow(self, n: int) -> int:
        if n < 2**53:
            return int(self.random() * n)
        while (drawn := self.getrandbits(int(1.00001 + math.log2(n - 1)))) >= n:
            pass
        return drawn

    @staticmethod
    def as_seed(seed: Any) -> Any:
        if isinstance(seed, int | np.int64 | None):
            return Random.as_seed(seed)
        return python2_hash(seed) % 2**64


def _changes(kind: type[Random], module: ModuleType) -> dict[str, object]:
    shared: Any = kind()
    shared.random, shared.getrandbits = module.random, module.getrandbits
    names = "choice", "randint", "randrange", "sample", "shuffle"
    return {
        "Random": kind,
        "seed": lambda a=None, version=2: module.seed(kind.as_seed(a), version),
        **{name: getattr(shared, name) for name in names},
    }


changes, changes_of_python2 = partial(_changes, Random), partial(_changes, Python2Random)
