import runpy

import numpy as np
import pytest

import seqlm

RUNTIMES = {"onnx": "onnxruntime", "torch": "torch", "jax": "jax"}


class Target:
    """Exports a function, and runs the files as their user would, with nothing of seqlm's."""

    def __init__(self, name, folder):
        self.name, self.runtime = name, pytest.importorskip(RUNTIMES[name])
        self.path = folder / ("model.onnx" if name == "onnx" else "model.py")

    def export(self, function, example=None):
        return seqlm.export(function, self.path, self.name, example)

    def load(self):
        if self.name == "onnx":
            return self.runtime.InferenceSession(self.path)
        module = runpy.run_path(self.path)
        if self.name == "torch":
            return module["Model"]()
        return module["apply"], module["load_weights"]()

    def __call__(self, *arguments):
        """For a function that gives a list, and has no updates."""
        model = self.load()
        if self.name == "onnx":
            names = [given.name for given in model.get_inputs()]
            return model.run(None, dict(zip(names, arguments, strict=True)))
        if self.name == "torch":
            return [y.detach().numpy() for y in model(*arguments)]
        return [np.asarray(y) for y in self.runtime.jit(model[0])(model[1], *arguments)]


@pytest.fixture(params=RUNTIMES)
def target(request, tmp_path):
    target = Target(request.param, tmp_path)
    was_wide = target.name == "jax" and target.runtime.config.jax_enable_x64
    yield target
    if target.name == "jax":
        target.runtime.config.update("jax_enable_x64", was_wide)
