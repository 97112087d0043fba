"""From text to the tokens that a network reads and predicts, and back."""

import io
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from seqlm.core.atomic import StrPath
from seqlm.core.checks import check_integer, import_extra
from seqlm.core.errors import ArgumentError, InputError
from seqlm.text.sentences import (
    END,
    SPECIAL_WORDS,
    START,
    UNKNOWN,
    split_words,
    utterance_from_line,
)

if TYPE_CHECKING:
    from sentencepiece import SentencePieceProcessor

WORD_START = "\u2581"  # how SentencePiece writes the space before a word


class Tokenizer:
    """A line is made of units, which get scores and are counted, and a unit of tokens."""

    kind: ClassVar[str]
    cuts_units: ClassVar[bool] = False
    cleaning: "Cleaning | None" = None

    def units(self, line: str) -> list[str]:
        """With `<s>` and `</s>`, or nothing for a line that is to be skipped."""
        return utterance_from_line(line)

    def sentence(self, line: str) -> list[str]:
        """The tokens of `units`."""
        return self.units(line)

    def spell(self, word: str, first: bool = False) -> list[str]:
        """The tokens of a whole word or a tag, which may be the `first` after `<s>`."""
        return [word]

    def encode(self, text: str) -> list[str]:
        """The tokens of a stretch of text, with no tags added."""
        return [token for word in split_words(text) for token in self.spell(word)]

    def decode(self, tokens: Iterable[str]) -> str:
        """The text that tokens stand for."""
        return " ".join(tokens)

    def starts_unit(self, token: str) -> bool:
        return True

    def units_of(self, tokens: Iterable[str]) -> list[str]:
        return list(tokens)

    def join(self, units: Iterable[str]) -> str:
        """The text of some units."""
        return " ".join(units)


@dataclass(frozen=True)
class Cleaning:
    """What a converted model's tokenizer did to a text first.

    The characters in `filters` become spaces. A token that is not among `kept` is dropped.
    """

    lower: bool = False
    filters: str = ""
    kept: frozenset[str] | None = field(default=None, repr=False)

    def clean(self, text: str) -> str:
        return (text.lower() if self.lower else text).translate(self._spaces)

    def keep(self, tokens: Iterable[str]) -> list[str]:
        return [token for token in tokens if self.kept is None or token in self.kept]

    @cached_property
    def _spaces(self) -> dict[int, str]:
        return dict.fromkeys(map(ord, self.filters), " ")


@dataclass(frozen=True)
class Words(Tokenizer):
    """Each word is a token."""

    cleaning: Cleaning | None = None
    kind = "words"

    def units(self, line: str) -> list[str]:
        return utterance_from_line(" ".join(self.encode(line)) if self.cleaning else line)

    def encode(self, text: str) -> list[str]:
        words = split_words(text)
        if (cleaning := self.cleaning) is None:
            return words
        cleaned = (word if word in SPECIAL_WORDS else cleaning.clean(word) for word in words)
        return cleaning.keep(split_words(" ".join(cleaned)))


@dataclass(frozen=True)
class Characters(Tokenizer):
    """Each character is a unit and a token, spaces included. A line end is `</s>`.

    So is each of `longer`, the longest first. With `as_bytes`, the tokens are UTF-8's bytes,
    written as Latin-1.
    """

    cleaning: Cleaning | None = None
    longer: tuple[str, ...] = ()
    as_bytes: bool = False
    kind = "characters"

    def units(self, line: str) -> list[str]:
        return [START, *self.encode(line), END]

    def spell(self, word: str, first: bool = False) -> list[str]:
        if word in (START, END):
            return [word]
        return [" "] * (not first) + ((word != UNKNOWN and self.encode(word)) or [UNKNOWN])

    def encode(self, text: str) -> list[str]:
        text = self.cleaning.clean(text) if self.cleaning else text
        text = text.encode(errors="replace").decode("latin-1") if self.as_bytes else text
        cut = self._pattern.findall(text) if self.longer else text
        tokens = [END if token == "\n" else token for token in cut]
        return self.cleaning.keep(tokens) if self.cleaning else tokens

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        longest_first = sorted(self.longer, key=len, reverse=True)
        return re.compile("|".join([*map(re.escape, longest_first), "."]), re.DOTALL)

    def decode(self, tokens: Iterable[str]) -> str:
        shown = {START: "", END: "\n", UNKNOWN: "\ufffd"}
        text = "".join(shown.get(token, token) for token in tokens)
        return text.encode("latin-1", "replace").decode(errors="replace") if self.as_bytes else text

    def join(self, units: Iterable[str]) -> str:
        return self.decode(units)


