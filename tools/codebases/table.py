"""The code bases, by the name of their checkout's folder, and what is run in each."""

from collections.abc import Sequence
from dataclasses import dataclass

from tools.codebases import callers
from tools.codebases.checks import Script, Tests


@dataclass(frozen=True)
class CodeBase:
    python: int
    """The Python in which the real Theano runs it."""
    checks: Sequence[Script | Tests]
    flags: str = ""
    """Its `THEANO_FLAGS`."""
    options: str = ""
    """Those of `python -m seqlm.compat`."""
    folder: str = ""
    """Its checkout, where that has another name."""
    needs: Sequence[str] = ()
    """Other checkouts that it imports."""


_FLOAT32 = "floatX=float32"

_DL4MT_BEAM_SEARCH = (
    "translate.py -p 1 -k 2 -n model.npz ../samples/source.pkl ../samples/target.pkl "
    "../samples/source translated"
)
_DICTIONARIES = Script(
    "dictionaries", "data/build_dictionary.py samples/source samples/target", feeds=True, calls=0
)


def _call(module: str, call: str, within: str = ".") -> Script:
    name = f"{module}.{call.partition('(')[0]}"
    return Script(name, code=f"import {module}\n{module}.{call}\n", within=within)


def _tutorial(module: str, function: str, arguments: str) -> Script:
    return _call(module, f"{function}(dataset='../samples/mnist.pkl.gz', {arguments})", "code")


RUN_WHOLE = {
    "theanolm": CodeBase(3, [Tests("tests")], options="--replace"),
    "theanolm-source": CodeBase(3, [Tests("tests")], folder="theanolm"),
    "Lasagne": CodeBase(3, [Tests("lasagne/tests")]),
    "blocks": CodeBase(3, [Tests("-s tests/bricks -t .", nose2=True)], needs=["fuel"]),
    "keras-1.2.2": CodeBase(
        3,
        [
            Script("train, save and load", code=callers.KERAS_ROUND_TRIP),
            Tests(
                "-p without_tensorflow tests/keras/backend tests/keras/layers/test_recurrent.py "
                "tests/test_model_saving.py"
            ),
        ],
    ),
    "keras-2.2.4": CodeBase(
        3,
        [
            Script("train, save and load", code=callers.KERAS_ROUND_TRIP),
            Tests(
                "-p without_tensorflow tests/keras/backend tests/keras/layers/recurrent_test.py "
                "tests/test_model_saving.py"
            ),
        ],
    ),
    "dl4mt-tutorial": CodeBase(
        2,
        [
            _DICTIONARIES,
            Script("session0", code=callers.DL4MT_LANGUAGE_MODEL, within="session0"),
            Script("session1", code=callers.DL4MT_TRANSLATION, within="session1"),
            Script("session1 translates", _DL4MT_BEAM_SEARCH, within="session1", calls=0),
            Script("session2", code=callers.DL4MT_TRANSLATION, within="session2"),
            Script("session2 translates", _DL4MT_BEAM_SEARCH, within="session2", calls=0),
        ],
        _FLOAT32,
    ),
    "DeepLearningTutorials": CodeBase(
        2,
        [
            _tutorial("logistic_sgd", "sgd_optimization_mnist", "n_epochs=3"),
            _tutorial("mlp", "test_mlp", "n_epochs=2, n_hidden=20"),
            _tutorial(
                "convolutional_mlp", "evaluate_lenet5", "n_epochs=1, nkerns=[2, 2], batch_size=300"
            ),
            _tutorial("dA", "test_dA", "training_epochs=1"),
            _tutorial("cA", "test_cA", "training_epochs=1"),
            _tutorial("SdA", "test_SdA", "pretraining_epochs=1, training_epochs=1, batch_size=300"),
            _tutorial("DBN", "test_DBN", "pretraining_epochs=1, training_epochs=1, batch_size=300"),
            _tutorial(
                "rbm", "test_rbm", "training_epochs=1, batch_size=300, n_samples=1, n_hidden=20"
            ),
            Script("lstm", code=callers.SENTIMENT, within="code"),
        ],
        _FLOAT32,
    ),
    "CNN_sentence": CodeBase(
        2,
        [
            Script("process_data", "process_data.py samples/word2vec.bin", feeds=True, calls=0),
            Script("train", code=callers.SENTENCE_CLASSES),
        ],
        _FLOAT32,
    ),
    "theano-rnn": CodeBase(
        2,
        [
            _call("rnn", "test_softmax(n_epochs=1)"),
            _call("rnn_minibatch", "test_binary(n_epochs=2, optimizer='bfgs')"),
        ],
    ),
    "tree_rnn": CodeBase(2, [Tests("test_tree_rnn.py test_tree_gru.py test_tree_lstm.py")]),
    "tagger": CodeBase(
        2,
        [
            Script(
                "train",
                "train.py --train samples/names --dev samples/names --test samples/names "
                "--word_dim 6 --word_lstm_dim 6 --char_dim 3 --char_lstm_dim 3",
            )
        ],
    ),
    "rcnn": CodeBase(
        2,
        [
            Script(
                "language model",
                "language_model/lstm_bptt.py --train samples/source --dev samples/source "
                "--hidden_dim 8 --batch_size 4 --unroll_size 9 --max_epoch 2",
            )
        ],
        _FLOAT32,
        folder="rcnn/code",
    ),
    "nematus": CodeBase(
        2,
        [
            _DICTIONARIES,
            Script(
                "train",
                "nematus/nmt.py --model model.npz --datasets samples/source samples/target "
                "--dictionaries samples/source.json samples/target.json --dim_word 8 --dim 8 "
                "--batch_size 10 --dispFreq 2 --sampleFreq 5 --finish_after 8 --use_dropout",
                feeds=True,
            ),
            Script(
                "translate",
                "nematus/translate.py -m model.npz -i samples/source -k 2 -p 1",
                calls=0,
            ),
            Script("score", "nematus/score.py -m model.npz -s samples/source -t samples/target"),
        ],
        _FLOAT32,
    ),
    "hed-dlg-truncated": CodeBase(2, [Script("train", code=callers.DIALOGUES)], _FLOAT32),
    "skip-thoughts": CodeBase(
        2, [Script("train", code=callers.SENTENCE_VECTORS, within="training")], _FLOAT32
    ),
    "pylearn2": CodeBase(
        2,
        [
            Tests(
                "pylearn2/models/tests/test_mlp.py pylearn2/models/tests/test_autoencoder.py "
                "pylearn2/models/tests/test_rbm.py pylearn2/config/tests "
                "pylearn2/tests/test_train.py pylearn2/sandbox/rnn/models/tests"
            )
        ],
        _FLOAT32,
    ),
    "blocks-examples": CodeBase(
        3,
        [Tests("tests/test_sqrt.py tests/test_markov_chain.py tests/test_parity_problem.py")],
        _FLOAT32,
        needs=["blocks", "fuel"],
    ),
    "downhill": CodeBase(3, [Tests("test -o python_files=*_test.py")], _FLOAT32),
    "theanets": CodeBase(
        3, [Tests("test/activations_test.py test/graph_test.py test/layers_test.py")]
    ),
}

