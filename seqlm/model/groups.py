"""The names of the groups in a model file. docs/model-file.md says what each holds."""

from seqlm.text.stored import ITERATOR as ITERATOR
from seqlm.text.stored import TRAINER as TRAINER
from seqlm.text.stored import VOCABULARY as VOCABULARY

# TheanoLM's
ARCHITECTURE = "architecture"
ARCHITECTURE_INPUTS = f"{ARCHITECTURE}/inputs"
ARCHITECTURE_LAYERS = f"{ARCHITECTURE}/layers"
LAYERS = "layers"
COST_HISTORY = f"{TRAINER}/cost_history"
OPTIMIZER = "optimizer"
TIMESTEP = f"{OPTIMIZER}/timestep"
STOPPER = "stopper"

# seqlm's own, which TheanoLM passes over
OWN = "seqlm"
DEVICES = f"{OWN}/devices"
SLOTS = f"{OWN}/slots"
ESTIMATOR = f"{OWN}/estimator"
RANDOM = f"{OWN}/random"
OWN_OPTIMIZER = f"{OWN}/optimizer"
SCHEDULE = f"{OWN}/schedule"
CARRIED_STATE = f"{OWN}/carried_state"
RECORD = f"{OWN}/training"
HISTORY = f"{OWN}/history"
LATEST = f"{OWN}/latest"
UNAVERAGED = f"{OWN}/unaveraged"
SECTIONS = f"{OWN}/sections"

MODEL = (ARCHITECTURE, LAYERS, VOCABULARY)
"""What a language model needs in order to score."""

SNAPSHOTS = (LATEST, UNAVERAGED)
"""The groups with other copies of the weights, which are laid out like the root."""


def layer_path(name: str) -> str:
    return f"{LAYERS}/{name}"


def is_within(path: str, *groups: str) -> bool:
    """Whether `path` is one of the groups, or lies in one."""
    return f"{path}/".startswith(tuple(f"{group}/" for group in groups))
