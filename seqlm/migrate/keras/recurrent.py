"""The rules for recurrent layers and for the wrappers."""

from seqlm.migrate.cells.keras import layer_of
from seqlm.migrate.cells.layer import Layer as Cell
from seqlm.migrate.keras import graph
from seqlm.migrate.keras.calls import Call, Flow, rule
from seqlm.migrate.keras.configs import Arguments, leaves
from seqlm.migrate.keras.graph import Node
from seqlm.migrate.keras.layers import function_of
from seqlm.migrate.keras.merges import merged
from seqlm.migrate.keras.weights import cell_of, roles_of

_KINDS = {"LSTM": "lstm", "GRU": "gru", "SimpleRNN": "rnn"}
_POINTWISE = ("Dense", "Activation", "Dropout")


def _cell(call: Call) -> Cell:
    call.ignore("dropout", "recurrent_dropout", "dropout_W", "dropout_U", "unit_forget_bias")
    call.ignore("implementation", "consume_less", "use_bias", "use_cudnn", "enable_caching_device")
    kind, is_cudnn = _KINDS[str(cell_of(call.layer))], call.layer.kind.startswith("CuDNN")
    cell = layer_of([call.array(role) for role in roles_of(call.layer)])
    if cell is None or cell.problem or cell.kind != kind or cell.units != call["units"]:
        call.refuse(f"its arrays are not those of such a layer with {call['units']!r:.20} units")
    cell.name, cell.sources = call.path, list(call.layer.arrays.values())
    functions = {"activation": function_of(call, "activation", "tanh" if is_cudnn else "linear")}
    if kind != "rnn":
        default = "sigmoid" if is_cudnn else "linear"
        functions["gate_activation"] = gate = function_of(call, "recurrent_activation", default)
        # seqlm's update gate is one minus Keras's, which only a symmetric function can give.
        if kind == "gru" and gate not in ("sigmoid", "hard_sigmoid", "hard_sigmoid_sixth"):
            call.refuse_setting("recurrent_activation")
    if kind == "gru":
        after = bool(call.get("reset_after", is_cudnn))
        if cell.settings.setdefault("reset_after", after) != after:
            call.refuse(f"its bias does not fit reset_after={after}")
    if any(name in ("softmax", "log_softmax") for name in functions.values()):
        call.refuse("its cell has a softmax")
    cell.settings |= functions
    return cell


def _cells(call: Call) -> list[Cell]:
    """Those of a layer, of its cell, or of the stack that is its cell."""
    if cell_of(call.layer):
        return [_cell(call)]
    if call.layer.kind not in ("RNN", "StackedRNNCells"):
        call.refuse("it is a cell of the user's own, which a file does not describe")
    cells = []
    for attribute in call.layer.parts:
        inner = call.part(attribute, Arguments([], {}))
        cells += _cells(inner)
        inner.check_all_read()
    return cells


def _passed_on(call: Call, mask: Node | str | None) -> Node | str | None:
    """In Keras 3.16.0 a mask ends at a recurrent layer or a wrapper, which was not so before."""
    if mask is None or call.release == (3, 16, 0):
        return None
    if call.release == (3,) or call.release > (3, 16, 0):
        return f"seqlm cannot tell whether {call.layer} passed one on in the file's release"
    return mask


def _given_states(call: Call) -> list[Flow]:
    """They follow the input, or are a keyword, or both."""
    named = [state for state in leaves(call.get("initial_state")) if state is not None]
    if call.has_constants or not all(isinstance(state, Flow) for state in named):
        call.refuse("its initial state is a constant")
    return call.flows[1:] or named


@rule("RNN", "LSTM", "GRU", "SimpleRNN", "CuDNNLSTM", "CuDNNGRU")
def _recurrent(call: Call) -> list[Flow]:
    call.ignore("unroll", "truncate_gradient")
    call.choice("time_major", False)
    call.choice("num_constants", 0)
    x, mask, cells = call.flows[0].value, call.mask, _cells(call)
    if x.ndim != 3 or (mask is not None and mask.ndim != 2):
        call.refuse("its input is no batch of sequences of vectors")
    if mask is not None and call.release < (1,) and "dropout_W" not in call.settings:
        call.refuse("the first releases of Keras 0.3 differ in what a mask does")
    given = [state.value for state in _given_states(call)]
    counts = [2 if cell.kind == "lstm" else 1 for cell in cells]
    if given and len(given) != sum(counts):
        call.refuse(f"it has {sum(counts)} states, and is given {len(given)}")
    if len(cells) > 1 and call.release < (2, 2, 3) and (given or call.get("return_state")):
        call.refuse("releases of that time differ in the order of a stack's states")
    # Keras 3 hands a mask only to a layer that has one tensor to work on.
    real = None if given and call.release >= (3,) and not call.get("mask") else mask
    final: list[Node] = []
    if call.get("go_backwards"):
        x, real = graph.in_reverse(x), real and graph.in_reverse(real)
    for cell, count in zip(cells, counts, strict=True):
        x, states = _run(call, cell, x, real, given[len(final) : len(final) + count], count)
        final += states
    is_zeroed = call.get("zero_output_for_mask")
    if real is not None and not is_zeroed:
        x = Node("hold", [x, real], x.shape)
    if call.get("return_sequences"):
        output = Flow(x, _passed_on(call, mask))
    elif real is None or not (is_zeroed or given or call.get("stateful")):
        output = Flow(final[-counts[-1]])
    else:
        output = Flow(graph.sliced(x, 1, -1))
    return [output, *map(Flow, final)] if call.get("return_state") else [output]


