"""Training steps of a BiLSTM-CRF tagger and of DL4MT's translator, beside PyTorch's eager ones.

The models are in `seqlm_models` and `torch_models`, so that each process imports one library.
"""

from collections.abc import Iterator
from functools import partial
from importlib import import_module

import numpy as np

from tools.benchmark.own_cells import beside_torch
from tools.benchmark.racing import Work
from tools.benchmark.table import Row

WORDS, WIDTH, UNITS, TAGS, TIME, BATCH = 5000, 128, 256, 17, 30, 32
RATE, CLIP = 0.5, 1.0

_TITLES = {"tagger": "A BiLSTM-CRF tagger", "translator": "DL4MT's translator with attention"}


def _cell(path: str, inputs: int, gates: int) -> dict[str, tuple[int, ...]]:
    width = gates * UNITS
    shapes = {"layer_input/W": (inputs, width), "layer_input/b": (width,)}
    shapes |= {"step_input/W": (UNITS, width), "step_input/b": (width,)}
    return {f"{path}/{name}": shape for name, shape in shapes.items()}


def _dense(path: str, inputs: int, size: int) -> dict[str, tuple[int, ...]]:
    return {f"{path}/input/W": (inputs, size), f"{path}/input/b": (size,)}


_SHAPES = {
    "tagger": {"words/W": (WORDS, WIDTH), "crf/transitions": (TAGS, TAGS)}
    | {"crf/start": (TAGS,), "crf/end": (TAGS,)}
    | _cell("forward", WIDTH, 4)
    | _cell("backward", WIDTH, 4)
    | _dense("scores", 2 * UNITS, TAGS),
    "translator": {"words/W": (WORDS, WIDTH), "targets/W": (WORDS, WIDTH)}
    | _cell("forward", WIDTH, 3)
    | _cell("backward", WIDTH, 3)
    | _dense("bridge", 2 * UNITS, UNITS)
    | {k: v for k, v in _cell("decoder/first", WIDTH, 3).items() if "step_input/b" not in k}
    | {"decoder/attention/key/W": (2 * UNITS, 2 * UNITS), "decoder/attention/key/b": (2 * UNITS,)}
    | {"decoder/attention/query/W": (UNITS, 2 * UNITS), "decoder/attention/score/W": (2 * UNITS, 1)}
    | _cell("decoder/second", 2 * UNITS, 3)
    | _dense("readout", 3 * UNITS + WIDTH, WIDTH)
    | _dense("output", WIDTH, WORDS),
}


def sequence_model_rows(rounds: int) -> Iterator[Row]:
    for model, title in _TITLES.items():
        yield beside_torch(title, partial(_prepare, model), rounds)


def _prepare(model: str, library: str) -> Work:
    """Both libraries start from the same weights. The answer is the cost after two updates.

    The sentences have from two thirds of `TIME` steps to all of them, as after sorting by length.
    """
    random = np.random.default_rng(0)
    weights = {
        name: random.uniform(-0.1, 0.1, shape).astype("float32")
        for name, shape in _SHAPES[model].items()
    }
    words = random.integers(WORDS, size=(TIME, BATCH))
    targets = random.integers(TAGS if model == "tagger" else WORDS, size=(TIME, BATCH))
    mask = np.arange(TIME)[:, None] < np.linspace(TIME, TIME * 2 // 3, BATCH).round()
    models = import_module(f"tools.benchmark.{library}_models")
    step = models.training_step(getattr(models, model), weights, words, targets, mask)
    step()
    step()
    return step
