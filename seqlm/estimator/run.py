"""An estimator's model over time: built on the first data, trained, and kept in `model_dir`."""

import math
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from seqlm import nn
from seqlm.core.atomic import StrPath
from seqlm.core.errors import ArgumentError, NumberError, SeqlmError
from seqlm.engine.parameters import Parameters
from seqlm.estimator.best import Best
from seqlm.estimator.config import RunConfig
from seqlm.estimator.feeding import Feed
from seqlm.estimator.model import Blueprint, Model, stored_form
from seqlm.training.checkpoints import Checkpoints, StateFile
from seqlm.training.loop import TrainingLoop
from seqlm.training.stopping import DivergenceWatch, Stopping

CellMaker = Callable[[Parameters, int], nn.Cell]


def cell_for(cell: nn.Cell | CellMaker, dtype: Any, seed: int | None) -> Callable[[int], nn.Cell]:
    """A function from the size of the inputs to the cell."""
    wanted = Parameters(dtype=dtype).dtype
    if not isinstance(cell, nn.Cell):
        if not callable(cell) or isinstance(cell, type):
            raise ArgumentError(
                f"cell must be an nn.Cell or a function that makes one, not {cell!r}"
            )
        return partial(_new_cell, cell, seed, wanted)
    if dtype is not None and wanted != cell.params.dtype:
        raise ArgumentError(
            f"dtype is {wanted}, but the cell's Parameters have {cell.params.dtype}"
        )
    if seed is not None:
        cell.params.random.restart(seed)
    return partial(_finished_cell, cell)


def _new_cell(make: CellMaker, seed: int | None, dtype: str, input_size: int) -> nn.Cell:
    cell = make(Parameters(seed=seed, dtype=dtype), input_size)
    if not isinstance(cell, nn.Cell):
        raise ArgumentError(f"the function given as cell must return an nn.Cell, not {cell!r}")
    return cell


def _finished_cell(cell: nn.Cell, input_size: int) -> nn.Cell:
    return cell


class Run:
    def __init__(self, blueprint: Blueprint, config: RunConfig, model_dir: StrPath | None) -> None:
        self._blueprint, self._config, name = blueprint, config, blueprint.name
        self._file = None if model_dir is None else StateFile(Path(model_dir, f"{name}.h5"))
        self._model: Model | None = None
        self._loop: Any = None
        self._version_seen: Any = None

    def __getstate__(self) -> dict[str, Any]:
        """A copy takes the loop's progress, and leaves its data behind."""
        loop = self._loop
        return vars(self) | {"_loop": loop and (loop.position, loop.record, loop.history)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self._model is not None:
            self._loop = loop = self._new_loop(self._model)
            loop.position, loop.record, loop.history = state["_loop"]

    @property
    def global_step(self) -> int:
        return 0 if self._model is None else self._loop.record.updates

    @property
    def model(self) -> Model | None:
        """The model, if there is one here or in the checkpoint."""
        self._catch_up()
        return self._model

    def model_for(self, input_size: int, multi_value: bool) -> Model:
        if self._model is None:
            self._model = self._blueprint.build(input_size, multi_value)
            self._loop = self._new_loop(self._model)
        return self._model

    def fitted_model(self) -> Model:
        self._catch_up()
        if self._model is None:
            where = "" if self._file is None else f", and there is no {self._file.path}"
            raise SeqlmError(f"the estimator has not been fitted{where}")
        return self._model

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Keep other trainers from the checkpoint, and start from what it holds."""
        if self._file is not None:
            self._file.path.parent.mkdir(parents=True, exist_ok=True)
        with nullcontext() if self._file is None else self._file.locked():
            self._catch_up()
            yield

    def train(self, feed: Feed, steps: int | None) -> None:
        """Make `steps` updates, or fewer if the feed ends."""
        loop = self._loop
        loop.batches = feed
        loop.stopping = Stopping("epoch-count", max_epochs=loop.position.coming_epoch)
        try:
            received = loop.run(
                None if steps is None else self.global_step + steps,
                save_seconds=self._config.save_checkpoints_secs,
                save_updates=self._config.save_checkpoints_steps,
            )
        except NumberError:
            self._version_seen = None  # so the next call goes back to the checkpoint
            raise
        self._version_seen = self._version()
        if received:
            signal.raise_signal(received)

    def train_validated(
        self, feed: Feed, steps: int, validate: Callable[[], float], patience: int | None
    ) -> dict[int, float]:
        """Train, and end with the weights whose loss was least. Gives the losses by step.

        A run that is killed goes on as if it had not been, since `model.best` is in its checkpoint.
        """
        model, end, epoch = self.fitted_model(), self.global_step + steps, len(feed)
        variables, losses = model.variables(), {}
        if model.best is not None:
            present = Best.of(self.global_step, variables)
            model.best.restore(variables)
            try:
                losses[model.best.step] = validate()
            finally:
                present.restore(variables)
        while True:
            step = self.global_step
            is_trained_start = model.best is None and step > epoch
            if step and (step % epoch == 0 or step == end or is_trained_start):
                losses[step] = validate()
                if model.best is None or losses[step] < losses[model.best.step]:
                    model.best = Best.of(step, variables)
                if step == end or step - model.best.step >= (patience or math.inf) * epoch:
                    break
            self.train(feed, min(epoch - step % epoch, end - step))
        model.best.restore(variables)
        model.best, loop = None, self._loop
        if checkpoints := self._checkpoints(model):
            checkpoints.save_model(loop.position, loop.record, loop.history)
            self._version_seen = self._version()
        return losses

    def _checkpoints(self, model: Model) -> Checkpoints | None:
        optimizer = self._blueprint.optimizer
        return Checkpoints(self._file, model, model.params, optimizer) if self._file else None

    def _new_loop(self, model: Model) -> TrainingLoop:
        return TrainingLoop(
            model.update,
            Feed(iter(())),
            self._blueprint.optimizer,
            stopping=Stopping(),
            watch=DivergenceWatch(model.params),
            checkpoints=self._checkpoints(model),
        )

    def _catch_up(self) -> None:
        """Load the checkpoint if another estimator has written it."""
        version = self._version()
        if self._file is None or version in (None, self._version_seen):
            return
        with self._file.reading() as state:
            form = stored_form(state)
            self._blueprint.read_names(state)
            self.model_for(*form).adopt(state)
            self._loop.resume(state)
        self._version_seen = version

    def _version(self) -> Any:
        if self._file is None or not self._file.exists():
            return None
        status = self._file.path.stat()
        return status.st_ino, status.st_mtime_ns, status.st_size
