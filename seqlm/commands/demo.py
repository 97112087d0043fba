"""`seqlm demo`."""

import argparse
import math
import re
import tempfile
from collections import Counter
from pathlib import Path

import seqlm
from seqlm.commands.options import add_device_arguments
from seqlm.core.errors import ArgumentError

_ARCHITECTURE = """\
input type=word name=words
layer type=projection name=embedding input=words size=128 init=normal:0.1 drop_words=0.1
layer type=lstm name=lstm input=embedding size=128 init=glorot drop_inputs=0.2 drop_states=0.2 \
drop_outputs=0.3
layer type=softmax name=output input=lstm tied_to=embedding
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
        model = _train(folder, arguments)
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


def _train(folder: Path, arguments: argparse.Namespace) -> "seqlm.scoring.LanguageModel":
    return seqlm.train(
        folder / "model.h5",
        training_set=folder / "train.txt",
        validation_file=folder / "valid.txt",
        architecture=folder / "demo.arch",
        sequence_length=60,
        optimization_method="adam",
        learning_rate=0.01,
        ema_momentum=0.98,
        gradient_normalization=0,
        global_clipnorm=1,
        validation_frequency=1,
        patience=-1,
        max_epochs=arguments.epochs,
        random_seed=arguments.random_seed,
        default_device=arguments.default_device,
        contexts=arguments.contexts,
    )


def _unigram_perplexity(training: list[str], test: list[str]) -> float:
    counts = Counter(word for line in training for word in [*line.split(), "</s>"])
    words = [word for line in test for word in [*line.split(), "</s>"]]
    return math.exp(-sum(math.log(counts[word] / counts.total()) for word in words) / len(words))
