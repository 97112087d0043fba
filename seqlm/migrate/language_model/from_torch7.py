"""The networks of torch-rnn, a `Sequential`, and of char-rnn, a graph of one step."""

from functools import cache
from typing import Any

import numpy as np

from seqlm.core.errors import InputError
from seqlm.migrate.cells.layer import Layer, join
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.migrate.language_model.draft import Draft, Part

_CELLS = {"LSTM": ("lstm", "ifog"), "VanillaRNN": ("rnn", "h")}
_NO_EFFECT = ("Identity", "Dropout", "View", "Reshape", "Contiguous")

Term = tuple[Any, ...]
"""A module's class and what it reads. A `Linear` has its path first, and a constant its value."""


def follow_torch7(source: Checkpoint, draft: Draft) -> None:
    kinds = {"nn.LanguageModel": _sequence, "nn.gModule": _Graph}
    found = [path for path, module in source.modules.items() if module.kind in kinds]
    if len(found) != 1:
        raise InputError(f"expected one model of torch-rnn or char-rnn, and found {len(found)}")
    try:
        kinds[source.modules[found[0]].kind](found[0], source, draft)
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"the modules of {found[0]} do not fit together ({error!r:.80})") from None
    # The rest of a known module's tensors are its last results and gradients.
    criteria = [
        path for path, module in source.modules.items() if module.kind.endswith("Criterion")
    ]
    known = tuple(f"{path}/".lstrip("/") for path in (*found, *criteria))
    draft.used.update(path for path in source.arrays if path.startswith(known))


def _class_of(path: str, source: Checkpoint) -> str:
    module = source.modules[path]
    if module.kind == "nn.Dropout" and not (module.settings.get("v2") or module.is_excluded):
        raise InputError(f"{path} is an early Dropout, which scales its input")
    return "Identity" if module.is_excluded else module.kind.rpartition(".")[2]


def _sequence(model: str, source: Checkpoint, draft: Draft) -> None:
    prefix, value = f"{model}/net/modules/".lstrip("/"), list[Part]()
    for path in (p for p in source.modules if p.removeprefix(prefix).isdecimal()):
        kind, settings = _class_of(path, source), source.modules[path].settings
        own = {p.removeprefix(f"{path}/"): array for p, array in source.arrays.items()}
        name = f"{kind.lower()}_{path.removeprefix(prefix)}"
        if kind == "LookupTable" and not value and "maxNorm" not in settings:
            value = [draft.embedding(name, own["weight"])]
        elif kind in _CELLS and value:
            layer = Layer(name, _CELLS[kind][0], [], settings={"activation": "tanh"})
            w, u = np.split(own["weight"], [value[0].size])
            layer.fill(_CELLS[kind][1], w, u, own["bias"])
            value = [draft.recurrent(layer, value)]
        elif kind == "BatchNormalization" and "running_var" in own:
            scale = own.get("weight", 1) / np.sqrt(own["running_var"] + settings["eps"])
            shift = own.get("bias", 0) - own["running_mean"] * scale
            value = [draft.scaled(name, value, scale, shift)]
        elif kind == "Linear":
            value = [draft.dense(name, value, own["weight"].T, own.get("bias"), "linear")]
        elif kind not in _NO_EFFECT:
            raise InputError(f"seqlm does not compute what {path}, a {kind}, did")
    if value[0].fields != {"activation": "linear"}:
        raise InputError(f"{model} does not end in a Linear")
    draft.activate(value[0], "softmax")


