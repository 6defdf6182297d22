"""Stochastic steps that touch only their rows' non-zeros.

`table` has a row for each column: its coefficient over `shrink`, its scale, and its step size.
The last row is the intercept's, which the ridge does not shrink. `dense` has the dense columns of
the rows in `order`, in that order.
"""

import numpy as np

from truefit.kernels.compiled import kernel

COEFFICIENT, SCALE, STEP = range(3)


@kernel
def row_reaches(
    starts: np.ndarray,
    slots: np.ndarray,
    values: np.ndarray,
    dense_slots: np.ndarray,
    table: np.ndarray,
    order: np.ndarray,
    dense: np.ndarray,
    out: np.ndarray,
) -> None:
    """How far a unit step on each row moves that row's own fitted value."""
    for i in range(len(order)):
        row, reach = order[i], table[-1, STEP]
        for at in range(starts[row], starts[row + 1]):
            reach += (values[at] * table[slots[at], SCALE]) ** 2 * table[slots[at], STEP]
        for k in range(len(dense_slots)):
            reach += dense[i, k] ** 2 * table[dense_slots[k], STEP]
        out[row] = reach


@kernel
def sparse_steps(
    starts: np.ndarray,
    slots: np.ndarray,
    values: np.ndarray,
    dense_slots: np.ndarray,
    table: np.ndarray,
    order: np.ndarray,
    dense: np.ndarray,
    response: np.ndarray,
    weights: np.ndarray,
    rates: np.ndarray,
    decay: float,
    memory: np.ndarray,
    reaches: np.ndarray,
    pulls: np.ndarray,
) -> None:
    """A step for each rate, on the next len(pulls) rows of `order`.

    With `memory`, a row pulls by the change in its weighted residual since its last visit, damped
    by its reach. Without, it is the plain gradient step, and slopes shrink by rate·decay.
    """
    batch, shrink = len(pulls), 1.0
    for step in range(len(rates)):
        first, rate = step * batch, rates[step]
        count = min(batch, len(order) - first)
        for i in range(count):
            row, total = order[first + i], 0.0
            for at in range(starts[row], starts[row + 1]):
                j = np.uint32(slots[at])
                total += values[at] * table[j, SCALE] * table[j, COEFFICIENT]
            for k in range(len(dense_slots)):
                total += dense[first + i, k] * table[dense_slots[k], COEFFICIENT]
            pull = weights[row] * (shrink * total + table[-1, COEFFICIENT] - response[row])
            if len(memory):
                pulls[i] = rate * (pull - memory[row]) / (1.0 + weights[row] * reaches[row])
                memory[row] += pulls[i]
            else:
                pulls[i] = rate * pull / count
        shrink *= 1.0 - rate * decay
        if not 1e-100 < abs(shrink) < 1e100:
            for column in range(len(table) - 1):
                table[column, COEFFICIENT] *= shrink
            shrink = 1.0
        for i in range(count):
            row, pull = order[first + i], pulls[i] / shrink
            for at in range(starts[row], starts[row + 1]):
                j = np.uint32(slots[at])
                table[j, COEFFICIENT] -= pull * values[at] * table[j, SCALE] * table[j, STEP]
            for k in range(len(dense_slots)):
                j = np.uint32(dense_slots[k])
                table[j, COEFFICIENT] -= pull * dense[first + i, k] * table[j, STEP]
            table[-1, COEFFICIENT] -= pulls[i] * table[-1, STEP]
    if shrink != 1.0:
        for column in range(len(table) - 1):
            table[column, COEFFICIENT] *= shrink
