"""Costs, stopping rules, checkpoints and the training loop.

`seqlm train` and `seqlm.estimator` are its interface, and only `History` is public.
"""

from seqlm.training.history import History

__all__ = ["History"]
