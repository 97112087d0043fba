import gzip
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import seqlm
from seqlm.training.options import Options, options_of
from tests import models
from tests.migrate.files import DATA
from tests.training.project import (
    DROPOUT,
    arrays,
    assert_same_run,
    history,
    record,
    sentences,
    write,
)

FIXTURES = Path(__file__).parents[1] / "fixtures"
ENDLESS = "--max-epochs", 1000, "--patience", -1


@pytest.mark.parametrize("mode", ["--sequence-length 4", "--stream --sequence-length 6"])
@pytest.mark.parametrize("half", [45, pytest.param(500, marks=pytest.mark.slow)])
def test_a_new_process_goes_on_bit_for_bit(project, mode, half):
    write(project.text, sentences(half))
    unbroken, options = project.folder / "unbroken.h5", (*ENDLESS, *mode.split())
    project.train(*options, "--max-updates", 2 * half, model=unbroken)
    project.train(*options, "--max-updates", half)
    project.finish(*options, "--max-updates", 2 * half)
    assert record(project.model).updates == 2 * half
    assert_same_run(project.model, unbroken)


@pytest.mark.parametrize(
    "options",
    [
        "--optimization-method adam --learning-rate 1 --ema-momentum 0.5 --cost nce",
        "--optimization-method sgd --learning-rate 4 --stream --sequence-length 5",
    ],
)
def test_pauses_change_nothing_across_annealing(project, options):
    options = *options.split(), "--patience", 0, "--max-annealing-count", 9
    unbroken = project.folder / "unbroken.h5"
    project.train(*options, "--max-updates", 60, model=unbroken)
    assert record(unbroken).annealings > 0
    for updates in (3, 20, 37, 60):
        project.train(*options, "--max-updates", updates)
    assert_same_run(project.model, unbroken)


def test_shared_masks_resume_exactly(project):
    shared = DROPOUT.replace("drop_states", "shared_masks=true drop_states")
    options = "--architecture", write(project.folder / "shared.arch", [shared])
    unbroken, plain = project.folder / "unbroken.h5", project.folder / "plain.h5"
    project.train(*options, "--max-updates", 6, model=unbroken)
    for updates in (3, 6):
        project.train(*options, "--max-updates", updates)
    assert_same_run(project.model, unbroken)
    project.train("--max-updates", 6, model=plain)
    assert not np.array_equal(*(arrays(path)["p/W"] for path in (unbroken, plain)))


def test_a_learning_rate_is_kept_unless_another_is_given(project):
    project.train("--learning-rate", 0.7, "--max-updates", 1)
    project.train("--max-updates", 2)
    result = project.train("--learning-rate", 0.2, "--max-updates", 3)
    assert "--learning-rate was 0.7, and is now 0.2" in result.err
    assert history(project.model).training["learning_rate"].tolist() == [0.7, 0.7, 0.2]


def test_what_differs_is_named_and_nothing_is_overwritten(project):
    project.train("--max-updates", 7)
    folder, before = project.folder, project.model.read_bytes()
    wider = write(folder / "wider.arch", [DROPOUT.replace("size=8", "size=9")])
    for options, message in [
        (("--architecture", wider), "size"),
        (("--vocabulary", write(folder / "words.txt", ["the"])), "another vocabulary"),
        (("--num-classes", 2), "another vocabulary"),
        (("--training-set", project.valid), "40 lines, not 12"),
        (("--validation-file", project.text), "validated on another text"),
        (("--optimization-method", "adam"), "another optimization method"),
        (("--sampling", 0.5), "other sampling"),
        (("--stream",), "without --stream"),
    ]:
        result = project.attempt(*options)
        assert result.status == 1
        assert message in result.err.splitlines()[-1]
        assert project.model.read_bytes() == before


