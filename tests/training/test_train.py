"""The options of `seqlm train` and `seqlm.train`."""

import gzip
import json
import sys

import numpy as np
import pytest

import seqlm
from seqlm import optim
from tests.models import describe
from tests.training.project import ANIMALS, DEEDS, arrays, history, record, sentences, write

ADAM = "--optimization-method", "adam", "--learning-rate", 0.03, "--gradient-normalization", 0
SCHEDULE = {"class_name": "PiecewiseConstantDecay", "config": {"boundaries": [1], "values": [2, 1]}}


def stored_config(path):
    with seqlm.open_state(path) as state:
        return optim.serialize(optim.load(state))


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--stream --sequence-length 5",
        "--cost nce --noise-distribution unigram --noise-dampening 0.7 --num-noise-samples 8",
        "--cost blackout --noise-distribution log-uniform --noise-sharing seq",
        "hsoftmax",
    ],
)
def test_it_learns_what_needs_a_memory(project, options):
    output, options = (options, "") if options == "hsoftmax" else ("softmax", options)
    layers = describe("lstm size=16 init=glorot", output=output)
    write(project.architecture, [layers.replace("size=6", "size=6 init=normal:1")])
    result = project.train(*ADAM, *options.split(), "--max-epochs", 15, "--patience", -1)
    model = seqlm.load(project.model)
    for animal, deed in zip(ANIMALS, DEEDS, strict=True):
        scores = model.score([f"the {animal} often {other}" for other in DEEDS])
        assert DEEDS[np.argmax(scores)] == deed
    printed = float(result.out.removeprefix("Best validation set perplexity:"))
    assert printed == pytest.approx(
        model.perplexity(project.valid), 0.2 if "stream" in options else 1e-5
    )


def test_without_the_recipe_the_defaults_are_theanolm_s(project, command):
    options = "--training-set", project.text, "--recipe", "none", "--max-updates", 1
    assert command("train", project.model, *options).status == 0
    optimizer, network = stored_config(project.model), seqlm.Network.from_file(project.model)
    assert optimizer["class_name"] == "Adagrad"
    expected = {"learning_rate": 0.1, "epsilon": 1e-6, "update_clipnorm": 5}
    assert expected.items() <= optimizer["config"].items()
    expected = {"batch_size": 16, "sequence_length": 100, "patience": 4, "validation_frequency": 5}
    assert expected.items() <= record(project.model).settings.items()
    assert network.recurrent_state_size == [300, 300]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (
            "--optimization-method adam --gradient-decay-rate 0.5 --sqr-gradient-decay-rate 0.6 "
            "--numerical-stability-term 0.01 --max-gradient-norm 3 --ema-momentum 0.7",
            {"beta_1": 0.5, "beta_2": 0.6, "epsilon": 0.01, "update_clipnorm": 3, "use_ema": True},
        ),
        (
            "--optimization-method nesterov --momentum 0.5 --clipvalue 1 --clipnorm 2 "
            "--global-clipnorm 3 --weight-decay 0.1",
            {
                "momentum": 0.5,
                "clipvalue": 1,
                "clipnorm": 2,
                "global_clipnorm": 3,
                "weight_decay": 0.1,
            },
        ),
    ],
)
def test_options_reach_the_optimizer(project, options, expected):
    project.train(*options.split(), "--max-updates", 1, validate=False)
    assert expected.items() <= stored_config(project.model)["config"].items()


@pytest.mark.parametrize(
    ("name", "options", "limit"),
    [
        ((), "--learning-rate 0.001", None),
        (
            (),
            '--learning-rate-schedule {"class_name":"ReduceOnPlateau","config":'
            '{"initial_learning_rate":0.001}}',
            None,
        ),
        ((), "--learning-rate 0.001 --gradient-normalization 5", 5),
        ((), "", 5),
        (("--theanolm",), "--learning-rate 0.001", 5),
    ],
)
def test_adam_at_its_usual_rates_is_not_held_back(project, command, name, options, limit):
    options = "--optimization-method=adam", *options.split(), "--max-updates=0"
    assert command(*name, *project.arguments(*options, "--debug")).status == 0
    assert stored_config(project.model)["config"].get("update_clipnorm") == limit


def test_nce_starts_from_a_normalized_bias_under_uniform_weights(project):
    write(project.architecture, ["defaults init=uniform:0.1", describe("lstm size=4")])
    project.train("--cost", "nce", "--max-updates", 0)
    assert np.exp(arrays(project.model)["out/input/b"]).sum() == pytest.approx(1)


