"""The options that a model's file stores, and that a resumed run keeps."""

import hashlib
import json
import logging
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import h5py

from seqlm.core.errors import ArgumentError, IncompatibleStateError
from seqlm.core.messages import flag, warn
from seqlm.core.state import file_name
from seqlm.core.store import Store
from seqlm.model import groups
from seqlm.model.file import Model
from seqlm.model.legacy import upgraded
from seqlm.model.training_state import slot_suffixes, trained_on_stream
from seqlm.optim import schedules
from seqlm.text import Corpus, Vocabulary, open_text
from seqlm.training.history import Position, Record
from seqlm.training.loop import TrainingLoop
from seqlm.training.optimizers import Rate, method_with_slots
from seqlm.training.options import DEFAULT_LEARNING_RATE, Options
from seqlm.training.recipes import OWN_SCHEDULE, refitted
from seqlm.training.timing import PLAN
from seqlm.training.unused import report_unused

log = logging.getLogger(__name__)

# These only say how long and how carefully a run goes on, not what an update does.
_LIMITS = """
    stopping_criterion min_epochs max_epochs max_annealing_count checkpoint_interval keep_epochs
    allow_unknown time_limit
"""
_STORED = f"""
    recipe encoding stream batch_size sequence_length sampling weights optimization_method momentum
    gradient_decay_rate sqr_gradient_decay_rate numerical_stability_term ema_momentum average_from
    gradient_normalization global_clipnorm clipnorm clipvalue l1_regularization l2_regularization
    weight_decay cost num_noise_samples noise_distribution noise_dampening noise_sharing exclude_unk
    validation_frequency validation_samples patience activation_penalty change_penalty precision
    normalize_unicode {_LIMITS}
""".split()
# With another of these, the stored place or the best perplexity would mean something else.
_FIXED = ("stream", "exclude_unk")
_CHOSEN_BY_THE_CLOCK = ("batch_size", "activation_penalty", "change_penalty")

Settings = dict[str, Any]
"""Options as JSON values. `learning_rate` is a number or a serialized schedule."""