class _Graph:
    """It reads the token and the states, and gives the new states and the prediction."""

    def __init__(self, graph: str, source: Checkpoint, draft: Draft) -> None:
        self.name, self.source, self.draft = graph, source, draft
        self.term = cache(self._term)
        nodes = [p for p in source.modules if p.removeprefix(f"{graph}/").isdecimal()]
        *self.states, prediction = map(self.term, source.modules[nodes[-1]].inputs)
        match prediction:
            case ("LogSoftMax", ("Linear", path, hidden)):
                draft.dense("decoder", [self._layer(hidden)], *self._linear(path), "softmax")
            case _:
                raise self._other(prediction)

    def _term(self, path: str) -> Term:
        module, kind = self.source.modules[path], _class_of(path, self.source)
        inputs, settings = [*map(self.term, module.inputs)], module.settings
        match kind, inputs:
            case "Node", []:
                return ("inputs",)
            case "Node", [("inputs",)] if settings["select"]:
                return "input", settings["select"]
            case "Node", [("SplitTable", whole)] if settings["select"]:
                return "block", settings["select"] - 1, whole
            case _, [only] if kind in _NO_EFFECT or (kind == "Node" and not settings["select"]):
                return only
            case "Narrow", [whole] if (settings["index"] - 1) % settings["length"] == 0:
                return "block", (settings["index"] - 1) // settings["length"], whole
            case "Linear" | "LookupTable" | "OneHot", _:
                return kind, path, *inputs
            case "AddConstant" | "MulConstant", _:
                return kind, settings["constant_scalar"], *inputs
        return kind, *inputs

    def _layer(self, term: Term) -> Part:
        match term:
            case ("OneHot", path, ("input", 1)):
                return self.draft.one_hot(self.source.modules[path].settings["outputSize"])
            case ("LookupTable", path, ("input", 1)):
                return self.draft.embedding("embedding", self.source.arrays[f"{path}/weight"])
            case ("Tanh", total):
                return self._cell("rnn", "h", [total], [self._before(term)])
            case (
                "CMulTable",
                ("Sigmoid", o),
                (
                    "Tanh",
                    (
                        "CAddTable",
                        ("CMulTable", ("Sigmoid", f), old),
                        ("CMulTable", ("Sigmoid", i), ("Tanh", g)),
                    ) as memory,
                ),
            ) if old == self._before(memory):
                return self._cell("lstm", "ifog", [i, f, o, g], [self._before(term)] * 4)
            case (
                "CAddTable",
                ("CMulTable", ("Sigmoid", z) as update, ("Tanh", (_, _, (_, _, gated)) as n)),
                ("CMulTable", ("AddConstant", 1, ("MulConstant", -1, again)), old),
            ) if again is update and old == self._before(term):
                match gated:
                    case ("CMulTable", ("Sigmoid", r), reset) if reset == old:
                        return self._cell("gru", "rzn", [r, z, n], [old, old, gated])
        raise self._other(term)

    def _before(self, state: Term) -> Term:
        """The input that an output is fed back to."""
        return next(
            (("input", n) for n, output in enumerate(self.states, 2) if output is state), ()
        )

    def _cell(self, kind: str, order: str, gates: list[Term], states: list[Term]) -> Part:
        inputs, blocks = [], []
        for gate, state in zip(gates, states, strict=True):
            number, count, total = (gate[1], 4, gate[2]) if gate[0] == "block" else (0, 1, gate)
            match total:
                case ("CAddTable", ("Linear", first, x), ("Linear", second, h)) if h == state:
                    (w, b), (u, c) = self._linear(first), self._linear(second)
                    blocks.append([np.split(a, count, axis=-1)[number] for a in (w, u, b + c)])
                    inputs.append(x)
                case _:
                    raise self._other(total)
        if any(x is not inputs[0] for x in inputs):
            raise self._other(inputs[-1])
        below = self._layer(inputs[0])
        layer = Layer(f"{kind}_{len(self.draft.parts)}", kind, [], settings={"reset_after": False})
        w, u, b = map(join, zip(*blocks, strict=True))
        return self.draft.recurrent(layer.fill(order, w, u, b), [below])

    def _linear(self, path: str) -> tuple[np.ndarray, np.ndarray]:
        return self.source.arrays[f"{path}/weight"].T, self.source.arrays[f"{path}/bias"]

    def _other(self, term: Term) -> InputError:
        return InputError(f"at a {term[0]}, {self.name} departs from char-rnn's LSTM, GRU and RNN")
