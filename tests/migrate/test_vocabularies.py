"""The tokenizers of converted models, and vocabularies that a text has to choose."""

import itertools
import json
import pickle
import string
from pathlib import Path

import numpy as np
import pytest

import seqlm
from seqlm import SeqlmError, migrate
from seqlm.core.python2 import set_order
from seqlm.text.tokenizers import SentencePiece
from tests.migrate.files import saved_hdf5
from tests.reference import log_softmax, sigmoid

pytestmark = pytest.mark.filterwarnings("ignore::seqlm.core.errors.SeqlmWarning")

INDEX = {"the": 1, "cat": 2, "sat": 3, "mat": 4}
CORPUS = "zebra quick\n" * 30 + "quick quick\n" * 20


class Tokenizer:
    """Pickles as Keras's does."""


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def bigram_model(logits, **options):
    """Its LSTM passes the last token on."""
    size = len(logits)
    weights = np.vstack([np.zeros((2 * size, size)), 20 * np.eye(size), np.zeros((size, size))])
    arrays = {"rnn.weight_ih_l0": weights, "rnn.weight_hh_l0": 0 * weights}
    arrays |= {"rnn.bias_ih_l0": np.repeat([30.0, -30, 0, 30], size), "out.bias": np.zeros(size)}
    np.savez("old.npz", **arrays, **{"out.weight": logits.T / np.tanh(1)})
    options["layers"] = ["rnn.l0", "out"]
    return migrate.convert_language_model("old.npz", "new.h5", force=True, **options)


def random_model(size, **options):
    return bigram_model(np.random.default_rng(0).normal(size=(size, size)), **options)


def tokens_of(model, text):
    return [token for token, _ in model.token_scores(text)][:-1]


@pytest.mark.parametrize("form", ["json", "twice", "pickle"])
def test_a_keras_tokenizer_cleans_the_text_and_drops_what_it_lacks(form):
    config = {"lower": True, "filters": ".,<>", "num_words": 4, "split": " ", "oov_token": None}
    text = json.dumps({"config": config | {"word_index": json.dumps(INDEX)}})
    (pickled := Tokenizer()).__dict__.update(config, word_index=INDEX, word_counts={"the": 2})
    forms = {"json": text.encode(), "twice": json.dumps(text).encode()}
    Path("tokenizer").write_bytes(forms.get(form, pickle.dumps(pickled)))
    model = random_model(5, vocabulary="tokenizer", padding="none")
    assert tokens_of(model, "<s> The,cat SAT on the Mat.") == ["the", "cat", "sat", "the"]
    assert model.advance(model.start(), "CAT")[1] == model.advance(model.start(), "cat")[1]
    assert model.sample(prompt="The. Cat", max_length=1)[0].startswith("the cat")
    with seqlm.open_state("new.h5") as state:
        assert state.attrs["seqlm_format_version"] == 3


@pytest.mark.slow
def test_training_goes_on_with_the_tokenizer():
    Path("tokenizer.json").write_text(json.dumps({"config": {"word_index": INDEX}}))
    model = random_model(5, vocabulary="tokenizer.json", padding="none")
    Path("more.txt").write_text("The cat, sat.\n" * 4)
    trained = seqlm.train("new.h5", training_set="more.txt", max_epochs=1)
    assert trained.vocabulary.tokenizer == model.vocabulary.tokenizer
    assert tokens_of(trained, "The cat, sat.") == ["the", "cat", "sat"]


def test_a_keras_tokenizer_names_its_unknown_token_and_may_take_characters():
    index = {"??": 1, "a": 2, " ": 3}
    config = {"lower": True, "char_level": True, "oov_token": "??", "word_index": index}
    Path("tokenizer.json").write_text(json.dumps({"config": config}))
    model = random_model(4, vocabulary="tokenizer.json", padding="none")
    assert (model.vocabulary.unk_id, tokens_of(model, "A z")) == (1, ["a", " ", "z"])


def test_tokens_of_several_characters():
    model = random_model(5, vocabulary=["\n", "C", "Cl", "l", "<pad>"], characters=True)
    assert tokens_of(model, "CClll") == ["C", "Cl", "l", "l"]


def test_letters_and_a_line_end_are_characters():
    assert tokens_of(random_model(3, vocabulary=list("ab\n")), "abba") == list("abba")


def test_a_sentencepiece_model_is_a_vocabulary():
    library = pytest.importorskip("sentencepiece")
    Path("pieces").write_bytes(SentencePiece.train({"zebra": 9, "brazen": 5}, 14).proto)
    processor = library.SentencePieceProcessor(model_file="pieces")
    logits = np.random.default_rng(0).normal(size=(len(processor),) * 2)
    ids = processor.encode("zen bra", add_bos=True, add_eos=True)
    expected = (logits - np.logaddexp.reduce(logits, axis=1)[:, None])[ids[:-1], ids[1:]].sum()
    assert bigram_model(logits, vocabulary="pieces").score("zen bra") == pytest.approx(expected)


