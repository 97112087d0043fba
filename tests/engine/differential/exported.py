"""A function that runs as its export does, in ONNX Runtime, PyTorch or JAX."""

import pickle
import runpy
from pathlib import Path
from tempfile import TemporaryDirectory

import seqlm
from seqlm.exporting.function import writer_for
from seqlm.exporting.reading import read_program


class Exported:
    """It is exported again only when its weights have changed, so one file meets many shapes."""

    def __init__(self, to, *graph, **options):
        self.function = seqlm.function(*graph, **options)
        self.folder = TemporaryDirectory()
        self.path = Path(self.folder.name, "model.onnx" if to == "onnx" else "model.py")
        self.writer, self.weights = writer_for(self.path, to), None

    def __call__(self, *arguments):
        weights = pickle.dumps([x.get_value() for x in self.function.get_shared()])
        if weights != self.weights:
            self.weights = weights
            self.program = read_program(self.function, self.writer.has_module)
            notes = self.writer.write(self.program, self.path)
            if self.writer.RUNTIME == "jax" and not notes:
                _trace_as_jit_does(self.path, arguments)
        found = self.writer.run(self.program, self.path, arguments)
        count = len(self.program.outputs)
        for name, new in zip(self.program.updates, found[count:], strict=True):
            self.function.input_storage[self.program.places[name]].storage[0] = new.copy()
        return found[:count]


def _trace_as_jit_does(path, arguments):
    import jax

    was_wide, module = jax.config.jax_enable_x64, runpy.run_path(path)
    try:
        jax.eval_shape(module["apply"], module["load_weights"](), *arguments)
    finally:
        jax.config.update("jax_enable_x64", was_wide)
