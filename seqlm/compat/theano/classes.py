"""The classes that scripts construct, subclass and unpickle, as Theano had them."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial, wraps
from operator import attrgetter
from typing import Any

import aesara.tensor as at
import numpy as np
from aesara import gradient
from aesara.compile import SharedVariable
from aesara.compile.function.types import Function
from aesara.graph import Apply, Variable
from aesara.graph import op as graph_op
from aesara.graph.utils import MetaType, MethodNotDefined
from aesara.link.c.op import COp
from aesara.link.c.type import generic
from aesara.scan.op import Scan

from seqlm.engine.patches.patching import MEANINGS, Original

__all__ = ["Op", "TensorType"]

# Aesara passes these the whole graph first, and these the compiler by keyword.
_GIVEN_THE_GRAPH = ("infer_shape", "do_constant_folding")
_GIVEN_THE_COMPILER = (
    "c_compile_args",
    "c_header_dirs",
    "c_headers",
    "c_init_code",
    "c_lib_dirs",
    "c_libraries",
    "c_no_compile_args",
    "c_support_code",
)
_OF_A_SCAN = """
    as_while mit_mot_out_slices n_mit_mot n_mit_mot_outs n_mit_sot n_nit_sot n_seqs n_shared_outs
    n_sit_sot tap_array
"""


class StandIn(MetaType):
    """For a class that `isinstance` must take for the Aesara class named by its `stands_for`."""

    def __instancecheck__(cls, instance: Any) -> bool:
        if "stands_for" in vars(cls):
            return isinstance(instance, cls.stands_for)
        return super().__instancecheck__(instance)


class TensorType(at.TensorType, metaclass=StandIn):
    """Makes Aesara's own types. Aesara would read the pattern (0, 1) as a shape."""

    stands_for = at.TensorType

    def __init__(
        self,
        dtype: Any,
        broadcastable: Sequence[Any],
        name: str | None = None,
        sparse_grad: bool = False,
    ) -> None:
        if sparse_grad:
            raise NotImplementedError("use theano.sparse_grad on the indexed variable instead")
        super().__init__(dtype, [bool(broadcasts) for broadcasts in broadcastable], name)
        self.from_theano = True
        if type(self).__module__.startswith("seqlm."):  # and not a script's own subclass
            self.__class__ = at.TensorType

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "shape" in state:
            self.__dict__.update(state)
        else:  # a CudaNdarrayType has no dtype
            TensorType.__init__(self, state.get("dtype", "float32"), state["broadcastable"])


class _ComputedOnly(MetaType):
    """Aesara counts constants and shared variables as `TensorVariable`s, and Theano did not."""

    def __instancecheck__(cls, instance: object) -> bool:
        if cls is not TensorVariable:
            return super().__instancecheck__(instance)
        is_leaf = isinstance(instance, at.TensorConstant | SharedVariable)
        return isinstance(instance, at.TensorVariable) and not is_leaf

    def __eq__(cls, other: object) -> bool:
        return cls is other or (cls is TensorVariable and other is at.TensorVariable)

    __hash__ = type.__hash__


class TensorVariable(at.TensorVariable, metaclass=_ComputedOnly):
    """Makes, and unpickles as, Aesara's own class."""

    def __new__(cls, *arguments: Any, **options: Any) -> Any:
        if cls is not TensorVariable:
            return super().__new__(cls)
        variable = at.TensorVariable.__new__(at.TensorVariable)
        if arguments or options:
            at.TensorVariable.__init__(variable, *arguments, **options)
        return variable

    def __setstate__(self, state: dict[str, Any]) -> None:
        if type(self) is TensorVariable:
            self.__class__ = at.TensorVariable
        _set_variable_state(self, state)


class Op(COp, metaclass=StandIn):
    """The base of a script's own Ops, which may have Python code, C code or both."""

    stands_for = graph_op.Op
    _get_test_value = staticmethod(graph_op.get_test_value)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name, method in list(vars(cls).items()):
            if name in _GIVEN_THE_GRAPH and inspect.isfunction(method):
                setattr(cls, name, _without_graph(method))
            elif name in _GIVEN_THE_COMPILER and inspect.isfunction(method):
                setattr(cls, name, _without_compiler(method))

    def perform(self, node: Any, inputs: Any, output_storage: Any, params: Any = None) -> None:
        raise MethodNotDefined("perform", type(self))

    def c_code(self, node: Any, name: str, inputs: Any, outputs: Any, sub: Any) -> str:
        raise MethodNotDefined("c_code", type(self))


