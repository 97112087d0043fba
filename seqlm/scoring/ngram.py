"""An n-gram model, through KenLM, and its linear mix with a network's probabilities."""

import math
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from seqlm.core.atomic import StrPath
from seqlm.core.errors import InputError, SeqlmError
from seqlm.text import open_text
from seqlm.text.files import text_encoding
from seqlm.text.normalization import normal_forms
from seqlm.text.sentences import START

if TYPE_CHECKING:
    import kenlm

_LN_10 = math.log(10)
_BINARY = b"mmap lm "  # how KenLM's own files begin
_FIELD = re.compile(r"[^ \t]+")  # a word may hold other spaces
_WHERE_IN_KENLM = re.compile(r".* threw \w+(?: because `.*?')?\. *", re.DOTALL)
DEFAULT_NGRAM_WEIGHT = 0.3


class Ngram:
    """An ARPA file, compressed or not, or a binary file of KenLM's. Logarithms are natural.

    `encoding` is that of an ARPA file, if it is not UTF-8.
    """

    def __init__(
        self, path: StrPath, encoding: str | None = None, normalize_unicode: bool = True
    ) -> None:
        self._path, self._encoding = Path(path).absolute(), encoding and text_encoding(encoding)
        self._normalize_unicode = normalize_unicode
        with Path(path).open("rb") as file:
            self._is_binary = self._path.is_file() and file.read(len(_BINARY)) == _BINARY
        self._kenlm = _import_kenlm()
        try:
            self._model = self._load(self._path) if self._is_binary else self._load_arpa(path)
        except OSError as error:
            if error.errno:
                raise
            cause = _WHERE_IN_KENLM.sub("", str(error.__cause__ or error)).strip()
            raise InputError(f"{path}: KenLM cannot read this n-gram model: {cause}") from None
        self.order: int = self._model.order

    def __reduce__(self) -> tuple[type, tuple[Path, str | None, bool]]:
        return Ngram, (self._path, self._encoding, self._normalize_unicode)

    def knows(self, word: str) -> bool:
        """`<s>` is listed only as a history, with a number that means nothing."""
        return self._listed(word) in self._model and word != START

    def check_case(self, words: Iterable[str]) -> None:
        """Refuse a model that has a network's `words`, but nearly all in another letter case."""
        cased = [word for word in words if word.lower() != word.upper() and word[0] != "<"]
        missing = [word for word in cased if not self.knows(word)]
        for name, change in ("upper", str.upper), ("lower", str.lower):
            changed = [word for word in missing if self.knows(change(word))]
            if len(changed) > 9 * (len(cased) - len(missing)):
                raise InputError(
                    f"{self._path}: its words are in {name} case and the network's are not, as in "
                    f"{change(changed[0])!r} and {changed[0]!r}, so the two cannot be mixed; give "
                    "the n-gram model's words the network's case"
                )

    def sentence_logprobs(self, words: Sequence[str]) -> list[float]:
        """The score of each word but the first."""
        score, logprobs = self._model.BaseScore, []
        state, spare = self._state_after(words[:1]), self._kenlm.State()
        for word in map(self._listed, words[1:]):
            logprobs.append(score(state, word, spare) * _LN_10)
            state, spare = spare, state
        return logprobs

    def logprobs(
        self, histories: Sequence[Sequence[str]], rows: Iterable[int], words: Iterable[str]
    ) -> np.ndarray:
        """log p(words[k] | histories[rows[k]])."""
        states, spare = [self._state_after(history) for history in histories], self._kenlm.State()
        score = self._model.BaseScore
        pairs = zip(rows, map(self._listed, words), strict=True)
        return np.array([score(states[row], word, spare) for row, word in pairs]) * _LN_10

    def _listed(self, word: str) -> str:
        """The word as the model has it, if it does."""
        if word.isascii() or word in self._model:
            return word
        for spelling in filter(self._model.__contains__, self._spellings(word)):
            if isinstance(spelling, bytes):
                raise InputError(
                    f"{self._path} has {word!r} in another encoding than UTF-8, and KenLM cannot "
                    "score such words of a binary file; give the ARPA file, with --encoding"
                )
            return spelling
        return word

    def _spellings(self, word: str) -> Iterator[str | bytes]:
        for form in normal_forms(word) if self._normalize_unicode else [word]:
            yield form
            with suppress(UnicodeError):
                if self._is_binary:
                    yield form.encode(self._encoding or "latin-1")
                elif self._encoding:  # it covers all of a command's files, and this may be UTF-8
                    yield form.encode().decode(self._encoding)

    def _state_after(self, words: Sequence[str]) -> "kenlm.State":
        state, spare = self._kenlm.State(), self._kenlm.State()
        self._model.NullContextWrite(state)
        for word in map(self._listed, words):
            self._model.BaseScore(state, word, spare)
            state, spare = spare, state
        return state

    def _load(self, path: Path) -> "kenlm.Model":
        config = self._kenlm.Config()
        config.show_progress, config.arpa_complain = False, self._kenlm.ARPALoadComplain.NONE
        return self._kenlm.Model(bytes(path), config)

    def _load_arpa(self, path: StrPath) -> "kenlm.Model":
        with tempfile.TemporaryDirectory() as folder, open_text(path, self._encoding) as text:
            strict = Path(folder, "strict.arpa")
            if not any(line.strip() == "\\data\\" for line in text):
                raise InputError(f"{path}: expected an ARPA file, but no line is \\data\\")
            with strict.open("w", encoding="utf-8") as file:
                file.writelines(f"{line}\n" for line in _strict_arpa(text))
            return self._load(strict)


