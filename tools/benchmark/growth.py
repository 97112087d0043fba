"""How time and memory grow with ten times the length, the batch, the vocabulary or the corpus."""

import multiprocessing
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from tools.benchmark.contenders import SHAPES, seqlm_step
from tools.benchmark.racing import Result, peak_megabytes, race
from tools.benchmark.table import Row

SENTENCES, WORDS, VOCABULARY = 25_000, 20, 1000
# So small that reading and batching the text are a large part of the work.
_ARCHITECTURE = """\
input type=word name=words
layer type=projection name=embedding input=words size=16
layer type=lstm name=lstm input=embedding size=16
layer type=softmax name=output input=lstm
"""


def growth_rows(rounds: int) -> Iterator[Row]:
    base = SHAPES["lstm256"]
    shapes = {
        "base": base,
        "length": base._replace(time=10 * base.time),
        "batch": base._replace(batch=10 * base.batch),
        "vocabulary": base._replace(vocabulary=10 * base.vocabulary),
    }
    results = race({name: partial(seqlm_step, shape) for name, shape in shapes.items()}, rounds)
    once = results.pop("base")
    for name, tenfold in results.items():
        yield _row(f"a step with ten times the {name}", once, tenfold)
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        once, tenfold = pool.map(_train_an_epoch, [SENTENCES, 10 * SENTENCES], chunksize=1)
    yield _row("an epoch of ten times the corpus", once, tenfold)


def _row(work: str, once: Result, tenfold: Result) -> Row:
    detail = ", then ".join(
        f"{result.seconds:.2f} s in {result.peak_megabytes:.0f} MB" for result in (once, tenfold)
    )
    ratio = once.speed_over(tenfold)
    return Row(f"Time of {work} (less is better)", "seqlm", ratio, detail)


def _train_an_epoch(sentences: int) -> Result:
    from seqlm.commands import main

    with tempfile.TemporaryDirectory() as scratch:
        model, text, architecture = (Path(scratch, n) for n in ("model.h5", "text", "tiny.arch"))
        architecture.write_text(_ARCHITECTURE)
        random = np.random.default_rng(0)
        with text.open("w") as file:
            for _ in range(sentences):
                print(*random.integers(VOCABULARY, size=WORDS), file=file)
        files = str(model), f"--training-set={text}", f"--architecture={architecture}"
        start = time.perf_counter()
        if main(["train", *files, "--batch-size=128", "--max-epochs=1", "--log-level=warn"]):
            raise RuntimeError("training failed")
        return Result([time.perf_counter() - start], peak_megabytes())
