"""What all the commands do with their arguments."""

import argparse
from importlib import import_module

import pytest

from seqlm.commands.abbreviations import THEANOLM_FLAGS, spell_out
from seqlm.commands.messages import add_message_arguments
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