@dataclass(frozen=True)
class SentencePiece(Tokenizer):
    """Each word is a unit, and is cut into pieces on its own, so that lattices can be scored."""

    proto: bytes = field(repr=False)
    kind, cuts_units = "sentencepiece", True

    @classmethod
    def from_file(cls, path: StrPath) -> "SentencePiece":
        """Take a `.model` file of SentencePiece's."""
        tokenizer = cls(content := Path(path).read_bytes())
        try:
            first, *_ = tokenizer.spell("a") if content else []  # some releases accept nothing
        except (InputError, RuntimeError, ValueError):
            raise InputError(f"{path}: expected a SentencePiece .model file") from None
        if not first.startswith(WORD_START):
            raise InputError(
                f"{path}: the model does not mark where each word starts; train it with "
                "add_dummy_prefix=true and treat_whitespace_as_suffix=false"
            )
        return tokenizer

    @classmethod
    def train(cls, word_counts: Mapping[str, int], size: int) -> "SentencePiece":
        """A unigram model of `size` pieces, or fewer if the words have no more."""
        counts = {w: count for w, count in word_counts.items() if count and w not in SPECIAL_WORDS}
        least = len({*"".join(counts), WORD_START, *SPECIAL_WORDS})
        if not counts or check_integer("the number of pieces", size) < least:
            raise ArgumentError(
                f"{size} pieces are too few: the text's characters and the tags need {least}"
                if counts
                else "the text has no words to make pieces of"
            )
        model = io.BytesIO()
        import_extra("sentencepiece").SentencePieceTrainer.train(
            sentence_iterator=(f"{word}\t{count}" for word, count in counts.items()),
            input_format="tsv",
            model_writer=model,
            vocab_size=size,
            hard_vocab_limit=False,
            character_coverage=1.0,
            normalization_rule_name="identity",  # words stay as a word model would see them
            num_threads=1,  # the result depends on the number
            minloglevel=2,
        )
        return cls(model.getvalue())

    @property
    def pieces(self) -> list[str]:
        """All that `spell` can give, in the order of SentencePiece's ids, then the tags."""
        processor = self._processor
        ids = range(processor.get_piece_size())
        real = (i for i in ids if not (processor.is_control(i) or processor.is_unknown(i)))
        return list(dict.fromkeys([*map(processor.id_to_piece, real), *SPECIAL_WORDS]))

    @property
    def by_id(self) -> list[str]:
        """Every piece, the control symbols included."""
        return [*map(self._processor.id_to_piece, range(self._processor.get_piece_size()))]

    @property
    def marks(self) -> dict[str, int]:
        """The ids of those of the three tags that the model has."""
        processor = self._processor
        ids = processor.bos_id(), processor.eos_id(), processor.unk_id()
        return {tag: number for tag, number in zip(SPECIAL_WORDS, ids, strict=True) if number >= 0}

    def sentence(self, line: str) -> list[str]:
        return [token for word in self.units(line) for token in self.spell(word)]

    def spell(self, word: str, first: bool = False) -> list[str]:
        if word in (START, END):
            return [word]
        # A normalizer can leave nothing of a word, which is then as unknown as <unk> itself.
        return list((word != UNKNOWN and self._cut(word)) or [WORD_START, UNKNOWN])

    def decode(self, tokens: Iterable[str]) -> str:
        runs = groupby(tokens, lambda token: token in (START, END))
        parts = (" ".join(run) if tags else self._joined(list(run)) for tags, run in runs)
        return " ".join(split_words(" ".join(parts)))

    def starts_unit(self, token: str) -> bool:
        return token.startswith(WORD_START) or token in (START, END)

    def units_of(self, tokens: Iterable[str]) -> list[str]:
        return split_words(self.decode(tokens))

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        return SentencePiece, (self.proto,)

    @cached_property
    def _cut(self) -> Callable[[str], list[str]]:
        return lru_cache(1 << 16)(lambda word: self._processor.encode(word, out_type=str))

    def _joined(self, pieces: Sequence[str]) -> str:
        return self._processor.decode_pieces(pieces).replace(" \u2047 ", UNKNOWN)

    @cached_property
    def _processor(self) -> "SentencePieceProcessor":
        try:
            return import_extra("sentencepiece").SentencePieceProcessor(model_proto=self.proto)
        except RuntimeError as error:
            raise InputError(f"the SentencePiece model is damaged: {error}") from None
