"""Check random graphs, and print those that fail."""

import argparse
import gc
import sys
import traceback
import warnings

import seqlm  # noqa: F401

# isort: split
import aesara

from tests.engine.differential.comparing import KINDS, USUAL_WAYS, WAYS, check

parser = argparse.ArgumentParser("python -m tests.engine.differential", description=__doc__)
parser.add_argument("first", type=int, help="the first seed")
parser.add_argument("count", type=int, help="the number of graphs")
parser.add_argument("--ways", nargs="+", choices=WAYS, default=USUAL_WAYS, help="to compile them")
parser.add_argument("--kind", choices=KINDS, default="plain", help="of check")
parser.add_argument("--traceback", action="store_true", help="print each error in full")
given = parser.parse_args()

gc.set_threshold(100_000)
aesara.config.traceback__limit = 0
warnings.simplefilter("ignore")
failures = []
for seed in range(given.first, given.first + given.count):
    try:
        check(seed, given.ways, given.kind)
    except AssertionError as error:
        failures.append(seed)
        cause = error.__cause__
        place = traceback.extract_tb(cause.__traceback__)[-1].name
        reason = f"{place}: {type(cause).__name__}: {' '.join(str(cause).split())[:200]}"
        details = "".join(traceback.format_exception(cause)) if given.traceback else reason
        print(f"{error}\n! {details}\n", flush=True)
print(f"{len(failures)} of {given.count} graphs failed", *failures)
sys.exit(bool(failures))
