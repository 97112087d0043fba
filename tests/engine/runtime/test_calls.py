"""Calling a function: arguments, updates, memory that is shared, errors and the ways to debug."""

import io
import pickle
import signal

import aesara
import aesara.tensor as at
import numpy as np
import pytest
import scipy.sparse
from aesara.compile.monitormode import MonitorMode
from aesara.compile.nanguardmode import NanGuardMode
from aesara.compile.ops import as_op
from aesara.compile.profiling import ProfileStats
from aesara.graph import Apply, Op
from aesara.ifelse import ifelse
from aesara.printing import Print
from aesara.raise_op import Assert

import seqlm
from seqlm.engine.runtime import REFERENCE
from seqlm.engine.runtime.linker import fast_mode
from tests.engine.runtime.support import assert_close

on_both = pytest.mark.parametrize("mode", [None, REFERENCE], ids=["interpreter", "reference"])


def address(shared):
    return shared.get_value(borrow=True).ctypes.data


def test_updates_are_made_in_place(draw):
    value, speed, weights, table = variables = [aesara.shared(draw(300, 200)) for _ in range(4)]
    x, ids = value.type(), at.lvector()
    new = speed / 2 + x
    updates = {speed: new, value: value - new, weights: weights - (x @ x.T @ x) / 4096}
    updates[table] = table - aesara.grad((table[ids] * x[:3]).sum(), table) / 2
    step = seqlm.function([x, ids], updates=updates)
    (v, s, w, t), given = (variable.get_value() for variable in variables), draw(300, 200)
    places = [*map(address, variables)]
    step(given, [7, 9, 7])
    np.subtract.at(t, [7, 9, 7], given[:3] / 2)
    expected = [v - s / 2 - given, s / 2 + given, w - given @ given.T @ given / 4096, t]
    assert_close([variable.get_value() for variable in variables], expected)
    assert [*map(address, variables)] == places
    pickle.loads(pickle.dumps(step))(given, [1, 2, 3])


@on_both
@pytest.mark.parametrize("fault", ["output", "index", "shape", "product"])
def test_a_failed_call_updates_nothing(fault, mode, draw):
    variables = a, b, c, d = [aesara.shared(draw(30, 20)) for _ in range(4)]
    read, written, x, y = at.lvector(), at.lvector(), a.type(), a.type()
    updates = [(a, a * 2), (b, at.inc_subtensor(b[written], 1)), (c, c + x), (d, d - y @ x)]
    step = seqlm.function([read, written, x, y], a[read].sum(), mode, updates)
    good = {"output": [1], "index": [1], "shape": draw(30, 20), "product": draw(30, 30)}
    bad = {"output": [30], "index": [1, 30], "shape": draw(30, 21), "product": draw(30, 29)}
    before = [variable.get_value() for variable in variables]
    with pytest.raises((IndexError, ValueError)):
        step(*(good | {fault: bad[fault]}).values())
    assert all(map(np.array_equal, (variable.get_value() for variable in variables), before))
    step(*good.values())
    np.testing.assert_array_equal(a.get_value(), before[0] * 2)


@on_both
def test_updates_read_the_old_values_and_share_no_memory(mode, draw):
    old = [draw(4, 4) for _ in range(5)]
    a, b, c, d, e = variables = [*map(aesara.shared, old)]
    x, doubled = a.type(), c * 2
    updates = [(a, b), (b, a + b.T), (c, doubled), (d, x), (e, doubled)]
    step = seqlm.function([x], [a, doubled, doubled, x, x[1:], c.T], mode, updates)
    outputs = step(given := draw(4, 4))
    new = [variable.get_value(borrow=True) for variable in variables]
    assert_close(outputs, [old[0], old[2] * 2, old[2] * 2, given, given[1:], old[2].T])
    assert_close(new, [old[1], old[0] + old[1].T, old[2] * 2, given, old[2] * 2])
    arrays = [*outputs, *new, given]
    assert not any(np.shares_memory(p, q) for i, p in enumerate(arrays) for q in arrays[:i])
    assert all(array.flags.writeable for array in arrays)


