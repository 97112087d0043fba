import bz2
import gzip
import io
import lzma
import mmap
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqlm import ArgumentError, InputError
from seqlm.text import files, open_output, open_text, sources

LINES = ["hyvää\työtä", "", "你好 world", "last"]
TEXT = "\n".join(LINES) + "\n"
FORMS = {
    "plain": TEXT.encode(),
    "mark": TEXT.encode("utf-8-sig"),
    "marks from cat": b"".join(f"{line}\n".encode("utf-8-sig") for line in LINES),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "cr": TEXT.replace("\n", "\r").encode(),
    "no final newline": TEXT[:-1].encode(),
    "utf-16": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + TEXT).encode("utf-16-be"),
    "utf-16 without mark": TEXT.encode("utf-16-le"),
    "utf-32": TEXT.encode("utf-32"),
    "gzip": gzip.compress(TEXT.encode("utf-16")),
    "gzip in two members": gzip.compress(TEXT.encode()[:5]) + gzip.compress(TEXT.encode()[5:]),
    "bzip2": bz2.compress(TEXT.encode()),
    "utf-32 without mark": TEXT.encode("utf-32-be"),
    "xz": lzma.compress(TEXT.encode()),
}


def read(data, encoding=None):
    with open_text(io.BytesIO(data), encoding) as file:
        return list(file)


@pytest.mark.parametrize("chunk", [64, 1 << 18])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_lines(form, chunk, monkeypatch):
    monkeypatch.setattr(sources, "_CHUNK", chunk)
    assert read(FORMS[form]) == LINES


@given(st.lists(st.text(st.characters(categories=["L", "Zs"]))), st.integers(4, 9))
def test_lines_survive_any_chunking(lines, chunk):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sources, "_CHUNK", chunk)
        assert read("".join(f"{line}\r\n" for line in lines).encode("utf-8-sig")) == lines


@given(st.sampled_from([b"", b"\x1f\x8b\x08", b"\xff\xfe", b"BZh91AY&SY"]), st.binary())
def test_any_bytes_give_lines_or_an_input_error(start, rest):
    try:
        assert all("\n" not in line for line in read(start + rest))
    except InputError as error:
        assert str(error).startswith("the text")


def test_another_encoding_is_reported_with_its_line_and_can_be_named():
    data = b"fine\n" * 100_000 + "café\n".encode("latin-1")
    with pytest.raises(InputError, match="line 100001: byte 0xe9 .* --encoding"):
        read(data)
    assert read(data, "latin-1")[-1] == "café"
    assert read(FORMS["utf-16"], "latin-1") == LINES


def test_a_named_byte_order_outranks_a_guess():
    assert read("一 a".encode("utf-16-be"), "utf-16-be") == ["一 a"]
    assert read(FORMS["utf-16 without mark"], "utf-16") == LINES


@pytest.mark.parametrize("form", ["plain", "xz"])
def test_the_content_tells_the_compression_whatever_the_name_says(form, tmp_path):
    (tmp_path / "text.gz").write_bytes(FORMS[form])
    with open_text(tmp_path / "text.gz") as file:
        assert list(file) == LINES


@pytest.mark.parametrize("name", ["klingon", "base64"])
def test_an_unknown_encoding_is_refused(name):
    with pytest.raises(ArgumentError, match=name):
        read(b"text", name)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (gzip.compress(TEXT.encode(), mtime=0)[:-9], "cut off"),
        (b"one\ntwo\0\0\0", "line 2: expected text, found a NUL"),
        (b"\x89HDF\r\n\x1a\n", "found an HDF5 file"),
        (b"one\n" + b"x" * 200, "line 2: a line may have 100 characters"),
    ],
)
def test_what_is_not_text_is_named(data, message, monkeypatch):
    monkeypatch.setattr(files, "MAX_LINE_LENGTH", 100)
    with pytest.raises(InputError, match=message):
        read(data)


def test_paths_open_files_and_lists_are_sources(tmp_path):
    path = tmp_path / "text"
    path.write_bytes(FORMS["crlf"])
    with path.open(encoding="utf-8") as opened:
        mapped = mmap.mmap(opened.fileno(), 0, prot=mmap.PROT_READ)
        for source in (path, str(path), opened, mapped, TEXT.splitlines(keepends=True)):
            with open_text(source) as file:
                assert list(file) == LINES
        assert not opened.closed


def test_a_missing_last_line_end_is_noticed():
    with open_text(io.BytesIO(b"a\nb")) as file:
        assert [file.unterminated for _ in file] == [False, True]


def test_a_pipe_gives_what_it_has_without_waiting_for_more():
    reader, writer = os.pipe()
    os.write(writer, b"a\n")
    with os.fdopen(reader, "rb") as pipe, open_text(pipe) as file:
        blocks = file.blocks()
        assert next(blocks) == ["a"]
        os.write(writer, b"b\nc\nd")
        assert next(blocks) == ["b", "c"]
        os.close(writer)
        assert list(blocks) == [["d"]]


def test_output_is_compressed_by_name_and_kept_on_an_error(tmp_path):
    path = tmp_path / "out.gz"
    with open_output(path) as file:
        file.write(TEXT)
    with pytest.raises(KeyError), open_output(path) as file:
        file.write("half")
        raise KeyError
    assert gzip.decompress(path.read_bytes()).decode() == TEXT
    assert list(tmp_path.iterdir()) == [path]
