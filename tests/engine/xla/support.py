"""Two XLA host devices, and a count of compilations."""

import os
from contextlib import contextmanager

import pytest

TWO_DEVICES = "--xla_force_host_platform_device_count=2"
os.environ["XLA_FLAGS"] = f"{TWO_DEVICES} --xla_backend_optimization_level=0"  # it compiles sooner
jax = pytest.importorskip("jax")

# A warning would mean that an Op fell back to the CPU.
strict = pytest.mark.filterwarnings("error::seqlm.SeqlmWarning")

_events = []
jax.monitoring.register_event_duration_secs_listener(lambda name, *_, **__: _events.append(name))


@contextmanager
def compilations():
    """Gives a list that has, after the block, an item for each program compiled within it."""
    found, start = [], len(_events)
    yield found
    found += [name for name in _events[start:] if name.endswith("backend_compile_duration")]
