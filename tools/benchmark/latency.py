"""The time to score one sentence in a program that has the model loaded."""

import json
import subprocess
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from tools.benchmark.commands import SEQLM
from tools.benchmark.contenders import Work
from tools.benchmark.racing import race
from tools.benchmark.table import Row

WORDS = 20


def latency_row(folder: Path, rounds: int) -> Row:
    """`folder` holds the workloads and `model.h5`."""
    words = (folder / "test.txt").read_text().split()[:WORDS]
    contenders = {"seqlm": partial(_in_seqlm, folder, words)}
    if find_spec("onnx") and find_spec("onnxruntime"):
        convert = [*SEQLM, "convert", "model.h5", "model.onnx"]
        subprocess.run(convert, cwd=folder, check=True, capture_output=True)
        contenders["onnxruntime"] = partial(_in_onnxruntime, folder, words)
    seconds = {name: result.seconds for name, result in race(contenders, rounds).items()}
    ratio = seconds["onnxruntime"] / seconds["seqlm"] if "onnxruntime" in seconds else None
    detail = ", ".join(f"{name} {time * 1000:.1f} ms" for name, time in seconds.items())
    return Row(f"Scoring one sentence of {WORDS} words", "onnxruntime", None, ratio, detail)


def _in_seqlm(folder: Path, words: list[str]) -> Work:
    import seqlm

    return partial(seqlm.load(folder / "model.h5").score, " ".join(words))


def _in_onnxruntime(folder: Path, words: list[str]) -> Work:
    import onnxruntime

    session = onnxruntime.InferenceSession(folder / "model.onnx")
    known = json.loads(next(folder.glob("model*.json")).read_text())["words"]
    index = {word: number for number, word in enumerate(known)}
    first, *states = session.get_inputs()
    zeros = {state.name: np.zeros((1, state.shape[-1]), "float32") for state in states}

    def score() -> float:
        ids = np.array([index[word] for word in ["<s>", *words, "</s>"]])
        logprobs = session.run(None, {first.name: ids[:-1, None], **zeros})[0]
        return logprobs[np.arange(len(ids) - 1), 0, ids[1:]].sum()

    return score