@pytest.mark.parametrize(
    "tokens",
    [
        sorted(set(CORPUS)),
        ["", *dict.fromkeys(CORPUS)],
        list(string.printable),
        [byte.decode() for byte in set_order(c.encode() for c in CORPUS)],
        ["quick", "<eos>", "zebra"],
    ],
)
def test_the_corpus_chooses_its_vocabulary(tokens):
    is_words = "<eos>" in tokens
    ids = [*map(tokens.index, CORPUS.replace("\n", " <eos> ").split() if is_words else CORPUS)]
    logits = np.zeros((len(tokens),) * 2)
    logits[ids[:-1], ids[1:]] = 8
    Path("corpus.txt").write_text(CORPUS)
    found = bigram_model(logits, corpus="corpus.txt").score("zebra quick")
    assert found == bigram_model(logits, vocabulary=tokens).score("zebra quick")
    with pytest.raises(SeqlmError, match="clearly beat guessing"):
        bigram_model(0 * logits, corpus="corpus.txt")


def test_a_check_leaves_out_added_marks_and_a_poor_fit_needs_a_flag():
    Path("text.txt").write_text("a b\n" * 9)
    logits = np.array([[0.0, 5], [0, 0]])
    assert bigram_model(logits, vocabulary="a b".split(), check="text.txt")
    with pytest.raises(SeqlmError, match="no better than guessing"):
        bigram_model(-logits, vocabulary="a b".split(), check="text.txt")
    assert bigram_model(-logits, vocabulary="a b".split(), check="text.txt", accept_poor_fit=True)


def test_a_text_settles_a_doubt_only_if_it_is_clear(command):
    random, cell = np.random.default_rng(0), "rnn/basic_lstm_cell/"
    shapes = {cell + "kernel": (12, 32), cell + "bias": 32, "softmax_w": (8, 4), "softmax_b": 4}
    arrays = {name: 2 * random.normal(size=shape) for name, shape in shapes.items()}
    np.savez("old.npz", **arrays | {"softmax_b": np.array([0.0, 0, 0, -9])})
    Path("words.txt").write_text("a\nb\nc\n</s>\n")
    convert = "convert old.npz new.h5 --force --language-model --vocabulary words.txt".split()
    assert "--forget-bias 1.0 or --forget-bias 0.0" in command(*convert).err
    assert "Not checked: the" in command(*convert, "--forget-bias=0").err.splitlines()[-1]
    Path("said.txt").write_text("\n".join(seqlm.load("new.h5").sample(40, seed=1)))
    assert "chose --forget-bias 0.0" in command(*convert, "--check=said.txt").err
    Path("short.txt").write_text("a\n")
    assert "does not tell" in command(*convert, "--check=short.txt").err


def test_a_list_by_frequency_is_not_taken_for_beating_guessing():
    """This model knows only that low ids are common, as they are in the list of any text."""
    words = [word for n, word in enumerate("abcdefgh") for _ in range(2 ** (8 - n))]
    Path("other.txt").write_text(" ".join(np.random.default_rng(0).permutation(words)))
    with pytest.raises(SeqlmError, match="guessing by each token's frequency"):
        bigram_model(np.tile(-np.arange(6) * np.log(2), (6, 1)), corpus="other.txt")


def test_lines_that_ended_in_cr_lf():
    tokens = sorted({*CORPUS, "\r"})
    ids = [*map(tokens.index, "\n" + CORPUS.replace("\n", "\r\n"))]
    logits = np.zeros((len(tokens),) * 2)
    logits[ids[:-1], ids[1:]] = 8
    expected = pytest.approx(log_softmax(logits)[ids[:12], ids[1:13]].sum())
    Path("corpus.txt").write_text(CORPUS)
    assert bigram_model(logits, corpus="corpus.txt").score("zebra quick") == expected
    model = bigram_model(logits, vocabulary=tokens, eos=r"\r", bos=r"\n")
    assert model.score("zebra quick") == expected
    with pytest.warns(seqlm.SeqlmWarning, match="ended in CR LF"):
        bigram_model(logits, vocabulary=tokens)


@pytest.mark.parametrize("first", ["<pad>", "<unk>"])
def test_padding_that_only_the_code_knew_is_no_guess(first):
    with pytest.raises(SeqlmError, match="--window N --padding 0"):
        random_model(3, vocabulary=[first, "a", "b"])
    with pytest.raises(SeqlmError, match="--padding 0 or --padding none"):
        random_model(3, vocabulary=[first, "a", "b"], window=2)


def test_a_corpus_does_not_settle_a_window():
    Path("corpus.txt").write_text("a b c a b c a b\n" * 20)
    logits = np.array([[0.0, 0, 0, 0], [0, 0, 9, 0], [0, 0, 0, 9], [0, 9, 0, 0]])
    with pytest.raises(SeqlmError, match="--window N --padding 0"):
        bigram_model(logits, corpus="corpus.txt")


