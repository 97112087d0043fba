import io
import warnings

import h5py
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqlm import Architecture, IncompatibleStateError, InputError, Network, SeqlmWarning
from seqlm.model import fields
from seqlm.model.layers import LAYER_TYPES
from tests.models import ARCHITECTURES, LSTM, describe, make_vocabulary


def parse(text):
    return Architecture.from_description(io.BytesIO(text.encode()))


@pytest.mark.parametrize(("name", "size"), [("lstm300", 300), ("lstm1500", 1500)])
def test_the_packaged_architectures_load_by_name(name, size):
    layers = Architecture.load(name).layers
    assert [layer["size"] for layer in layers if layer["type"] == "lstm"] == [size]


def test_an_unknown_name_lists_the_packaged_ones():
    with pytest.raises(InputError, match="lstm30 is not a file, nor one of lstm1500, lstm300"):
        Architecture.load("lstm30")


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_an_architecture_survives_its_text_and_its_state(name):
    architecture = parse(ARCHITECTURES[name])
    with h5py.File(io.BytesIO(), "w") as state:
        architecture.get_state(state)
        assert Architecture.from_state(state).layers == architecture.layers
    assert parse(str(architecture)).layers == architecture.layers


def test_more_than_ten_inputs_keep_their_order():
    lines = [
        f"input type=word name=w{i}\nlayer type=projection name=p{i} input=w{i}" for i in range(12)
    ]
    names = " ".join(f"input=p{i}" for i in range(12))
    architecture = parse("\n".join([*lines, f"layer type=softmax name=out {names}"]))
    with h5py.File(io.BytesIO(), "w") as state:
        architecture.get_state(state)
        assert str(Architecture.from_state(state)) == str(architecture)


def test_defaults_reach_the_later_layers_that_take_them():
    text = "defaults init=uniform:0.1 drop_states=0.2 # a comment\n"
    layers = parse(text + describe("lstm init=glorot", "dropout")).layers
    assert [layer.get("init") for layer in layers] == ["uniform:0.1", "glorot", None, "uniform:0.1"]
    assert [layer.get("drop_states") for layer in layers] == [None, "0.2", None, None]


def test_another_architecture_is_told_apart_but_not_another_spelling():
    with h5py.File(io.BytesIO(), "w") as state:
        parse(describe("dropout")).get_state(state)
        parse(describe("dropout dropout_rate=.50")).check_state(state)
        with pytest.raises(IncompatibleStateError, match="type=dropout .* where .* type=lstm"):
            parse(LSTM).check_state(state)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no layers"),
        ("lyer type=lstm", "line 1: expected input, layer or defaults"),
        (describe("lstn"), "line 3: type must be one of"),
        (describe("lstm size = 3"), "line 3: expected field=value"),
        (describe("lstm size=0"), "size must be an integer from 1"),
        (describe("lstm size=2 size=3"), "size is given twice"),
        (describe("fc activation=swish"), "activation must be tanh or sigmoid"),
        (describe("lstm drop_states=1"), r"drop_states must be a number in \[0, 1\)"),
        (describe("lstm init=uniform"), "init must be uniform:LIMIT"),
        (describe("lstm input=pp"), "named 'pp'; is p meant"),
        (describe("lstm input=w"), "needs a projection layer"),
        (describe("projection"), "must read an input"),
        (describe("glu input=p"), "2 inputs, and may have 1"),
        (describe("softmax"), "h0 is an output layer"),
        (describe(output="fc"), "must be softmax or hsoftmax"),
        (describe("fc", output="softmax tied_to=h0"), "tied_to must name a projection"),
        (LSTM.replace("input=h0", "input=p"), "h0 does not lead to the output"),
        (LSTM.replace("name=h0", "name=p"), "the name p is used twice"),
        (describe(*["dropout"] * 1000), "1000 inputs and layers at most"),
    ],
)
def test_a_bad_description_is_explained(text, message):
    with pytest.raises(InputError, match=message):
        parse(text)


@pytest.mark.parametrize(
    ("layer", "message"),
    [("gru activation=relu", "candidate_activation"), ("dropout dropout_rat=0.1", "dropout_rate")],
)
def test_a_field_without_effect_gets_a_warning(layer, message):
    with pytest.warns(SeqlmWarning, match=f"line 3: .* no effect .* is {message} meant"):
        parse(describe(layer))


VALUES = ["1", "3", "0.5", "true", "p", "-1", "nan", "²", "orthogonal", "uniform:1", "1.2.0", "a/"]
NAMES = sorted({*fields.FIELDS, "input", "inputs", "name"} - {"vectors"})
some_fields = st.lists(st.tuples(st.sampled_from(NAMES), st.sampled_from(VALUES)), max_size=2)
some_layer = st.builds(
    lambda kind, pairs: " ".join([kind, *map("=".join, pairs)]),
    st.sampled_from(sorted(LAYER_TYPES)),
    some_fields,
)


@given(st.lists(some_layer, max_size=2).map(lambda layers: describe(*layers)) | st.text())
def test_any_description_gives_a_network_or_an_input_error(text):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SeqlmWarning)
        try:
            network = Network(parse(text), make_vocabulary())
        except InputError as error:
            assert str(error).startswith(("the text", "layer "))
        else:
            assert network.forward([[0]])[0].ndim == 3