@pytest.mark.parametrize(
    "option",
    ["--l1-regularization=0.1", "--l2-regularization=0.1", "--weights=0.5", "--random-seed=2"],
)
def test_an_option_changes_the_model(project, option):
    plain, common = project.folder / "plain.h5", ("--optimization-method=sgd", "--max-updates=2")
    project.train(*common, model=plain, validate=False)
    project.train(*common, option, validate=False)
    assert not np.array_equal(arrays(plain)["out/input/W"], arrays(project.model)["out/input/W"])


@pytest.mark.parametrize("in_file", [False, True])
def test_a_schedule_is_inline_or_in_a_file(project, in_file):
    text = json.dumps(SCHEDULE, indent=1)
    path = project.folder / "schedule.json"
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    project.train("--learning-rate-schedule", path if in_file else text, "--max-updates", 3)
    assert history(project.model).training["learning_rate"].tolist() == [2, 2, 1]


def test_the_averaged_weights_are_validated_and_stored(project):
    plain, steps = project.folder / "plain.h5", []
    for count in (3, 4, 5):
        project.train("--max-updates", count, model=plain, validate=False)
        steps.append(arrays(plain)["out/input/W"])
    result = project.train("--average-from", 2, "--max-updates", 5)
    np.testing.assert_allclose(arrays(project.model)["out/input/W"], np.mean(steps, 0), atol=1e-6)
    found = seqlm.load(project.model).perplexity(project.valid)
    assert float(result.out.split()[-1]) == pytest.approx(found, 1e-5)


def test_sampling_and_splitting_decide_an_epoch(project):
    other = write(project.folder / "other.txt", ["a b c d e f"] * 8)
    options = "--sampling", 0, 0.5, "--sequence-length", 4, "--max-epochs", 1
    project.train("--training-set", project.text, other, *options, validate=False)
    assert history(project.model).training["count"].tolist() == [12, 12]


@pytest.mark.parametrize(
    ("form", "lines", "classes", "membership"),
    [
        ("words", ["the", "cat", "dog"], 6, 1),
        ("classes", ["the 1", "cat 2", "absent 3"], 6, 1),
        ("srilm-classes", ["A 1 the", "B 0.25 cat", "B 0.75 dog"], 5, 0.25),
    ],
)
def test_a_vocabulary_file_makes_the_shortlist(project, form, lines, classes, membership):
    path = write(project.folder / "vocabulary.txt", lines)
    options = "--vocabulary", path, "--vocabulary-format", form, "--max-epochs", 1
    result = project.train(*options, "--exclude-unk", validate=False)
    vocabulary = seqlm.Network.from_file(project.model).vocabulary
    assert (vocabulary.num_shortlist_words(), vocabulary.num_classes()) == (6, classes)
    assert vocabulary.get_word_prob(vocabulary.word_to_id["cat"]) == membership
    assert not vocabulary.in_shortlist(vocabulary.word_to_id["fox"])
    listed = " ".join(lines).split()
    known = sum(word in listed for word in project.text.read_text().split()) + 40
    assert history(project.model).training["count"].sum() == known
    assert "as <unk>" in result.err


@pytest.mark.parametrize("name", [(), ("--theanolm",)])
@pytest.mark.parametrize("form", ["classes", "srilm-classes"])
def test_no_listed_word_is_impossible_but_to_theanolm(project, command, form, name):
    lines = ["the 1", "absent 1"] if form == "classes" else ["A 1 the", "A 0 absent"]
    lines += [f"{w} 2" if form == "classes" else f"B 1 {w}" for w in (*ANIMALS, *DEEDS, "often")]
    options = "--vocabulary", write(project.folder / "classes", lines), "--vocabulary-format", form
    assert command(*name, *project.arguments(*options, "--max-updates", 0)).status == 0
    vocabulary = seqlm.load(project.model).vocabulary
    expected = 0 if name else 0.5 / 40.5 if form == "classes" else 0.5 / 1.5
    assert vocabulary.get_word_prob(vocabulary.word_to_id["absent"]) == pytest.approx(expected)


@pytest.mark.parametrize("shouted", ["valid", "text"])
def test_a_text_that_is_mostly_unknown_is_refused(project, command, shouted):
    words = write(project.folder / "words", ["the", "often", *ANIMALS, *DEEDS])
    path, options = getattr(project, shouted), ("--vocabulary", words, "--max-updates", 0)
    path.write_text(path.read_text().upper())
    error = project.attempt(*options).err.splitlines()[-1]
    assert all(part in error for part in (path.name, "capitals", "--allow-unknown"))
    assert not project.model.exists()
    project.train(*options, "--allow-unknown")
    other = project.folder / "other.h5"
    assert command("--theanolm", *project.arguments(*options, model=other)).status == 0