@pytest.mark.parametrize("gates", [1, 3, 4])
def test_without_marks_the_first_token_meets_a_zero_state(gates):
    """A step from zeros needs no recurrent weights, so the expected value is short."""
    random = np.random.default_rng(0)
    shapes = {"encoder.weight": (3, 2), "decoder.weight": (3, 2), "decoder.bias": 3}
    for layer, side in itertools.product("01", ["ih", "hh"]):
        shapes[f"rnn.weight_{side}_l{layer}"] = (2 * gates, 2)
        shapes[f"rnn.bias_{side}_l{layer}"] = 2 * gates
    arrays = {name: random.normal(size=shape) for name, shape in shapes.items()}
    np.savez("old.npz", **arrays)
    h = arrays["encoder.weight"][1]
    for layer in "01":
        fed = np.split(
            arrays[f"rnn.weight_ih_l{layer}"] @ h + arrays[f"rnn.bias_ih_l{layer}"], gates
        )
        own = np.split(arrays[f"rnn.bias_hh_l{layer}"], gates)
        total = np.add(fed, own)
        if gates == 3:
            h = sigmoid(-total[1]) * np.tanh(fed[2] + sigmoid(total[0]) * own[2])
        elif gates == 4:
            h = sigmoid(total[3]) * np.tanh(sigmoid(total[0]) * np.tanh(total[2]))
        else:
            h = np.tanh(total[0])
    activations = {"rnn.l0": "tanh", "rnn.l1": "tanh"} if gates == 1 else {}
    model = migrate.convert_language_model(
        "old.npz", "new.h5", vocabulary=list("abc"), activations=activations
    )
    expected = log_softmax(arrays["decoder.weight"] @ h + arrays["decoder.bias"])[2]
    assert model.token_scores("b c")[1][1] == pytest.approx(expected)


@pytest.mark.parametrize("trained", ["softmax_b", "Variable"])
def test_an_unnamed_scalar_is_a_learning_rate_unless_it_was_trained(trained, command):
    cell = "rnn/basic_lstm_cell/"
    shapes = {cell + "kernel": (5, 8), cell + "bias": 8, "softmax_w": (2, 3), "softmax_b": 3}
    arrays = {name: np.ones(shape) for name, shape in shapes.items()} | {"Variable": 0.002}
    np.savez("old.npz", **arrays, **{f"{trained}/Adam": arrays[trained]})
    Path("words.txt").write_text("a\nb\n</s>\n")
    options = "--language-model --vocabulary words.txt --forget-bias 1".split()
    result = command("convert", "old.npz", "new.h5", *options)
    assert "Variable" in result.err
    assert bool(result.status) == (trained == "Variable")


def test_a_window_may_be_given():
    model = random_model(3, vocabulary=["<pad>", "a", "b"], window=2, padding=0)
    assert "padding=0 window=2" in str(model.network.architecture)


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_a_masked_start_leaves_the_state_at_zero(kind):
    width, random = {"LSTM": 12, "GRU": 9}[kind], np.random.default_rng(0)
    shapes = {
        "e/0": (3, 2),
        "r/0": (2, width),
        "r/1": (3, width),
        "r/2": width,
        "d/0": (3, 3),
        "d/1": 3,
    }
    arrays = {path: random.normal(size=shape) for path, shape in shapes.items()}
    cell = {"units": 3, "activation": "tanh", "recurrent_activation": "sigmoid"}
    layers = {
        "Embedding": {"name": "e", "input_dim": 3, "output_dim": 2, "mask_zero": True},
        kind: {"name": "r", "return_sequences": True, **cell},
        "Dense": {"name": "d", "units": 3, "activation": "softmax"},
    }
    layers["Embedding"]["batch_input_shape"] = [None, None]
    config = {"layers": [{"class_name": k, "config": v} for k, v in layers.items()]}
    root = {"model_config": json.dumps({"class_name": "Sequential", "config": config})}
    root |= {
        "keras_version": "2.12.0",
        "backend": "tensorflow",
        "layer_names": np.bytes_(list("erd")),
    }
    names = {n: {"weight_names": np.bytes_([p[2:] for p in arrays if p[0] == n])} for n in "erd"}
    source = saved_hdf5(Path("old.h5"), arrays, {"/": root, **names})
    model = migrate.convert_language_model(source, "new.h5", vocabulary=["<pad>", "a", "b"])
    total = np.split(arrays["e/0"][1] @ arrays["r/0"] + arrays["r/2"], width // 3)
    first, last = sigmoid(total[0]), sigmoid(total[-1])
    h = (
        last * np.tanh(first * np.tanh(total[2]))
        if kind == "LSTM"
        else (1 - first) * np.tanh(total[2])
    )
    expected = log_softmax(arrays["d/1"])[1], log_softmax(h @ arrays["d/0"] + arrays["d/1"])[2]
    assert [score for _, score in model.token_scores("a b")[:2]] == pytest.approx(expected)
    with pytest.raises(SeqlmError, match="passes over id 0"):
        migrate.convert_language_model(source, "other.h5", vocabulary=["<eos>", "a", "b"])
