"""When the recipe is used, the words that it predicts, and what it chooses."""

import io
import re
from collections import Counter

import numpy as np
import pytest

import seqlm
from seqlm.commands import AS_THEANOLM
from seqlm.text import Corpus
from seqlm.training.recipes import Recipe
from tests.training.project import assert_same_run, record, sentences, write

TYPICAL, MUDDLED = "the cat often purrs", "the cat often barks"


def train(project, *options, model=None, program=()):
    texts = "--training-set", project.text, "--validation-file", project.valid
    return project.command(*program, "train", model or project.model, *texts, *options)


def shortlist(path):
    vocabulary = seqlm.load(path).vocabulary
    return set(vocabulary.id_to_word[: vocabulary.num_shortlist_words()]) - {"<s>", "</s>", "<unk>"}


def recipe_for(lines):
    return Recipe(Corpus(io.StringIO("\n".join(lines))))


def zipf_lines(words, types):
    ids = np.random.default_rng(0).zipf(1.3, words) % types
    return [" ".join(f"w{n}" for n in line) for line in ids.reshape(-1, 20)]


def test_it_learns_from_a_tiny_text(project):
    texts = {"training_set": project.text, "validation_file": project.valid}
    model = seqlm.train(project.model, random_seed=1, **texts)
    assert model.score(TYPICAL) > model.score(MUDDLED) + 1


def test_flags_override_it_and_it_resumes_exactly(project):
    recipe = ("--recipe", "recommended", "--max-epochs", 4, "--sequence-length", 6)
    project.train(*recipe, model=project.folder / "whole.h5")
    project.train(*recipe, "--max-updates", 7)
    project.train(*recipe)
    assert_same_run(project.model, project.folder / "whole.h5")
    settings = record(project.model).settings
    assert (settings["sequence_length"], settings["optimization_method"]) == (6, "adam")


@pytest.mark.parametrize(
    ("program", "options", "recipe"),
    [
        ((), ("--batch-size", 2, "--vocabulary-size", 5), "recommended"),
        ((), ("--recipe", "none"), None),
        ((), ("--architecture", "lstm300"), None),
        ((), ("--learning-rate", 0.1), None),
        ((), ("--patience", 0), None),
        ((AS_THEANOLM,), (), None),
    ],
)
def test_it_is_the_default_unless_something_else_is_asked_for(project, program, options, recipe):
    result = train(project, *options, "--max-updates", 0, program=program)
    settings = record(project.model).settings
    assert settings["recipe"] == recipe, result.err
    assert settings["optimization_method"] == ("adam" if recipe else "adagrad")


def test_a_run_keeps_to_its_choice(project):
    project.train("--max-updates", 1)
    assert train(project, "--max-updates", 2).status == 0
    assert record(project.model).settings["recipe"] is None
    assert "without --recipe" in train(project, "--time-limit", "1m").err
    train(project, "--max-updates", 0, model=(other := project.folder / "other.h5"))
    assert "with --recipe recommended" in train(project, "--recipe", "none", model=other).err


def test_a_run_says_what_it_will_do(project):
    log = train(project, "--max-epochs", 3, "--batch-size", 2, "--sequence-length", 5).err
    updates = record(project.model).updates
    assert "layer type=lstm" in log and "optimizer is adam at learning rate 0.01, falling" in log
    assert f"The run has {updates} updates, which is 3 epochs" in log
    assert re.search(r"\d\d:\d\d left in all", log)


def test_rare_words_are_left_to_unk_unless_the_text_has_done_that():
    lines = zipf_lines(40_000, 3000)
    counts = Counter(" ".join(lines).split())
    assert recipe_for(lines).shortlist_size() == sum(n > 1 for n in counts.values())
    assert recipe_for([*lines, "<unk>"]).shortlist_size() == len(counts)
    assert recipe_for(["each word comes only once"]).shortlist_size() == 5


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (("--min-count", 3), "a b"),
        (("--vocabulary-size", 3), "a b c"),
        (("--min-count", 4, "--vocabulary-size", 3), "a"),
    ],
)
@pytest.mark.parametrize("from_file", [False, True])
def test_the_shortlist_has_the_most_frequent_words(project, options, expected, from_file):
    write(project.text, ["a a a b c", "b a b c d", "d e a a"])
    if from_file:
        counts = write(project.folder / "counts.txt", ["a 6", "b 3", "c 2", "d 2", "e 1"])
        options = (*options, "--vocabulary", counts)
    for updates in (0, 1):
        project.train(*options, "--max-updates", updates, validate=False)
    assert shortlist(project.model) == set(expected.split())
    assert "e" in seqlm.load(project.model).vocabulary
    other = project.attempt(*options, "--vocabulary-size", 1, "--min-count", 1, validate=False)
    assert ("another vocabulary" in other.err) == (expected != "a")


def test_limits_that_cannot_hold_are_explained(project):
    assert "no word comes 900 times" in project.attempt("--min-count", 900).err
    words = write(project.folder / "words.txt", ["the", "cat"])
    assert "need counts" in project.attempt("--min-count", 2, "--vocabulary", words).err
    assert not project.model.exists()


def test_a_vocabulary_grows_by_the_frequent_words_alone(project):
    project.train("--max-updates", 1, model=(old := project.folder / "old.h5"))
    write(project.text, [*sentences(9), "the owl hoots", "the owl hides"])
    project.train("--initial-model", old, "--grow-vocabulary", "--min-count", 2, "--max-updates", 0)
    assert shortlist(project.model) - shortlist(old) == {"owl"}


def test_a_large_vocabulary_is_updated_by_row_and_resumes_exactly(project):
    write(project.text, (" ".join(f"w{n}" for n in range(k, k + 30)) for k in range(0, 20_100, 30)))
    options = ("--recipe", "recommended", "--min-count", 1)
    project.train(*options, "--max-updates", 6, model=project.folder / "whole.h5", validate=False)
    for updates in (3, 6):
        project.train(*options, "--max-updates", updates, validate=False)
    assert record(project.model).settings["optimization_method"] == "lazy-adam"
    assert_same_run(project.model, project.folder / "whole.h5")


def test_fine_tuning_is_gentler_than_the_first_run(project):
    train(project, "--max-updates", 1, model=(old := project.folder / "old.h5"))
    train(project, "--initial-model", old, "--max-updates", 0)
    first, second = (record(path).settings for path in (old, project.model))
    rates = [s["learning_rate"]["config"]["initial_learning_rate"] for s in (first, second)]
    assert rates[1] <= rates[0] / 2 and second["max_epochs"] < first["max_epochs"]
