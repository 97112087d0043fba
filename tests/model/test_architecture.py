import io
import warnings

import h5py
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqlm import Architecture, IncompatibleStateError, InputError, Network, SeqlmWarning
from seqlm.compat.theanolm.network import Architecture as TheanoLMArchitecture
from seqlm.model import fields
from seqlm.model.layers import LAYER_TYPES, options_of
from tests.models import ARCHITECTURES, LSTM, describe, make_vocabulary


def parse(text, format=None):
    return Architecture.from_description(io.BytesIO(text.encode()), format=format)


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


def test_another_architecture_is_told_apart_but_not_other_words():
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
    ("text", "message"),
    [
        (describe("gru activation=relu"), "line 3: .* is candidate_activation meant"),
        (describe("dropout dropout_rat=0.1"), "line 3: .* is dropout_rate meant"),
        (describe("lstm dropout=0.5"), "is drop_inputs or drop_states or drop_outputs meant"),
        (describe("fc dropout_rate=0.5"), "is a layer of type=dropout meant"),
        (describe("lstm Size=3"), "is size meant"),
        (describe("fc reverse_time=false"), "'reverse_time' has no effect on a fc"),
        (describe("glu kernel_size=3"), "'kernel_size' has no effect"),
        (describe("lstm per_gate=true drop_outputs=0.1"), "without drop_inputs or drop_states"),
        (describe("dropout dropout_rate=1"), "would drop everything"),
        (describe("blstm reverse_time=true"), "both halves"),
        (describe(output="softmax size=5"), "a unit for each class"),
        (describe(output="softmax tied_to=p frozen=true"), "only this layer's bias"),
        (LSTM.replace("name=w", "name=w size=3"), "line 1: 'size' has no effect on an input"),
        ("defaults dropout_rate=0.2\n" + LSTM, "line 1: no later layer takes"),
    ],
)
def test_a_misleading_field_is_refused_and_to_theanolm_a_warning(text, message):
    with pytest.raises(InputError, match=f"{message}.*--architecture-format"):
        parse(text)
    with pytest.warns(SeqlmWarning, match=message), h5py.File(io.BytesIO(), "w") as state:
        (lenient := parse(text, "theanolm")).get_state(state)
        assert Architecture.from_state(state).layers == lenient.layers


def test_the_constructor_refuses_an_unknown_field():
    plain = parse(LSTM)
    plain.layers[1]["dropout"] = 0.5
    with pytest.raises(InputError, match="layer h0: 'dropout' has no effect"):
        Architecture(plain.inputs, plain.layers)


@pytest.mark.parametrize("name", sorted(fields.SWITCHES - {"skip_start"}))
@pytest.mark.parametrize(
    ("texts", "meaning"), [("true True YES on 1", True), ("false False NO off 0", False)]
)
def test_a_switch_means_what_it_says_also_once_it_is_stored(name, texts, meaning):
    kinds = {"variational": "dropout", "reset_after": "gru", "center": "layernorm"}
    kind = kinds.get(name, "lstm drop_states=0.1")
    for text in texts.split():
        described = parse(describe(f"{kind} {name}={text}"))
        layers = parse(describe(kind)).layers
        layers[1][name] = text
        for architecture in (described, Architecture(described.inputs, layers)):
            with h5py.File(io.BytesIO(), "w") as state:
                architecture.get_state(state)
                assert options_of(Architecture.from_state(state).layers[1])[name] is meaning
                if name == "reverse_time":  # as TheanoLM reads it
                    assert bool(state["architecture/layers/1"].attrs.get(name)) is meaning
    with pytest.raises(InputError, match=f"{name} must be true or false"):
        parse(describe(f"{kind} {name}=maybe"))


def test_theanolm_s_class_reads_a_description_its_way():
    with pytest.warns(SeqlmWarning):
        described = TheanoLMArchitecture.from_description(
            describe("gru reverse_time=false x=1").splitlines()
        )
    assert options_of(described.layers[1])["reverse_time"]


def test_a_layer_can_turn_off_a_default_direction():
    layers = parse("defaults reverse_time=true\n" + describe("gru reverse_time=no", "gru")).layers
    assert [options_of(layer)["reverse_time"] for layer in layers[1:3]] == [False, True]


@pytest.mark.parametrize("text", ["false", "0", "maybe"])
def test_to_theanolm_and_in_a_stored_model_any_reverse_time_is_true(text):
    with pytest.warns(SeqlmWarning, match="reads backwards"):
        assert options_of(parse(describe(f"gru reverse_time={text}"), "theanolm").layers[1])[
            "reverse_time"
        ]
    with h5py.File(io.BytesIO(), "w") as state:
        Network(forwards := parse(LSTM), make_vocabulary()).get_state(state)
        state["architecture/layers/1"].attrs["reverse_time"] = text
        assert not Network.from_state(state).causal
        with pytest.raises(IncompatibleStateError, match="it has .*reverse_time=true"):
            forwards.check_state(state)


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
