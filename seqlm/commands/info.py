"""`seqlm info`."""

import argparse
import json
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import h5py

from seqlm.core.errors import IncompatibleStateError
from seqlm.core.state import VERSION_ATTRIBUTE, open_state
from seqlm.migrate.theanolm.description import OPTIMIZER_SUFFIX
from seqlm.model.architecture import Architecture
from seqlm.text import Vocabulary
from seqlm.training.standing import LATEST, Position, Record

_BOOKKEEPING = ("architecture", "iterator", "optimizer", "seqlm", "trainer", "vocabulary")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model_path", metavar="MODEL-FILE", help="a model of seqlm's or TheanoLM's")


def run(arguments: argparse.Namespace) -> None:
    with open_state(arguments.model_path) as state:
        sections = {
            "Architecture": _architecture(state),
            "Vocabulary": _vocabulary(state),
            "Parameters": _parameters(state),
            "Training": _training(state),
            "Options": _options(state),
        }
        found = {title: lines for title, rest in sections.items() if (lines := list(rest))}
        if not found:
            raise IncompatibleStateError(
                f"{arguments.model_path} holds no model; `seqlm convert` reads other checkpoints"
            )
        version = state.attrs.get(VERSION_ATTRIBUTE)
    layout = "TheanoLM's format" if version is None else f"seqlm's format, version {version}"
    print(f"{arguments.model_path}: {layout}")
    for title, lines in found.items():
        print(f"\n{title}", *lines, sep="\n  ")


def _architecture(state: Any) -> Iterator[str]:
    if "architecture" in state:
        yield from str(Architecture.from_state(state)).splitlines()


def _vocabulary(state: Any) -> Iterator[str]:
    if "vocabulary" in state:
        vocabulary = Vocabulary.from_state(state)
        yield f"words: {vocabulary.num_words():,}"
        yield f"in the shortlist: {vocabulary.num_shortlist_words():,}"
        yield f"classes: {vocabulary.num_classes():,}"


def _parameters(state: Any) -> Iterator[str]:
    layers = Architecture.from_state(state).layers if "architecture" in state else []
    copies = [f"layers/{layer['name']}/input/W" for layer in layers if "tied_to" in layer]
    arrays = {}

    def note(path: str, item: Any) -> None:
        is_weight = path.partition("/")[0] not in _BOOKKEEPING and not OPTIMIZER_SUFFIX.search(path)
        if isinstance(item, h5py.Dataset) and is_weight and path not in copies:
            arrays[path] = item

    state.visititems(note)
    width = max(map(len, arrays), default=0)
    for path, array in arrays.items():
        yield f"{path:{width}}  {array.dtype}  {' x '.join(map(str, array.shape or [1]))}"
    if arrays:
        yield f"total: {sum(array.size or 0 for array in arrays.values()):,}"


def _training(state: Any) -> Iterator[str]:
    model, record = Position.from_state(state), Record.from_state(state)
    if model is None:
        return
    yield f"the model is from {_place(model)}"
    best = record.best_cost if record else next(reversed(model.costs), None)
    if best is not None:
        yield f"its validation perplexity: {best:.2f}"
    latest = state[LATEST] if record and LATEST in state else state
    if latest is not state:
        yield f"training resumes from {_place(Position.from_state(latest) or model)}"
    if "optimizer" in latest and "learning_rate" in latest["optimizer"].attrs:
        yield f"learning rate there: {latest['optimizer'].attrs['learning_rate']:.4g}"
    if record is None:
        return
    yield f"updates: {record.updates:,}, in {timedelta(seconds=round(record.seconds))}"
    if "seqlm/optimizer" in latest:
        yield f"skipped as not finite: {latest['seqlm/optimizer'].attrs.get('skipped_steps', 0)}"
    yield f"annealings: {record.annealings}"
    yield f"finished: {record.stopped}" if record.stopped else "not finished"


def _options(state: Any) -> Iterator[str]:
    record = Record.from_state(state)
    for name, value in record.settings.items() if record else ():
        if name == "validation_text":
            yield f"validation-file: {value['name']}"
        elif value is not None and value is not False and value != []:
            text = value if isinstance(value, str) else json.dumps(value)
            yield f"{name.replace('_', '-')}: {text}"


def _place(position: Position) -> str:
    within = "the end" if position.epoch_ended else f"update {position.update:,}"
    return f"{within} of epoch {position.epoch}"
