"""What PyTorch's modules did beside their layers, against PyTorch itself."""

import numpy as np
import pytest

from seqlm import SeqlmError, migrate

torch = pytest.importorskip("torch")
nn = torch.nn

from tests.migrate.random_torch import IDS, WORDS, Net, Residual, outcome  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::seqlm.core.errors.SeqlmWarning")


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def net_with(**middle):
    torch.manual_seed(0)
    parts = {"encoder": nn.Embedding(13, 4), "rnn": nn.LSTM(4, 4), **middle}
    parts["decoder"] = nn.Linear(4, 13)
    return Net(parts, parts).eval()


def score_of(saved, **options):
    torch.save(saved, "old.pt")
    model = migrate.convert_language_model(
        "old.pt", "new.h5", vocabulary=WORDS, force=True, **options
    )
    return model.score(" ".join(WORDS[n] for n in IDS[1:-1]))


def expected(logprobs):
    logprobs = logprobs(torch.tensor(IDS[:-1])) if callable(logprobs) else logprobs
    return pytest.approx(logprobs[range(len(IDS) - 1), IDS[1:]].sum().item(), abs=1e-4)


@pytest.mark.parametrize("seed", range(12))
def test_a_random_model_is_exact_or_refused(seed, tmp_path):
    assert outcome(seed, tmp_path)


def test_a_class_that_is_not_known_is_named_and_may_be_excluded():
    with pytest.raises(SeqlmError, match=r"block, a tests\..*Residual"):
        score_of(net_with(block=Residual(4)))
    net = net_with(block=nn.Tanhshrink())
    net.route.remove("block")
    assert score_of(net, exclude=["^block$"]) == expected(net)


def test_a_module_that_a_sequence_has_twice_runs_twice():
    net = net_with(twice=nn.Sequential(*[nn.Linear(4, 4), *[nn.Sigmoid()] * 2]))
    assert score_of(net) == expected(net)


def test_code_and_constants_of_a_module_are_not_passed_over():
    for name, value, message in ("act", torch.relu, "where act ran"), ("scale", 2.0, "scale=2.0"):
        setattr(net := net_with(), name, value)
        with pytest.raises(SeqlmError, match=message):
            score_of(net)
    (net := net_with()).rnn.register_forward_hook(print)
    with pytest.raises(SeqlmError, match="has a hook"):
        score_of(net)


def test_a_function_may_be_listed_among_the_layers():
    net = net_with(own=nn.Softsign())
    state = dict(net.state_dict())
    assert score_of(state, layers=["encoder", "rnn.l0", "softsign", "decoder"]) == expected(net)


def test_an_embedding_with_a_greatest_norm():
    (net := net_with()).encoder.max_norm = 0.5
    assert score_of(net) == expected(net)


def test_a_backward_model_and_an_unread_output_layer_are_refused():
    state = (net := net_with()).state_dict()
    with pytest.raises(SeqlmError, match="backwards"):
        score_of({"state_dict": state, "is_forward_lm": False})
    assert score_of({"state_dict": state, "backwards": False}) == expected(net)
    with pytest.raises(SeqlmError, match="does not read decoder.weight"):
        score_of(state | {"decoder.weight": state["decoder.weight"].to_sparse()})


def test_fastai_keeps_raw_weights_and_a_second_name_for_the_embedding():
    net, names = (
        net_with(),
        {"encoder": "0.encoder", "rnn": "0.rnns.0.module", "decoder": "1.decoder"},
    )
    state = {
        ".".join([names[k.split(".")[0]], k.split(".")[1]]): v for k, v in net.state_dict().items()
    }
    state["0.encoder_dp.emb.weight"] = state["0.encoder.weight"]
    state["0.rnns.0.weight_hh_l0_raw"] = state["0.rnns.0.module.weight_hh_l0"]
    state["0.rnns.0.module.weight_hh_l0"] = torch.zeros(16, 4)
    assert score_of(state) == expected(net)


class SplitLoss(nn.Module):
    """The attributes of AWD-LSTM's criterion."""

    def __init__(self):
        super().__init__()
        self.splits = [0, 3, 8, 10**8]
        self.tail_vectors, self.tail_bias = map(nn.Parameter, (torch.randn(2, 4), torch.randn(2)))


def test_the_split_softmax_of_awd_lstm():
    net, loss = net_with(), SplitLoss()
    hidden = net.rnn(net.encoder(torch.tensor(IDS[:-1])))[0]
    first, *groups = net.decoder(hidden).split([3, 5, 5], 1)
    head = torch.cat([first, hidden @ loss.tail_vectors.T + loss.tail_bias], 1).log_softmax(1)
    later = [group.log_softmax(1) + head[:, [-n]] for n, group in enumerate(groups, 1)]
    assert score_of([net, loss]) == expected(torch.cat([head[:, :3], *later], 1))


def test_conjugated_and_negated_views():
    values = torch.tensor([1 + 2j, 3 - 4j])
    torch.save({"conj": values.conj(), "neg": values.clone().conj().imag}, "views.pt")
    arrays = migrate.read_arrays("views.pt")
    np.testing.assert_array_equal(arrays["conj"], [1 - 2j, 3 + 4j])
    np.testing.assert_array_equal(arrays["neg"], [-2, 4])
