"""`seqlm info`."""

import argparse
import json
from collections.abc import Iterator
from datetime import timedelta

import h5py

from seqlm.core.errors import IncompatibleStateError
from seqlm.core.state import VERSION_ATTRIBUTE, open_state
from seqlm.core.store import Store
from seqlm.model import groups
from seqlm.model.architecture import Architecture
from seqlm.model.elements import named_elements
from seqlm.model.file import tied_copies
from seqlm.model.training_state import training_state
from seqlm.text import Vocabulary
from seqlm.training.history import Position, Record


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


def _architecture(state: h5py.File) -> Iterator[str]:
    if groups.ARCHITECTURE in state:
        yield from str(Architecture.from_state(state)).splitlines()


def _vocabulary(state: h5py.File) -> Iterator[str]:
    if groups.VOCABULARY in state:
        vocabulary = Vocabulary.from_state(state)
        yield f"words: {vocabulary.num_words():,}"
        yield f"in the shortlist: {vocabulary.num_shortlist_words():,}"
        yield f"classes: {vocabulary.num_classes():,}"


def _parameters(state: h5py.File) -> Iterator[str]:
    store = Store.of(state).copy()
    others = training_state(store) | set(tied_copies(named_elements(store)))
    arrays = {
        path: store.arrays[path]
        for path in sorted(store.arrays.keys() - others, key=lambda path: path.split("/"))
        if not groups.is_within(path, groups.VOCABULARY, groups.OWN)
    }
    width = max(map(len, arrays), default=0)
    for path, array in arrays.items():
        yield f"{path:{width}}  {array.dtype}  {' x '.join(map(str, array.shape or [1]))}"
    if arrays:
        yield f"total: {sum(array.size or 0 for array in arrays.values()):,}"


def _training(state: h5py.File) -> Iterator[str]:
    model, record = Position.from_state(state), Record.from_state(state)
    if model is None:
        return
    yield f"the model is from {_place(model)}"
    best = record.best_cost if record else next(reversed(model.costs), None)
    if best is not None:
        yield f"its validation perplexity: {best:.2f}"
    latest = state[groups.LATEST] if record and groups.LATEST in state else state
    attributes = Store.of(latest).attributes
    if latest is not state:
        yield f"training resumes from {_place(Position.from_state(latest) or model)}"
    if "learning_rate" in (optimizer := attributes.get(groups.OPTIMIZER, {})):
        yield f"learning rate there: {optimizer['learning_rate']:.4g}"
    if record is None:
        return
    yield f"updates: {record.updates:,}, in {timedelta(seconds=round(record.seconds))}"
    if groups.OWN_OPTIMIZER in latest:
        yield f"skipped as not finite: {attributes[groups.OWN_OPTIMIZER].get('skipped_steps', 0)}"
    yield f"annealings: {record.annealings}"
    yield f"finished: {record.stopped}" if record.stopped else "not finished"


def _options(state: h5py.File) -> Iterator[str]:
    record = Record.from_state(state)
    for name, value in record.settings.items() if record else ():
        if name == "validation_text":
            yield f"validation-file: {value['name']}"
        elif name == "initial_model":
            yield f"initial-model: {value['name']}"
        elif value is not None and value is not False and value != []:
            text = value if isinstance(value, str) else json.dumps(value)
            yield f"{name.replace('_', '-')}: {text}"


def _place(position: Position) -> str:
    within = "the end" if position.epoch_ended else f"update {position.update:,}"
    return f"{within} of epoch {position.epoch}"
