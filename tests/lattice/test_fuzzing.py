"""Whatever a file holds, reading it gives a result or a seqlm error, in bounded time and memory."""

import random
import warnings
from contextlib import suppress
from io import BytesIO, StringIO

import pytest

from seqlm import InputError
from seqlm.lattice import read_kaldi, read_kaldi_vocabulary, read_slf, write_slf
from seqlm.lattice.nbest import read_srilm_nbest
from tests.fuzzing import assert_fuzzing_passes, mutated
from tests.lattice.test_kaldi import BINARY, COMPACT, SYMBOLS
from tests.lattice.test_slf import PLAIN

SPLINTERS = [
    *(bytes([byte]) for byte in b"\0\n\r\t \\\"'#!=,._-0129\xff"),
    *b"nan inf -inf 1e999 1e99 base=0 start=1 end=0 N=99999999999999 L=0 I=1 J=9 \\377 W=".split(),
    b"9" * 5000,
    "²".encode(),
]
NBEST = "NBestList2.0\n(-3) red ( st: 0.0 et: 0.2 g: -1 a: -2 )\n"


def awkward_inputs():
    for unit in ('"', '\\"', "='a ", "\\303", "a=b ", " ", ",", "1_"):
        yield f'J=0 S=0 E=1 W="{unit * 100_000}\n'.encode()
        yield f"key\n0 1 1 0,0,{unit * 100_000}\n1\n".encode()
    yield "".join(f"J={n} S={n} E={n + 1}\n" for n in range(20_000)).encode()
    yield "".join(f"J={n} S={n} E={(n + 1) % 20_000}\n" for n in range(20_000)).encode()


def flipped(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        data[rng.randrange(len(data))] = rng.choice([0, 1, 127, 255])
    return bytes(data)


def fuzz(count):
    rng = random.Random(1)
    seeds = [PLAIN, PLAIN.replace("N=3 L=3\n", ""), COMPACT, NBEST, "id -1 -2 1 red\n", "red 1\n"]
    readers = [read_slf, lambda file: read_kaldi(file, SYMBOLS)]
    accepted = 0
    warnings.simplefilter("ignore")
    damaged = (mutated(rng.choice(seeds), rng, SPLINTERS) for _ in range(count))
    binary = (flipped(BINARY, rng) for _ in range(count // 4))
    for data in (*awkward_inputs(), *damaged, *binary):
        for read in readers:
            with suppress(InputError):
                for lattice in read(BytesIO(data)):
                    write_slf(lattice, StringIO())
                    accepted += 1
        for read in (read_kaldi_vocabulary, read_srilm_nbest):
            with suppress(InputError):
                read(BytesIO(data))
    assert accepted > count / 50


@pytest.mark.parametrize("count", [2000, pytest.param(200_000, marks=pytest.mark.slow)])
def test_damaged_files(count):
    assert_fuzzing_passes(__name__, count)