def _run(
    call: Call, cell: Cell, x: Node, mask: Node | None, initial: list[Node], count: int
) -> tuple[Node, list[Node]]:
    """The outputs, which are zero at masked steps, and the final states."""
    graph.agree(x.shape[-1], cell.input_size)
    shape = (None, cell.units)
    for state in initial:
        graph.agree(state.ndim, 2)
        graph.agree(state.shape[1], cell.units)
    is_carried = call.get("stateful") and not initial
    if is_carried:
        names = [f"{cell.name}/{name}" for name in ("hidden", "memory")[:count]]
        initial = [Node("state", [x], shape, {"name": name}) for name in names]
    options = {"cell": cell, "is_masked": mask is not None}
    run = Node("recurrent", [x, *filter(None, [mask]), *initial], (), options)
    outputs = Node("item", [run], (*x.shape[:2], cell.units), {"index": 0})
    final = [Node("item", [run], shape, {"index": 1 + number}) for number in range(count)]
    if is_carried:
        call.reading.states += zip(initial, final, strict=True)
    return outputs, final


@rule("Bidirectional")
def _bidirectional(call: Call) -> list[Flow]:
    call.choice("num_constants", 0)
    source, given = call.flows[0], _given_states(call)
    halves = given[: len(given) // 2], given[len(given) // 2 :]
    is_sequence = bool(call.layer.parts["forward_layer"].config.get("return_sequences"))
    keywords = {"mask": call.get("mask")}
    if "zero_output_for_mask" in call.layer.parts["forward_layer"].config or (
        call.reading.is_tf_keras and call.release >= (2, 2, 4)
    ):
        keywords["zero_output_for_mask"] = is_sequence
    (ahead, *ahead_states), (back, *back_states) = (
        call.part(attribute, Arguments([source, *states], keywords)).run()
        for attribute, states in zip(call.layer.parts, halves, strict=True)
    )
    both = [ahead.value, graph.in_reverse(back.value) if is_sequence else back.value]
    if call.settings.get("merge_mode", "concat") is None:
        outputs = both
    elif (mode := call.choice("merge_mode", "concat", "sum", "mul", "ave")) == "concat":
        outputs = [graph.concatenated(both, -1)]
    else:
        outputs = [merged(mode, both)]
    return [*(Flow(output, ahead.mask) for output in outputs), *ahead_states, *back_states]


@rule("TimeDistributed")
def _time_distributed(call: Call) -> Flow:
    x, outer = call.x, call.flows[0].mask
    if call.layer.parts["layer"].kind in _POINTWISE and x.ndim > 2:
        return Flow(
            call.part("layer", Arguments([Flow(x)], {})).run()[0].value, _passed_on(call, outer)
        )
    batch, time = graph.sizes_of(x)[:2]

    def folded(node: Node) -> Node:
        return graph.reshaped(node, [-1, *graph.sizes_of(node)[2:]])

    def unfolded(node: Node) -> Node:
        return graph.reshaped(node, [batch, time, *graph.sizes_of(node)[1:]])

    passes_masks = call.release >= (2, 2)
    inner = outer if passes_masks else None
    if isinstance(inner, Node):
        inner = folded(inner) if inner.ndim > 2 else None
    (result,) = call.part("layer", Arguments([Flow(folded(x), inner)], {})).run()
    if passes_masks and call.release < (3,):
        if result.mask is not None:
            outer = unfolded(result.mask) if isinstance(result.mask, Node) else result.mask
        elif isinstance(outer, Node) and outer.ndim > 2:
            outer = graph.reduced("any", outer, range(2, outer.ndim))
    return Flow(unfolded(result.value), _passed_on(call, outer))