class StoredRun:
    """The training that an open model file has had so far. Without a file, there is none."""

    def __init__(self, path: str, state: h5py.File | None) -> None:
        self._path, self._is_new = path, state is None
        self.settings: Settings = {}
        self.has_begun = self.is_foreign = self._is_validated = False
        if state is not None and (position := Position.from_state(state)):
            record = Record.from_state(state)
            self.has_begun, self.is_foreign = True, record is None
            self._is_validated = bool(record.best_cost if record else position.costs)
            self.settings = (record and record.settings) or _evident_settings(state, record)
        # Of the options, this alone is also known of a model without its training state.
        self._read_a_stream = state is not None and trained_on_stream(state)
        self._sources: Settings = {}

    def complete(self, options: Options) -> Options:
        """The options, with the stored value for each that the caller has left out."""
        stored, rate = self.settings, self.settings.get("learning_rate")
        kept = {name: stored[name] for name in _STORED if name in stored}
        if self._read_a_stream:
            kept.setdefault("stream", True)
        is_timed = options.time_limit and PLAN in stored
        if options.reset_options:
            kept = {name: kept[name] for name in _CHOSEN_BY_THE_CLOCK if is_timed}
        elif options.validation_file is None and "validation_text" in stored:
            kept["validation_file"] = self._find_validation_text()
        chooses_rate = options.reset_options and options.recipe == "recommended" and not is_timed
        if rate is not None and not chooses_rate:
            kept["learning_rate_schedule" if isinstance(rate, dict) else "learning_rate"] = rate
        try:
            options = options.with_stored(kept)
            options.recipe = self._recipe(options)
            options = refitted(options, stored)
        except ArgumentError as error:
            raise IncompatibleStateError(
                f"{self._path}: {groups.RECORD} is damaged: {error}"
            ) from None
        if self._is_validated and options.validation_file is None:
            raise IncompatibleStateError(
                f"{self._path} has the model that validation chose, and without --validation-file "
                "a worse one could take its place"
            )
        if isinstance(size := options.sentencepiece, int):
            if (before := stored.get("sentencepiece", size)) != size:
                raise IncompatibleStateError(f"{self._path} has --sentencepiece {before}")
            self._sources["sentencepiece"] = size
        return options

    def _recipe(self, options: Options) -> Literal["recommended"] | None:
        is_default = options.time_limit or (self._is_new and options.leaves_all_open)
        recipe = options.recipe or ("recommended" if is_default else "none")
        before = self.settings.get("recipe", recipe) or "none"
        if recipe != before and not (options.reset_options and recipe == "none"):
            needed = ", which --time-limit needs" if options.time_limit else ""
            how = f"without --recipe{needed}" if before == "none" else f"with --recipe {before}"
            raise IncompatibleStateError(f"{self._path} was trained {how}")
        return None if recipe == "none" else "recommended"

    def check_validation_text(self, text: Corpus) -> None:
        """Perplexities on two texts cannot be compared, so a model keeps to its first."""
        present = {"name": text.names[0], "tokens": text.num_tokens, "hash": text.fingerprint}
        before = self.settings.get("validation_text", present)
        if before["hash"] != present["hash"]:
            raise IncompatibleStateError(
                f"{self._path} was validated on another text, and --validation-file must be that: "
                f"{before['name']} with {before['tokens']} tokens, not {present['name']} with "
                f"{present['tokens']}"
            )
        self._sources["validation_text"] = present

    def check_initial_model(self, initial: h5py.File) -> None:
        """Beside an existing file, it must be the model from which that file's run started."""
        digest = hashlib.sha256()
        for _, weights in sorted(Model.read(initial).weights.items()):
            digest.update(weights.data)
        present = {"name": file_name(initial), "hash": digest.hexdigest()}
        if (
            not self._is_new
            and self.settings.get("initial_model", {}).get("hash") != present["hash"]
        ):
            raise ArgumentError(
                f"{self._path} exists, and is not known to have started from {present['name']}. "
                "Leave out --initial-model to train it further, or name a new file"
            )
        self._sources["initial_model"] = present

    def check_unseen_count(self, options: Options, stored: Vocabulary | None) -> None:
        """It shapes the classes of a new vocabulary, and a `stored` one stays as it is."""
        if stored is None:
            self._sources["unseen_count"] = options.unseen_count
        elif (
            "unseen_count" in options.given
            and options.unseen_count != self.settings.get("unseen_count", 0)  # TheanoLM's
            and stored.num_classes() < stored.num_shortlist_words()
        ):
            message = "--unseen-count has no effect on the classes of a stored model"
            report_unused(options, message, "leave it out, train a new model")

    def check_seed(self, options: Options, seed: int) -> None:
        """A resumed run draws on from the `seed` that it has."""
        if self.settings and options.random_seed not in (None, seed):
            message = f"--random-seed has no effect on {self._path}, which has seed {seed}"
            report_unused(options, message, "leave it out to resume, name a new file")

    def settings_for(self, options: Options) -> Settings:
        """What to store of a run that goes on with these options."""
        for name in _FIXED:
            if (before := self.settings.get(name)) not in (None, getattr(options, name)):
                raise IncompatibleStateError(
                    f"{self._path} was trained {'with' if before else 'without'} {flag(name)}"
                )
        rate: object = options.learning_rate or DEFAULT_LEARNING_RATE
        if options.learning_rate_schedule is not None:
            rate = _read_schedule(options.learning_rate_schedule, options.encoding)
        own = {name: getattr(options, name) for name in _STORED}
        earlier = {
            name: v for name, v in self.settings.items() if options.time_limit or name != PLAN
        }
        if options.recipe and options.given & {"learning_rate", "learning_rate_schedule"}:
            own[OWN_SCHEDULE] = "learning_rate_schedule" in options.given
        return earlier | self._sources | own | {"learning_rate": rate}

    @property
    def began_from_scratch(self) -> bool:
        return self.has_begun and "initial_model" not in self.settings

    @property
    def may_have_kept_epochs(self) -> bool:
        """Release 0.1 stored other options, but not this one."""
        return self.settings.get("keep_epochs", "batch_size" in self.settings)

    def apply_changes(self, options: Options, settings: Settings, loop: TrainingLoop) -> None:
        """Give the resumed `loop` any new rate, in place of the annealed one, and report."""
        changes = self._changes(settings)
        if "learning_rate" in changes:
            if self._keeps_theanolm_s_rate(options, loop.record.rate_scale):
                changes.remove("learning_rate")
            else:
                loop.scale_rate(1.0)
        for name in changes:
            is_asked = name in options.given or not options.reset_options
            old, new = _show(self.settings[name]), _show(settings[name])
            (log.info if is_asked else warn)(f"{flag(name)} was {old}, and is now {new}")
        log.info(
            f"Resuming at update {loop.position.update} of epoch {loop.position.epoch}, with "
            f"learning rate {loop.learning_rate:.3g}."
        )

    def needs_validation(self, settings: Settings, position: Position) -> bool:
        """Whether the starting weights lack a perplexity that later ones can be compared with."""
        changed = set(self._changes(settings)) - set(_LIMITS.split())
        if "validation_text" not in self.settings:
            return True
        if self._is_validated:
            return bool(changed & {"sequence_length", "normalize_unicode"})  # they change the text
        # A run that paused before its first validation must go on as if it had not paused.
        return bool(changed or position.costs)

    def _changes(self, settings: Settings) -> list[str]:
        names = (name for name in (*_STORED, "learning_rate") if name in self.settings)
        return [name for name in names if self.settings[name] != settings[name]]

    def _keeps_theanolm_s_rate(self, options: Options, scale: float) -> bool:
        """Its file has only the annealed rate, which is `scale` times the given one."""
        if not self.is_foreign or options.learning_rate_schedule is not None:
            return False
        halvings = round(-math.log2(scale))
        is_annealed = halvings >= 0 and math.isclose(scale, 0.5**halvings, rel_tol=1e-5)
        if (is_annealed or options.reset_options) and not math.isclose(scale, 1, rel_tol=1e-5):
            warn(
                f"the file's learning rate, {self.settings['learning_rate']:.3g}, takes the place "
                "of --learning-rate; --initial-model starts from its weights with any rate"
            )
        return is_annealed or options.reset_options

    def _find_validation_text(self) -> Path:
        name = self.settings["validation_text"]["name"]
        for path in (Path(name), Path(self._path).parent / name):
            if path.is_file():
                return path
        raise IncompatibleStateError(
            f"{self._path} was validated on {name}, which is not there now. Name that text with "
            "--validation-file"
        )


