"""Damage text, and run a module's `fuzz(count)` under a memory and a time cap."""

import subprocess
import sys
from pathlib import Path


def mutated(text, rng, splinters):
    data = bytearray(text.encode())
    for _ in range(rng.randint(1, 4)):
        start, other = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        pieces = [rng.choice(splinters), data[other : other + rng.randrange(40)], b""]
        data[start : start + rng.choice([0, 1, 1, 5])] = rng.choice(pieces)
    return bytes(data)


def assert_fuzzing_passes(module, count):
    code = (
        f"import resource; from {module} import fuzz; "
        "resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30)); "
        f"resource.setrlimit(resource.RLIMIT_CPU, ({30 + count // 500},) * 2); fuzz({count})"
    )
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[1], check=True)
