"""Give a vocabulary seqlm's three marks, and the network their rows and columns."""

import re
from dataclasses import dataclass, replace

import numpy as np

from seqlm.core.errors import ArgumentError, InputError
from seqlm.core.messages import guess
from seqlm.migrate.doubts import Undecided, UnknownWindowError
from seqlm.migrate.language_model.draft import ZEROS, Draft, Part, Tokens
from seqlm.migrate.readers.word_lists import Byte
from seqlm.model import paths
from seqlm.model.file import UNLIKELY
from seqlm.text import Vocabulary
from seqlm.text.sentences import END, START, UNKNOWN
from seqlm.text.tokenizers import WORD_START, Characters, Tokenizer, Words

START_FLAG = "is_start"

_CLOSED = -1e4
_SPECIAL = re.compile(r"(?i)<.+>|_*\[?(pad|eos|bos|sos|unk|go|start|end)\]?_*")
_ESCAPES = {r"\n": "\n", r"\r": "\r"}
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
    skips_start: bool

    def rows(self, table: np.ndarray) -> np.ndarray:
        """A row for each of the vocabulary's ids. An added mark's is zero, but for `<s>`."""
        padded = np.pad(table, [(0, len(self.vocabulary.id_to_word) - len(table)), (0, 0)])
        if self.start is not None:
            padded[self.vocabulary.sos_id] = table[self.start]
        return padded

    def outputs(self, weights: dict[str, np.ndarray], size: int) -> dict[str, np.ndarray]:
        """With the mean of the columns, an added one's logit stays below the greatest."""
        matrix, bias = weights[paths.WEIGHTS], weights[paths.BIAS]
        added, members = (0, len(self.vocabulary.id_to_word) - size), {}
        if paths.MEMBER_BIAS in weights:  # the added marks are a group of their own
            members[paths.MEMBER_WEIGHTS] = np.pad(weights[paths.MEMBER_WEIGHTS], [(0, 0), added])
            members[paths.MEMBER_BIAS] = np.pad(weights[paths.MEMBER_BIAS], added)
            added = (0, min(added[1], 1))
        return members | {
            paths.WEIGHTS: np.pad(matrix, [(0, 0), added], "mean"),
            paths.BIAS: np.pad(bias, added, constant_values=bias.min() - UNLIKELY),
        }


def mark(tokens: Tokens, size: int, draft: Draft) -> Marked:
    words, notes = _by_id(tokens, size, draft), draft.notes
    ids = {own: _find(own, words, tokens, draft) for own in _FLAGS}
    start, window = ids[START], draft.choices.window or draft.window
    is_free = words[0] == "<id_0>" or (0 not in ids.values() and bool(_SPECIAL.fullmatch(words[0])))
    if draft.masks_padding and not is_free:
        raise InputError(f"the model passes over id 0 (mask_zero), which is the token {words[0]!r}")
    has_no_marks = start is None and ids[END] is None
    if draft.hides_window and draft.choices.padding is None and (is_free or ids[UNKNOWN] == 0):
        _doubt_padding(window, has_no_marks)
    padding = _padding(draft, window, is_free)
    skips_start = has_no_marks and not (window or draft.starts_from_zero) and _can_hold(draft)
    if has_no_marks and (window or skips_start):
        start = None if padding == ZEROS else padding
    elif has_no_marks and draft.masks_padding:
        raise InputError("its layers cannot pass over the padding of a line; give --window")
    elif start is None and not draft.starts_from_zero:
        start = ids[END]
        first = "an input of zeros" if start is None else "the end mark"
        notes.append(f"without --bos, {first} starts a sentence")
    ends_in_lf = "\n" in words and words.index("\n") == ids[END]
    if ends_in_lf and "\r" in words and "\f" not in words:  # so they came from a text
        notes.append(r"if its lines ended in CR LF, give --eos '\r' --bos '\n'")
    if ids[UNKNOWN] is not None and ids[UNKNOWN] in (ids[START], ids[END]):
        raise ArgumentError("--unk must be another token than --bos and --eos")
    # A token that is spelled as a mark, and is none, must not be taken for one.
    words = [f"{word}_{number}" if word in _FLAGS else word for number, word in enumerate(words)]
    for own in (START, UNKNOWN, END):
        if (number := ids[own]) is not None:
            words[number] = own
        elif own in _WITHOUT:
            notes.append(f"without --{_FLAGS[own]}, {_WITHOUT[own]}")
    vocabulary = Vocabulary(
        words, tokenizer=tokens.tokenizer or _tokenizer(words, "\n" in tokens.by_id.values(), draft)
    )
    if (cleaning := vocabulary.tokenizer.cleaning) and cleaning.kept is not None:
        cleaning = replace(cleaning, kept=frozenset(vocabulary.id_to_word))
        vocabulary.tokenizer = replace(vocabulary.tokenizer, cleaning=cleaning)  # type: ignore[type-var]
        notes[:] = [note for note in notes if _WITHOUT[UNKNOWN] not in note]
        notes.append("as in Keras, a token that the tokenizer lacks is dropped from a text")
    fields = {"window": str(window)} if window else {}
    if padding == ZEROS:
        padding = _id_of_zeros(vocabulary, size, start)
    if padding is not None:
        fields["padding"] = str(padding)
    elif window and start is None:
        fields["skip_start"] = "true"
    return Marked(vocabulary, start, fields, skips_start)