@pytest.mark.parametrize(
    "options",
    [
        "--optimization-method adam --learning-rate 0.5 --gradient-decay-rate 0.5 "
        "--ema-momentum 0.5 "
        "--sqr-gradient-decay-rate 0.6 --numerical-stability-term 0.01 --gradient-normalization 0 "
        "--cost nce --num-noise-samples 3 --noise-distribution unigram --noise-dampening 0.2 "
        "--noise-sharing seq --sampling 0.8 --weights 2 --exclude-unk --sequence-length 4 "
        "--patience 0 --max-annealing-count 3 --validation-samples 2 --min-epochs 2",
        "--optimization-method nesterov --momentum 0.5 --stream --sequence-length 5 "
        "--clipvalue 0.1 --clipnorm 0.1 --global-clipnorm 0.2 "
        "--l1-regularization 0.01 --l2-regularization 0.01 "
        "--weight-decay 0.1 --activation-penalty 1 --change-penalty 1 --average-from 2 "
        '--stopping-criterion epoch-count --learning-rate-schedule {"class_name":"CosineDecay",'
        '"config":{"initial_learning_rate":1,"decay_steps":30}}',
        "--recipe recommended --sequence-length 6",
    ],
)
def test_a_resumed_run_keeps_its_stored_options(project, options):
    options, unbroken = (*options.split(), "--max-epochs", 2), project.folder / "unbroken.h5"
    project.train(*options, model=unbroken)
    project.train(*options, "--max-updates", 3)
    seqlm.train(project.model, training_set=project.text)
    assert_same_run(project.model, unbroken)
    assert record(project.model).settings == record(unbroken).settings


def test_every_option_is_stored_or_known_not_to_be(project):
    project.train("--max-updates", 1)
    of_the_model = """
        architecture architecture_format vocabulary vocabulary_format num_classes dtype
        sentencepiece characters initial_model grow_vocabulary random_seed min_count vocabulary_size
    """
    of_one_call = """
        path training_set max_updates reset_options allow_unused_options log_interval print_graph
        clip_adam profile default_device contexts
    """
    renamed = "validation_file learning_rate_schedule"
    unstored = {o.name for o in options_of(Options)} - record(project.model).settings.keys()
    assert unstored == {*of_the_model.split(), *of_one_call.split(), *renamed.split()}


def test_the_classes_of_a_stored_model_take_no_other_unseen_count(project):
    def resume(count):
        seqlm.train(project.model, training_set=project.text, unseen_count=count, max_updates=2)

    project.train("--num-classes", 2, "--unseen-count", 0.25, "--max-updates", 1)
    with pytest.raises(seqlm.ArgumentError, match="--unseen-count has no effect"):
        resume(0.5)
    resume(0.25)
    assert record(project.model).updates == 2


def test_a_flag_changes_a_stored_option_even_to_its_default(project, command):
    def resume(*options):
        return command("train", project.model, "--training-set", project.text, *options).err

    project.train("--global-clipnorm", 1, "--ema-momentum", 0.5, "--max-updates", 1, validate=False)
    assert "--batch-size was 4, and is now 16" in resume("--batch-size=16", "--max-updates=2")
    resume("--average-from=0", "--max-updates=3")
    expected = {"batch_size": 16, "global_clipnorm": 1, "ema_momentum": None, "average_from": 0}
    assert expected.items() <= record(project.model).settings.items()
    assert "warning: --global-clipnorm was 1.0" in resume("--reset-options", "--max-updates=4")
    assert record(project.model).settings["global_clipnorm"] is None
    assert "which has seed 1; leave it out" in resume("--random-seed=2", "--max-updates=5")
    assert record(project.model).updates == 4
    assert "warning: --random-seed" in resume("--random-seed=2", "--allow-unused", "--max-upd=4")
    assert "without --recipe" in resume("--recipe=recommended")


def test_the_recipe_s_rate_falls_until_a_later_end(project):
    project.train("--recipe", "recommended", "--learning-rate", 0.01, "--max-epochs", 2)
    before = record(project.model).settings["learning_rate"]["config"]
    seqlm.train(project.model, training_set=project.text, max_epochs=4)
    after = record(project.model).settings["learning_rate"]["config"]
    assert after == before | {"decay_steps": 2 * before["decay_steps"]}
    assert history(project.model).training["learning_rate"].min() > 0


@pytest.mark.parametrize(
    ("name", "rate", "expected"),
    [((), None, 0.25), ((), 1, 0.25), ((), 0.01, 0.01), (("--theanolm",), 0.01, 0.25)],
)
def test_a_file_of_theanolm_s_keeps_its_method_and_rate(project, command, name, rate, expected):
    method = "--optimization-method", "rmsprop-nesterov"
    project.train(*method, "--learning-rate", 0.25, "--max-updates", 1, validate=False)
    with h5py.File(project.model, "a") as state:
        del state["seqlm"]
    options = (*(method if name else ()), *(("--learning-rate", rate) if rate else ()))
    command(*name, *project.arguments(*options, "--max-updates", 2, validate=False))
    assert record(project.model).settings["optimization_method"] == "rmsprop-nesterov"
    assert history(project.model).training["learning_rate"].tolist() == [expected]


