import pytest


@pytest.fixture
def no_fallback(monkeypatch):
    """Fail if a call is run again without padding, as it is when a lowering's checks fail."""
    from seqlm.engine.xla.stages import DeviceStage

    attempt = DeviceStage._attempt

    def padded_only(self, arrays, pad):
        assert pad, "the padded program reported a failed check"
        return attempt(self, arrays, pad)

    monkeypatch.setattr(DeviceStage, "_attempt", padded_only)
