"""What all the commands do with their arguments."""

import argparse
import gzip
import io
import pickle
from importlib import import_module

import numpy as np
import pytest

from seqlm import ArgumentError
from seqlm.commands.abbreviations import THEANOLM_FLAGS, spell_out
from seqlm.commands.messages import add_message_arguments
from seqlm.text import open_output
from tests.models import build, save


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(build(), tmp_path / "model.h5")
    (tmp_path / "text").write_text("the cat\n")
    (tmp_path / "link").symlink_to("model.h5")
    return tmp_path


@pytest.mark.parametrize(
    "arguments",
    [
        "score model.h5 text --output-file model.h5",
        "score model.h5 text --output-file ./text",
        "score model.h5 text --output-file new --log-file new",
        "sample model.h5 --output-file link",
        "decode model.h5 --lattices text --output-file text",
        "rerank model.h5 text --output-file model.h5",
        "train new.h5 --training-set text --log-file text",
        "train new.h5 --training-set text --log-file new.h5",
        "convert model.h5 --list --log-file model.h5",
    ],
)
def test_an_output_is_never_an_input(command, folder, arguments):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    result = command(*arguments.split())
    assert result.status == 1 and "a file that the command needs" in result.err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_device_may_take_both_outputs(command):
    outputs = "--output-file", "/dev/null", "--log-file", "/dev/null"
    assert command("sample", "model.h5", *outputs).status == 0


@pytest.mark.parametrize(
    ("arguments", "meant"),
    [
        ("train --learning=x", "argument --learning-rate:"),
        ("train --learning-rate-s", "argument --learning-rate-schedule:"),
        ("train --stopping x", "argument --stopping-criterion"),
        ("train --weight x", "argument --weights:"),
        ("decode --re x", "argument --recombination-order:"),
    ],
)
def test_theanolms_abbreviations_keep_their_meaning(command, arguments, meant):
    assert meant in command(*arguments.split()).err


@pytest.mark.parametrize("name", THEANOLM_FLAGS)
def test_every_abbreviation_of_theanolms_reaches_its_flag(name):
    import_module(f"seqlm.commands.{name}").add_arguments(parser := argparse.ArgumentParser())
    add_message_arguments(parser)
    ours, theirs = set(parser._option_string_actions), THEANOLM_FLAGS[name]
    assert ours >= set(theirs)
    for flag in theirs:
        for short in (flag[:end] for end in range(3, len(flag))):
            if sum(other.startswith(short) for other in theirs) == 1:
                assert spell_out(name, f"{short}=x") == f"{flag}=x"
    assert [flag for flag in ours if spell_out(name, flag) != flag] == []


WEIGHTS = {"W": np.ones((2, 3), "float32")}
ARPA = b"\\data\\\nngram 1=3\n"


def npz(save=np.savez):
    save(file := io.BytesIO(), **WEIGHTS)
    return file.getvalue()


OTHER_MODELS = {
    "npz": npz(),
    "compressed npz": npz(np.savez_compressed),
    **{f"pickle {n}": pickle.dumps(WEIGHTS, n) for n in range(6)},
    "gzipped pickle": gzip.compress(pickle.dumps([np.ones(2)], 0)),
    "safetensors": (2).to_bytes(8, "little") + b"{}",
    "arpa": b"A comment.\r\n" + ARPA,
    "gzipped arpa": gzip.compress(ARPA),
}


@pytest.mark.parametrize("name", [[], ["--theanolm"]])
@pytest.mark.parametrize(
    "arguments",
    [
        "score model.h5 text --output-file",
        "score model.h5 text --log-file",
        "sample model.h5 --output-file",
        "decode model.h5 --lattices text --output-file",
        "rerank model.h5 text --output-file",
        "tune model.h5 --reference text --plot",
        "cluster --training-set text --num-classes 1 --output-file",
        "train new.h5 --training-set text --log-file",
        "plot model.h5 -o",
        "info model.h5 --log-file",
    ],
)
def test_no_output_goes_over_another_model(command, folder, name, arguments):
    (folder / "other.png").write_bytes(before := (folder / "model.h5").read_bytes())
    result = command(*name, *arguments.split(), "other.png")
    assert result.status == 1 and "other.png holds a model" in result.err
    assert (folder / "other.png").read_bytes() == before


@pytest.mark.parametrize("flag", ["--output-file", "--log-file"])
@pytest.mark.parametrize("kind", OTHER_MODELS)
def test_a_model_is_known_by_its_content(command, folder, kind, flag):
    (folder / "out.txt").write_bytes(OTHER_MODELS[kind])
    assert "a model" in command("sample", "model.h5", flag, "out.txt").err
    assert (folder / "out.txt").read_bytes() == OTHER_MODELS[kind]


@pytest.mark.parametrize(
    "old",
    [
        b"",
        "caf\xe9\n".encode("latin-1"),
        "old\r\n".encode("utf-16"),
        gzip.compress(b"old\n"),
        gzip.compress(b"old\n")[:12],
    ],
)
def test_old_results_are_replaced(command, folder, old):
    (folder / "out").write_bytes(old)
    assert command("sample", "model.h5", "--output-file", "out").status == 0
    assert (folder / "out").read_text().startswith("<s>")


def test_a_model_that_appears_meanwhile_is_kept(folder):
    with pytest.raises(ArgumentError, match="holds a model"), open_output("late.h5") as file:
        file.write("results")
        (folder / "late.h5").write_bytes(model := (folder / "model.h5").read_bytes())
    assert (folder / "late.h5").read_bytes() == model


def test_theanolms_file_type_opens_no_model_for_text(folder):
    from seqlm.compat.theanolm.backend import TextFileType

    before = (folder / "model.h5").read_bytes()
    with pytest.raises(argparse.ArgumentTypeError, match="holds a model"):
        TextFileType("w")("model.h5")
    assert (folder / "model.h5").read_bytes() == before
