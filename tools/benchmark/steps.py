"""Training steps beside PyTorch's, and beside the machine's rate of matrix products."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from importlib.util import find_spec
from statistics import geometric_mean

from tools.benchmark import contenders
from tools.benchmark.contenders import SGEMM_SIZE, Shape, Work, seqlm_step, torch_step
from tools.benchmark.racing import Result, race, with_one_thread
from tools.benchmark.table import Row

Results = dict[str, dict[str, Result]]


def step_rows(shapes: Mapping[str, Shape], rounds: int) -> Iterator[Row]:
    results = {name: race(_contenders(shape), rounds) for name, shape in shapes.items()}
    speeds = partial(_compare, results)
    yield speeds("LSTM step, variational dropout", "`nn.LSTM`, no dropout", 1.25, "LSTM", "torch")
    yield speeds("The same step", "PyTorch, variational loop", 1.7, "LSTM", "torch loop")
    yield speeds("GRU step, variational dropout", "`nn.GRU`, no dropout", 1.5, "GRU", "torch GRU")
    if word_level := {name: shape for name, shape in shapes.items() if shape.vocabulary > 1000}:
        yield _share_of_sgemm(results, word_level)
    yield speeds("LSTM step with Adagrad", "seqlm with SGD", None, "Adagrad", "LSTM")
    yield speeds("LSTM step with Adam", "seqlm with SGD", None, "Adam", "LSTM")
    yield speeds("LSTM step", "seqlm on one thread", None, "LSTM", "one thread")
    yield _memory(results)


def _contenders(shape: Shape) -> dict[str, Callable[[], Work]]:
    ours: dict[str, Callable[[], Work]] = {
        "LSTM": partial(seqlm_step, shape),
        "GRU": partial(seqlm_step, shape, "GRU"),
        "Adagrad": partial(seqlm_step, shape, rule="Adagrad"),
        "Adam": partial(seqlm_step, shape, rule="Adam"),
        "one thread": partial(with_one_thread, partial(seqlm_step, shape)),
        "sgemm": contenders.sgemm,
    }
    theirs: dict[str, Callable[[], Work]] = {
        "torch": partial(torch_step, shape),
        "torch GRU": partial(torch_step, shape, "GRU"),
        "torch loop": partial(contenders.torch_variational_step, shape),
    }
    return ours | theirs if find_spec("torch") else ours


def _compare(
    results: Results, work: str, peer: str, goal: float | None, ours: str, theirs: str
) -> Row:
    ratios = {n: r[theirs].seconds / r[ours].seconds for n, r in results.items() if theirs in r}
    detail = ", ".join(
        f"{name} {ratio:.2f}× ({results[name][ours].seconds * 1000:.0f} ms)"
        for name, ratio in ratios.items()
    )
    return Row(work, peer, goal, geometric_mean(ratios.values()) if ratios else None, detail)


def _share_of_sgemm(results: Results, shapes: Mapping[str, Shape]) -> Row:
    ours = {name: shape.flops / results[name]["LSTM"].seconds for name, shape in shapes.items()}
    peak = {name: 2 * SGEMM_SIZE**3 / results[name]["sgemm"].seconds for name in shapes}
    detail = ", ".join(f"{n} {ours[n] / 1e9:.0f} of {peak[n] / 1e9:.0f} GFLOP/s" for n in shapes)
    ratio = geometric_mean(ours[name] / peak[name] for name in shapes)
    return Row("Word-level LSTM steps", "NumPy's sgemm", 0.85, ratio, detail)


def _memory(results: Results) -> Row:
    peaks = {
        name: (result["LSTM"].peak_megabytes, result["torch"].peak_megabytes)
        for name, result in results.items()
        if "torch" in result
    }
    detail = ", ".join(
        f"{n} {ours:.0f} MB and {theirs:.0f} MB" for n, (ours, theirs) in peaks.items()
    )
    ratio = geometric_mean(ours / theirs for ours, theirs in peaks.values()) if peaks else None
    return Row("Peak memory of the process (less is better)", "`nn.LSTM`", None, ratio, detail)
