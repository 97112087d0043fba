"""Names and words that come as bytes, with nothing to say how they are encoded."""

from functools import lru_cache


@lru_cache(maxsize=4096)
def spelled(data: bytes) -> str:
    """The bytes as UTF-8 if they are valid, or else as Latin-1, which the old tools wrote."""
    if data.isascii():  # nearly always, and the library is slow to import
        return data.decode()
    from bs4.dammit import UnicodeDammit

    return UnicodeDammit(data, ["utf-8", "latin-1"]).unicode_markup or ""
