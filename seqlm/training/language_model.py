"""The training loop, set up for a `Network`."""

import logging
from functools import partial

from seqlm.model.legacy import upgrade_weights
from seqlm.text.batches import BatchIterator
from seqlm.training.checkpoints import Checkpoints
from seqlm.training.costs import BlackoutCost, NCECost
from seqlm.training.divergence import DivergenceWatch
from seqlm.training.loop import TrainingLoop
from seqlm.training.progress import Progress, as_loss, as_perplexity
from seqlm.training.stopping import Stopping, Validation
from seqlm.training.storage import Storage
from seqlm.training.update import BatchUpdate

log = logging.getLogger(__name__)

_ADVICE = (
    "The model's file keeps its last good state. Run the command again with a lower "
    "--learning-rate, or with --global-clipnorm."
)


def language_model_loop(
    update: BatchUpdate,
    batches: BatchIterator,
    storage: Storage,
    stopping: Stopping,
    validation: Validation | None,
    log_interval: int,
) -> TrainingLoop:
    """Call `resume` if there is a state, then `run`."""
    cost, optimizer, network = update.cost, update.optimizer, update.cost.network
    upgrade = partial(upgrade_weights, network.architecture.layers)
    checkpoints = Checkpoints(
        storage, network, network.params, optimizer, (batches, update), (batches.corpus,), upgrade
    )
    describe = as_loss if isinstance(cost, NCECost | BlackoutCost) else as_perplexity
    return TrainingLoop(
        update,
        batches,
        optimizer,
        stopping=stopping,
        watch=DivergenceWatch(network.params, cost.loss_limit, _ADVICE),
        checkpoints=checkpoints,
        validation=validation,
        progress=Progress(log_interval, describe, bar=log.isEnabledFor(logging.INFO)),
        start_epoch=update.reset,
        parallel=True,
    )
