"""Refuse to write results or a log over a file that the command reads."""

from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from seqlm.core.atomic import StrPath
from seqlm.core.errors import ArgumentError
from seqlm.core.messages import flag

# The arguments, of any command, that name files which must survive it.
_KEPT = """
    model_path input_file training_set validation_file vocabulary architecture initial_model
    learning_rate_schedule lattices lattice_list kaldi_vocabulary reference lists nbest_list
    ac_costs lm_costs source target sentencepiece ngram text nbest
"""


def check_outputs(arguments: Namespace, more_inputs: Iterable[str] = ()) -> None:
    kept = list(more_inputs)
    for name in _KEPT.split():
        value: Any = getattr(arguments, name, None)
        kept += value if isinstance(value, list) else [value] * isinstance(value, str | Path)
    for name in ("output_file", "log_file", "plot"):
        if (output := getattr(arguments, name, None)) not in (None, "-"):
            check_apart(flag(name), output, kept)
            kept.append(output)


def check_apart(option: str, output: StrPath, kept: Iterable[StrPath]) -> None:
    if is_device(output):
        return
    for path in kept:
        if _is_same(Path(output), Path("/dev/stdin" if path == "-" else path)):
            raise ArgumentError(f"{option} {output} is a file that the command needs; name another")


def is_device(path: StrPath) -> bool:
    """These are only appended to."""
    return Path(path).parent in (Path("/dev"), Path("/dev/fd"))


def _is_same(output: Path, other: Path) -> bool:
    try:
        return output.samefile(other)
    except OSError:  # such as a model that is yet to be trained
        return output.absolute() == other.absolute()
