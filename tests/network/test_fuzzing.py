"""An architecture or a vocabulary gives a result or a seqlm error, in bounded time and memory."""

import random
import warnings
from contextlib import suppress
from io import BytesIO

import pytest

from seqlm import Architecture, InputError, Vocabulary
from tests.fuzzing import assert_fuzzing_passes, mutated

SPLINTERS = [
    *(bytes([byte]) for byte in b"\0\n\r\t #=:/.-019\xff"),
    *b"nan inf 1e999 -1 <s> <unk> input=e input=h device=a size=16777217 defaults".split(),
    b"9" * 5000,
    "²".encode(),
]
ARCHITECTURE = """\
input type=word name=w
defaults init=uniform:0.1
layer type=projection name=e input=w size=4 drop_words=0.1
layer type=lstm name=h input=e input=e size=4 drop_states=0.2 per_gate=true # a remark
layer type=softmax name=o input=h tied_to=e
"""
VOCABULARIES = {
    "words": "red\ngreen\n<unk>\n",
    "classes": "red 0\ngreen 07\nblue 7\n",
    "srilm-classes": "A 0.25 red\nA 0.75 green\nB 1 blue\n",
}


def awkward_inputs():
    for unit in ("input=e ", "a=b ", "a", "9", "\n", "defaults size=1\n"):
        yield f"{ARCHITECTURE}layer type=fc name=f input=e {unit * 100_000}\n".encode()
    yield "".join(f"input type=word name=w{n}\n" for n in range(100_000)).encode()


def fuzz(count):
    rng = random.Random(1)
    warnings.simplefilter("ignore")
    for kind, seed in {"architecture": ARCHITECTURE, **VOCABULARIES}.items():
        accepted = 0
        for data in (*awkward_inputs(), *(mutated(seed, rng, SPLINTERS) for _ in range(count))):
            with suppress(InputError):
                if kind == "architecture":
                    Architecture.from_description(BytesIO(data))
                else:
                    Vocabulary.from_file(BytesIO(data), kind)
                accepted += 1
        assert accepted > count / 50, kind


@pytest.mark.parametrize("count", [2000, pytest.param(50_000, marks=pytest.mark.slow)])
def test_damaged_files(count):
    assert_fuzzing_passes(__name__, count)