# These train for long or for ever, so only their first calls are compared.
_ONLY_COMPARED = {
    "Recipes": CodeBase(
        2,
        [Script("text generation", code=callers.TEXT_GENERATION, within="examples", calls=205)],
        _FLOAT32,
        needs=["Lasagne"],
    ),
    "rnn-tutorial-rnnlm": CodeBase(2, [Script("shipped weights", code=callers.SHIPPED_WEIGHTS)]),
    "rnn-tutorial-gru-lstm": CodeBase(2, [Script("train", code=callers.COMMENTS)]),
    "Theano-Tutorials": CodeBase(2, [Script("logistic regression", code=callers.DIGITS_NET)]),
    "is13": CodeBase(2, [Script("elman", code=callers.SLOT_FILLING)], _FLOAT32),
    "planetoid": CodeBase(2, [Script("inductive", "test_ind.py")], needs=["Lasagne"]),
    "theano-bpr": CodeBase(2, [Script("example", code=callers.RANKING)], _FLOAT32),
    "Passage": CodeBase(3, [Script("classify", code=callers.PASSAGE)], _FLOAT32),
    "theano_lstm": CodeBase(3, [Script("train", code=callers.STACKED_CELLS)], _FLOAT32),
    "Variational-Autoencoder": CodeBase(3, [Script("train", code=callers.AUTOENCODER)]),
    "rnn_ctc": CodeBase(3, [Script("train", "train_online.py")]),
    "theano-hf": CodeBase(2, [Script("Hessian-free", code=callers.HESSIAN_FREE)]),
}

CODE_BASES = RUN_WHOLE | _ONLY_COMPARED