def learning_rate(settings: Settings) -> Rate:
    rate = settings["learning_rate"]
    return schedules.deserialize(rate) if isinstance(rate, dict) else rate


def _evident_settings(state: h5py.File, record: Record | None) -> Settings:
    """TheanoLM stores no options, but its optimizer's arrays and rate show two of them."""
    store, settings = Store.of(upgraded(state)).copy(), Settings()
    if method := method_with_slots(set(slot_suffixes(store).values())):
        settings["optimization_method"] = method
    rate = store.attributes.get(groups.OPTIMIZER, {}).get("learning_rate")
    if rate and (record is None or record.rate_scale == 1):
        settings["learning_rate"] = float(rate)
    return settings


def _show(value: object) -> str:
    if value is None or value == []:
        return "not given"
    return value if isinstance(value, str) else json.dumps(value)


def _read_schedule(given: Any, encoding: str | None) -> Mapping[str, object]:
    where = "--learning-rate-schedule"
    if isinstance(given, str | os.PathLike) and not str(given).lstrip().startswith(("{", "[")):
        with open_text(given, encoding) as file:
            given, where = "\n".join(file), file.name
    try:
        config = given if isinstance(given, str | Mapping) else schedules.serialize(given)
        return schedules.serialize(schedules.deserialize(config))
    except ArgumentError as error:
        raise ArgumentError(f"{where}: {error}") from None
