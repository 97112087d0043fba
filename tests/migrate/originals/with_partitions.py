"""Partitioned variables, in both of TensorFlow's formats."""

import os
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

os.chdir(Path(__file__).resolve().parents[1] / "data")
with tf.Graph().as_default(), tf.Session() as session:
    for axis, (name, shape) in enumerate({"rows": (140, 2), "columns": (2, 5)}.items()):
        values = np.arange(np.prod(shape), dtype="float32").reshape(shape)
        halves = tf.fixed_size_partitioner(2, axis)
        whole = tf.get_variable(name, shape, partitioner=halves)
        for part, half in zip(whole, np.array_split(values, 2, axis), strict=True):
            part.load(half, session)
    for name, version in {"./tf-parts": 2, "./tf-parts.ckpt": 1}.items():
        saver = tf.train.Saver(write_version=version)
        saver.save(session, name, write_meta_graph=False, write_state=False)
