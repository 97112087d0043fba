"""Training steps of cells that neither library has built in, beside PyTorch's eager loop.

The cells are in `seqlm_cells` and `torch_cells`, so that each process imports one library.
"""

import math
import sys
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec

import numpy as np

from tools.benchmark.racing import Work, race
from tools.benchmark.table import Row, duration

UNITS, TIME, BATCH, VOCABULARY, SOURCE_LENGTH = 256, 35, 32, 100, 30
RATE, CLIP, EPSILON = 0.5, 0.25, 1e-5

_GATES, _SQUARE = (UNITS, 4 * UNITS), (UNITS, UNITS)
_COMMON = {
    "embedding": (VOCABULARY, UNITS),
    "input": _GATES,
    "recurrent": _GATES,
    "bias": (4 * UNITS,),
    "output": (UNITS, VOCABULARY),
    "output_bias": (VOCABULARY,),
}
_CELLS: dict[str, tuple[str, dict[str, tuple[int, ...]]]] = {
    "LayerNormLSTM": (
        "A layer-norm LSTM",
        {"input_gain": (4 * UNITS,), "recurrent_gain": (4 * UNITS,), "memory_gain": (UNITS,)},
    ),
    "MultiplicativeLSTM": (
        "A multiplicative LSTM",
        {"input_factor": _SQUARE, "state_factor": _SQUARE},
    ),
    "AttentionDecoder": (
        "An LSTM decoder with attention",
        {"key": _SQUARE, "query": _SQUARE, "score": (UNITS,), "context": _GATES},
    ),
}


def own_cell_rows(rounds: int) -> Iterator[Row]:
    for cell, (title, _) in _CELLS.items():
        yield beside_torch(f"{title}, as an `nn.Cell`", partial(_prepare, cell), rounds)


def beside_torch(title: str, prepare: Callable[[str], Work], rounds: int) -> Row:
    """`prepare` takes a library's name. The work of both must give the same cost."""
    libraries = ["seqlm", "torch"] if find_spec("torch") else ["seqlm"]
    results = race({name: partial(prepare, name) for name in libraries}, rounds)
    ours, theirs = results["seqlm"], results.get("torch")
    if theirs and not math.isclose(ours.answer, theirs.answer, rel_tol=1e-4):
        sys.exit(f"{title}: seqlm's cost is {ours.answer}, but PyTorch's is {theirs.answer}")
    detail = " and ".join(duration(result.seconds) for result in results.values())
    return Row(title, "PyTorch eager", ours.speed_over(theirs) if theirs else None, detail)


def _prepare(cell: str, library: str) -> Work:
    """Both libraries start from the same weights. The answer is the cost after two updates."""
    random = np.random.default_rng(0)
    weights = {
        name: (random.uniform(-0.1, 0.1, shape) + name.endswith("gain")).astype("float32")
        for name, shape in (_COMMON | _CELLS[cell][1]).items()
    }
    words = random.integers(VOCABULARY, size=(TIME + 1, BATCH))
    source = random.uniform(-1, 1, (SOURCE_LENGTH, BATCH, UNITS)).astype("float32")
    cells = import_module(f"tools.benchmark.{library}_cells")
    step = cells.training_step(getattr(cells, cell), weights, words, source)
    step()
    step()
    return step
