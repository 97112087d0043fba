"""Give a vocabulary seqlm's three marks, and the network their rows and columns."""

from dataclasses import dataclass

import numpy as np

from seqlm.core.errors import ArgumentError, InputError
from seqlm.core.messages import guess
from seqlm.migrate.language_model.draft import ZEROS, Choices, Draft
from seqlm.migrate.language_model.tokens import Tokens
from seqlm.model import paths
from seqlm.model.file import UNLIKELY
from seqlm.text import Vocabulary
from seqlm.text.sentences import END, START, UNKNOWN
from seqlm.text.tokenizers import Characters

_FLAGS = {END: "eos", START: "bos", UNKNOWN: "unk"}
_USUAL = {
    END: ("</s>", "<eos>", "\n", "<EOS>", "</S>", "<end>", "SENTENCE_END"),
    START: ("<s>", "<bos>", "<sos>", "<BOS>", "<SOS>", "<S>", "<start>", "SENTENCE_START"),
    UNKNOWN: ("<unk>", "<UNK>", "UNK", "[UNK]", "<oov>", "<OOV>", "UNKNOWN_TOKEN"),
}
_WITHOUT = {
    END: "the end of a sentence gets next to no probability",
    UNKNOWN: "an unknown token gets next to no probability; --exclude-unk leaves those out",
}


@dataclass
class Marked:
    """The original's ids come first. `start` is the one whose input an added `<s>` takes."""

    vocabulary: Vocabulary
    start: int | None
    window: dict[str, str]  # the output layer's fields

    def rows(self, table: np.ndarray) -> np.ndarray:
        """A row for each of the vocabulary's ids. An added mark's is zero, but for `<s>`."""
        padded = np.pad(table, [(0, len(self.vocabulary.id_to_word) - len(table)), (0, 0)])
        if self.start is not None:
            padded[self.vocabulary.sos_id] = table[self.start]
        return padded

    def outputs(self, weights: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """With the mean of the columns, an added one's logit stays below the greatest."""
        matrix, bias = weights[paths.WEIGHTS], weights[paths.BIAS]
        added = (0, len(self.vocabulary.id_to_word) - len(bias))
        return {
            paths.WEIGHTS: np.pad(matrix, [(0, 0), added], "mean"),
            paths.BIAS: np.pad(bias, added, constant_values=bias.min() - UNLIKELY),
        }


def mark(tokens: Tokens, size: int, draft: Draft) -> Marked:
    words, notes = _by_id(tokens, size, draft.notes), draft.notes
    ids = {own: _find(own, words, draft) for own in _FLAGS}
    is_spelled = _is_spelled(words, draft.choices, notes)
    start, window = ids[START], draft.choices.window or draft.window
    padding = _padding(draft, window)
    if window and start is None and ids[END] is None:
        start = None if padding == ZEROS else padding
    elif start is None and not draft.starts_from_zero:
        start = ids[END]
        first = "an input of zeros" if start is None else "the end mark"
        notes.append(f"without --bos, {first} starts a sentence")
    if ids[UNKNOWN] is not None and ids[UNKNOWN] in (ids[START], ids[END]):
        raise ArgumentError("--unk must be another token than --bos and --eos")
    # A token that is spelled as a mark, and is none, must not be taken for one.
    words = [f"{word}_{number}" if word in _FLAGS else word for number, word in enumerate(words)]
    for own in (START, UNKNOWN, END):
        if (number := ids[own]) is not None:
            words[number] = own
        elif own in _WITHOUT:
            notes.append(f"without --{_FLAGS[own]}, {_WITHOUT[own]}")
    vocabulary = Vocabulary(words, tokenizer=Characters() if is_spelled else None)
    fields = {"window": str(window)} if window else {}
    if padding == ZEROS:
        padding = _id_of_zeros(vocabulary, size, start)
    if padding is not None:
        fields["padding"] = str(padding)
    elif window and start is None:
        fields["skip_start"] = "true"
    return Marked(vocabulary, start, fields)


def _padding(draft: Draft, window: int | None) -> int | None:
    given = draft.choices.padding
    if given is None:
        return draft.padding if window and not draft.masks_padding else None
    if not window:
        raise ArgumentError("--padding needs --window")
    if not (given in ("none", "zeros") or given.isdecimal()):
        raise ArgumentError(f"--padding takes an id, zeros or none, not {given!r}")
    return int(given) if given.isdecimal() else {"none": None, "zeros": ZEROS}[given]


def _id_of_zeros(vocabulary: Vocabulary, size: int, start: int | None) -> int:
    """An added mark has an input of zeros."""
    added = [
        n for n in range(size, vocabulary.num_words()) if start is None or n != vocabulary.sos_id
    ]
    if not added:
        raise InputError("every token of the model has an input, so none can pad with zeros")
    return added[0]


def _by_id(tokens: Tokens, size: int, notes: list[str]) -> list[str]:
    if not tokens or (max(tokens) + 1 < size and (min(tokens) == 0 or size - max(tokens) > 2)):
        raise InputError(
            f"the model has {size:,} tokens, and the vocabulary {len(tokens):,}; "
            "it must list them all by id, any padding included"
        )
    if max(tokens) >= size:
        notes.append(f"the model has only the first {size:,} of the vocabulary's ids")
    first_ids = {token: number for number, token in sorted(tokens.items(), reverse=True)}
    unnamed = [n for n in range(size) if not tokens.get(n) or first_ids[tokens[n]] != n]
    if unnamed:
        notes.append(f"{len(unnamed):,} ids have no token of their own, such as <id_{unnamed[0]}>")
    names = tokens | {number: f"<id_{number}>" for number in unnamed}
    return [names[number] for number in range(size)]


def _find(own: str, words: list[str], draft: Draft) -> int | None:
    name = _FLAGS[own]
    given = getattr(draft.choices, name)
    if given is None:
        usual = ("eos",) if own == END and draft.starts_from_zero else ()
        given = next((word for word in (*_USUAL[own], *usual) if word in words), "")
        if given not in ("", own):
            draft.notes.append(f"assumed --{name} {given!r}")
    given = "\n" if given == r"\n" and given not in words else given
    if given and given not in words:
        raise ArgumentError(f"--{name}: the vocabulary has no {given!r}{guess(given, words)}")
    return words.index(given) if given else None


def _is_spelled(words: list[str], choices: Choices, notes: list[str]) -> bool:
    longer = [word for word in words if len(word) > 1 and not word.startswith("<")]
    if choices.characters or (len(longer) <= 4 and " " in words):
        return True
    if not longer:
        notes.append("assumed that spaces part the tokens; --characters says otherwise")
    return False
