"""Stochastic steps that touch only their rows' non-zeros.

`columns` has a record for each column, and a last one for the intercept. `dense` has the dense
columns of the rows in `order`, in that order.
"""

from typing import NamedTuple

import numpy as np

from truefit.kernels.compiled import helper, kernel

# Side by side, so that an entry costs one fetch. `uses` counts a batch's rows with the column.
COLUMN = np.dtype([(name, float) for name in ("coefficient", "scale", "step", "uses")], align=True)


class SparseRows(NamedTuple):
    starts: np.ndarray
    slots: np.ndarray
    values: np.ndarray
    dense_slots: np.ndarray
    response: np.ndarray
    weights: np.ndarray


@helper
def _product(
    rows: SparseRows, columns: np.ndarray, row: int, dense: np.ndarray, batch: int
) -> tuple[float, float]:
    """A row times the slopes, and its curvature: how far a unit step on it moves that. Each column
    counts once for every row of the batch that moves it."""
    total = curvature = 0.0
    for at in range(rows.starts[row], rows.starts[row + 1]):
        column = columns[np.uint32(rows.slots[at])]
        value = rows.values[at] * column.scale
        total += value * column.coefficient
        curvature += value * value * column.step * max(column.uses, 1.0)
    for k in range(len(dense)):
        column = columns[np.uint32(rows.dense_slots[k])]
        total += dense[k] * column.coefficient
        curvature += dense[k] * dense[k] * column.step * batch
    return total, curvature


@helper
def _subtract(
    rows: SparseRows, columns: np.ndarray, row: int, dense: np.ndarray, multiple: float
) -> None:
    for at in range(rows.starts[row], rows.starts[row + 1]):
        column = columns[np.uint32(rows.slots[at])]
        column.coefficient -= multiple * rows.values[at] * column.scale * column.step
        column.uses = 0.0
    for k in range(len(dense)):
        column = columns[np.uint32(rows.dense_slots[k])]
        column.coefficient -= multiple * dense[k] * column.step


@kernel
def row_curvatures(
    rows: SparseRows, columns: np.ndarray, order: np.ndarray, dense: np.ndarray, out: np.ndarray
) -> None:
    """Without the intercept's part."""
    for i in range(len(order)):
        row = order[i]
        out[row] = rows.weights[row] * _product(rows, columns, row, dense[i], 1)[1]


@kernel
def add_squares(
    rows: SparseRows, columns: np.ndarray, order: np.ndarray, dense: np.ndarray, out: np.ndarray
) -> None:
    """To each column's weighted sum of squares."""
    for i in range(len(order)):
        row = order[i]
        for at in range(rows.starts[row], rows.starts[row + 1]):
            j = rows.slots[at]
            out[j] += rows.weights[row] * (rows.values[at] * columns[j].scale) ** 2
        for k in range(dense.shape[1]):
            out[rows.dense_slots[k]] += rows.weights[row] * dense[i, k] ** 2


@kernel
def gradient_steps(
    rows: SparseRows,
    columns: np.ndarray,
    order: np.ndarray,
    dense: np.ndarray,
    rates: np.ndarray,
    multiples: np.ndarray,
    decay: float,
) -> None:
    """A plain step for each rate, on the next len(multiples) rows of `order`.

    Each step shrinks every slope by rate·decay, so meanwhile they are kept over a common factor.
    """
    batch, factor, intercept = len(multiples), 1.0, columns[len(columns) - 1]
    for step in range(len(rates)):
        first, rate = step * batch, rates[step]
        count = min(batch, len(order) - first)
        for i in range(count):
            row = order[first + i]
            total = _product(rows, columns, row, dense[first + i], count)[0]
            residual = factor * total + intercept.coefficient - rows.response[row]
            multiples[i] = rate * rows.weights[row] * residual / count
        factor *= 1.0 - rate * decay
        if not 1e-100 < abs(factor) < 1e100:
            for j in range(len(columns) - 1):
                columns[j].coefficient *= factor
            factor = 1.0
        for i in range(count):
            _subtract(rows, columns, order[first + i], dense[first + i], multiples[i] / factor)
            intercept.coefficient -= multiples[i] * intercept.step
    if factor != 1.0:
        for j in range(len(columns) - 1):
            columns[j].coefficient *= factor


@kernel
def dual_steps(
    rows: SparseRows,
    columns: np.ndarray,
    order: np.ndarray,
    dense: np.ndarray,
    rates: np.ndarray,
    multiples: np.ndarray,
    duals: np.ndarray,
) -> None:
    """Likewise, of dual coordinate ascent: each row's dual variable moves toward its weighted
    residual, damped by its curvature so that no batch can overshoot."""
    batch, intercept = len(multiples), columns[len(columns) - 1]
    for step in range(len(rates)):
        first = step * batch
        count = min(batch, len(order) - first)
        if count > 1:
            for i in range(first, first + count):
                for at in range(rows.starts[order[i]], rows.starts[order[i] + 1]):
                    columns[np.uint32(rows.slots[at])].uses += 1.0
        for i in range(count):
            row = order[first + i]
            total, curvature = _product(rows, columns, row, dense[first + i], count)
            residual, weight = total + intercept.coefficient - rows.response[row], rows.weights[row]
            damping = 1.0 + weight * (curvature + count * intercept.step)
            multiples[i] = rates[step] * (weight * residual - duals[row]) / damping
        for i in range(count):
            row = order[first + i]
            duals[row] += multiples[i]
            _subtract(rows, columns, row, dense[first + i], multiples[i])
            intercept.coefficient -= multiples[i] * intercept.step
