"""From the states and arcs of a Kaldi lattice, in text or binary form, to a `Lattice`."""

import math

from seqlm.core.errors import InputError
from seqlm.lattice.graph import Lattice, Link

FINAL = -1  # a final weight is a link to this, until the states are counted


def is_dead_end(link: Link) -> bool:
    """An infinite final weight is how Kaldi says that a state is not final."""
    return link.end == FINAL and -math.inf in (link.ac_logprob, link.lm_logprob)


def assemble(key: str, initial: int, links: list[Link], hint: str = "") -> Lattice:
    if not links:
        raise InputError(f"the lattice of {key} is empty{hint}")
    states = {initial}.union(*(link[:2] for link in links))
    if FINAL not in states:
        raise InputError(f"the lattice of {key} has no final state{hint}")
    nodes = {state: node for node, state in enumerate([*sorted(states - {FINAL}), FINAL])}
    links = [Link(nodes[link.start], nodes[link.end], *link[2:]) for link in links]
    return Lattice(links, [None] * len(nodes), nodes[initial], frozenset([nodes[FINAL]]), key)
