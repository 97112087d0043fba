"""The vocabularies that the usual recipes make of a corpus."""

import string
from collections import Counter
from collections.abc import Iterable, Iterator

from seqlm.core.errors import InputError
from seqlm.core.python2 import set_order
from seqlm.migrate.doubts import Undecided
from seqlm.migrate.language_model.draft import Choices, Tokens
from seqlm.migrate.language_model.keras_tokenizer import FILTERS, keras_tokens
from seqlm.text import open_text
from seqlm.text.sentences import split_words
from seqlm.text.tokenizers import Characters, Cleaning, Tokenizer, Words

_MOST_RESERVED = 4
_WITH_CR = "characters and CR"


def undecided_vocabulary(choices: Choices, size: int) -> Exception:
    """Its readings are all the vocabularies of `size` ids, for a text to choose among."""
    assert choices.corpus is not None
    with open_text(choices.corpus, choices.encoding) as file:
        text = "\n".join(file)
    found: dict[object, Tokens] = {}
    for tokens in _candidates(text, size, choices):
        found.setdefault((*sorted(tokens.by_id.items()),), tokens)
        if _WITH_CR in tokens.rule and choices.eos is None:
            ended = tokens._replace(
                marks={"eos": "\r", "bos": "\n"}, rule=f"{tokens.rule}, with CR as the end mark"
            )
            found.setdefault(("\r", *sorted(tokens.by_id.items())), ended)
    if not found:
        return InputError(
            f"no usual rule makes {size:,} tokens of {choices.corpus}, which has "
            f"{len(set(text)):,} characters and {len(set(split_words(text))):,} words"
        )
    readings = [{"vocabulary": tokens} for tokens in found.values()]
    return Undecided("the corpus gives several vocabularies; give --vocabulary", readings)


def _candidates(text: str, size: int, choices: Choices) -> Iterator[Tokens]:
    yield from _placed("string.printable", list(string.printable), size, Characters())
    for lower in (False, True):
        cleaning, case = (Cleaning(lower=True), "lower-case ") if lower else (None, "")
        cased = text.lower() if lower else text
        units: dict[str, tuple[Iterable[str], Tokenizer]] = {
            "characters": (cased, Characters(cleaning))
        }
        units[_WITH_CR] = cased.replace("\n", "\r\n"), Characters(cleaning)
        if not cased.isascii():
            units["bytes"] = cased.encode().decode("latin-1"), Characters(cleaning, as_bytes=True)
        if not choices.characters:
            ended = f"{cased}\n".replace("\n", f" {choices.eos or '<eos>'} ")
            units["words and line ends"] = split_words(ended), Words(cleaning)
            units["words"] = split_words(cased), Words(cleaning)
        for what, (tokens, tokenizer) in units.items():
            for rule, listed in _orders(Counter(tokens), size, isinstance(tokenizer, Words)):
                yield from _placed(f"{case}{what} {rule}", listed, size, tokenizer)
    counts = Counter(Words(Cleaning(True, FILTERS)).encode(text))
    for unknown in ([], ["<OOV>"]) if not choices.characters else ():
        listed = [*unknown, *(word for word, _ in counts.most_common())]
        if len(listed) + 1 >= size > 2:
            config = {"num_words": size, "oov_token": next(iter(unknown), None)}
            rule = " with ".join(["Keras's Tokenizer", *unknown])
            yield keras_tokens(dict(enumerate(listed, 1)), config)._replace(rule=rule)


def _orders(counts: Counter[str], size: int, is_words: bool) -> Iterator[tuple[str, list[str]]]:
    by_count = {
        "by frequency": [token for token, _ in counts.most_common()],
        "by frequency and then sorted": sorted(counts, key=lambda token: (-counts[token], token)),
    }
    if 0 <= size - len(counts) <= _MOST_RESERVED:
        yield "sorted", sorted(counts)
        yield "as first seen", list(counts)
        yield from by_count.items()
        yield "in Python 2's set order, as unicode", set_order(counts)
        codec = (
            "latin-1" if max("".join(counts), default="") <= "\xff" and not is_words else "utf-8"
        )
        as_bytes = set_order(token.encode(codec) for token in counts)
        yield "in Python 2's set order", [token.decode(codec) for token in as_bytes]
    elif is_words and len(counts) > size:
        for rule, listed in by_count.items():
            common = [token for token in listed if token != "<unk>"][: size - 1]
            yield f"{rule}, after <unk>", ["<unk>", *common]
            yield f"{rule}, before <unk>", [*common, "<unk>"]


def _placed(rule: str, listed: list[str], size: int, tokenizer: Tokenizer) -> Iterator[Tokens]:
    """A few ids for padding or marks may come first or last."""
    spare = size - len(listed)
    for first in range(spare + 1) if spare <= _MOST_RESERVED else ():
        described = f"{rule}, from id {first}" if spare else rule
        yield Tokens(dict(enumerate(listed, first)), tokenizer, sizes=(size,), rule=described)
