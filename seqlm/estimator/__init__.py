"""`DynamicRNNEstimator`: recurrent regressors and classifiers, after TensorFlow's."""

from seqlm.estimator.columns import multi_class_target, regression_target
from seqlm.estimator.config import RunConfig
from seqlm.estimator.estimator import DynamicRNNEstimator
from seqlm.estimator.factories import (
    multi_value_rnn_classifier,
    multi_value_rnn_regressor,
    single_value_rnn_classifier,
    single_value_rnn_regressor,
)

__all__ = [
    "DynamicRNNEstimator",
    "RunConfig",
    "multi_class_target",
    "multi_value_rnn_classifier",
    "multi_value_rnn_regressor",
    "regression_target",
    "single_value_rnn_classifier",
    "single_value_rnn_regressor",
]
