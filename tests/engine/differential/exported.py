"""A function that runs as its export does, in ONNX Runtime, PyTorch or JAX."""

import pickle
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
            self.writer.write(self.program, self.path)
        found = self.writer.run(self.program, self.path, arguments)
        count = len(self.program.outputs)
        for name, new in zip(self.program.updates, found[count:], strict=True):
            self.function.input_storage[self.program.places[name]].storage[0] = new.copy()
        return found[:count]
