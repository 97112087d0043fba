"""Read damaged files under a memory and a time cap: `python -m tests.migrate.fuzzing COUNT`."""

import gzip
import io
import pickle
import random
import resource
import signal
import sys
import zipfile
from pathlib import Path

import numpy as np
import scipy.io

from seqlm import InputError
from seqlm.migrate.readers import read_stream
from tests.migrate.files import DATA, random_arrays
from tests.migrate.test_older_toolkits import char_rnn, torch_rnn
from tests.migrate.torch7_files import serialized

EXTRA_MEMORY, SECONDS = 2**30, 5
SCRAPS = [b"\xff\xff\xff\x7f", b"\xff" * 8, b"\0" * 4, b"\n", *(bytes([c]) for c in b"()R.bsu02th")]


def samples():
    arrays = random_arrays(W=(2, 3), b=3)
    value = {**arrays, "more": [np.float32(1), (1, "x"), {2}, np.array([None, [1.0]], object)]}
    archive = io.BytesIO()
    np.savez(archive, **arrays, entry=np.array(value))
    single = io.BytesIO()
    np.save(single, arrays["W"])
    matlab = io.BytesIO()
    scipy.io.savemat(matlab, {**arrays, "more": {"list": np.array([arrays["b"], "x"], object)}})
    names = ["python2-instance.pkl", "mxnet.params", "mxnet-numpy.params", "pkl-utils.zip"]
    names += ["torch-views.pt", "torch-views-cuda.pt", "models/tf-mixed.ckpt"]
    names += ["joblib/new.pkl", "joblib/new.zlib", "joblib/new.lzma", "joblib/old-whole.pkl"]
    names += ["joblib/old.pkl", "joblib/old-parts.pkl", "models/tf-lstm.index"]
    names += ["tf-parts.index", "tf-parts.ckpt", "models/rnnlm-text", "models/rnnlm-binary"]
    found = [(DATA / name, (DATA / name).read_bytes()) for name in names]
    with zipfile.ZipFile(DATA / "models/torch-tied.pt") as module:  # damage that no CRC catches
        found.append(({name: module.read(name) for name in module.namelist()}, None))
    made = [pickle.dumps(value, protocol) for protocol in (0, 2, 4, 5)]
    made += [archive.getvalue(), single.getvalue(), matlab.getvalue()]
    made += [
        serialized(torch_rnn()),
        serialized(torch_rnn(), True),
        serialized(char_rnn("lstm")[0]),
    ]
    return found + [(None, data) for data in (*made, gzip.compress(made[3], mtime=0))]


def damaged_file(origin, data, generator):
    """It keeps its name, so that the files beside it are found."""
    if data is None:
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as archive:
            for name, member in origin.items():
                archive.writestr(name, damaged(member, generator) if ".pkl" in name else member)
        return file
    file = io.BytesIO(damaged(data, generator))
    file.name = str(origin)
    return file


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
        file = damaged_file(*originals[seed % len(originals)], random.Random(seed))
        signal.alarm(SECONDS)
        try:
            read_stream(file)
        except InputError:
            refused += 1
        except BaseException:
            print("seed", seed, file=sys.stderr)
            raise
    print(refused)


if __name__ == "__main__":
    main(int(sys.argv[1]))
