"""Where results, logs and pictures may go: never over an input, and never over a model."""

from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from seqlm.core.atomic import StrPath, atomic_write
from seqlm.core.errors import ArgumentError, SeqlmError
from seqlm.core.messages import flag
from seqlm.text.files import is_device, refuse_model

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The arguments, of any command, that name files which must survive it.
_KEPT = """
    model_path input_file training_set validation_file vocabulary architecture initial_model
    learning_rate_schedule lattices lattice_list kaldi_vocabulary reference lists nbest_list
    ac_costs lm_costs source target sentencepiece ngram text nbest check
"""


def check_outputs(arguments: Namespace, more_inputs: Iterable[str] = ()) -> None:
    kept: list[StrPath] = list(more_inputs)
    for name in _KEPT.split():
        value = getattr(arguments, name, None)
        if isinstance(value, list | str | Path):
            kept += value if isinstance(value, list) else [value]
    for name in ("output_file", "log_file", "plot"):
        if (output := getattr(arguments, name, None)) not in (None, "-"):
            check_apart(flag(name), output, kept)
            kept.append(output)
    if (log_file := getattr(arguments, "log_file", "-")) != "-":
        refuse_model(log_file)


def check_apart(option: str, output: StrPath, kept: Iterable[StrPath]) -> None:
    if is_device(output):
        return
    for path in kept:
        if _is_same(Path(output), Path("/dev/stdin" if path == "-" else path)):
            raise ArgumentError(f"{option} {output} is a file that the command needs; name another")
    refuse_model(output, allow_binary=True)  # `open_output` is stricter, once text is to be written


def _is_same(output: Path, other: Path) -> bool:
    try:
        return output.samefile(other)
    except OSError:  # such as a model that is yet to be trained
        return output.absolute() == other.absolute()


def new_figure(path: StrPath) -> "Figure":
    """An empty figure that can be saved under this name."""
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise SeqlmError("plotting needs matplotlib: pip install matplotlib") from None
    figure = Figure(layout="constrained")
    if _kind(path) not in (known := figure.canvas.get_supported_filetypes()):
        raise ArgumentError(f"{path}: the name must end in one of .{', .'.join(known)}")
    return figure


def save_figure(figure: "Figure", path: StrPath) -> None:
    with atomic_write(path) as file:
        figure.savefig(file, format=_kind(path), dpi=120)


def _kind(path: StrPath) -> str:
    return Path(path).suffix[1:].lower()
