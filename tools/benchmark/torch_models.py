"""The models of `sequence_models` in PyTorch, with its built-in layers wherever it has them."""

from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils import rnn

from tools.benchmark.racing import Work
from tools.benchmark.sequence_models import CLIP, RATE, UNITS

_PARTS = ("layer_input/W", "step_input/W", "layer_input/b", "step_input/b")

Weights = Mapping[str, Tensor]


def _in_torch_layout(name: str, array: np.ndarray) -> np.ndarray:
    """A cell's gates are i, f, g, o or r, 1 - z, n, and its matrices are transposed."""
    if not name.endswith(_PARTS):
        return array
    gates = np.split(array, array.shape[-1] // UNITS, axis=-1)
    ordered = [gates[0], -gates[1], gates[2]] if len(gates) == 3 else [*gates[:2], *gates[:1:-1]]
    return np.concatenate(ordered, axis=-1).T.copy()


def _cell(w: Weights, path: str) -> list[Tensor | None]:
    return [w.get(f"{path}/{part}") for part in _PARTS]


def _dense(w: Weights, path: str, x: Tensor) -> Tensor:
    return functional.linear(x, w[f"{path}/input/W"].T, w[f"{path}/input/b"])


def _encoded(w: Weights, is_lstm: bool, words: Tensor, mask: Tensor) -> Tensor:
    """What `nn.LSTM` and `nn.GRU` call for a packed batch."""
    packed = rnn.pack_padded_sequence(functional.embedding(words, w["words/W"]), mask.sum(0))
    zeros, weights = (
        torch.zeros(2, words.shape[1], UNITS),
        _cell(w, "forward") + _cell(w, "backward"),
    )
    layer, state = (torch.lstm, (zeros, zeros)) if is_lstm else (torch.gru, zeros)
    outputs = layer(packed.data, packed.batch_sizes, state, weights, True, 1, 0.0, True, True)[0]
    return rnn.pad_packed_sequence(rnn.PackedSequence(outputs, packed.batch_sizes))[0]


def tagger(w: Weights, words: Tensor, tags: Tensor, mask: Tensor) -> Tensor:
    scores, moves = _dense(w, "scores", _encoded(w, True, words, mask)), w["crf/transitions"]
    last = tags.gather(0, mask.sum(0)[None] - 1)[0]
    own = (scores.gather(2, tags[:, :, None])[:, :, 0] * mask).sum(0)
    own = own + (moves[tags[:-1], tags[1:]] * mask[1:]).sum(0)
    own = own + w["crf/start"][tags[0]] + w["crf/end"][last]
    first, *later = scores.unbind()
    totals = first + w["crf/start"]
    for score, real in zip(later, mask[1:, :, None], strict=True):
        totals = torch.where(real, (totals[:, :, None] + moves).logsumexp(1) + score, totals)
    return ((totals + w["crf/end"]).logsumexp(1) - own).mean()


def translator(w: Weights, words: Tensor, targets: Tensor, mask: Tensor) -> Tensor:
    encoded = _encoded(w, False, words, mask)
    hidden = _dense(w, "bridge", encoded.sum(0) / mask.sum(0)[:, None]).tanh()
    source, padding = encoded.transpose(0, 1).contiguous(), ~mask.T
    keys = source @ w["decoder/attention/key/W"] + w["decoder/attention/key/b"]
    vectors, outputs = functional.embedding(targets[:-1], w["targets/W"]), []
    first = [*_cell(w, "decoder/first")[:3], torch.zeros(3 * UNITS)]
    for vector in vectors.unbind():  # what follows a sentence's end has no weight in the cost
        hidden = torch.gru_cell(vector, hidden, *first)
        asked = (hidden @ w["decoder/attention/query/W"])[:, None]
        scores = (keys + asked).tanh() @ w["decoder/attention/score/W"][:, 0]
        context = (scores.masked_fill(padding, -torch.inf).softmax(1)[:, None] @ source)[:, 0]
        hidden = torch.gru_cell(context, hidden, *_cell(w, "decoder/second"))
        outputs.append(torch.cat([hidden, context, vector], 1))
    readout = _dense(w, "readout", torch.stack(outputs)[mask[1:]]).tanh()
    return functional.cross_entropy(_dense(w, "output", readout), targets[1:][mask[1:]])


def training_step(
    model: Callable[..., Tensor], arrays: Mapping[str, np.ndarray], *batch: np.ndarray
) -> Work:
    weights = {
        name: torch.tensor(_in_torch_layout(name, array), requires_grad=True)
        for name, array in arrays.items()
    }
    optimizer, inputs = (
        torch.optim.SGD(weights.values(), RATE, fused=True),
        [*map(torch.tensor, batch)],
    )

    def step() -> float:
        optimizer.zero_grad()
        cost = model(weights, *inputs)
        cost.backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), CLIP, foreach=True)
        optimizer.step()
        return cost.item()

    return step
