"""`python -m tests.engine.differential WAY FIRST_SEED COUNT [KIND]` prints the graphs that fail."""

import gc
import sys
import traceback
import warnings

import seqlm  # noqa: F401

# isort: split
import aesara

from tests.engine.differential.comparing import check

way, first, count, kind = sys.argv[1], *map(int, sys.argv[2:4]), [*sys.argv, "plain"][4]
gc.set_threshold(100_000)
aesara.config.traceback__limit = 0
warnings.simplefilter("ignore")
failures = 0
for seed in range(first, first + count):
    try:
        check(seed, way, kind)
    except Exception as error:
        failures += 1
        cause = error.__cause__ or error
        place = traceback.extract_tb(cause.__traceback__)[-1].name
        reason = " ".join(str(cause).split())[:200]
        print(f"seed {seed}: {place}: {type(cause).__name__}: {reason}\n{error}\n", flush=True)
print(f"{way}: {failures} of {count} graphs failed")
sys.exit(failures > 0)
