"""The settings of an estimator's run."""

from dataclasses import dataclass

from seqlm.core.checks import check_integer, check_positive


@dataclass(frozen=True, kw_only=True)
class RunConfig:
    """The seed of the weights, the shuffling and the dropout, and how often `fit` saves.

    `fit` also saves when it ends. An interval that is None does not apply.
    """

    tf_random_seed: int | None = None
    save_checkpoints_secs: float | None = 600
    save_checkpoints_steps: int | None = None

    def __post_init__(self) -> None:
        if self.tf_random_seed is not None:
            check_integer("tf_random_seed", self.tf_random_seed, 0)
        if self.save_checkpoints_secs is not None:
            check_positive("save_checkpoints_secs", self.save_checkpoints_secs)
        if self.save_checkpoints_steps is not None:
            check_integer("save_checkpoints_steps", self.save_checkpoints_steps)
