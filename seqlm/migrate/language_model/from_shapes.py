"""Find the network in a file that does not describe it, by the names and shapes of its arrays."""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations, islice, zip_longest

import numpy as np

from seqlm.core.errors import ArgumentError, InputError
from seqlm.core.messages import guess
from seqlm.migrate.cells.layer import Layer
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.migrate.language_model.draft import Draft, Part, check_forwards
from seqlm.migrate.language_model.pieces import Matrix, Piece, find_pieces

_MOST_PIECES, _MOST_CHAINS, _MOST_SHOWN = 64, 20_000, 6
_NORMALIZATION = re.compile(r"(?i)norm|(^|[._/])(bn|ln)\d*[._/]|running_(mean|var)|gamma")
_EMBEDDING = re.compile(r"(?i)emb|encoder|lookup")
_TORCH_FUNCTIONS = {"Tanh": "tanh", "ReLU": "relu", "Sigmoid": "sigmoid", "Linear": "linear"}

Chain = list[Piece]


def follow_shapes(checkpoint: Checkpoint, layers: list[Layer], draft: Draft) -> None:
    if odd := next(filter(_NORMALIZATION.search, checkpoint.arrays), None):
        raise InputError(
            f"{odd} seems to be of a normalization, and the file does not say how it was applied; "
            "--exclude leaves out arrays that the model did not use"
        )
    pieces, is_ordered = find_pieces(checkpoint, layers)
    if "ff_logit_prev" in (by_name := {piece.name: piece for piece in pieces}):
        return _dl4mt(by_name, draft)
    if draft.choices.layers:
        chain = _chosen(draft.choices.layers, by_name)
    else:
        for layer in layers:
            check_forwards(layer)
        chain = _only_reading(pieces, is_ordered)
    return _build(chain, checkpoint, draft)


def _chosen(names: Sequence[str], by_name: dict[str, Piece]) -> Chain:
    for name in names:
        if name not in by_name:
            listed = guess(name, by_name) or f"; there are {', '.join(by_name)}"
            raise ArgumentError(f"--layers: there is no {name!r}{listed}")
    chain = [by_name[name] for name in names]
    if not _is_whole(chain) or not all(_follows(chain[:n], chain[n]) for n in range(1, len(chain))):
        raise ArgumentError(f"--layers: these do not fit together: {_shapes(chain)}")
    return chain


def _only_reading(pieces: list[Piece], is_ordered: bool) -> Chain:
    """Of the chains through every recurrent layer, the one that uses most."""
    if len(pieces) > _MOST_PIECES:
        raise InputError(f"there are {len(pieces)} layers; name the model's with --layers")
    layers = set(map(id, pieces)) - {id(p) for p in pieces if isinstance(p, Matrix)}
    chains = islice((c for piece in pieces for c in _chains([piece], pieces)), _MOST_CHAINS)
    whole = [chain for chain in chains if _is_whole(chain) and layers <= set(map(id, chain))]
    if not whole:
        raise InputError(
            f"no chain of these leads from tokens to their probabilities: {_shapes(pieces)}; "
            "if the file has several models, name the layers of one with --layers"
        )
    place = {id(piece): number for number, piece in enumerate(pieces)}

    def merit(chain: Chain) -> tuple[int, ...]:
        in_order = [
            place[id(a)] < place[id(b)]
            for a, b in combinations(chain, 2)
            if is_ordered or _are_numbered(a.name, b.name)
        ]
        return len(chain), -in_order.count(False), bool(_EMBEDDING.search(chain[0].name))

    best = max(map(merit, whole))
    readings = [chain for chain in whole if merit(chain) == best]
    if len(readings) > 1:
        shown = [f"--layers {','.join(p.name for p in chain)}" for chain in readings[:_MOST_SHOWN]]
        raise ArgumentError(f"{len(readings)} readings fit; choose one: {' or '.join(shown)}")
    return readings[0]


def _are_numbered(first: str, second: str) -> bool:
    """Whether a number is the first thing in which two names differ."""
    pairs = zip_longest(*(re.split(r"_?(\d+)", name) for name in (first, second)), fillvalue="")
    return any(part.isdecimal() for part in next((p for p in pairs if p[0] != p[1]), ()))


def _chains(chain: Chain, pieces: list[Piece]) -> Iterator[Chain]:
    yield chain
    for piece in pieces:
        if not any(piece is taken for taken in chain) and _follows(chain, piece):
            yield from _chains([*chain, piece], pieces)


def _widths(piece: Piece, is_first: bool) -> tuple[int, ...]:
    if isinstance(piece, Layer):
        return piece.input_size, piece.units
    return piece.values.shape if is_first and piece.bias is None else piece.product.shape


