"""Small made-up data, in the formats that the code bases read."""

import gzip
import pickle
import random
import struct
from pathlib import Path

_TRANSLATIONS = {
    "the": "die",
    "cat": "Katze",
    "door": "Tür",
    "bridge": "Brücke",
    "sees": "sieht",
    "crosses": "überquert",
    "small": "kleine",
    "green": "grüne",
    "café": "Kneipe",
    "and": "und",
    "<unk>": "<unk>",
}
_OLD_PROTOCOL = 2


def write_samples(folder: Path) -> None:
    folder.mkdir()
    draws = random.Random(0)
    sentences = [draws.choices(list(_TRANSLATIONS), k=draws.randint(3, 8)) for _ in range(60)]
    texts = {
        "source": [" ".join(words) for words in sentences],
        "target": [" ".join(_TRANSLATIONS[word] for word in words) for words in sentences],
        "names": [_with_names(words[:4]) for words in sentences[:10]],
    }
    for name, lines in texts.items():
        (folder / name).write_text("".join(f"{line}\n" for line in lines), "utf-8")
    vectors = (word.encode() + b" " + _vector(draws) + b"\n" for word in _TRANSLATIONS)
    (folder / "word2vec.bin").write_bytes(b"%d 300\n" % len(_TRANSLATIONS) + b"".join(vectors))
    with gzip.open(folder / "mnist.pkl.gz", "wb") as file:
        pickle.dump([_digits(draws, count) for count in (600, 600, 600)], file, _OLD_PROTOCOL)
    with (folder / "imdb.pkl").open("wb") as reviews:
        for _ in ("training", "test"):
            pickle.dump(_reviews(draws, 100), reviews, _OLD_PROTOCOL)


def _with_names(words: list[str]) -> str:
    """A sentence in CoNLL's columns, where a cat is a person."""
    return "".join(f"{word} {'B-PER' if word == 'cat' else 'O'}\n" for word in words)


def _vector(draws: random.Random) -> bytes:
    return struct.pack("300f", *(draws.gauss(0, 0.1) for _ in range(300)))


def _digits(draws: random.Random, count: int) -> tuple[list[list[float]], list[int]]:
    """Each class is a pattern of stripes under noise."""
    labels = draws.choices(range(10), k=count)
    images = [[(draws.random() + (i % 10 == label)) / 2 for i in range(784)] for label in labels]
    return images, labels


def _reviews(draws: random.Random, count: int) -> tuple[list[list[int]], list[int]]:
    labels = draws.choices(range(2), k=count)
    words = range(2, 30), range(20, 50)
    return [draws.choices(words[label], k=draws.randint(3, 12)) for label in labels], labels
