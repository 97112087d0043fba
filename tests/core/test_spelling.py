import pytest

from seqlm.core.spelling import spelled


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
@pytest.mark.parametrize("text", ["", "plain", "päivä", "ÿþab", "\x80\x9f", "é"])
def test_both_encodings_give_the_text(text, encoding):
    assert spelled(text.encode(encoding)) == text
