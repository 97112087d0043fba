"""Random language models of the real PyTorch: `python -m tests.migrate.random_torch COUNT`.

Each must convert to PyTorch's own scores, or be refused. One that is refused only for what its file
leaves open must convert once the options say it.
"""

import random
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.utils import prune

from seqlm import SeqlmError, migrate

WORDS = ["<eos>", "<unk>", *"abcdefghijk"]
IDS = [0, 4, 12, 2, 2, 9, 7, 11, 0]
FUNCTIONS = {
    "relu": nn.ReLU,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "elu": nn.ELU,
    "selu": nn.SELU,
    "gelu": nn.GELU,
    "gelu_tanh": lambda: nn.GELU("tanh"),
    "silu": nn.SiLU,
    "mish": nn.Mish,
    "softplus": nn.Softplus,
    "softsign": nn.Softsign,
    "relu6": nn.ReLU6,
    "hard_tanh": nn.Hardtanh,
    "hard_silu": nn.Hardswish,
    "hard_sigmoid_sixth": nn.Hardsigmoid,
    "leakyrelu": nn.LeakyReLU,
}


class Net(nn.Module):
    def __init__(self, parts, defined):
        super().__init__()
        self.route = list(parts)
        for name in defined:
            self.add_module(name, parts[name])

    def forward(self, x):
        for module in map(self.get_submodule, self.route):
            if isinstance(module, nn.AdaptiveLogSoftmaxWithLoss):
                return module.log_prob(x)
            x = module(x)[0] if isinstance(module, nn.RNNBase) else module(x)
        return x.log_softmax(-1)


