"""TheanoLM drew from NumPy's global generator, so `numpy.random.seed` must decide here too."""

import numpy as np


def next_seed() -> int:
    return int(np.random.randint(2**31))
