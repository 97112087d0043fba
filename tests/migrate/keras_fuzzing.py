"""Read damaged Keras configs under caps: `python -m tests.migrate.keras_fuzzing COUNT`."""

import copy
import random
import resource
import signal
import sys
from dataclasses import replace

from seqlm import SeqlmError
from seqlm.migrate.keras.reading import read_graph
from seqlm.migrate.keras_files import model_config
from seqlm.migrate.readers import read_checkpoint
from tests.migrate.files import DATA

MEMORY, SECONDS = 4 * 2**30, 5
SCRAPS = [None, True, 0, -1, 1, 2, 7, 10**5, 10**12, 0.5, float("nan"), "", "same", [], {}, [[]]]


def places(nest):
    for key in list(nest) if isinstance(nest, dict) else range(len(nest)):
        if "initializer" not in str(key) and nest[key] is not None:
            yield nest, key
            if isinstance(nest[key], dict | list):
                yield from places(nest[key])


def damaged(config, generator):
    config = copy.deepcopy(config)
    for _ in range(generator.choice([1, 1, 2, 4])):
        (nest, key), (other, name) = generator.choices(list(places(config)) or [([0], 0)], k=2)
        nest[key] = copy.deepcopy(generator.choice([generator.choice(SCRAPS), other[name]]))
        if generator.random() < 0.2:
            del nest[key]
    return config


def refusals(count, read=read_graph):
    paths = sorted(p for name in ("*.gz", "*.keras") for p in (DATA / "keras").rglob(name))
    originals = [found for found in map(read_checkpoint, paths) if model_config(found)]
    refused = 0
    for seed in range(count):
        original = originals[seed % len(originals)]
        config = damaged(model_config(original), random.Random(seed))
        try:
            read(replace(original, keras_config=config, arrays=dict(original.arrays)))
        except SeqlmError:
            refused += 1
        except BaseException:
            print("seed", seed, file=sys.stderr)
            raise
    return refused


def _built(checkpoint):
    from seqlm.migrate.keras.model import build_model

    signal.alarm(SECONDS)
    build_model(checkpoint, {}, None)


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    print(refusals(int(sys.argv[1]), _built))
