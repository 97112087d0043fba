"""The base of all cells."""

import aesara.tensor as at
import numpy as np
from numpy.typing import ArrayLike

from seqlm.core.checks import check_integer
from seqlm.core.errors import ArgumentError
from seqlm.engine.ops.stepping import Masks, Weights
from seqlm.engine.parameters import Parameters
from seqlm.engine.scan_steps import current_step
from seqlm.engine.variables import Tensor, as_tensor
from seqlm.engine.widths import as_features, with_width
from seqlm.kernels.cells import Recurrence
from seqlm.model.cells import Setup
from seqlm.nn.runner import Runnable, Runner, Source, StepRunner, is_training
from seqlm.nn.states import Sizes, State, as_state, flatten, unflatten


class Cell:
    """One step of a recurrence. A subclass adds its weights to `params` and defines `step`.

    It then works with `unroll`, and inside every cell that is made of others. Define
    `initial_state` too if that is not zero.

    Args:
        params: Where the weights go.
        path: Their group, which also names the cell's dropout masks.
        input_size: The width of the input.
        state_sizes: The width of each state, the hidden state first.
        output_size: The width of the output, if it is not that of the hidden state.

    >>> import seqlm
    >>> class RunningSum(Cell):
    ...     def step(self, x, state, masks):
    ...         return state[0] + x, (state[0] + x,)
    >>> cell = RunningSum(seqlm.Parameters(), "sum", 1, state_sizes=(1,))
    >>> _, state = cell([[2.0]])
    >>> seqlm.function([], cell([[3.0]], state)[0])().item()
    5.0
    """

    gates = 1
    """With more than one, `per_gate` dropout gives `x` and the first mask an axis of gates."""

    causal = True
    """Whether an output depends on earlier inputs only."""

    attends = False
    """Whether the cell needs a `source`."""

    def __init__(
        self,
        params: Parameters,
        path: str,
        input_size: int,
        state_sizes: Sizes,
        output_size: int | None = None,
    ) -> None:
        if not isinstance(params, Parameters):
            raise ArgumentError(f"params must be a seqlm.Parameters, not {params!r}")
        if not isinstance(state_sizes, tuple | list) or not state_sizes:
            raise ArgumentError(f"{path}: state_sizes must be a tuple, not {state_sizes!r}")
        sizes = [check_integer(f"{path}: a state's size", size) for size in flatten(state_sizes)]
        self.params, self.path = params, path
        self.input_size = check_integer(f"{path}: input_size", input_size)
        self.state_sizes: Sizes = unflatten(state_sizes, sizes)
        self.output_size = check_integer(
            f"{path}: output_size", sizes[0] if output_size is None else output_size
        )
        # What stepping by hand remembers.
        self._sequence, self._has_stepped, self._holds_masks = 0, False, False
        self._previous_outputs: dict[Runnable, Tensor] = {}
        self._declare()

    def step(self, x: Tensor, state: State, masks: Masks) -> tuple[Tensor, State]:
        """From `x` (batch, input_size) and a state to the output and the next state.

        `masks` has a (batch, size) dropout mask or `None` for each state.
        """
        raise NotImplementedError(f"{type(self).__name__} must define step(x, state, masks)")

    def initial_state(self, batch: int | Tensor) -> State:
        """The state of `batch` rows before the first step."""
        zeros = (at.zeros((batch, size), self.params.dtype) for size in flatten(self.state_sizes))
        return unflatten(self.state_sizes, zeros)

    def __call__(
        self,
        x: Tensor | ArrayLike,
        state: State | None = None,
        *,
        training: bool = False,
        source: Source | Tensor | ArrayLike | None = None,
    ) -> tuple[Tensor, State]:
        """Take one step by hand, from `x` (batch, input_size) to the output and the next state.

        In the step of a `scan`, each call of the compiled function is a sequence, with variational
        masks of its own. Elsewhere a call may be a single step, so the masks stay the same, across
        calls too, until `reset` or until an optimizer has taken a step through them. `source` is
        as for `unroll`.
        """
        self.require_causal("stepping by hand")
        x, random = as_tensor("x", x, self.params.dtype, ndim=2), self.params.random
        if is_training(training) and current_step() is None:
            random, self._holds_masks = random.held(self.path), True
        if state is None:
            state = self.initial_state(x.shape[0])
            self._previous_outputs.clear()
        self._has_stepped = True
        runner = StepRunner(
            batch=x.shape[0],
            training=training,
            random=random,
            sequence=self._sequence,
            source=source,
            previous_outputs=self._previous_outputs,
        )
        return self.checked_route(x, "state", state, runner)

    def reset(self) -> None:
        """Start a new sequence by hand, with new masks, also in functions already compiled."""
        if self._holds_masks:
            self.params.random.renew(self.path)
        self._sequence += self._has_stepped
        self._previous_outputs.clear()

    # The rest is how seqlm's own runners and modifiers see a cell.

    def route(self, x: Tensor, state: State, runner: Runner) -> tuple[Tensor, State]:
        """Send `x`, which is one step or a whole sequence, through this cell's layers."""
        return runner.run(self, x, state)

    def checked_route(
        self, x: Tensor, state_name: str, state: State, runner: Runner
    ) -> tuple[Tensor, State]:
        """`route`, for what a user gives."""
        if runner.source is not None and not self.attends:
            raise ArgumentError(f"{self.path} has no attention, so it cannot take a source")
        x = as_features(self.layers()[0].path, x, self.input_size)
        state = as_state(state_name, state, self.state_sizes, self.params.dtype)
        for leaf, size in zip(flatten(state), flatten(self.state_sizes), strict=True):
            as_features(self.path, leaf, size, role=state_name)
        output, state = self.route(x, state, runner)
        for leaf, size in zip(flatten(state), flatten(self.state_sizes), strict=True):
            with_width(leaf, size)
        return with_width(output, self.output_size), state

    def layers(self) -> list["Cell"]:
        """The innermost cells, in the order of their states."""
        return [self]

    def backward_outputs(self) -> np.ndarray:
        """Which features of the output have seen the whole sequence at its first step."""
        return np.zeros(self.output_size, bool)

    def setup(self) -> Setup:
        """What a state file records of the cell, beside its weights."""
        return Setup(self.path, type(self).__name__)

    def fused(self) -> tuple[Recurrence, Weights] | None:
        """The equations and the weights, if a kernel computes exactly what `step` does."""
        return None

    def checked_step(self, x: Tensor, state: State, masks: Masks) -> tuple[Tensor, State]:
        name, dtype = f"{type(self).__name__}.step", self.params.dtype
        result = self.step(x, state, masks)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise ArgumentError(f"{name} must return (output, state)")
        output = as_tensor(f"the output of {name}", result[0], dtype, ndim=2)
        return output, as_state(f"the state from {name}", result[1], self.state_sizes, dtype)

    def require_causal(self, purpose: str) -> None:
        """Refuse a `purpose` that takes one step at a time, if the cell needs them all."""
        if not self.causal:
            raise ArgumentError(
                f"a bidirectional cell needs the whole sequence, so {purpose} cannot apply to it: "
                "use the cells beneath it, one for each direction"
            )

    def _declare(self) -> None:
        self.params.declare_layer(self.path)
        self.params.declare_cell(Cell.setup(self))