def test_a_field_without_effect_is_refused_unless_the_model_was_made_with_it(project, command):
    write(project.architecture, [DROPOUT.replace("size=8", "size=8 dropout=0.5")])
    assert "'dropout' has no effect" in project.attempt().err
    assert not project.model.exists()
    assert command("--theanolm", *project.arguments("--max-updates", 1)).status == 0
    project.train("--max-updates", 2)
    write(project.architecture, [DROPOUT.replace("size=8", "size=8 dropout=0.2")])
    assert project.attempt("--max-updates", 3).status == 1


def test_release_0_8_resumes_as_its_conversion_does(project, command):
    project.model.write_bytes(gzip.decompress((DATA / "theanolm-0.8.0.h5.gz").read_bytes()))
    converted = project.folder / "converted.h5"
    assert command("convert", project.model, converted).status == 0
    text = write(project.text, ["the cat sat", "a dog saw the mat"] * 3)
    options = "--training-set", text, "--learning-rate", 0.0123, "--max-epochs", 4, "--debug"
    options += "--validation-file", text, "--reset-options"
    for model in (project.model, converted):
        assert "takes the place of --learning-rate" in command("train", model, *options).err
    ours, theirs = arrays(project.model), arrays(converted)
    assert record(project.model).stopped and ours.keys() == theirs.keys()
    for name in ours:
        np.testing.assert_allclose(ours[name], theirs[name], 1e-4, 1e-6, err_msg=name)


def test_an_initial_model_keeps_its_precision_and_needs_weights(project):
    start = models.save(models.build(DROPOUT, dtype="float64"), project.folder / "start.h5")
    project.train("--initial-model", start, "--max-updates", 0)
    assert arrays(project.model)["p/W"].dtype == "float64"
    with h5py.File(start, "a") as state:
        del state["layers"]
    result = project.attempt("--initial-model", start, model=project.folder / "new.h5")
    assert result.status == 1 and "has no weights" in result.err


def test_a_model_without_training_state_is_the_starting_point(project):
    network = models.build(DROPOUT)
    models.save(network, project.model)
    project.train("--max-updates", 1, "--learning-rate", 1e-4, validate=False)
    found, start = arrays(project.model)["out/input/W"], network.output_layer.weights.get_value()
    assert 0 < np.abs(found - start).max() < 1e-3


def test_an_empty_file_is_a_new_model_but_another_file_is_left_alone(project):
    with h5py.File(project.model, "w") as state:
        state["results"] = [1, 2]
    for path in (project.model, project.valid):
        before = path.read_bytes()
        assert project.attempt(model=path).status == 1
        assert path.read_bytes() == before
    project.model.write_bytes(b"")
    project.train("--max-updates", 1)
    assert record(project.model).updates == 1


def test_a_file_of_format_version_1_opens_scores_and_resumes(project, command):
    shutil.copy(FIXTURES / "trained-v1.h5", project.model)
    scores = seqlm.load(project.model).score(["the cat purrs", "the fox often often barks"])
    np.testing.assert_allclose(scores, [-9.58024, -12.50482], 1e-5)
    assert "resumes from update 3 of epoch 3" in command("info", project.model).out
    texts = (
        "--training-set",
        FIXTURES / "trained-v1.txt",
        "--validation-file",
        FIXTURES / "trained-v1.txt",
    )
    project.train(*texts, "--optimization-method=adam", "--ema-momentum=0.5", "--max-updates=30")
    np.testing.assert_allclose(history(project.model).validation["cost"][-1], 7.74279, 1e-4)


def test_a_file_of_format_version_2_opens_scores_and_resumes(project, command):
    def scores():
        return seqlm.load(project.model).score(["the cat purrs", "the hen"])

    shutil.copy(FIXTURES / "trained-v2.h5", project.model)
    np.testing.assert_allclose(scores(), [-41.41647, -19.11237], 1e-5)
    options = "--training-set", FIXTURES / "trained-v1.txt", "--characters", "--max-updates=12"
    assert command("train", project.model, *options).status == 0
    np.testing.assert_allclose(scores(), [-39.84995, -18.52188], 1e-4)
