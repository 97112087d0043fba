"""Small checkpoints for the tests."""

import io
import pickle
from pathlib import Path

import h5py
import numpy as np
import pytest

from seqlm.migrate.readers import read_stream

DATA = Path(__file__).with_name("data")
MODELS = DATA / "models"


def random_arrays(seed=0, **shapes):
    random = np.random.default_rng(seed)
    return {name: random.normal(0, 0.6, shape).astype("float32") for name, shape in shapes.items()}


def read_bytes(data):
    return read_stream(io.BytesIO(data))


def saved_npz(path, arrays):
    np.savez(path, **arrays)
    return path


def saved_pickle(path, value):
    path.write_bytes(pickle.dumps(value))
    return path


def saved_hdf5(path, arrays, attributes=()):
    with h5py.File(path, "w") as h5:
        for name, array in arrays.items():
            h5[name] = array
        for name, values in dict(attributes).items():
            h5.require_group(name).attrs.update(values)
    return path


def assert_same(found, wanted):
    assert sorted(found) == sorted(wanted)
    for name, array in wanted.items():
        array = np.asarray(array)
        assert (found[name].shape, found[name].dtype) == (array.shape, array.dtype), name
        if array.dtype.hasobject:
            assert found[name].tolist() == array.tolist(), name
        else:
            assert found[name].tobytes() == array.tobytes(), name


def scores(path, sentences, **options):
    import seqlm

    scorer = seqlm.TextScorer(seqlm.Network.from_file(path), **options)
    return [scorer.score_sentences([["<s>", *line.split(), "</s>"]])[0] for line in sentences]


def session_of(path):
    """An ONNX Runtime session, and the shapes of its inputs by name."""
    runtime = pytest.importorskip("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    session = runtime.InferenceSession(path, options)
    return session, {value.name: value.shape for value in session.get_inputs()}
