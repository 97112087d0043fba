"""Names and words that come as bytes, with nothing to say how they are encoded."""

_LATIN_1 = {0xDC00 + byte: byte for byte in range(0x80, 0x100)}


def spelled(data: bytes) -> str:
    """UTF-8, in which a stray byte stands for its letter in Latin-1, as the old tools meant it."""
    return data.decode("utf-8", "surrogateescape").translate(_LATIN_1)
