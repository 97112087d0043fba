"""What other libraries save beside a model's weights, in order to go on training it."""

import re

_PATTERNS = (
    r"^optimizer_weights(/|$)",  # Keras 1 and 2
    r"^(history_errs|uidx|zipped_params|(train|valid|test)_err)(/|$)",  # DL4MT's family
    r"^(adam|adadelta|rmsprop|sgdmomentum)[_.]",  # Nematus
    # PyTorch, Keras 3 and TensorFlow 2
    r"(^|/)(opt|optim|optimizer|(lr_)?scheduler)(_states?(_dict)?)?/",
    r"(^|/)\.OPTIMIZER_SLOT/|^(save_counter|keras_api/metrics|metrics)(/|$)",
    # TensorFlow 1
    r"/(Adam|Adadelta|Adagrad|Ftrl|Momentum|RMSProp)(_\d+)?$",
    r"(^|/)(beta[12]_power(_\d+)?|global_step)$",
)
_STATE = re.compile("|".join(_PATTERNS))


def is_foreign_training_state(path: str) -> bool:
    return _STATE.search(path) is not None
