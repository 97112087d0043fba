"""Words and labels, early stopping, scikit-learn's searches, and export."""

import numpy as np
import pytest

import seqlm
from seqlm import estimator, nn, optim
from seqlm.estimator.run import Run

RANDOM = np.random.default_rng(0)
WORDS = np.array(["good", "the", "bad", "a", "fine", "film", "dull"])
IDS = [[*RANDOM.choice([1, 3, 5], n), RANDOM.choice([0, 2, 4, 6]), 5] for n in [0, 1, 2, 3] * 15]
TEXTS = [WORDS[ids].tolist() for ids in IDS]
LABELS = ["positive" if {"good", "fine"} & set(text) else "negative" for text in TEXTS]
OPTIONS = {"optimizer_type": "Adam", "config": estimator.RunConfig(tf_random_seed=1)}


def classifier(classes=2, **options):
    return estimator.single_value_rnn_classifier(classes, 4, **OPTIONS | options)


def test_integers_are_ids_or_quantities_only_when_the_user_says_which():
    with pytest.raises(seqlm.InputError, match='vocabulary_size.*integer_inputs="quantities"'):
        classifier().fit(IDS, LABELS)
    assert classifier(vocabulary_size=7).fit(IDS, LABELS, epochs=20).score(IDS, LABELS) == 1
    said = classifier(integer_inputs="quantities").fit(IDS, LABELS)
    floats = classifier().fit([np.array(ids, float) for ids in IDS], LABELS)
    np.testing.assert_array_equal(said.predict_proba(IDS), floats.predict_proba(IDS))


def test_words_and_labels_come_back_from_the_checkpoint(tmp_path):
    classifier(embedding_size=3, model_dir=tmp_path).fit(TEXTS, LABELS, epochs=20)
    model = classifier(embedding_size=3, model_dir=tmp_path)
    found = model.predict([["a", "dull", "film"], ["good", "film"]])["predictions"]
    assert found.tolist() == model.classes_.tolist() == ["negative", "positive"]
    assert model.vocabulary_[:2] == ["<unk>", "film"]
    np.testing.assert_array_equal(*model.predict_proba([["unseen"], ["<unk>"]]))
    with pytest.raises(seqlm.InputError, match="'mixed' is not among"):
        model.evaluate([["film"]], ["mixed"])
    with pytest.raises(seqlm.IncompatibleStateError, match="has the labels"):
        classifier(["positive", "negative"], embedding_size=3, model_dir=tmp_path).predict(TEXTS)


@pytest.mark.slow
def test_padding_is_neither_a_word_nor_a_label():
    features = {"inputs": np.array([["a", "b"], ["b", "PAD"]]), "sequence_length": [2, 1]}
    model = estimator.multi_value_rnn_classifier(2, 3, embedding_size=2, **OPTIONS)
    model.fit(features, np.array([["A", "B"], ["B", "PAD"]]), steps=15)
    assert model.vocabulary_ == ["<unk>", "b", "a"]
    assert model.predict(features)["predictions"].tolist() == [["A", "B"], ["B", ""]]


@pytest.mark.parametrize(
    ("options", "x", "message"),
    [
        ({}, TEXTS, "needs an embedding_size"),
        ({"embedding_size": 2}, IDS, "needs a vocabulary_size"),
        ({"vocabulary_size": 6}, IDS, "ids from 0 to 5, found 6"),
        ({"embedding_size": 2}, [" ".join(text) for text in TEXTS], "split it"),
        ({"embedding_size": 2, "patience": 1}, TEXTS, "patience needs validation"),
    ],
)
def test_bad_text_is_named(options, x, message):
    with pytest.raises(seqlm.SeqlmError, match=message):
        classifier(**options).fit(x, LABELS)


@pytest.mark.slow
def test_early_stopping_keeps_the_best_weights_also_after_a_crash(tmp_path, monkeypatch):
    held = TEXTS[:20], [*LABELS[:16], *["negative"] * 4]
    options = {"validation_data": held, "patience": 3, "batch_size": 30, "max_steps": 400}
    model = classifier(vocabulary_size=9, learning_rate=0.05).fit(TEXTS, LABELS, **options)
    losses, found = model.validation_losses, model.evaluate(*held)
    assert found["loss"] == min(losses.values()) == losses[found["global_step"] - 3 * 2]

    def crashing(run, *arguments, train=Run.train):
        train(run, *arguments)
        if run.global_step == found["global_step"] - 2:
            raise KeyboardInterrupt

    def opened():
        return classifier(vocabulary_size=9, learning_rate=0.05, model_dir=tmp_path)

    monkeypatch.setattr(Run, "train", crashing)
    with pytest.raises(KeyboardInterrupt):
        opened().fit(TEXTS, LABELS, **options)
    opened().fit(TEXTS, LABELS, **options)
    assert opened().evaluate(*held) == found


@pytest.mark.slow
def test_scikit_learn_searches_scores_and_copies(tmp_path):
    selection = pytest.importorskip("sklearn.model_selection")
    from sklearn import base, metrics

    model = classifier(embedding_size=3, epochs=15, validation_fraction=0.2)
    grid = {"learning_rate": [1e-6, 0.1]}
    scoring = {"scoring": ["accuracy", "neg_log_loss"], "refit": "accuracy", "error_score": "raise"}
    search = selection.GridSearchCV(model, grid, cv=2, **scoring).fit(TEXTS, LABELS)
    assert search.best_params_ == {"learning_rate": 0.1}
    assert search.score(TEXTS, LABELS) == search.best_estimator_.score(TEXTS, LABELS) > 0.9
    with pytest.raises(seqlm.ArgumentError, match="all train one checkpoint"):
        base.clone(classifier(model_dir=tmp_path))

    x, y = RANDOM.normal(size=(9, 3, 2)), RANDOM.normal(size=9)
    own = estimator.DynamicRNNEstimator(
        lambda params, size: nn.RNNCell(params, "r", size, 2),
        estimator.regression_target(),
        optim.Adam(0.1),
    ).fit(x, y)
    assert own.score(x, y) == pytest.approx(metrics.r2_score(y, own.predict(x)), abs=1e-5)
    copy = base.clone(own).set_params(optimizer__learning_rate=0.5)
    assert (copy.optimizer.learning_rate, copy.optimizer.iterations.get_value()) == (0.5, 0)
    assert own.optimizer.learning_rate == 0.1


@pytest.mark.slow
@pytest.mark.parametrize("each_step", [False, True])
def test_an_exported_estimator_predicts_the_same(each_step, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    if each_step:
        x = RANDOM.normal(size=(3, 5, 2)).astype("float32")
        model = estimator.multi_value_rnn_regressor(3, "gru").fit(x, x[..., 0])
    else:
        x = RANDOM.integers(7, size=(3, 5))
        model = classifier(vocabulary_size=7, cell_type="lstm").fit(x, [0, 1, 1])
    model.export(tmp_path / "model.onnx")
    features = {"inputs": x, "sequence_length": np.array([5, 1, 3])}
    session, expected = runtime.InferenceSession(tmp_path / "model.onnx"), model.predict(features)
    for name in expected.keys() - {"state"}:
        np.testing.assert_allclose(session.run([name], features)[0], expected[name], atol=1e-5)
