"""Subwords and characters, and a vocabulary that grows."""

import numpy as np
import pytest

import seqlm
from tests.training.project import arrays, sentences, write

TYPICAL, MUDDLED = "the cat often purrs", "the cat often barks"


def test_each_epoch_s_model_is_kept(project):
    project.train("--max-epochs", 2, "--keep-epochs", validate=False)
    project.train("--max-epochs", 1, model=project.folder / "one.h5", validate=False)
    for kept, expected in ("model.epoch1.h5", "one.h5"), ("model.epoch2.h5", "model.h5"):
        ours, theirs = (seqlm.load(project.folder / name) for name in (kept, expected))
        assert ours.score(TYPICAL) == theirs.score(TYPICAL)


def test_a_subword_model_takes_and_gives_ordinary_words(project):
    pytest.importorskip("sentencepiece")
    project.train("--sentencepiece", 26, "--max-epochs", 2)
    model = seqlm.load(project.model)
    scores = model.token_scores("the herd hides")
    assert [word for word, _ in scores] == ["the", "herd", "hides", "</s>"]
    total = sum(score for _, score in scores)
    assert model.perplexity(["the herd hides"]) == pytest.approx(np.exp(-total / 4))
    assert "▁" not in " ".join(model.sample(5, seed=1))


def test_a_character_model_scores_the_spaces_too(project):
    project.train("--characters", "--max-epochs", 1)
    scores = seqlm.load(project.model).token_scores("the cat")
    assert [character for character, _ in scores] == [*"the cat", "</s>"]


def test_a_grown_vocabulary_keeps_what_was_learned(project):
    old, texts = project.folder / "old.h5", {"training_set": project.text}
    project.train("--max-epochs", 5, "--learning-rate", 0.5, model=old)
    write(project.text, [*sentences(30), *["the emu often runs"] * 10])
    grown = {"initial_model": old, "grow_vocabulary": True}
    before = seqlm.load(old)
    start = seqlm.train(project.folder / "start.h5", max_epochs=0, **texts, **grown)
    assert {"emu", "runs"} <= set(start.vocabulary.id_to_word)
    for name, value in arrays(old).items():
        if name in ("h0/layer_input/W", "h0/step_input/W"):
            np.testing.assert_array_equal(arrays(project.folder / "start.h5")[name], value)
    preference = before.score(TYPICAL) - before.score(MUDDLED)
    assert start.score(TYPICAL) - start.score(MUDDLED) == pytest.approx(preference, abs=0.05)

    trained = seqlm.train(project.model, max_epochs=5, **texts, **grown)
    assert trained.score("the emu often runs") > start.score("the emu often runs") + 1
