"""Scoring in a program that has the model loaded, beside ONNX Runtime on seqlm's own export."""

import json
import math
import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from tools.benchmark.commands import SEQLM, run
from tools.benchmark.contenders import SHAPES, seqlm_step
from tools.benchmark.racing import (
    Result,
    Work,
    busy_processes,
    race,
    race_alone,
    repeated,
    with_one_thread,
)
from tools.benchmark.table import Row, duration

WORDS, ONNX_BATCH = 20, 16
_PRECISIONS = ("float32", "int8")
_LARGE_SIDE = 1536


def _texts(folder: Path) -> tuple[str, list[str]]:
    lines = (folder / "test.txt").read_text().strip().splitlines()
    return " ".join(" ".join(lines).split()[:WORDS]), lines


def scoring_rows(folder: Path, rounds: int) -> Iterator[Row]:
    """`folder` holds the workloads and `model.h5`."""
    sentence, lines = _texts(folder)
    programs: dict[str, Callable[[Path, str, list[str]], Work]] = {"seqlm": _in_seqlm}
    if find_spec("onnx") and find_spec("onnxruntime"):
        _export(folder)
        programs["peer"] = _in_onnxruntime
    for work, text, timing in (
        (f"one sentence of {WORDS} words", [sentence], race),
        ("it in a fresh process", [sentence], race_alone),
        ("the test set", lines, race),
    ):
        contenders = {
            f"{name} {precision}": partial(prepare, folder, precision, text)
            for precision in _PRECISIONS
            for name, prepare in programs.items()
        }
        results = timing(contenders, rounds)
        for precision in _PRECISIONS:
            ours, theirs = (results.get(f"{name} {precision}") for name in ("seqlm", "peer"))
            assert ours is not None
            if theirs and precision == "float32" and timing is race:
                _require_same(ours, theirs)
            detail = " and ".join(_detail(result, text) for result in (ours, theirs) if result)
            ratio = ours.speed_over(theirs) if theirs else None
            yield Row(f"Scoring {work}, {precision}", f"ONNX Runtime, {precision}", ratio, detail)


def crowded_rows(folder: Path, rounds: int) -> Iterator[Row]:
    """Beside a busy process for each core, all the threads should do about as well as one."""
    sentence, cores = _texts(folder)[0], len(os.sched_getaffinity(0))
    for work, prepare, times in (
        ("One sentence", partial(_in_seqlm, folder, "float32", [sentence]), 50),
        ("One sentence in int8", partial(_in_seqlm, folder, "int8", [sentence]), 100),
        ("A step of lstm256", partial(seqlm_step, SHAPES["lstm256"]), 1),
        ("A step of char", partial(seqlm_step, SHAPES["char"]), 1),
    ):
        many = partial(repeated, prepare, times)
        with busy_processes(cores):
            ours, one = race({"all": many, "one": partial(with_one_thread, many)}, rounds).values()
        detail = " and ".join(duration(result.seconds / times) for result in (ours, one))
        name = f"{work}, beside {cores} busy processes"
        yield Row(name, "seqlm on one thread", ours.speed_over(one), detail)


def output_layer_row(rounds: int) -> Row:
    """Its time is at least that of reading its weights, and at least that of its arithmetic."""
    layer, reading, large = race(
        {
            "layer": partial(_output_layer, WORDS + 1),
            "reading": partial(_output_layer, 1),
            "arithmetic": partial(_square_product, _LARGE_SIDE),
        },
        rounds,
    ).values()
    shape = SHAPES["lstm256"]
    weights = shape.units * shape.vocabulary
    arithmetic = Result([t * (WORDS + 1) * weights / _LARGE_SIDE**3 for t in large.rounds])
    limit = Result([*map(max, reading.rounds, arithmetic.rounds)])
    detail = (
        f"{duration(layer.seconds)}; reading the weights takes {duration(reading.seconds)} "
        f"({4e-9 * weights / reading.seconds:.0f} GB/s), and the arithmetic "
        f"{duration(arithmetic.seconds)} ({2e-9 * _LARGE_SIDE**3 / large.seconds:.0f} GFLOP/s)"
    )
    work = f"The output layer for {WORDS + 1} rows, float32"
    return Row(work, "Its limit", layer.speed_over(limit), detail)


def _output_layer(rows: int) -> Work:
    from seqlm.kernels.packed import PackedAffine

    shape, random = SHAPES["lstm256"], np.random.default_rng(0)
    layer = PackedAffine(random.random((shape.units, shape.vocabulary), "float32"), logits=True)
    return partial(layer.normalizers, random.random((rows, shape.units), "float32") / shape.units)


def _square_product(side: int) -> Work:
    """By NumPy's BLAS, at a size where that is at its fastest."""
    factor, out = np.ones((2, side, side), "float32")
    other = factor.copy()
    return lambda: float(np.matmul(factor, other, out=out)[0, 0])


def _require_same(ours: Result, theirs: Result) -> None:
    if not math.isclose(ours.answer, theirs.answer, rel_tol=1e-4):
        sys.exit(f"seqlm's score is {ours.answer}, but ONNX Runtime's is {theirs.answer}")


def _detail(result: Result, text: list[str]) -> str:
    if len(text) == 1:
        return duration(result.seconds)
    perplexity = math.exp(-result.answer / sum(len(line.split()) + 1 for line in text))
    return f"{duration(result.seconds)} (perplexity {perplexity:.2f})"


def _export(folder: Path) -> None:
    from onnxruntime.quantization import quantize_dynamic

    run([*SEQLM, "convert", "model.h5", "float32.onnx"], folder)
    paths = folder / "float32.onnx", folder / "int8.onnx"
    quantize_dynamic(*paths, per_channel=True, reduce_range=True)


def _in_seqlm(folder: Path, precision: Any, lines: list[str]) -> Work:
    import seqlm

    score = seqlm.load(folder / "model.h5", precision=precision).score
    return partial(score, lines[0]) if len(lines) == 1 else lambda: sum(score(lines))


def _in_onnxruntime(folder: Path, precision: str, lines: list[str]) -> Work:
    """In batches of like lengths. The model must have no classes."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", 0))  # which it ignores
    session = onnxruntime.InferenceSession(folder / f"{precision}.onnx", options)
    known = json.loads((folder / "float32.vocabulary.json").read_text())["words"]
    index = {word: number for number, word in enumerate(known)}
    words, *states = session.get_inputs()
    widths = {state.name: state.shape[-1] for state in states}

    def score_batch(sentences: list[list[int]]) -> float:
        ids = np.array([s + [-1] * (len(sentences[-1]) - len(s)) for s in sentences]).T
        zeros = {name: np.zeros((len(sentences), n), "float32") for name, n in widths.items()}
        (logprobs,) = session.run(["logprobs"], {words.name: ids[:-1].clip(0), **zeros})
        real = ids[1:] >= 0
        return float(logprobs[(*real.nonzero(), ids[1:][real])].sum())

    def score() -> float:
        tagged = sorted((["<s>", *line.split(), "</s>"] for line in lines), key=len)
        ids = [[index[word] for word in sentence] for sentence in tagged]
        return sum(score_batch(ids[n : n + ONNX_BATCH]) for n in range(0, len(ids), ONNX_BATCH))

    return score
