"""Whatever a run starts from, it never leaves a worse model in the file."""

import shutil

import h5py
import numpy as np
import pytest

import seqlm
from seqlm.compat.theanolm.optimizers import CrossEntropyCost, create_optimizer
from seqlm.compat.theanolm.trainer import Trainer
from seqlm.model.training_state import trained_on_stream
from tests.training.project import Project, arrays, history, record, sentences, write

HARSH = "--learning-rate", 0.5, "--patience", -1, "--max-epochs", 1


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("trained"))
    seqlm.train(
        project.model,
        training_set=project.text,
        validation_file=project.valid,
        architecture=project.architecture,
        batch_size=4,
        learning_rate=0.5,
        validation_frequency=2,
        max_epochs=4,
        random_seed=1,
    )
    return project.model


def perplexity(project, model=None):
    return seqlm.load(model or project.model).perplexity(project.valid)


def muddle(project):
    """The same number of lines, which is all that a file of TheanoLM's can be checked by."""
    write(project.text, (" ".join(line.split()[::-1]) for line in sentences(40)))


def as_theanolm_wrote_it(trained, path):
    with h5py.File(shutil.copy(trained, path), "a") as state:
        del state["seqlm"]


@pytest.mark.parametrize("name", [(), ("--theanolm",)])
@pytest.mark.parametrize("start", ["stripped", "initial", "theanolm"])
def test_starting_weights_stay_until_they_are_beaten(project, command, trained, start, name):
    options = HARSH
    if start == "stripped":
        command("convert", trained, project.model, "--strip-training-state")
    elif start == "initial":
        options += "--initial-model", trained
    else:
        as_theanolm_wrote_it(trained, project.model)
        with h5py.File(project.model, "a") as state:
            state["trainer/cost_history"][...] = 1e6  # from another validation text
        options += "--max-epochs", 5
    muddle(project)
    for updates in ((), ("--max-epochs", 6)):
        result = command(*name, *project.arguments(*options, *updates))
        assert float(result.out.split()[-1]) == pytest.approx(perplexity(project, trained), 1e-5)
        assert perplexity(project) == perplexity(project, trained)
    assert history(project.model).validation["cost"][-1] > 1.5 * perplexity(project)


def test_better_weights_take_over_and_annealing_can_go_back_to_the_start(project, command, trained):
    command("convert", trained, project.model, "--strip-training-state")
    options = "--learning-rate", 4, "--patience", 0, "--max-annealing-count", 9, "--max-epochs", 3
    assert "Going back to epoch 1, update 0" in project.train(*options).err
    assert perplexity(project) < perplexity(project, trained)


def test_weights_that_were_trained_without_validation_are_measured_first(project):
    project.train("--learning-rate", 0.5, "--max-epochs", 3, validate=False)
    before = perplexity(project)
    project.train("--learning-rate", 3, "--max-updates", 35, "--max-epochs", 4)
    assert history(project.model).validation["cost"][0] == pytest.approx(before, 1e-5)
    assert perplexity(project) <= before


def test_without_validation_a_finished_model_is_copied_first(project, command, trained):
    command("convert", trained, project.model, "--strip-training-state")
    before, taken = (
        project.model.read_bytes(),
        write(project.folder / "model.original.h5", ["mine"]),
    )
    for updates in (0, 1, 2):
        project.train("--max-updates", updates, validate=False)
    assert len(list(project.folder.glob("model.original*"))) == 2
    assert (project.folder / "model.original2.h5").read_bytes() == before
    assert taken.read_text() == "mine\n"


def test_another_sequence_length_measures_the_best_model_anew(project):
    project.train("--learning-rate", 0.5, "--max-updates", 23)
    best, latest = arrays(project.model), arrays(project.model, latest=True)
    before = record(project.model).best_cost
    project.train("--sequence-length", 3, "--learning-rate", 1e-30, "--max-updates", 24)
    network = seqlm.Network.from_file(project.model)
    pieces = seqlm.text.LinearBatchIterator(project.valid, network.vocabulary, 4, 3)
    expected = seqlm.TextScorer(network).compute_perplexity(pieces)
    assert record(project.model).best_cost == pytest.approx(expected, 1e-5) != before
    np.testing.assert_equal(arrays(project.model), best)
    np.testing.assert_equal(arrays(project.model, latest=True)["p/W"], latest["p/W"])


def test_the_validation_text_is_remembered_or_asked_for(project, command, monkeypatch, tmp_path):
    monkeypatch.chdir(project.folder)
    project.train("--max-updates", 7, "--validation-file", "valid.txt")
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    project.train("--max-updates", 15, validate=False)
    assert len(history(project.model).validation) == 3
    before = project.model.read_bytes()
    for change in (lambda: write(project.valid, ["the cat"]), project.valid.unlink):
        change()
        for name in ((), ("--theanolm",)):
            result = command(*name, *project.arguments(validate=False))
            assert result.status == 1 and "--validation-file" in result.err.splitlines()[-1]
    assert project.model.read_bytes() == before


