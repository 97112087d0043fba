"""The kernels in NumPy, for machines without a compiler."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from seqlm.kernels.problems import MaybeArray, Sequence, SoftmaxProblem

# In the order of `Operation` in program.h.
OPERATIONS = ("add", "subtract", "multiply", "divide", "maximum", "minimum", "sqrt")


def matmul(a: np.ndarray, b: np.ndarray, start: MaybeArray, out: np.ndarray) -> None:
    """out = start + a @ b, where `start` may be None or `out` itself."""
    if start is None:
        np.matmul(a, b, out=out)
    else:
        np.add(start, a @ b, out=out)


def add_rows(values: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """Add each row of `values` to the row of `out` that `rows` names."""
    np.add.at(out, rows, values)


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return 0.5 * np.tanh(0.5 * x) + 0.5


def _steps(s: Sequence) -> Iterator[tuple[slice, np.ndarray, Any, Any]]:
    """Each step's positions, their rows in the batch, and those rows' two masks."""
    for begin, end in pairwise(s.starts):
        rows = s.slots[begin:end] % len(s.hidden)
        masks = (1 if mask is None else mask[rows] for mask in (s.hidden_mask, s.memory_mask))
        yield slice(begin, end), rows, next(masks), next(masks)


def recur_forward(s: Sequence, fed: np.ndarray) -> None:
    """Run the steps, leaving the activations in `s.gates` and the masked states in `fed`."""
    count = s.weights.shape[1] // len(s.weights)
    for now, rows, hidden_mask, memory_mask in _steps(s):
        hidden = s.hidden[rows]
        fed[now] = hidden * hidden_mask
        direct, recurrent = np.hsplit(s.gates[now], count), np.hsplit(fed[now] @ s.weights, count)
        gates = [_sigmoid(a + b) for a, b in zip(direct[:-1], recurrent, strict=False)]
        if count == 4:
            i, f, o = gates
            candidate, previous = np.tanh(direct[3] + recurrent[3]), s.memory[rows]
            s.memory[rows] = f * previous + i * candidate * memory_mask
            squashed = np.tanh(s.memory[rows])
            s.kept[now] = np.hstack([previous, squashed])
            hidden = o * squashed
        elif count == 3:
            r, z = gates
            candidate = np.tanh(direct[2] + r * recurrent[2])
            s.kept[now] = np.hstack([candidate - hidden, recurrent[2]])
            hidden = hidden + z * (candidate - hidden)
        else:
            hidden = candidate = np.tanh(direct[0] + recurrent[0])
        s.gates[now] = np.hstack([*gates, candidate])
        s.hidden[rows] = s.outputs[s.slots[now]] = hidden


def recur_backward(
    s: Sequence, d_input: np.ndarray, d_recurrent: np.ndarray, d_bias: np.ndarray
) -> None:
    """Run the steps backwards. The state and the outputs in `s` are now gradients."""
    count = s.weights.shape[1] // len(s.weights)
    for now, rows, hidden_mask, memory_mask in reversed(list(_steps(s))):
        d_hidden = s.hidden[rows] + (0 if s.outputs is None else s.outputs[s.slots[now]])
        carried = 0
        if count == 4:
            i, f, o, g = np.hsplit(s.gates[now], 4)
            previous, squashed = np.hsplit(s.kept[now], 2)
            d_memory = s.memory[rows] + d_hidden * o * (1 - squashed**2)
            written = d_memory * memory_mask * i
            d_f, d_o = d_memory * previous * f * (1 - f), d_hidden * squashed * o * (1 - o)
            d_input[now] = np.hstack([written * g * (1 - i), d_f, d_o, written * (1 - g**2)])
            s.memory[rows] = d_memory * f
        elif count == 3:
            r, z, n = np.hsplit(s.gates[now], 3)
            change, product = np.hsplit(s.kept[now], 2)
            d_n = d_hidden * z * (1 - n**2)
            d_gates = [d_n * product * r * (1 - r), d_hidden * change * z * (1 - z)]
            d_input[now] = np.hstack([*d_gates, d_n])
            d_recurrent[now] = np.hstack([*d_gates, d_n * r])
            carried = d_hidden * (1 - z)
        else:
            d_input[now] = d_hidden * (1 - s.gates[now] ** 2)
        s.hidden[rows] = carried + d_recurrent[now] @ s.weights.T * hidden_mask
    d_bias += d_input.sum(0)


def softmax(p: SoftmaxProblem, budget: int) -> None:
    """Fill the scores and any gradients, holding at most `budget` bytes of logits."""
    block = max(1, budget // p.bias.nbytes)
    if p.d_x is not None:
        p.d_weights[:] = p.d_bias[:] = 0
    for first in range(0, len(p.x), block):
        rows = slice(first, first + block)
        logits = p.x[rows] @ p.weights
        logits += p.bias
        largest = logits.max(1)
        logits -= largest[:, None]
        chosen = None if p.targets is None else (np.arange(len(logits)), p.targets[rows])
        picked = None if chosen is None else logits[chosen]
        total = np.exp(logits, out=logits).sum(1)
        p.scores[rows] = largest + np.log(total) if picked is None else picked - np.log(total)
        if p.d_x is not None:
            logits *= (p.row_weights[rows] / total)[:, None]
            logits[chosen] -= p.row_weights[rows]
            p.d_x[rows] = logits @ p.weights.T
            p.d_weights[:] += p.x[rows].T @ logits
            p.d_bias[:] += logits.sum(0)


def evaluate(code: Any, registers: list[Any], xp: Any = np) -> list[Any]:
    """Append each instruction's result to `registers`, with NumPy or a module like it."""
    for operation, left, right in code:
        name = OPERATIONS[operation]
        operands = [registers[left]] if name == "sqrt" else [registers[left], registers[right]]
        registers.append(getattr(xp, name)(*operands))
    return registers


def run_program(
    code: np.ndarray,
    results: np.ndarray,
    scalars: np.ndarray,
    rows: MaybeArray,
    arrays: list[np.ndarray],
    array_count: int,
    squares: MaybeArray,
) -> None:
    """Store the results in `arrays[1:]`, or add the first one's sum of squares to `squares`."""
    index = slice(None) if rows is None else rows
    values = evaluate(code, [arrays[0], *(a[index] for a in arrays[1:array_count]), *scalars])
    if squares is not None:
        squares += np.square(values[results[0]], dtype="float64").sum()
        return
    for array, register in zip(arrays[1:], results, strict=False):
        array[index] = values[register]