def _follows(chain: Chain, piece: Piece) -> bool:
    return _widths(chain[-1], len(chain) == 1)[1] == _widths(piece, False)[0]


def _is_whole(chain: Chain) -> bool:
    tokens, outputs = _widths(chain[0], True)[0], _widths(chain[-1], False)[1]
    # An input may have a few more tokens, such as one that starts a sentence.
    has_output = isinstance(chain[-1], Matrix) and 0 <= tokens - outputs <= 2
    return len(chain) > 1 and (has_output or _is_tied(chain))


def _is_tied(chain: Chain) -> bool:
    """Whether the embedding has to serve as the output layer too."""
    first, width = chain[0], _widths(chain[-1], False)[1]
    return (
        isinstance(first, Matrix)
        and first.bias is None
        and first.values.shape[1] == width != len(first.values)
    )


def _build(chain: Chain, checkpoint: Checkpoint, draft: Draft) -> None:
    first, is_tied = chain[0], _is_tied(chain)
    draft.used.update(source for piece in chain for source in piece.sources)
    if isinstance(first, Matrix) and first.bias is None:
        part, chain = draft.embedding(first.name, first.values), chain[1:]
    else:
        part = draft.one_hot(_widths(first, True)[0])
    is_lasagne = any(isinstance(p, Layer) and p.settings.get("lasagne") for p in chain)
    for piece in chain:
        if isinstance(piece, Layer):
            part = draft.recurrent(piece, [part])
        else:
            is_output = piece is chain[-1] and not is_tied
            activation = (
                "softmax" if is_output else _activation(piece, checkpoint, draft, is_lasagne)
            )
            part = draft.dense(piece.name, [part], piece.product, piece.bias, activation)
    if is_tied and isinstance(first, Matrix):
        _add_tied_output(first, part, checkpoint, draft)


def _add_tied_output(embedding: Matrix, last: Part, checkpoint: Checkpoint, draft: Draft) -> None:
    arrays, shape = checkpoint.arrays, (len(embedding.values),)
    biases = [path for path in arrays if arrays[path].shape == shape and path not in draft.used]
    biases = [path for path in biases if arrays[path].dtype.kind == "f"]
    if len(biases) > 1:
        raise InputError(f"the output's bias is one of {', '.join(biases)}; --exclude the others")
    draft.used.update(biases)
    draft.notes.append(f"assumed that {embedding.name} is the output layer too")
    bias = arrays[biases[0]] if biases else None
    draft.dense("output", [last], embedding.values.T, bias, "softmax")


def _activation(matrix: Matrix, checkpoint: Checkpoint, draft: Draft, is_lasagne: bool) -> str:
    if chosen := draft.chosen_activation(matrix.name):
        return chosen
    sequence, _, number = matrix.name.rpartition(".")
    if number.isdecimal():  # a pickled `Sequential` of PyTorch's has the next module's class
        following = checkpoint.objects.get(f"{sequence}.{int(number) + 1}", "")
        if function := _TORCH_FUNCTIONS.get(following.rpartition(".")[2]):
            return function
    if is_lasagne:
        draft.notes.append(f"assumed Lasagne's default, --activation {matrix.name}=relu")
        return "relu"
    raise ArgumentError(
        f"the file does not record the function after {matrix.name}; choose one with "
        f"--activation {matrix.name}=linear, or relu, tanh or sigmoid"
    )


def _dl4mt(by_name: dict[str, Piece], draft: Draft) -> None:
    """Its hidden layer reads the state and the last word, and its first input is zero."""
    names = ("Wemb", "encoder", "ff_logit_lstm", "ff_logit_prev", "ff_logit")
    match [by_name.get(name) for name in names]:
        case [
            Matrix() as table,
            Layer() as layer,
            Matrix() as a,
            Matrix() as b,
            Matrix() as out,
        ] if (
            "ff_logit_ctx" not in by_name
            and a.bias is not None
            and b.bias is not None
            and b.bias.shape == a.bias.shape
        ):
            embedding = draft.embedding(table.name, table.values)
            inputs = [draft.recurrent(layer, [embedding]), embedding]
            matrix = np.vstack([a.product, b.product])
            hidden = draft.dense("hidden", inputs, matrix, a.bias + b.bias, "tanh")
            draft.dense(out.name, [hidden], out.product, out.bias, "softmax")
            draft.used.update(source for piece in (table, a, b, out) for source in piece.sources)
            draft.starts_from_zero = True
        case _:
            raise InputError("this is a translation model of DL4MT's, and no language model")


def _shapes(pieces: Sequence[Piece]) -> str:
    return ", ".join(
        str(p) if isinstance(p, Layer) else f"{p.name!r} {p.values.shape}" for p in pieces
    )