@pytest.mark.parametrize(("name", "count"), [((), 4), (("--theanolm",), 5)])
def test_two_normal_forms_are_one_word_but_to_theanolm(project, command, name, count):
    write(project.text, ["caf\u00e9", "cafe\u0301"])
    command(*name, *project.arguments("--max-updates", 0, validate=False))
    assert seqlm.load(project.model).vocabulary.num_words() == count


def test_classes_precision_and_encoding(project):
    lines = [f"{line} é" for line in sentences(40)]
    project.text.write_bytes(gzip.compress("\r\n".join(lines).encode("latin-1")))
    assert "--encoding" in project.attempt().err
    project.train("--num-classes=4", "--dtype=float64", "--encoding=latin-1", "--max-updates=1")
    network = seqlm.Network.from_file(project.model)
    assert (network.vocabulary.num_classes(), network.params.dtype) == (7, "float64")
    assert "é" in network.vocabulary


def test_an_initial_model_can_be_tuned_on_other_text_with_frozen_layers(project):
    project.train("--max-epochs", 1)
    tuned = project.folder / "tuned.h5"
    write(project.text, sentences(20, seed=5))
    write(project.architecture, [describe("lstm size=8 frozen=true")])
    project.train("--initial-model", project.model, "--max-epochs", 1, model=tuned)
    before, after = arrays(project.model), arrays(tuned)
    np.testing.assert_array_equal(after["h0/step_input/W"], before["h0/step_input/W"])
    assert not np.array_equal(after["out/input/W"], before["out/input/W"])


def test_reports(project):
    options = "--print-graph", "--profile", "--log-interval", 2, "--validation-samples", 3
    result = project.train(*options, "--stopping-condition", "epoch-count", "--max-updates", 4)
    assert "CrossEntropy" in result.out
    assert "Function profiling" in result.err
    lines = [line for line in result.err.splitlines() if "tokens/s" in line]
    assert [line.split()[3] for line in lines] == ["2", "4"]
    assert all("perplexity" in line and "left" in line for line in lines)
    assert len(record(project.model).samples) == 2


def test_a_terminal_gets_a_bar(project, monkeypatch):
    monkeypatch.setattr(type(sys.stderr), "isatty", lambda _: True)
    assert "\rEpoch 1" in project.train("--max-updates", 2).err
    assert project.train("--max-updates", 4, "--log-level", "warn").err == ""


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--batch-size 0", "--batch-size must be an integer of at least 1"),
        ("--learning-rate nan", "--learning-rate must be a finite number"),
        ("--weights 1 2", "--weights has 2 numbers"),
        ("--stream --sampling 0.5", "--stream or --sampling, not both"),
        ("--average-from 0 --ema-momentum 0.5", "not both"),
        ("--cost nce --num-noise-samples 99", "only 13 classes"),
        ("--learning-rate-schedule {", "--learning-rate-schedule: bad schedule"),
        ("--learning-rate-schedule absent.json", "absent.json: No such file"),
        ("--training-set absent.txt", "absent.txt: No such file"),
    ],
)
def test_bad_options_are_named_and_leave_no_file(project, options, message):
    before = set(project.folder.iterdir())
    result = project.attempt(*options.split())
    assert result.status != 0
    assert message in result.err
    assert set(project.folder.iterdir()) == before


def test_the_encoding_is_that_of_the_architecture_and_its_vectors_too(project):
    described = "# d\u00e9j\u00e0 vu\n" + project.architecture.read_text()
    project.architecture.write_text(described.replace("size=6", "size=2 vectors=glove"), "latin-1")
    (project.folder / "glove").write_text("caf\u00e9 1 2\ncat 3 4\n", "latin-1")
    assert "--encoding" in project.attempt().err
    project.train("--encoding", "latin-1", "--max-updates", 0)


def test_a_bidirectional_model_s_result_is_called_a_pseudo_perplexity(project, command):
    write(project.architecture, [describe("bgru size=4")])
    assert project.train("--max-epochs=1").out.startswith("Best validation set pseudo-perplexity:")
    again = command("--theanolm", *project.arguments("--max-epochs=1"))
    assert again.out.startswith("Best validation set perplexity:")