def _strict_arpa(lines: Iterable[str]) -> Iterable[str]:
    """KenLM wants tabs and no comments, which the format does not, and CMU's tools do not give."""
    yield "\\data\\"
    order = 0
    for line in lines:
        if not (fields := _FIELD.findall(line)):
            continue
        if fields[0] == "\\end\\":
            yield "\n\\end\\"
            return
        if section := re.fullmatch(r"\\(\d+)-grams:", fields[0]):
            order = int(section[1])
            yield f"\n{fields[0]}"
        elif order:
            yield "\t".join([fields[0], " ".join(fields[1 : order + 1]), *fields[order + 1 :]])
        else:
            yield f"{fields[0]} {''.join(fields[1:])}"


def _import_kenlm() -> ModuleType:
    try:
        import kenlm
    except ImportError:
        advice = "pip install kenlm"
        if sys.version_info >= (3, 13):  # its C++ comes from a Cython that is too old for these
            advice = (
                "pip install cython && pip download --no-deps kenlm==0.3.0 && "
                "tar xf kenlm-0.3.0.tar.gz && cython -3 --cplus kenlm-0.3.0/python/kenlm.pyx && "
                "pip install ./kenlm-0.3.0"
            )
        raise SeqlmError(f"an n-gram model needs the kenlm package: {advice}") from None
    return kenlm


class Mix(NamedTuple):
    """A word that only one model knows gets nothing from the other, so the mix sums to one.

    A word that neither knows is `<unk>` to both. A model of weight zero has no say in that.
    """

    ngram: Ngram
    weight: float

    def adds(self, word: str) -> bool:
        """Whether the n-gram model makes a word known."""
        return self.weight > 0 and self.ngram.knows(word)

    def parts(
        self, words: Iterable[str], by_network: np.ndarray, known: np.ndarray, by_ngram: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """What each model gives the words, from its own scores. The network has those `known`."""
        listed = np.fromiter(map(self.adds, words), bool, len(known))
        known = known & (self.weight < 1)
        return (
            np.where(listed & ~known, -np.inf, by_network),
            np.where(known & ~listed, -np.inf, by_ngram),
        )


def mixed(first: np.ndarray, second: np.ndarray, weight: float) -> np.ndarray:
    """log((1 - weight) exp(first) + weight exp(second))."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.logaddexp(first + np.log1p(-weight), second + np.log(weight))


def best_weight(first: np.ndarray, second: np.ndarray) -> float:
    """The weight under which `mixed` has the highest sum, by expectation maximization."""
    usable = np.isfinite(mixed(first, second, 0.5))
    first, second, weight = first[usable], second[usable], 0.5
    for _ in range(1000 if len(first) else 0):
        before, weight = (
            weight,
            weight * float(np.exp(second - mixed(first, second, weight)).mean()),
        )
        if abs(weight - before) < 1e-6:
            break
    return weight
