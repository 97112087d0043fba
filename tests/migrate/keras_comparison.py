"""Compare with what `random_keras.py` wrote: `python -m tests.migrate.keras_comparison FOLDER`."""

import argparse
import json
import sys
import warnings
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from seqlm import InputError, export, migrate


def loaded(folder):
    """The model, its inputs, and the outputs that Keras gave."""
    case = json.loads((folder / "case.json").read_text())
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(the architecture is|assumed --backend)")
        model = migrate.load_model(folder / case["file"])
    return model, [*map(np.array, case["inputs"])], [*map(np.array, case["outputs"])]


def compare(folder, exports=()):
    """`seqlm.export` itself compares an export with the model."""
    model, inputs, expected = loaded(folder)
    found = model.predict(inputs)
    found = (
        [*found.values()] if isinstance(found, dict) else found if len(expected) > 1 else [found]
    )
    for own, original in zip(found, expected, strict=True):
        assert own.shape == original.shape
        np.testing.assert_allclose(own, original, rtol=1e-4, atol=1e-4)
    for target in exports:
        with TemporaryDirectory() as scratch:
            path = Path(scratch, "model.onnx" if target == "onnx" else "model.py")
            assert export(model.function, path, target, model.example()).largest_difference >= 0


def verdicts(folders, exports=()):
    counts = Counter()
    for folder in folders:
        try:
            compare(folder, exports)
            verdict = "equal"
        except Exception as error:
            verdict = "refused" if isinstance(error, InputError) else "WRONG"
            print(verdict, folder.name, " ".join(repr(error).split())[:300], flush=True)
        counts[folder.name.rpartition("-")[0], verdict] += 1
    return counts


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--export", action="append", default=[], choices=["onnx", "torch", "jax"])
    given = parser.parse_args()
    cases = sorted(file.parent for folder in given.folders for file in folder.rglob("case.json"))
    counts = verdicts(cases, given.export)
    for (release, verdict), count in sorted(counts.items()):
        print(release, verdict, count)
    return any(verdict == "WRONG" for _, verdict in counts)


if __name__ == "__main__":
    sys.exit(main())
