"""The paths of the parameters within a layer. They are TheanoLM's, where it has them."""

import numpy as np

EMBEDDING = "W"
WEIGHTS, BIAS = "input/W", "input/b"
SCALE, SHIFT = "normalized/W", "normalized/b"
MEMBER_WEIGHTS, MEMBER_BIAS = "level1/W", "level1/b"

INPUT_WEIGHTS, INPUT_BIAS = "layer_input/W", "layer_input/b"
STEP_WEIGHTS, STEP_BIAS = "step_input/W", "step_input/b"
PEEPHOLES = ("peepholes/input", "peepholes/forget", "peepholes/output")
INITIAL_HIDDEN, INITIAL_MEMORY = "initial_state/hidden", "initial_state/memory"
INITIAL_STATE = {"hidden": INITIAL_HIDDEN, "memory": INITIAL_MEMORY}

# A glu of TheanoLM 1.2.3 or earlier keeps its linear part and its gate apart.
SEPARATE_FILTERS, SEPARATE_BIASES = ("linear/W", "gate/W"), ("linear/b", "gate/b")

GATES = {"lstm": "ifog", "gru": "rzn", "rnn": "h"}
"""The order of the gates along a recurrent layer's last axis, a letter for each."""

_ENDINGS = tuple(f"/{path}" for path in ("W", "b", *PEEPHOLES, *INITIAL_STATE.values()))


def term_weights(index: int) -> str:
    """The matrix that fits an input to the size of an `add` layer."""
    return f"input{index}/W"


def names_parameter(path: str) -> bool:
    """Whether a path ends as that of some layer's parameter does."""
    return path.endswith(_ENDINGS)


def reorder(array: np.ndarray, old: str, new: str) -> np.ndarray:
    """Move the gates on the last axis. One whose letter changes its case is negated."""
    blocks = dict(zip(old, np.split(array, len(old), axis=-1), strict=True))
    return np.concatenate([blocks[g] if g in blocks else -blocks[g.swapcase()] for g in new], -1)
