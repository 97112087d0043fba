"""`python -m tests.engine.differential WAY FIRST_SEED COUNT` prints the graphs that fail."""

import gc
import sys
import traceback
import warnings

import seqlm  # noqa: F401

# isort: split
import aesara

from tests.engine.differential.comparing import compare
from tests.engine.differential.generator import random_program

way, first, count = sys.argv[1], *map(int, sys.argv[2:])
gc.set_threshold(100_000)
aesara.config.traceback__limit = 0
warnings.simplefilter("ignore")
failures = 0
for seed in range(first, first + count):
    program = None
    try:
        program, value, cost = random_program(seed)
        compare(program, value, cost, way)
    except Exception as error:
        failures += 1
        place = traceback.extract_tb(error.__traceback__)[-1]
        reason = " ".join(str(error).split())[:200]
        print(
            f"seed {seed}: {place.name}: {type(error).__name__}: {reason}\n{program}\n", flush=True
        )
print(f"{way}: {failures} of {count} graphs failed")
sys.exit(failures > 0)
