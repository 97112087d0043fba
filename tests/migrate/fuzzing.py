"""Read damaged files under a memory and a time cap: `python -m tests.migrate.fuzzing COUNT`."""

import gzip
import io
import pickle
import random
import resource
import signal
import sys
from pathlib import Path

import numpy as np

from seqlm import InputError
from tests.migrate.files import DATA, random_arrays, read_bytes

EXTRA_MEMORY, SECONDS = 2**30, 5
SCRAPS = [b"\xff\xff\xff\x7f", b"\xff" * 8, b"\0" * 4, b"\n", *(bytes([c]) for c in b"()R.bsu02th")]


def samples():
    arrays = random_arrays(W=(2, 3), b=3)
    value = {**arrays, "more": [np.float32(1), (1, "x"), {2}, np.array([None, [1.0]], object)]}
    archive = io.BytesIO()
    np.savez(archive, **arrays, entry=np.array(value))
    single = io.BytesIO()
    np.save(single, arrays["W"])
    names = ["python2-instance.pkl", "mxnet.params", "mxnet-numpy.params", "pkl-utils.zip"]
    found = [(DATA / name).read_bytes() for name in names]
    found += [pickle.dumps(value, protocol) for protocol in (0, 2, 4, 5)]
    return [*found, archive.getvalue(), single.getvalue(), gzip.compress(found[-1], mtime=0)]


def damaged(data, generator):
    data = bytearray(data)
    for _ in range(generator.choice([1, 1, 2, 5])):
        start, other = (generator.randrange(len(data) + 1) for _ in range(2))
        scraps = [generator.randbytes(1), generator.choice(SCRAPS), data[other : other + 20], b""]
        scrap = generator.choice(scraps)
        data[start : start + generator.choice([0, 1, len(scrap), len(scrap)])] = scrap
    return bytes(data if generator.random() > 0.1 else data[: generator.randrange(len(data))])


def main(count):
    originals, refused = samples(), 0
    if (statistics := Path("/proc/self/statm")).exists():
        used = int(statistics.read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + EXTRA_MEMORY,) * 2)
    for seed in range(count):
        data = damaged(originals[seed % len(originals)], random.Random(seed))
        signal.alarm(SECONDS)
        try:
            read_bytes(data)
        except InputError:
            refused += 1
        except BaseException:
            print("seed", seed, file=sys.stderr)
            raise
    print(refused)


if __name__ == "__main__":
    main(int(sys.argv[1]))