def _without_graph(method: Callable[..., Any]) -> Callable[..., Any]:
    count = method.__code__.co_argcount - 1

    @wraps(method)
    def adapted(self: Any, *arguments: Any) -> Any:
        return method(self, *arguments[-count:])

    return adapted


def _without_compiler(method: Callable[..., Any]) -> Callable[..., Any]:
    count = method.__code__.co_argcount - 1

    @wraps(method)
    def adapted(self: Any, c_compiler: Any = None) -> Any:
        return method(self, *[c_compiler][:count])

    return adapted


def _set_variable_state(variable: Any, state: dict[str, Any]) -> None:
    vars(variable)["_default_update"] = None
    for name, value in state.items():
        hidden = name in ("owner", "index", "default_update")
        vars(variable)[f"_{name}" if hidden else name] = value


def _set_node_state(node: Any, state: dict[str, Any]) -> None:
    vars(node).update(state)
    op = node.op
    if isinstance(op, at.math.MaxAndArgmax) and len(node.inputs) == 2:  # before Theano 0.9
        axis = node.inputs.pop().data
        ndim = len(node.inputs[0].type.shape) if axis is None else 0
        op = node.op = type(op)(list(range(ndim)) if axis is None else np.ravel(axis).tolist())
    needed = (
        ("transposition",)
        if isinstance(op, at.elemwise.DimShuffle)
        else getattr(op, "__props__", ())
    )
    if not all(hasattr(op, name) for name in needed):
        parameters = inspect.signature(op.__init__).parameters
        with suppress(TypeError):  # the shared variables must load even if this graph cannot run
            op.__init__(**{name: value for name, value in vars(op).items() if name in parameters})


@MEANINGS.around(Variable, "__init__", test="test_what_libraries_read_from_graphs")
def _take_any_type(
    init: Original, variable: Any, type: Any, owner: Any = None, index: Any = None, name: Any = None
) -> None:
    """A variable's type may be a mere label, as it is in the tests of some libraries."""
    is_label = not hasattr(type, "filter")
    init(variable, generic if is_label else type, owner, index, name)
    if is_label:
        variable.type = type


@MEANINGS.around(Function, "copy", test="test_only_old_code_gets_theanos_meanings")
def _copy_giving_a_list(
    copy: Original, function: Function, *arguments: object, **options: object
) -> Function:
    """The copy of a `theano.function` gives a list even for one output, and scripts index it."""
    copied = copy(function, *arguments, **options)
    if getattr(function, "from_theano", False):
        copied.from_theano, copied.unpack_single = True, False
    return copied


_PICKLES, _NAMES = "test_without_a_compiler", "test_old_attributes"
MEANINGS.assign(
    Variable,
    "Theano's pickles have other names for a variable's attributes.",
    test=_PICKLES,
    __setstate__=_set_variable_state,
)
MEANINGS.assign(
    Apply,
    "An Op from Theano's pickles lacks the attributes that its constructor has since learnt.",
    test=_PICKLES,
    __setstate__=_set_node_state,
)


@MEANINGS.declare("TensorVariable.__init__", "SharedVariable.default_update", test=_NAMES)
def _allow_omissions() -> None:
    """A variable needs no owner, and its default update can be deleted."""
    at.TensorVariable.__init__.__defaults__ = (None, None, None)
    SharedVariable.default_update = SharedVariable.default_update.deleter(
        lambda variable: setattr(variable, "default_update", None)
    )


_allow_omissions()
_old_names = partial(MEANINGS.assign, test=_NAMES)
_old_names(gradient.verify_grad, "The old name of `GradientError`.", E_grad=gradient.GradientError)
_old_names(Function, "The old name of `vm`.", fn=property(attrgetter("vm")))
MEANINGS.assign(
    Scan,
    "The old names of a loop's step and of its layout.",
    test=_NAMES,
    inputs=Scan.inner_inputs,
    outputs=Scan.inner_outputs,
    **{name: property(attrgetter(f"info.{name}")) for name in _OF_A_SCAN.split()},
)
_old_names(
    at.TensorType,
    "What Aesara has dropped from a type.",
    value_zeros=lambda self, shape: np.zeros(shape, self.dtype),
    Variable=at.TensorVariable,
    Constant=at.TensorConstant,
)
