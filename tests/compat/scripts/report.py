"""How the scripts print their numbers. The files in ../data hold what the real Theano printed:

THEANO_FLAGS=floatX=float32 python lstm.py > ../data/lstm.jsonl
"""

import json

import numpy as np


def report(name, value, **facts):
    value = np.asarray(value)
    numbers = [float(format(x, ".7g")) for x in value.ravel().tolist()]
    print(json.dumps([name, dict(facts, dtype=str(value.dtype), shape=value.shape), numbers]))
