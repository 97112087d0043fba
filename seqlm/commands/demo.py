"""`seqlm demo`."""

import argparse
import math
import re
import tempfile
from collections import Counter
from pathlib import Path

from seqlm.commands import train
from seqlm.commands.devices import add_device_arguments, default_device
from seqlm.core.errors import ArgumentError

_ARCHITECTURE = """\
input type=word name=words
layer type=projection name=embedding input=words size=128 init=normal:0.1 drop_words=0.1
layer type=lstm name=lstm input=embedding size=128 init=glorot drop_inputs=0.2 drop_states=0.2 \
drop_outputs=0.3
layer type=softmax name=output input=lstm tied_to=embedding
"""
_RECIPE = """
    --optimization-method adam --learning-rate 0.01 --gradient-normalization 0 --global-clipnorm 1
    --ema-momentum 0.98 --batch-size 16 --sequence-length 60 --validation-frequency 1 --patience -1
    --log-interval 1000
"""
_PROSE = re.compile(r"[A-Z][\w\s,;:'’“”\"()*-]{20,}\.")
_TOKEN = re.compile(r"\w+(?:['’]\w+)?|[,;:.]")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output-dir", metavar="DIR", help="keep the texts and the model here")
    parser.add_argument(
        "--epochs", metavar="N", type=int, default=7, help="to train for (default: 7)"
    )
    parser.add_argument(
        "--random-seed", metavar="N", type=int, default=1, help="of all that is random (default: 1)"
    )
    add_device_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    with tempfile.TemporaryDirectory(prefix="seqlm-demo-") as scratch:
        folder = Path(arguments.output_dir or scratch)
        texts = _split(_sentences())
        _write_inputs(folder, texts)
        if status := train.run(_training_arguments(folder, arguments)):
            return status

        from seqlm.scoring import load

        model = load(folder / "model.h5", device=default_device(arguments))
    print(f"\nPerplexity of {len(texts['test'])} sentences that training never saw:")
    print(f"  unigram baseline  {_unigram_perplexity(texts['train'], texts['test']):6.1f}")
    print(f"  LSTM              {model.perplexity(texts['test']):6.1f}")
    print("\nSamples:")
    for sentence in model.sample(5, temperature=0.7, seed=arguments.random_seed):
        print(" ", sentence)
    return 0


def _sentences() -> list[list[str]]:
    """The prose of Python's language reference, in lower case, and each sentence once."""
    from pydoc_data.topics import topics

    found = []
    for name in sorted(topics):
        for paragraph in topics[name].split("\n\n"):
            for sentence in re.split(r"(?<=\.) +(?=[A-Z])", " ".join(paragraph.split())):
                if _PROSE.fullmatch(sentence):
                    found.append(tuple(_TOKEN.findall(sentence.lower())))
    return [list(words) for words in dict.fromkeys(found)]


def _split(sentences: list[list[str]]) -> dict[str, list[str]]:
    """Deal the sentences out, with `<unk>` for the words that training sees less than twice."""
    names = ["train"] * 18 + ["valid", "test"]
    parts: dict[str, list[list[str]]] = {name: [] for name in names}
    for index, words in enumerate(sentences):
        parts[names[index % len(names)]].append(words)
    counts = Counter(word for words in parts["train"] for word in words)
    return {
        name: [" ".join(w if counts[w] > 1 else "<unk>" for w in words) for words in part]
        for name, part in parts.items()
    }


def _write_inputs(folder: Path, texts: dict[str, list[str]]) -> None:
    files = {f"{name}.txt": "\n".join([*lines, ""]) for name, lines in texts.items()}
    files["demo.arch"] = _ARCHITECTURE
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        path, data = folder / name, content.encode()
        if path.exists() and path.read_bytes() != data:
            raise ArgumentError(f"{path} is not the demo's; give another --output-dir")
        path.write_bytes(data)


def _training_arguments(folder: Path, arguments: argparse.Namespace) -> argparse.Namespace:
    parser = argparse.ArgumentParser("seqlm demo")
    train.add_arguments(parser)
    return parser.parse_args(
        [
            str(folder.absolute() / "model.h5"),
            f"--training-set={folder / 'train.txt'}",
            f"--validation-file={folder / 'valid.txt'}",
            f"--architecture={folder / 'demo.arch'}",
            f"--max-epochs={arguments.epochs}",
            f"--random-seed={arguments.random_seed}",
            *_RECIPE.split(),
        ],
        argparse.Namespace(**vars(arguments)),  # for the devices
    )


def _unigram_perplexity(training: list[str], test: list[str]) -> float:
    counts = Counter(word for line in training for word in [*line.split(), "</s>"])
    words = [word for line in test for word in [*line.split(), "</s>"]]
    return math.exp(-sum(math.log(counts[word] / counts.total()) for word in words) / len(words))