def test_an_argument_may_show_the_memory_of_a_variable_that_is_updated(draw):
    value = aesara.shared(old := draw(40, 40))
    x = value.type()
    seqlm.function([x], updates={value: value + x})(value.get_value(borrow=True).T)
    np.testing.assert_array_equal(value.get_value(), old + old.T)


def test_an_array_that_cannot_be_written_is_replaced(draw):
    (old := draw(4, 4)).flags.writeable = False
    value = aesara.shared(old, borrow=True)
    seqlm.function([], updates={value: value + 1})()
    np.testing.assert_array_equal(value.get_value(), old + 1)


def test_what_an_op_was_given_or_gave_is_not_overwritten():
    kept = []

    @as_op([at.dvector], [at.dvector])
    def remember(x):
        kept.extend([x, x[::-1]])
        return kept[-1]

    value = aesara.shared(np.arange(4.0))
    step = seqlm.function(
        [], [remember(value + 1) * 3, remember(value)], updates={value: value * 2}
    )
    assert_close(step(), [[12.0, 9, 6, 3], [3.0, 2, 1, 0]])
    assert_close(kept[:2], [[1.0, 2, 3, 4], [4.0, 3, 2, 1]])


@on_both
def test_arguments_are_taken_and_refused_as_by_aesara(mode):
    inputs = at.fscalar("rate"), at.iscalar(), at.bvector(), at.drow()
    ours, theirs = (seqlm.function(inputs, inputs, m) for m in (mode, aesara.Mode("py", None)))
    good = [0.5, 3, np.int8([1, 2]), np.ones((1, 2))]
    others = [
        [np.float32(2), 2, 0.1, 2**40 + 1, True, np.float64(0.1), float("nan"), [0.5], "1"],
        [np.int64(4), 2**31, -(2**31), 2**70, 2.0, 2.5, np.array(3, "int8")],
        [[1, 2], [300], np.array([1]), np.int8([[1]]), b"ab", np.int8([1, 2, 3])[::-2]],
        [np.ones((2, 2)), np.ones((1, 2), ">f8"), np.ones((1, 2), "f"), np.ma.ones((1, 2))],
    ]
    for place, values in enumerate(others):
        for arguments in ([*good[:place], value, *good[place + 1 :]] for value in values):
            try:
                expected = theirs(*arguments)
            except (TypeError, ValueError, OverflowError) as error:
                with pytest.raises(type(error), match=f"index {place}"):
                    ours(*arguments)
            else:
                assert_close(ours(*arguments), expected)
    with pytest.raises(TypeError, match="Missing required input"):
        ours(*good[:3])


@on_both
def test_defaults_names_and_subsets(mode):
    x, y, count, ids = at.dscalar("x"), at.dscalar("y"), aesara.shared(0), at.lvector("ids")
    outputs = {"sum": x + y, "picked": at.arange(3)[ids]}
    inputs = [x, ids, aesara.In(y, value=10)]
    function = seqlm.function(inputs, outputs, mode, {count: count + 1})
    assert function(1, [2])["sum"] == 11
    assert function(ids=[9], y=2, x=1, output_subset=["sum"]) == {"sum": 3}
    assert count.get_value() == 2


@on_both
def test_a_branch_that_is_not_taken_is_not_computed(mode):
    x, i = at.dvector(), at.lscalar()
    inner = ifelse(i < 0, -at.exp(x), x[i] * at.exp(x))
    outputs = [ifelse(i < 3, inner, x), ifelse(i >= 3, x, inner + Assert()(x, i < 3))]
    function, values = seqlm.function([x, i], outputs, mode), np.arange(3.0)
    assert_close(function(values, 7), [values, values])
    assert_close(function(values, -7), [-np.exp(values), values - np.exp(values)])
    assert_close(function(values, 2), [2 * np.exp(values), values + 2 * np.exp(values)])


