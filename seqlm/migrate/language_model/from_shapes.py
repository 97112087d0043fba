"""Find the network in a file that does not describe it, by the names and shapes of its arrays."""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations, groupby, islice, takewhile, zip_longest

import numpy as np

from seqlm.core.errors import ArgumentError, InputError
from seqlm.core.messages import guess
from seqlm.migrate.cells.layer import Layer
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.migrate.doubts import Undecided
from seqlm.migrate.language_model.draft import Draft, Part, check_forwards
from seqlm.migrate.language_model.pieces import Matrix, Piece, find_pieces, split_by_criterion
from seqlm.migrate.language_model.placement import Placement
from seqlm.migrate.language_model.steps import Step, find_steps, parent
from seqlm.model.functions import FUNCTIONS
from seqlm.model.paths import INPUT_WEIGHTS

_MOST_PIECES, _MOST_CHAINS, _MOST_SHOWN = 64, 20_000, 6
_EMBEDDING = re.compile(r"(?i)emb|encoder|lookup")

Chain = list[Piece]


def follow_shapes(checkpoint: Checkpoint, layers: list[Layer], draft: Draft) -> None:
    if len(layers) == 1 and "output" in layers[0].settings:
        return _three_matrices(layers[0], checkpoint, draft)
    if checkpoint.format.startswith("Keras") and not (
        draft.choices.window or draft.choices.padding
    ):
        draft.notes.append("assumed that it read whole lines; --window says otherwise")
    pieces, is_ordered = find_pieces(checkpoint, layers)
    if "ff_logit_prev" in (by_name := {piece.name: piece for piece in pieces}):
        return _dl4mt(by_name, draft)
    draft.hides_window = True
    if draft.choices.layers:
        names = [n for n in draft.choices.layers if n in by_name or not _is_step(n, checkpoint)]
        chain = _chosen(names, by_name)
    else:
        for layer in layers:
            check_forwards(layer)
        chain = _only_reading(pieces, is_ordered, draft)
    return _build(chain, checkpoint, draft)


def _is_step(name: str, checkpoint: Checkpoint) -> bool:
    known = FUNCTIONS, checkpoint.modules, checkpoint.loose_values, map(parent, checkpoint.arrays)
    holder, _, key = name.rpartition("/")
    is_setting = holder in checkpoint.modules and key in checkpoint.modules[holder].settings
    return is_setting or any(name in names for names in known)


def _chosen(names: Sequence[str], by_name: dict[str, Piece]) -> Chain:
    for name in names:
        if name not in by_name:
            listed = guess(name, by_name) or f"; there are {', '.join(by_name)}"
            raise ArgumentError(f"--layers: there is no {name!r}{listed}")
    chain = [by_name[name] for name in names]
    if (
        not chain
        or not _is_whole(chain)
        or not all(_follows(chain[:n], chain[n]) for n in range(1, len(chain)))
    ):
        raise ArgumentError(f"--layers: these do not fit together: {_shapes(chain)}")
    return chain


def _only_reading(pieces: list[Piece], is_ordered: bool, draft: Draft) -> Chain:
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

    def inversions(chain: Chain, by_definition: bool) -> int:
        pairs = combinations(chain, 2)
        known = ((a, b) for a, b in pairs if by_definition or _are_numbered(a.name, b.name))
        return sum(place[id(a)] > place[id(b)] for a, b in known)

    def merit(chain: Chain) -> tuple[int, ...]:
        return len(chain), -inversions(chain, False), bool(_EMBEDDING.search(chain[0].name))

    longest = max(map(len, whole))
    as_defined = [c for c in whole if is_ordered and len(c) == longest and not inversions(c, True)]
    best = max(map(merit, whole))
    readings = [chain for chain in whole if merit(chain) == best]
    if as_defined and len(readings) > 1:
        draft.notes.append("assumed that the layers ran in the order of the file")
    readings = as_defined or readings
    if len(readings) > 1:
        names = [[piece.name for piece in chain] for chain in readings]
        shown = " or ".join(f"--layers {','.join(listed)}" for listed in names[:_MOST_SHOWN])
        choices = [{"layers": listed} for listed in names]
        raise Undecided(f"{len(readings)} readings fit; choose one: {shown}", choices)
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
    hidden = chain if is_tied else chain[:-1]
    placement = _placement(chain, len(hidden), checkpoint, draft)
    is_lasagne = any(isinstance(p, Layer) and p.settings.get("lasagne") for p in chain)
    draft.used.update(source for piece in chain for source in piece.sources)
    for number, piece in enumerate(hidden):
        steps = placement.gaps.pop(number, [])
        if not number and isinstance(piece, Matrix) and piece.bias is None:
            part = draft.embedding(piece.name, piece.values)
        else:
            inputs = [part if number else draft.one_hot(_widths(first, True)[0])]
            if isinstance(piece, Layer):
                part = draft.recurrent(piece, inputs)
            else:
                function = _activation(
                    piece, steps, placement.is_recorded(number), is_lasagne, draft
                )
                part = draft.dense(piece.name, inputs, piece.product, piece.bias, function)
        part = _take_steps(steps, part, draft)
    for step in (step for steps in placement.gaps.values() for step in steps):
        if step.function is None and not step.vectors and not draft.chosen_activation(step.name):
            draft.notes.append(f"assumed that {step.name} is a softmax or dropout")
        elif (draft.chosen_activation(step.name) or step.function) not in ("linear", "softmax"):
            raise InputError(f"{step.name} ran before the first layer or after the last")
    last = chain[-1]
    if is_tied and isinstance(first, Matrix):
        last = _tied_output(first, checkpoint, draft)
    if isinstance(last, Matrix):
        _add_output(last, part, checkpoint, draft)


