"""Random lattices, and all their paths by brute force."""

import io
import random
from itertools import pairwise

from seqlm.lattice import Lattice, Link


def random_lattice(seed, words, *, positions=4, width=2, nulls=0.15, determinized=False):
    """Layers of nodes, with links to the next layer and a few that skip one."""
    rng = random.Random(seed)
    layers, times = [[0]], [0.0]
    for position in range(1, positions + 1):
        count = 1 if position == positions else rng.randint(1, width)
        layers.append(list(range(len(times), len(times) + count)))
        times += [position + rng.random() / 2 for _ in range(count)]
    pairs = []
    for position, (here, there) in enumerate(pairwise(layers)):
        pairs += [(start, rng.choice(there)) for start in here]
        pairs += [(rng.choice(here), end) for end in there]
        if position + 2 < len(layers) and rng.random() < 0.4:
            pairs.append((rng.choice(here), rng.choice(layers[position + 2])))
    links = []
    for start, end in pairs:
        taken = {link.word for link in links if determinized and link.start == start}
        word = rng.choice([word for word in words if word not in taken])
        word = None if not determinized and rng.random() < nulls else word
        links.append(Link(start, end, word, -rng.uniform(0, 5), -rng.uniform(0, 5)))
    return Lattice(links, times, 0, frozenset(layers[-1]), f"utterance{seed}")


def sausage(words, positions):
    links = [
        Link(position, position + 1, word, -0.1 * rank, -1.0)
        for position in range(positions)
        for rank, word in enumerate(words)
    ]
    return Lattice(links, [None] * (positions + 1), 0, frozenset([positions]), "sausage")


def all_paths(lattice, node=None):
    """The words, the acoustic score and the LM score of each path."""
    node = lattice.initial_node if node is None else node
    paths = [((), 0.0, 0.0)] if node in lattice.final_nodes else []
    for link in lattice.links:
        if link.start == node:
            head = () if link.word is None else (link.word,)
            paths += [
                (head + words, acoustic + (link.ac_logprob or 0), lm + (link.lm_logprob or 0))
                for words, acoustic, lm in all_paths(lattice, link.end)
            ]
    return paths


def written(write, lattice, *arguments):
    file = io.StringIO()
    write(lattice, file, *arguments)
    return file.getvalue()


def chain(*words):
    links = [Link(at, at + 1, word, -1.0, -2.0) for at, word in enumerate(words)]
    return Lattice(links, [None] * (len(words) + 1), 0, frozenset([len(words)]))
