"""Training steps beside PyTorch's, and beside seqlm's own plain step."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from importlib.util import find_spec
from statistics import geometric_mean
from typing import NamedTuple

from tools.benchmark.contenders import Shape, seqlm_step, torch_step, torch_variational_step
from tools.benchmark.racing import Result, Work, race, with_one_thread
from tools.benchmark.table import Row, duration

_STEPS: dict[str, Callable[[Shape], Work]] = {
    "LSTM": seqlm_step,
    "GRU": partial(seqlm_step, cell_type="GRU"),
    "Adagrad": partial(seqlm_step, rule="Adagrad"),
    "Adam": partial(seqlm_step, rule="Adam"),
    "one thread": lambda shape: with_one_thread(partial(seqlm_step, shape)),
    "hard sigmoid": partial(seqlm_step, gate_activation="hard_sigmoid"),
    "peepholes": partial(seqlm_step, peepholes=True),
    "per gate": partial(seqlm_step, per_gate=True),
    "zoneout": partial(seqlm_step, zoneout=0.1),
    "reset before": partial(seqlm_step, cell_type="GRU", reset_after=False),
    "shared masks": partial(seqlm_step, dropout=0.5, shared_masks=True),
    "bfloat16": partial(seqlm_step, bfloat16=True),
    "torch": torch_step,
    "torch bfloat16": partial(torch_step, bfloat16=True),
    "torch loop": torch_variational_step,
    "torch GRU": partial(torch_step, cell_type="GRU"),
}


class Comparison(NamedTuple):
    """A row of the table. `ours` and `theirs` name steps."""

    work: str
    peer: str
    ours: str
    theirs: str


COMPARISONS = {
    "steps": [
        Comparison("LSTM step, float32", "`nn.LSTM`, no dropout", "LSTM", "torch"),
        Comparison("The same step", "PyTorch, variational loop", "LSTM", "torch loop"),
        Comparison("LSTM step, shared masks at 0.5", "`nn.LSTM`", "shared masks", "torch"),
        Comparison("The same step", "seqlm, a mask for each row", "shared masks", "LSTM"),
        Comparison("LSTM step, bfloat16", "`nn.LSTM`, float32", "bfloat16", "torch"),
        Comparison("The same step", "`nn.LSTM`, bfloat16", "bfloat16", "torch bfloat16"),
    ],
    "cells": [
        Comparison("LSTM step with `hard_sigmoid`", "The plain LSTM", "hard sigmoid", "LSTM"),
        Comparison("With peepholes", "The plain LSTM", "peepholes", "LSTM"),
        Comparison("With masks for each gate", "The plain LSTM", "per gate", "LSTM"),
        Comparison("With zoneout", "The plain LSTM", "zoneout", "LSTM"),
        Comparison("GRU step, reset before the product", "The plain GRU", "reset before", "GRU"),
    ],
    "variants": [
        Comparison("GRU step", "`nn.GRU`, no dropout", "GRU", "torch GRU"),
        Comparison("LSTM step with Adagrad", "seqlm with SGD", "Adagrad", "LSTM"),
        Comparison("LSTM step with Adam", "seqlm with SGD", "Adam", "LSTM"),
        Comparison("LSTM step", "seqlm on one thread", "LSTM", "one thread"),
    ],
}

Results = Mapping[str, Mapping[str, Result]]


def step_rows(
    comparisons: Sequence[Comparison], shapes: Mapping[str, Shape], rounds: int
) -> Iterator[Row]:
    from seqlm.kernels.bfloat16 import has_instructions

    names = dict.fromkeys(name for row in comparisons for name in (row.ours, row.theirs))
    present = [name for name in names if find_spec("torch") or not name.startswith("torch")]
    present = [name for name in present if has_instructions() or "bfloat16" not in name]
    results = {
        label: race({name: partial(_prepare, name, shape) for name in present}, rounds)
        for label, shape in shapes.items()
    }
    yield from (_compare(results, comparison) for comparison in comparisons)
    if "torch" in present:
        yield _memory(results)


def _prepare(name: str, shape: Shape) -> Work:
    return _STEPS[name](shape)


def _compare(results: Results, comparison: Comparison) -> Row:
    work, peer, ours, theirs = comparison
    ratios = {
        n: r[ours].speed_over(r[theirs]) for n, r in results.items() if {ours, theirs} <= {*r}
    }
    detail = ", ".join(
        f"{name} {ratio:.2f}× ({duration(results[name][ours].seconds)})"
        for name, ratio in ratios.items()
    )
    return Row(work, peer, geometric_mean(ratios.values()) if ratios else None, detail)


def _memory(results: Results) -> Row:
    peaks = {n: (r["LSTM"].peak_megabytes, r["torch"].peak_megabytes) for n, r in results.items()}
    detail = ", ".join(f"{n} {ours:.0f} and {theirs:.0f} MB" for n, (ours, theirs) in peaks.items())
    ratio = geometric_mean(ours / theirs for ours, theirs in peaks.values())
    return Row("Peak memory of the float32 step (less is better)", "`nn.LSTM`", ratio, detail)