def hold_state_at_start(draft: Draft, marked: Marked) -> None:
    """The original read nothing before the first token, so `<s>` leaves each layer's zeros."""
    table = np.zeros((marked.vocabulary.num_words(), 1), "float32")
    table[marked.vocabulary.sos_id] = 1
    flag = Part(START_FLAG, "projection", 1, [], {paths.EMBEDDING: table})
    draft.parts.insert(1, flag)
    for part in (part for part in draft.parts if part.kind in paths.GATES):
        if part.kind == "rnn":  # it has no gate to close, but all its other inputs are zero
            row = -part.weights[paths.INPUT_BIAS] - part.weights.get(paths.STEP_BIAS, 0)
        else:
            gates = np.repeat([gate in "ioz" for gate in paths.GATES[part.kind]], part.size)
            row = (gates * _CLOSED).astype("float32")
        matrix = np.vstack([part.weights[paths.INPUT_WEIGHTS], row])
        part.inputs, part.weights = (
            [*part.inputs, flag],
            part.weights | {paths.INPUT_WEIGHTS: matrix},
        )


def _can_hold(draft: Draft) -> bool:
    zero_at_start = ("projection", "onehot", *paths.GATES)
    states = paths.INITIAL_STATE.values()
    return not any(
        np.any(part.weights.get(path, 0)) for part in draft.parts for path in states
    ) and all(
        part.fields.get("activation", "tanh") in ("tanh", "relu")
        and all(source.kind in zero_at_start for source in part.inputs)
        for part in draft.parts
        if part.kind == "rnn"
    )


def _doubt_padding(window: int | None, has_no_marks: bool) -> None:
    """Id 0 may have filled the front of a window, and only the original's code would show it."""
    if window:
        raise Undecided(
            "the file does not record what filled the front of its window; "
            "give --padding 0 or --padding none",
            [{"padding": "0"}, {"padding": "none"}],
        )
    if has_no_marks:
        raise UnknownWindowError(
            "the vocabulary has no start or end mark, and the file does not record what came "
            "before a text's first token; give --window N --padding 0 if zeros filled it up to "
            "N tokens, --padding none if nothing did, or name a mark with --eos"
        )


def _padding(draft: Draft, window: int | None, zero_is_free: bool) -> int | None:
    given = draft.choices.padding
    if given is None:
        is_flat = any(part.kind == "flatten" for part in draft.parts)
        is_word = draft.padding == 0 and not zero_is_free and not is_flat
        return draft.padding if window and not (draft.masks_padding or is_word) else None
    if not window and not (given == "none" and draft.hides_window):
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


def _by_id(vocabulary: Tokens, size: int, draft: Draft) -> list[str]:
    """Ids may be left free in front, and as many behind. DL4MT cuts its dictionary short."""
    tokens, notes = vocabulary.by_id, draft.notes
    spare = size - max(tokens, default=0) - 1
    fits = 0 <= spare <= min(min(tokens, default=0), 1) or size in vocabulary.sizes
    if not tokens or not (fits or (spare < 0 and draft.starts_from_zero)):
        raise InputError(
            f"the model has {size:,} tokens, and the vocabulary {size - spare:,}; "
            "it must list just those, by id, any padding included"
        )
    first_ids = {token: number for number, token in sorted(tokens.items(), reverse=True)}
    unnamed = [n for n in range(size) if not tokens.get(n) or first_ids[tokens[n]] != n]
    if unnamed:
        more = f", nor have {len(unnamed) - 1:,} more" if unnamed[1:] else ""
        notes.append(f"<id_{unnamed[0]}> has no token of its own{more}")
    names = tokens | {number: f"<id_{number}>" for number in unnamed}
    return [names[number] for number in range(size)]


def _find(own: str, words: list[str], tokens: Tokens, draft: Draft) -> int | None:
    name = _FLAGS[own]
    given = getattr(draft.choices, name)
    given = tokens.marks.get(name) if given is None else given
    if given is None:
        usual = ("eos",) if own == END and draft.starts_from_zero else ()
        given = next((word for word in (*_USUAL[own], *usual) if word in words), "")
        if given not in ("", own):
            draft.notes.append(f"assumed --{name} {given!r}")
    given = given if given in words else _ESCAPES.get(given, given)
    if given and given not in words:
        raise ArgumentError(f"--{name}: the vocabulary has no {given!r}{guess(given, words)}")
    return words.index(given) if given else None


def _tokenizer(words: list[str], has_line_end: bool, draft: Draft) -> Tokenizer:
    longer = tuple(word for word in words if len(word) > 1 and not _SPECIAL.fullmatch(word))
    has_space = " " in words and len(longer) <= len(words) / 2
    if draft.choices.characters or has_space or (has_line_end and not longer):
        if longer:
            draft.notes.append(
                f"assumed that a text is cut into the longest tokens, such as {longer[0]!r}"
            )
        return Characters(None, longer, _are_utf8({ord(w) for w in words if isinstance(w, Byte)}))
    if not longer:
        draft.notes.append("assumed that spaces part the tokens; --characters says otherwise")
    elif sum(word.startswith(WORD_START) for word in words) > len(words) / 10:
        draft.notes.append(
            "the tokens are subwords; to score plain text, give SentencePiece's .model"
        )
    return Words()


def _are_utf8(values: set[int]) -> bool:
    """Whether some of the bytes start a character, and all the others continue one."""
    leading, following = values & set(range(0xC2, 0xF5)), values & set(range(0x80, 0xC0))
    return bool(leading) and bool(following) and values == leading | following
