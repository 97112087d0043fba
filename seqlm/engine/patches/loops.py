"""The faults of `scan`: in building a loop, in its gradient, its test values and its rewrites."""

from dataclasses import replace
from typing import Any

import aesara.scalar as aes
import aesara.tensor as at
from aesara import config
from aesara.compile import SharedVariable
from aesara.compile.mode import Mode
from aesara.graph import Apply, Constant, FunctionGraph
from aesara.graph import op as graph_op
from aesara.graph.basic import io_toposort
from aesara.link.basic import PerformLinker
from aesara.link.c.basic import CLinker, OpWiseCLinker
from aesara.link.vm import VMLinker
from aesara.scan import rewriting
from aesara.scan.op import Scan, ScanInfo
from aesara.tensor import TensorType
from aesara.tensor.shape import specify_shape, unbroadcast

from seqlm.engine.patches.guards import decline, source
from seqlm.engine.patches.patching import FAULTS, Original, around


@FAULTS.around(Scan, "__init__", test="test_a_state_and_its_next_value_declare_other_lengths")
def _declare_alike(
    init: Original, op: Scan, inputs: Any, outputs: Any, info: ScanInfo, *rest: Any, **options: Any
) -> None:
    """A loop is refused if a state and its next value declare other axes to have length 1.

    Here it runs, and the lengths are compared at each step.
    """
    outputs = list(outputs)
    place = info.n_seqs + sum(map(len, info.mit_mot_in_slices))
    states = info.mit_sot_in_slices + info.sit_sot_in_slices
    for index, taps in enumerate(states, info.n_mit_mot_outs):
        outputs[index] = _declared_like(inputs[place], outputs[index])
        place += len(taps)
    init(op, inputs, outputs, info, *rest, **options)


@FAULTS.around(Scan, "__init__", test="test_a_float32_loop_that_draws_has_a_gradient")
def _write_rows_in_their_dtype(
    init: Original, op: Scan, inputs: Any, outputs: Any, info: ScanInfo, *rest: Any, **options: Any
) -> None:
    """The gradient of a float32 loop may mix in `floatX`, and then no longer fit its own rows."""
    outputs, read, written = list(outputs), info.n_seqs, 0
    for reads, writes in zip(info.mit_mot_in_slices, info.mit_mot_out_slices, strict=True):
        for place in range(written, written + len(writes)):
            outputs[place] = outputs[place].astype(inputs[read].dtype)
        read, written = read + len(reads), written + len(writes)
    init(op, inputs, outputs, info, *rest, **options)


@FAULTS.around(Scan, "__init__", test="test_a_loop_on_another_linker")
def _step_in_a_virtual_machine(init: Original, op: Scan, *arguments: Any, **options: Any) -> None:
    """A loop counts on its step to apply updates, which some linkers leave to the caller."""
    init(op, *arguments, **options)
    mode = op.mode_instance
    if type(mode.linker) in (PerformLinker, OpWiseCLinker, CLinker):
        in_c = not isinstance(mode.linker, PerformLinker)
        linker = VMLinker(op.allow_gc, use_cloop=False, c_thunks=in_c and bool(config.cxx))
        op.mode_instance = Mode(linker, mode.provided_optimizer)


def _declared_like(old: Any, new: Any) -> Any:
    is_comparable = isinstance(new.type, TensorType) and new.ndim == old.ndim
    if not is_comparable or new.broadcastable == old.broadcastable:
        return new
    return specify_shape(unbroadcast(new, *range(new.ndim)), tuple(old.shape))


@FAULTS.around(Scan, "make_node", test="test_a_loop_is_rebuilt_with_an_argument_of_length_one")
def _pass_as_declared(make_node: Original, op: Scan, *inputs: Any) -> Any:
    """A loop cannot be rebuilt once a rewrite finds that an argument has an axis of length 1."""
    step, outer = op.inner_inputs, list(inputs)
    place = 0
    for index, taps in enumerate([(0,)] * op.info.n_seqs + [*op.info.tap_array], 1):
        outer[index] = _no_more_specific(step[place], outer[index], time_axes=1)
        place += len(taps)
    for index in range(-op.info.n_non_seqs, 0):
        outer[index] = _no_more_specific(step[index], outer[index], time_axes=0)
    return make_node(op, *outer)


def _no_more_specific(inner: Any, outer: Any, time_axes: int) -> Any:
    is_tensor = isinstance(inner.type, TensorType)
    if not is_tensor or getattr(outer, "ndim", None) != inner.ndim + time_axes:
        return outer
    axes = enumerate(inner.broadcastable, time_axes)
    return unbroadcast(outer, *(axis for axis, is_one in axes if not is_one))


@FAULTS.around(Scan, "L_op", test="test_the_gradient_of_a_loop_that_stops_early")
def _after_stopping_early(
    L_op: Original, op: Scan, inputs: Any, outputs: Any, incoming: Any
) -> Any:
    """With `until`, Aesara counts the initial states as steps, and every gradient is shifted.

    The gradient is that of a plain loop over the steps that were taken.
    """
    info = op.info
    if not info.as_while:
        return L_op(op, inputs, outputs, incoming)
    states = info.n_mit_sot + info.n_sit_sot
    steps = outputs[0].shape[0] + (op.mintaps[0] if states else 0)
    plain = Scan(
        op.inner_inputs,
        op.inner_outputs[:-1],
        replace(info, as_while=False),
        op.mode,
        truncate_gradient=op.truncate_gradient,
        name=op.name,
    )
    sequences = [x[:steps] for x in op.outer_seqs(inputs)]
    found = L_op(plain, [steps, *sequences, *inputs[1 + info.n_seqs :]], outputs, incoming)
    for index in range(1, 1 + info.n_seqs + states):
        if isinstance((part := found[index]).type, at.TensorType):
            whole = inputs[index].zeros_like(part.dtype)
            found[index] = at.set_subtensor(whole[: part.shape[0]], part)
    return found