def test_a_validated_file_of_theanolm_s_needs_its_validation_text(project, trained):
    as_theanolm_wrote_it(trained, project.model)
    before = project.model.read_bytes()
    with pytest.raises(seqlm.IncompatibleStateError, match="--validation-file"):
        seqlm.train(project.model, training_set=project.text)
    assert project.model.read_bytes() == before


def test_an_initial_model_is_used_or_refused(project, command, trained):
    project.train("--initial-model", trained, "--max-updates", 1)
    command("convert", trained, same := project.folder / "same.h5", "--strip-training-state")
    project.train("--initial-model", same, "--max-updates", 2)
    assert record(project.model).updates == 2
    assert f"initial-model: {same}" in command("info", project.model).out
    project.train("--max-updates", 1, model=(other := project.folder / "other.h5"))
    for model, initial in (project.model, other), (other, trained), (same, same):
        before = model.read_bytes()
        assert (
            "Leave out --initial-model"
            in project.attempt("--initial-model", initial, model=model).err
        )
        assert model.read_bytes() == before
    assert "absent.h5" in project.attempt("--initial-model", "absent.h5").err


def test_an_initial_model_s_layers_keep_their_meaning(project, trained):
    project.architecture.write_text(
        project.architecture.read_text().replace("size=8", "size=8 reverse_time=true")
    )
    assert "has reverse_time=False" in project.attempt("--initial-model", trained).err


def test_the_epochs_of_another_run_are_left_alone(project, trained):
    kept = shutil.copy(trained, project.folder / "model.epoch1.h5")
    result = project.attempt("--initial-model", kept, "--keep-epochs")
    assert "--keep-epochs would replace" in result.err
    assert kept.read_bytes() == trained.read_bytes()


def test_a_model_says_whether_it_was_trained_on_a_stream(project, command):
    def is_marked(path):
        with seqlm.open_state(path) as state:
            return trained_on_stream(state)

    bare, plain = project.folder / "bare.h5", project.folder / "plain.h5"
    project.train("--stream", "--max-epochs", 1, "--keep-epochs")
    command("convert", project.model, project.folder / "bare.npz", "--strip-training-state")
    command("convert", project.folder / "bare.npz", bare)
    assert all(map(is_marked, [project.model, project.folder / "model.epoch1.h5", bare]))
    shutil.copy(bare, plain)
    project.train("--max-updates", 1, model=bare, validate=False)
    project.train("--max-updates", 1, "--no-stream", model=plain, validate=False)
    assert is_marked(bare) and not is_marked(plain)


def test_theanolm_s_trainer_keeps_the_better_model_too(project, command, trained):
    def train(validate):
        network = seqlm.Network(*described, seed=1)
        cost = CrossEntropyCost(network)
        trainer = Trainer(options, network.vocabulary, [project.text], [])
        with h5py.File(project.model, "a") as state:
            trainer.initialize(network, state, create_optimizer(options, network, cost))
            if validate:
                held_out = seqlm.text.LinearBatchIterator(project.valid, network.vocabulary)
                trainer.set_validation(held_out, seqlm.TextScorer(network), 1)
            trainer.train()
        assert trainer.num_validations() == 2

    original = seqlm.Network.from_file(trained)
    described = original.architecture, original.vocabulary
    options = {"batch_size": 4, "sequence_length": 9, "validation_frequency": 1, "max_epochs": 1}
    options |= {"method": "sgd", "learning_rate": 2, "weights": [1], "max_gradient_norm": 5}
    command("convert", trained, project.model, "--strip-training-state")
    muddle(project)
    train(validate=True)
    with pytest.raises(seqlm.IncompatibleStateError, match="set_validation"):
        train(validate=False)
    assert perplexity(project) == perplexity(project, trained)


@pytest.mark.parametrize("option", ["--strip-training-state", "--theanolm"])
def test_a_stream_that_only_the_stored_options_show_outlasts_them(project, command, option):
    project.train("--stream", "--sequence-length=5", "--max-updates=1", validate=False)
    with h5py.File(project.model, "a") as state:  # as release 0.1 wrote it
        del state["architecture"].attrs["trained_on_stream"]
    bare = project.folder / "bare.h5"
    assert command("convert", project.model, bare, option).status == 0
    with seqlm.open_state(bare) as state:
        assert "seqlm/training" not in state and trained_on_stream(state)