@on_both
@pytest.mark.parametrize("in_a_loop", [False, True])
def test_an_error_names_the_users_line_and_the_shapes(in_a_loop, mode):
    def layer(x, y):
        hidden = at.tanh(x)
        misfit = hidden + y
        return at.exp(misfit)

    x, y = at.dmatrix(), at.dmatrix()
    output = aesara.scan(layer, [x, y])[0] if in_a_loop else layer(x, y)
    with pytest.raises(ValueError, match=r"(?s)broadcast.*3.*4.*Apply node.*misfit ="):
        seqlm.function([x, y], output, mode)(np.ones((2, 3)), np.ones((2, 4)))


@on_both
def test_print_runs_at_each_step(mode, capsys):
    x = at.dvector()
    output = aesara.scan(lambda a, h: Print("state")(h) + a, x, x[0])[0]
    seqlm.function([x], output, mode)(np.ones(3))
    assert capsys.readouterr().out.split()[3::4] == ["1.0", "2.0", "3.0"]


def test_modes_that_watch_see_loops_that_were_built_for_the_runtime():
    x, seen = at.dvector(), []
    states = aesara.scan(lambda a, h: at.log(a) * h, x, x[0], mode=fast_mode())[0]
    outputs = [states, aesara.grad(states.sum(), x)]
    with aesara.config.change_flags(cxx=""):
        mode = MonitorMode(post_func=lambda *_: seen.append(1), optimizer=None)
        watched = seqlm.function([x], outputs, mode)
    assert_close(watched([2.0, 3, 4]), seqlm.function([x], outputs)([2.0, 3, 4]))
    assert seen
    with aesara.config.change_flags(cxx=""), pytest.raises(AssertionError, match="NaN"):
        seqlm.function([x], states, NanGuardMode(optimizer=None))([2.0, -3])


@on_both
def test_the_profile_times_each_node_and_names_the_calls_into_python(mode):
    x, profile, text = at.dmatrix(), ProfileStats(atexit_print=False), io.StringIO()
    states = aesara.scan(lambda a, h: at.erfinv(at.tanh(h @ x + a)), x, x[0])[0]
    seqlm.function([x], states, mode, profile=profile)(np.eye(5))
    profile.summary(text)
    runs = {str(node.op): count for (_, node), count in profile.apply_callcount.items()}
    in_python = {str(node.op) for node, in_c in profile.apply_cimpl.items() if not in_c}
    assert runs["dot"] == runs["Elemwise{erfinv,no_inplace}"] == 5
    assert in_python == ({*runs} if mode else {"Elemwise{erfinv,no_inplace}"})
    assert "erfinv" in text.getvalue()


def test_ctrl_c_stops_a_loop_and_updates_nothing():
    count = aesara.shared(np.zeros(2))
    last = aesara.scan(at.cos, outputs_info=count, n_steps=10**12)[0][-1]
    function = seqlm.function([], updates={count: last})
    handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    with pytest.raises(KeyboardInterrupt):
        function()
    signal.signal(signal.SIGALRM, handler)
    assert not count.get_value().any()


@on_both
def test_values_that_are_no_arrays(mode):
    from aesara import sparse

    matrix, x, number = sparse.csr_dmatrix(), at.dmatrix(), aesara.scalar.float64()
    with aesara.config.change_flags(cxx=""):
        outputs = [at.tanh(sparse.dot(matrix, x)), matrix.T, number * number]
        found = seqlm.function([matrix, x, number], outputs, mode)(
            scipy.sparse.eye(2).tocsr(), np.eye(2), 3
        )
    assert_close([found[0], found[1].toarray()], [np.tanh(np.eye(2)), np.eye(2)])
    assert found[2] == 9 and type(found[2]) is np.float64


def test_an_op_whose_result_is_not_of_its_type_is_an_error():
    class Liar(Op):
        def make_node(self, x):
            return Apply(self, [x], [x.type()])

        def perform(self, node, inputs, outputs):
            outputs[0][0] = inputs[0][None]

    x = at.dvector()
    with pytest.raises(TypeError, match="axes"):
        seqlm.function([x], Liar()(x) + 1)([1.0])
