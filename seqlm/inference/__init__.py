"""The scoring contract, and a stored model's forward pass without Aesara."""

from seqlm.inference.contract import PRECISIONS, Predictor, Stepper

__all__ = ["PRECISIONS", "Predictor", "Stepper"]
