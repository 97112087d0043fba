"""The work that compiling is spared, counted and not timed."""

import traceback

import aesara
import aesara.tensor as at
import numpy as np
import pytest
from aesara.graph import FunctionGraph
from aesara.graph.basic import ancestors
from aesara.link.c.op import COp
from aesara.scan import op as loops

import seqlm
from tests.engine.patches.support import computed


def deep(x, layers):
    for _ in range(layers):
        x = at.tanh(x)
    return x


def test_constants_are_folded_without_the_compiler(monkeypatch):
    compiled = []
    monkeypatch.setattr(COp, "make_c_thunk", lambda *arguments: compiled.append(arguments))
    assert computed(lambda: at.exp(at.zeros(2)).sum()) == 2
    assert not compiled


def test_a_walk_looks_its_blockers_up():
    class NoSearching(list):
        def __contains__(self, item):
            pytest.fail("the list was searched")

    middle = deep(at.vector(), 2)
    assert len(list(ancestors([deep(middle, 3)], NoSearching([middle])))) == 4


def test_a_large_step_is_measured():
    x = at.vector()
    result = deep(x, 250)
    [(length,)] = loops.infer_shape([result], [x], [(at.lscalar(),)])
    assert result in ancestors([length])


def test_zeros_leave_a_large_graph_alone(monkeypatch):
    length = deep(at.vector(), 40).shape[0]
    monkeypatch.setattr(FunctionGraph, "__init__", lambda *_, **__: pytest.fail("it was copied"))
    assert at.zeros((length, 3)).type.shape == (None, 3)


def test_inferred_shapes_are_brief():
    node = (at.vector() + at.vector()).owner
    [(length,)] = node.op.infer_shape(None, node, [(at.lscalar(),), (at.lscalar(),)])
    assert len(list(aesara.graph.basic.applys_between([], [length]))) == 2


@pytest.mark.parametrize(("rows", "other_rows"), [(1, 3), (3, 1), (0, 1), (2, 2)])
def test_inferred_shapes_broadcast_as_numpy_does(rows, other_rows):
    x, y = at.matrix(), at.col()
    found = seqlm.function([x, y], (x + y).shape)(np.ones((rows, 4)), np.ones((other_rows, 1)))
    assert tuple(found) == np.broadcast_shapes((rows, 4), (other_rows, 1))


def test_a_broadcast_shape_has_a_test_value():
    with aesara.config.change_flags(compute_test_value="raise", cxx=""):
        x, y = at.dmatrices(2)
        x.tag.test_value, y.tag.test_value = np.ones((2, 3)), np.ones((2, 3))
        assert at.zeros((x + y).shape).tag.test_value.shape == (2, 3)
        assert at.zeros((x * y).flatten().shape).tag.test_value.shape == (6,)


def test_the_gradients_of_a_step_share_their_nodes():
    x, weights = at.dmatrix(), [at.dscalar() for _ in range(12)]

    def step(row, state):
        for weight in weights:
            state = at.tanh(state * weight + row)
        return state

    gradients = aesara.grad(aesara.scan(step, x, x[0])[0].sum(), weights)
    loops = {v.owner.op for v in aesara.graph.ancestors(gradients) if hasattr(v.owner, "op")}
    largest = max(len(op.fgraph.apply_nodes) for op in loops if hasattr(op, "fgraph"))
    assert largest < 400  # Aesara's has over 1,500


def test_a_variable_remembers_its_users_line():
    x = at.dvector()
    gradient = aesara.grad(aesara.scan(at.tanh, x)[0].sum(), x)
    for variable in (gradient, *gradient.owner.inputs[:1]):
        assert "gradient = aesara.grad" in traceback.format_list(variable.tag.trace[0])[-1]
