"""The files for the whole-command comparisons, made from Penn Treebank with a fixed seed."""

import random
from pathlib import Path

ARCHITECTURE = Path(__file__).parents[1] / "recipes/theanolm-lstm256.arch"
LISTS, HYPOTHESES = 30, 100
LATTICES, POSITIONS, NODES_ACROSS, LINKS_OUT = 20, 20, 3, 5


def write_workloads(folder: Path, train: str, test: str) -> None:
    sentences = [line.split() for line in test.splitlines() if line.split()]
    tokens, generator = train.split(), random.Random(0)
    lines = train.splitlines(keepends=True)
    (folder / "train.txt").write_text("".join(lines[: len(lines) // 10]))
    (folder / "test.txt").write_text(test)
    (folder / "sentence.txt").write_text(" ".join(sentences[0]) + "\n")
    (folder / "vocabulary.txt").write_text("\n".join(dict.fromkeys(tokens)) + "\n")
    hypotheses = [line for words in sentences[:LISTS] for line in _n_best(words, tokens, generator)]
    (folder / "nbest.txt").write_text("".join(hypotheses))
    long_enough = [words for words in sentences if len(words) > POSITIONS]
    for index, words in enumerate(long_enough[:LATTICES]):
        (folder / f"lattice{index}.slf").write_text(_lattice(index, words, tokens, generator))


def _n_best(words: list[str], tokens: list[str], generator: random.Random) -> list[str]:
    """Each hypothesis has one to three words replaced, anywhere in the sentence."""
    lines = []
    for _ in range(HYPOTHESES):
        changed = list(words)
        for _ in range(generator.randint(1, 3)):
            changed[generator.randrange(len(words))] = generator.choice(tokens)
        lines.append(" ".join(changed) + "\n")
    return lines


def _lattice(index: int, words: list[str], tokens: list[str], generator: random.Random) -> str:
    """Layers of nodes. One link from each node has the sentence's word, and the rest any word."""
    layers = [[0]] + [
        [1 + p * NODES_ACROSS + n for n in range(NODES_ACROSS)] for p in range(POSITIONS)
    ]
    layers.append([1 + POSITIONS * NODES_ACROSS])
    nodes = [f"I={node} t={time / 4}" for time, layer in enumerate(layers) for node in layer]
    links: list[str] = []
    for word, starts, ends in zip(words, layers, layers[1:], strict=False):
        for start in starts:
            for choice in range(LINKS_OUT):
                label = generator.choice(tokens) if choice else word
                scores = f"a={-generator.uniform(0, 9):.3f} l={-generator.uniform(0, 9):.3f}"
                end = ends[(start + choice) % len(ends)]
                links.append(f'J={len(links)} S={start} E={end} W="{label}" {scores}')
    header = [f"UTTERANCE=lattice{index}", f"N={len(nodes)} L={len(links)}"]
    return "\n".join(header + nodes + links) + "\n"
