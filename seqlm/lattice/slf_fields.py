"""The NAME=VALUE fields that SLF lines are made of."""

import re
from collections.abc import Iterable
from itertools import takewhile

from seqlm.core.errors import InputError
from seqlm.core.spelling import spelled
from seqlm.lattice.parsing import columns, shown

_SHORT_NAMES = {
    "VERSION": "V",
    "UTTERANCE": "U",
    "SUBLAT": "S",
    "NODES": "N",
    "LINKS": "L",
    "START": "S",
    "END": "E",
    "WORD": "W",
    "time": "t",
    "acoustic": "a",
    "language": "l",
    "ngram": "n",
}
# Single quotes count only around a space, since words such as 'em and 'n' are written bare.
_QUOTED = r""""(?:\\.|[^"\\])*"|(?<==)'[^\s'=]*\s[^'=]*'(?!\S)"""
_FIELD = re.compile(rf"(?:\\.|{_QUOTED}|\S)+", re.ASCII)
_OCTAL = r"(?P<octal>(?:\\[0-3][0-7][0-7])+)"
# Within quotes any other backslash stays, as in TheanoLM: Penn Treebank has words like 1\/2.
_ESCAPE_IN_QUOTES = re.compile(rf"""{_OCTAL}|\\(?P<character>["\\])""")
_ESCAPE_OR_QUOTED = re.compile(rf"{_OCTAL}|\\(?P<character>.)|(?P<quoted>{_QUOTED})", re.ASCII)
_SPECIAL = re.compile(r"""[\\"']""")


def split_line(line: str) -> list[str]:
    """The fields before any comment, without quotes and escapes."""
    special = _SPECIAL.search(line)
    fields = _FIELD.findall(line.rstrip("\r\n")) if special else columns(line)
    if "#" in line:
        fields = list(takewhile(lambda field: not field.startswith("#"), fields))
    return [_ESCAPE_OR_QUOTED.sub(_unescaped, field) for field in fields] if special else fields


def by_name(fields: Iterable[str]) -> dict[str, str]:
    values = {}
    for field in fields:
        name, equals, value = field.partition("=")
        if not equals:
            raise InputError(
                f"expected an SLF field, NAME=VALUE, but found {shown(field)} "
                "(Kaldi's lattices need --lattice-format kaldi)"
            )
        values[_SHORT_NAMES.get(name, name)] = value
    return values


def _unescaped(match: re.Match[str]) -> str:
    if match.lastgroup == "quoted":
        return _ESCAPE_IN_QUOTES.sub(_unescaped, match[0][1:-1])
    if match.lastgroup == "character":
        return match["character"]
    return spelled(bytes(int(digits, 8) for digits in match[0].split("\\")[1:]))


def quoted(text: str) -> str:
    text = re.sub(r'["\\]', r"\\\g<0>", text)
    return '"' + re.sub(r"[\0-\37]", lambda match: f"\\{ord(match[0]):03o}", text) + '"'


def join_fields(**fields: object) -> str:
    """A line of the fields that are not None."""
    return "\t".join(f"{name}={value}" for name, value in fields.items() if value is not None)
