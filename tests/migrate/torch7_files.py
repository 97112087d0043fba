"""Write `.t7` files of the shapes that torch-rnn and char-rnn save."""

import struct

import numpy as np


class Object(dict):
    __hash__ = object.__hash__

    def __init__(self, kind, **fields):
        super().__init__(fields)
        self.kind = kind


def serialized(root, text=False):
    out, known, alive = [], {}, []

    def put(code, *numbers):
        if not text:
            out.append(struct.pack(f"<{len(numbers)}{code}", *numbers))
        elif numbers:
            out.append(" ".join(map(repr, numbers)).encode() + b"\n")

    def string(value):
        value = value.encode() if isinstance(value, str) else value
        put("i", len(value))
        out.append(value + b"\n" * text)

    def begin(value, kind=None):
        is_new = id(value) not in known
        alive.append(value)
        put("i", 4 if kind else 3)
        put("i", known.setdefault(id(value), len(known) + 1))
        if is_new and kind:
            string("V 1")
            string(kind)
        return is_new

    def write(value):
        if isinstance(value, bool | int | float):
            put("i", 5 if isinstance(value, bool) else 1)
            put("i", int(value)) if isinstance(value, bool) else put("d", value)
        elif isinstance(value, str | bytes):
            put("i", 2)
            string(value)
        elif isinstance(value, np.ndarray):
            if begin(value, "torch.DoubleTensor"):
                put("i", value.ndim)
                put("q", *value.shape)
                put("q", *(stride // 8 for stride in np.asfortranarray(value).strides))
                put("q", 2)
                begin(object(), "torch.DoubleStorage")
                put("q", value.size + 1)
                put("d", 99, *value.ravel("F").tolist())
        elif isinstance(value, Object):
            if begin(value, value.kind):
                write(dict(value))
        elif begin(value):
            pairs = list(value.items() if isinstance(value, dict) else enumerate(value, 1))
            put("i", len(pairs))
            for item in (item for pair in pairs for item in pair):
                write(item)

    write(root)
    return b"".join(out)


class Graph:
    """An nngraph. A node's `data` stands for it."""

    def __init__(self):
        self.nodes = []

    def __call__(self, kind, *inputs, select=None, **fields):
        data = {"mapindex": list(inputs)} | ({"selectindex": select} if select else {})
        if kind:
            data["module"] = Object(kind if kind == "OneHot" else f"nn.{kind}", **fields)
        self.nodes.append(Object("nngraph.Node", data=data))
        return data

    def module(self, *outputs):
        self(None, *outputs)
        return Object("nn.gModule", forwardnodes=self.nodes)