@FAULTS.around(Scan, "L_op", test="test_a_second_derivative_through_scan")
def _of_a_backward_loop(L_op: Original, op: Scan, inputs: Any, outputs: Any, incoming: Any) -> Any:
    """A second derivative is the gradient of the first one's loop, which Aesara gets wrong.

    It takes a row that a step overwrites for one that is added to, so it is shown a step that
    gives the increments. It also miscounts outputs that are no states, so they become states.
    """
    info = op.info
    if not info.n_mit_mot:
        return L_op(op, inputs, outputs, incoming)
    olds, news = iter(op.inner_mitmot(op.inner_inputs)), iter(op.inner_outputs)
    increments = []
    for read, written in zip(info.mit_mot_in_slices, info.mit_mot_out_slices, strict=True):
        old = {tap: next(olds) for tap in read}
        increments += [next(news) - old[tap] if tap in old else next(news) for tap in written]
    states = [y.type() for y in op.inner_nitsot_outs(op.inner_outputs)]
    constants = op.inner_non_seqs(op.inner_inputs)
    shown = Scan(
        [*op.inner_inputs[: len(op.inner_inputs) - len(constants)], *states, *constants],
        [*increments, *news],
        replace(info, n_nit_sot=0, sit_sot_in_slices=((-1,),) * (info.n_sit_sot + len(states))),
        op.mode,
        truncate_gradient=op.truncate_gradient,
        name=op.name,
    )
    first = len(outputs) - len(states)
    outputs, incoming = (
        [*ys[:first], *map(_with_a_start, ys[first:])] for ys in (outputs, incoming)
    )
    return L_op(shown, inputs, outputs, incoming)


def _with_a_start(rows: Any) -> Any:
    if not isinstance(rows.type, at.TensorType):
        return rows
    return at.concatenate([rows[:1].zeros_like(), rows])


@FAULTS.around(
    graph_op, "compute_test_value", test="test_test_values_go_through_the_gradient_of_a_loop"
)
def _run_a_copy(compute: Original, node: Apply) -> None:
    """Running a loop for its test value rewrites its step, after which it has no gradient."""
    if not isinstance(node.op, graph_op.HasInnerGraph):
        compute(node)
        return
    copy = _without_test_values(node.clone, clone_inner_graph=True)
    compute(copy)
    for output, copied in zip(node.outputs, copy.outputs, strict=True):
        vars(output.tag).update(vars(copied.tag))


@FAULTS.around(Scan, "L_op R_op", test="test_test_values_go_through_the_gradient_of_a_loop")
def _test_only_the_outside(differentiate: Original, *arguments: Any) -> list[Any]:
    """The derivatives of a loop ask for test values within its step, which has none."""
    terms = _without_test_values(differentiate, *arguments)
    if config.compute_test_value != "off":
        for node in io_toposort([], [term for term in terms if term is not None]):
            if not hasattr(node.outputs[0].tag, "test_value") and _can_be_tested(node):
                graph_op.compute_test_value(node)
    return terms


def _can_be_tested(node: Apply) -> bool:
    """A loop within a loop has inputs without values."""
    given = Constant, SharedVariable
    return all(isinstance(x, given) or hasattr(x.tag, "test_value") for x in node.inputs)


@FAULTS.around(Scan, "clone", test="test_a_rewritten_loop_is_copied_without_test_values")
def _without_test_values(build: Original, *arguments: Any, **options: Any) -> Any:
    """Copying a loop asks for test values within its step, which has none."""
    if config.compute_test_value == "off":
        return build(*arguments, **options)
    with config.change_flags(compute_test_value="off"):
        return build(*arguments, **options)


@decline(rewriting.push_out_add_scan, test="test_a_state_sums_three_terms")
def _a_third_term_would_be_lost(node: Apply) -> bool:
    """It drops the third term of a sum."""
    sums = (source(state, aes.Add) for state in node.op.inner_sitsot_outs(node.op.inner_outputs))
    return any(total and len(total.inputs) > 2 for total in sums)


@decline(rewriting.push_out_seq_scan, test="test_a_truncated_gradient_without_a_state")
def _outputs_may_be_longer_than_the_loop(node: Apply) -> bool:
    """It replaces a loop without a state whole, which undoes `truncate_gradient`."""
    return node.op.truncate_gradient != -1 and not node.op.info.n_mit_mot


@around(rewriting.ScanMerge, "apply")  # for the next patch
def _start_merging(apply: Original, merger: Any, fgraph: FunctionGraph) -> None:
    merger.growing = None
    apply(merger, fgraph)


@FAULTS.around(
    rewriting.ScanMerge,
    "belongs_to_set",
    test="test_loops_that_stop_on_other_conditions_stay_apart",
)
def _merge_one_set_at_a_time(fits: Original, merger: Any, node: Apply, group: list[Apply]) -> bool:
    """Loops that stop early are merged whatever their conditions read, and one merge can make other
    loops depend on each other.
    """
    is_open = getattr(merger, "growing", None) in (None, group)
    if node.op.info.as_while or not is_open or not fits(merger, node, group):
        return False
    merger.growing = group
    return True
