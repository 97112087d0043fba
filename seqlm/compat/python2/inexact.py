"""What cannot be as it was under Python 2, by the text of a script that would meet it."""

import re

INEXACT: list[tuple[str, str]] = [
    (
        r"\b(svd|eigh?|orth|Orthogonal|PCA)\b",
        "the signs of singular vectors and eigenvectors depend on the version of LAPACK, so a seed "
        "may give other orthogonal weights",
    ),
    (
        r"\bset\([^)\n]*(param|grad|var|layer|node)|\bid\(",
        "a dict or set of objects such as variables went by their addresses, which changed from "
        "run to run; here it keeps the order of insertion",
    ),
    (
        r"\b(globals|locals)\(\)\.(iter)?(items|keys|values)|\bin (globals|locals)\(\)",
        "locals(), globals() and a class's __dict__ keep Python 3's order",
    ),
    (
        r"\b(glob|listdir|walk)\(",
        "a folder lists its files in the order of its file system, which a copy need not keep",
    ),
    (
        r"\.itemsize\b|\.dtype\.(char|kind)\b",
        "an array of str has the dtype U where it had S",
    ),
    (
        r"\bsetlocale\(|\bre\.L(OCALE)?\b",
        "a str knows the letters of ASCII only, whatever the locale",
    ),
]
"""A pattern to look for in source code, and what differs."""


def likely_causes(source: str) -> list[str]:
    """What in this source code may give other numbers than it gave."""
    return [cause for pattern, cause in INEXACT if re.search(pattern, source)]
