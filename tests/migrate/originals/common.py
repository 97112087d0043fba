"""The text, and what the scripts that write ../data/models share. They run on Python 3.6 too."""

import gzip
import json
import os
from pathlib import Path

import numpy as np

SENTENCES = ["the cat sat on the mat", "a dog sat on a log", "the dog saw the cat", "a cat ran"]
WORDS = ["the", "cat", "<eos>", "sat", "on", "mat", "a", "dog", "<unk>", "log", "saw", "ran"]
CHARACTERS = sorted(set("\n".join(SENTENCES)))
RANDOM = np.random.RandomState(0)

os.chdir(str(Path(__file__).resolve().parents[1] / "data" / "models"))


def ids_of(sentence, tokens):
    """The end mark also starts a sentence."""
    spelled = ["\n", *sentence, "\n"] if "\n" in tokens else ["<eos>", *sentence.split(), "<eos>"]
    return np.array([tokens.index(token) for token in spelled], "int32")


def scrambled(arrays):
    """Weights so large that any mistake of layout shows."""
    return [RANDOM.normal(0, 0.7, np.shape(array)).astype("float32") for array in arrays]


def one_hot(ids, tokens):
    return np.eye(len(tokens), dtype="float32")[ids]


def compress(name):
    """HDF5 files are mostly padding."""
    with gzip.GzipFile(name + ".gz", "wb", mtime=0) as file:
        file.write(Path(name).read_bytes())
    Path(name).unlink()


def record(names, predict, tokens=WORDS):
    """Store the log-probability of each sentence. `predict` maps ids to (time, tokens)."""
    scores = []
    for sentence in SENTENCES:
        ids = ids_of(sentence, tokens)
        probabilities = np.asarray(predict(ids[:-1]), "float64").reshape(len(ids) - 1, -1)
        scores.append(round(float(np.log(probabilities[range(len(ids) - 1), ids[1:]]).sum()), 6))
    path = Path("scores.json")
    table = json.loads(path.read_text()) if path.exists() else {}
    table.update(dict.fromkeys(names.split(), scores))
    rows = [f" {json.dumps(name)}: {json.dumps(table[name])}" for name in sorted(table)]
    path.write_text("{\n" + ",\n".join(rows) + "\n}\n")


if __name__ == "__main__":
    Path("text.txt").write_text("\n".join(SENTENCES) + "\n")
    Path("words.txt").write_text("\n".join(WORDS) + "\n")
    Path("characters.json").write_text(json.dumps({c: i for i, c in enumerate(CHARACTERS)}) + "\n")