class Residual(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.inner = nn.Linear(width, width)

    def forward(self, x):
        return x + self.inner(x)


class Recipe:
    """`activations` and `layers` are what the model's author could say of it."""

    def __init__(self, seed):
        self.random = pick = random.Random(seed)
        self.form = pick.choice(["module", "state", "checkpoint", "with optimizer", "arrays"])
        self.is_pickled = self.form in ("module", "with optimizer")
        self.prefix = {"checkpoint": "model/", "with optimizer": "arr_0/"}.get(self.form, "")
        self.parts, self.activations, self.layers, self.is_odd = {}, {}, [], False
        width = first = pick.choice([4, 6])
        self.add("encoder", nn.Embedding(len(WORDS), width))
        self.between("embedded", width)
        for number in range(pick.choice([1, 1, 2])):
            width = self.recurrent(f"rnn{number}", width, pick.choice([4, 6]))
            self.between(f"after{number}", width)
        self.output(width, first)
        defined = list(self.parts)
        if pick.random() < 0.3:  # what has no weights is often defined last
            defined.sort(key=lambda name: not list(self.parts[name].parameters()))
        self.net = Net(self.parts, defined).eval()

    def add(self, name, module, listed=True):
        self.parts[name] = module
        self.layers += [self.prefix + name] * listed

    def function(self, name):
        function = self.random.choice(list(FUNCTIONS))
        if not self.is_pickled:
            self.activations[self.prefix + name] = function.replace("leakyrelu", "leakyrelu:.01")
        return FUNCTIONS[function]()

    def norm(self, name, width):
        kinds = [nn.LayerNorm, nn.LayerNorm, nn.RMSNorm, nn.BatchNorm1d]
        if self.is_pickled:
            kinds += [lambda n: nn.LayerNorm(n, 0.3, False), lambda n: nn.PReLU()]
            kinds += [lambda n: nn.LeakyReLU(0.2), lambda n: nn.ELU(0.4)]
        module = self.random.choice(kinds)(width)
        if isinstance(module, nn.RMSNorm) and not self.is_pickled:
            self.activations[self.prefix + name] = "rmsnorm"
        return module

    def between(self, name, width):
        draw = self.random.random()
        if draw < 0.15 and self.form != "arrays":  # bare arrays keep no trace of it
            self.add(name, self.function(name))
        elif 0.15 <= draw < 0.3:
            self.add(name, self.norm(name, width))
        elif 0.3 <= draw < 0.45:
            self.add(f"drop_{name}", nn.Dropout(), listed=False)
        elif draw > 0.96 and self.is_pickled:
            self.is_odd = True
            self.add(name, self.random.choice([Residual(width), nn.Tanhshrink(), nn.Softplus(3)]))

    def recurrent(self, name, width, units):
        pick, depth = self.random, self.random.choice([1, 1, 2])
        kind = pick.choice(["LSTM", "LSTM", "GRU", "tanh", "relu"])
        options = {"bias": pick.random() < 0.8} | ({"nonlinearity": kind} if kind.islower() else {})
        module = getattr(nn, kind, nn.RNN) if kind.isupper() else nn.RNN
        self.add(name, module(width, units, depth, **options), listed=False)
        names = [f"{self.prefix}{name}.l{n}" for n in range(depth)]
        self.layers += names
        if kind.islower() and not self.is_pickled:
            self.activations |= dict.fromkeys(names, kind)
        return units

    def linear(self, width, size):
        module, draw = nn.Linear(width, size), self.random.random()
        if draw < 0.1 and not self.is_pickled:
            return nn.utils.parametrizations.weight_norm(module, dim=self.random.choice([0, 1]))
        if draw < 0.2:
            return nn.utils.weight_norm(module, dim=self.random.choice([0, None]))
        return prune.random_unstructured(module, "weight", 0.3) if draw < 0.25 else module

    def output(self, width, embedded):
        size, draw = len(WORDS), self.random.random()
        if draw < 0.15:
            bias = self.random.random() < 0.5
            self.add("decoder", nn.AdaptiveLogSoftmaxWithLoss(width, size, [3, 8], 2.0, bias))
        elif draw < 0.35 and width == embedded:
            self.add("decoder", nn.Linear(width, size))
            self.parts["decoder"].weight = self.parts["encoder"].weight
        elif draw < 0.6:
            self.add("decoder", self.linear(width, size))
        else:
            head = [self.linear(width, 5), self.function("head.0")]
            head += [nn.Dropout()] * (self.random.random() < 0.5)
            if self.random.random() < 0.4:
                head.append(self.norm(f"head.{len(head)}", 5))
            self.add("head", nn.Sequential(*head, self.linear(5, size)), listed=False)
            self.layers += [f"{self.prefix}head.{number}" for number in (0, len(head))]

    def save(self, path):
        """Gives PyTorch's log-probabilities."""
        with torch.no_grad():
            for name, tensor in self.net.state_dict().items():
                if tensor.is_floating_point() and not name.endswith("mask"):
                    tensor.uniform_(*(0.5, 2) if name.endswith("_var") else (-0.9, 0.9))
            logprobs = self.net(torch.tensor(IDS[:-1]))[range(len(IDS) - 1), IDS[1:]].numpy()
        state, optimizer = (
            self.net.state_dict(),
            torch.optim.SGD(self.net.parameters(), momentum=0.9),
        )
        for weights in self.net.parameters():
            optimizer.state[weights]["momentum_buffer"] = torch.randn_like(weights)
        if self.form == "arrays":
            with path.open("wb") as file:
                np.savez(file, **{name: tensor.numpy() for name, tensor in state.items()})
            return logprobs
        checkpoint = {"model": state, "adam": optimizer.state_dict(), "val_losses": [2.5, 2.25]}
        forms = {"module": self.net, "state": state, "with optimizer": [self.net, optimizer]}
        torch.save(forms.get(self.form, checkpoint), path)
        return logprobs


def outcome(seed, folder):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.manual_seed(seed)
        recipe, source = Recipe(seed), Path(folder, "source")
        expected = recipe.save(source)
        said = {"activations": recipe.activations, "layers": recipe.layers}
        for name, options in {"exact": {}, "exact with options": said}.items():
            try:
                model = migrate.convert_language_model(
                    source, Path(folder, "model.h5"), vocabulary=WORDS, force=True, **options
                )
            except SeqlmError as error:
                if recipe.is_odd and "does not compute what" in str(error):
                    return "refused"
                assert not options and ("--activation" in str(error) or "--layers" in str(error)), (
                    error
                )
            else:
                found = [
                    score for _, score in model.token_scores(" ".join(WORDS[n] for n in IDS[1:-1]))
                ]
                np.testing.assert_allclose(found, expected, atol=1e-4)
                return name
    raise AssertionError("no outcome")


if __name__ == "__main__":
    outcomes = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(int(sys.argv[1])):
            try:
                outcomes[outcome(seed, scratch)] += 1
            except AssertionError as failure:
                outcomes["WRONG"] += 1
                print(seed, " ".join(str(failure).split())[:300])
    print(dict(outcomes))