def _placement(chain: Chain, gaps: int, checkpoint: Checkpoint, draft: Draft) -> Placement:
    """Of the steps that `--layers` lists, and then of the others."""
    widths = [_widths(piece, piece is chain[0])[1] for piece in chain[:gaps]]
    placement = Placement(checkpoint, chain, widths)
    found = {step.name: step for step in find_steps(checkpoint, placement.owners)}
    layers, gap = [piece.name for piece in chain], -1
    for name in draft.choices.layers:
        if name in layers:
            gap += 1
        elif name in found or name in FUNCTIONS:
            placement.gaps[gap].append(found.get(name) or Step(name, name))
        else:
            raise ArgumentError(f"--layers: {name} is neither a layer nor a function")
    placement.place([s for name, s in found.items() if name not in draft.choices.layers], draft)
    return placement


def _activation(
    matrix: Matrix, steps: list[Step], is_recorded: bool, is_lasagne: bool, draft: Draft
) -> str:
    """What directly follows a dense layer. It stands for any unknown `steps` there."""
    unknown = list(takewhile(_is_unknown, steps))
    del steps[: len(unknown)]
    has_function = any(step.function in FUNCTIONS or _is_unknown(step) for step in steps)
    if not unknown and (is_recorded or has_function):
        return "linear"
    usual = ("relu", "linear", "tanh") if is_lasagne else ("linear", "relu", "tanh", "sigmoid")
    return draft.decide_activation(matrix.name, f"the function after {matrix.name}", usual)


def _is_unknown(step: Step) -> bool:
    return step.function is None and not step.vectors


def _take_steps(steps: list[Step], part: Part, draft: Draft) -> Part:
    """Of unknown steps in a row, such as a function and dropout, the first stands for all."""
    for is_unknown, run in groupby(steps, _is_unknown):
        for step in list(run)[: 1 if is_unknown else None]:
            step.settle(draft)
            part = step.add_to(draft, part)
    return part


def _tied_output(embedding: Matrix, checkpoint: Checkpoint, draft: Draft) -> Matrix:
    arrays, shape = checkpoint.arrays, (len(embedding.values),)
    biases = [path for path in arrays if arrays[path].shape == shape and path not in draft.used]
    biases = [path for path in biases if arrays[path].dtype.kind == "f"]
    biases = [path for path in biases if re.search(r"(?i)bias|(^|[._/])b($|[._/:\d])", path)]
    if len(biases) > 1:
        raise InputError(f"the output's bias is one of {', '.join(biases)}; --exclude the others")
    draft.notes.append(f"assumed that {embedding.name} is the output layer too")
    return Matrix("output", biases, embedding.values, arrays[biases[0]] if biases else None, True)


def _add_output(output: Matrix, last: Part, checkpoint: Checkpoint, draft: Draft) -> None:
    split_by_criterion(output, checkpoint.arrays)
    draft.used.update(output.sources)
    matrix, bias, split = output.product, output.bias, output.split
    if split is None:
        draft.dense(output.name, [last], matrix, bias, "softmax")
        return
    first, bias = split.cutoffs[0], np.zeros_like(matrix[0]) if bias is None else bias
    head = np.hstack([matrix[:, :first], split.matrix]), np.append(bias[:first], split.bias)
    draft.split_softmax(output.name, [last], head, (matrix[:, first:], bias[first:]), split.cutoffs)


def _three_matrices(layer: Layer, checkpoint: Checkpoint, draft: Draft) -> None:
    """The input matrix serves as an embedding, since a large one-hot input is slow."""
    (path, bias, by_columns), arrays = layer.settings["output"], checkpoint.arrays
    table = layer.weights[INPUT_WEIGHTS]
    layer.weights[INPUT_WEIGHTS] = np.eye(layer.units, dtype=table.dtype)
    hidden = draft.recurrent(layer, [draft.embedding("embedding", table)])
    matrix = arrays[path].T if by_columns else arrays[path]
    draft.dense("output", [hidden], matrix, arrays[bias].ravel() if bias else None, "softmax")
    draft.used.update([path, bias])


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
