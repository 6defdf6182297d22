"""Fitted values, computed and left on the device that holds the rows."""

from collections.abc import Iterator

import numpy as np

from truefit.backends.device.libraries import Array
from truefit.backends.device.pairs import pair_product, rounded
from truefit.backends.device.rows import DeviceRows, DeviceScaling, first_true
from truefit.base.errors import DataError
from truefit.base.rows import Rows
from truefit.inference.estimability import Estimability
from truefit.model.combination import Line
from truefit.model.solution import Solution
from truefit.moments.checks import refuse_non_finite


def predict_on_device(solution: Solution, rows: DeviceRows) -> Array:
    """In float64, as an array of the rows' library on their device."""
    out = _predict(solution.line, rows)
    if check := Estimability.of_predictions(solution):
        _blank_undetermined(check, rows, out)
        check.report("prediction")
    return out


def _blank_undetermined(check: Estimability, rows: DeviceRows, out: Array) -> None:
    """The device finds the blocks with a doubtful row, and only those are judged on the host."""
    device, xp, relations = rows.device, rows.device.xp, check.departures
    scaling = DeviceScaling(device, relations.scaling, relations.is_used)
    matrix = device.put(np.ascontiguousarray((relations.matrix[0] * scaling.pending).T))
    tolerances = device.put(check.tolerances)
    blocks = list(rows.blocks(2 * rows.width + 2 * len(check.tolerances)))
    suspects = [xp.any(xp.abs(block.scaled(scaling) @ matrix) > tolerances) for _, block in blocks]
    for which in np.flatnonzero(device.fetch(xp.stack(suspects))) if blocks else ():
        start, block = blocks[which]
        blanks = np.where(check.undetermined(_on_host(block, start)), np.nan, 0.0)
        out[start : start + block.count] += device.put(blanks)


def _on_host(block: DeviceRows, start: int) -> Rows:
    # Each in its own dtype, on which its roundings depend.
    arrays = [group.fetch(block.device).astype(group.dtype, copy=False) for group in block.groups]
    return Rows(block.count, block.names, arrays, locate=lambda row: f"row {start + row}")


def _predict(line: Line, rows: DeviceRows) -> Array:
    device, xp, out = rows.device, rows.device.xp, rows.device.empty(rows.count)
    for start, values in (_in_pairs if line.cancels else _in_floats)(line, rows):
        values += float(line.scaling.shifts[-1])
        out[start : start + values.shape[0]] = values * line.unit
    is_finite = xp.isfinite(out)
    if not device.fetch(xp.all(is_finite)):
        row = first_true(device, ~is_finite)
        refuse_non_finite(rows.fetch_row(row), 0)
        raise DataError(f"The prediction overflows float64 at row {row}.")
    return out


def _in_floats(line: Line, rows: DeviceRows) -> Iterator[tuple[int, Array]]:
    fitted = line.fitted
    scaling = DeviceScaling(rows.device, fitted.scaling, fitted.is_used)
    coefficients = rows.device.put(fitted.matrix[0, 0] * scaling.pending)
    for start, block in rows.blocks(2 * rows.width + 2):
        yield start, block.scaled(scaling) @ coefficients


def _in_pairs(line: Line, rows: DeviceRows) -> Iterator[tuple[int, Array]]:
    """For a line whose terms are far larger than their sum."""
    device, xp, fitted = rows.device, rows.device.xp, line.fitted
    scaling = DeviceScaling(device, fitted.scaling, fitted.is_used)
    coefficients = device.put(fitted.matrix[0, 0]), device.put(fitted.matrix[1, 0])
    # Products add up short rows faster than CuPy's reductions do.
    ones = device.put(np.ones(rows.width))
    for start, block in rows.blocks(10 * rows.width):
        high, low = pair_product(block.scaled_pairs(scaling), coefficients)
        tops = rounded(high, 4 * (xp.abs(high) @ ones)[:, None])
        low += high - tops
        yield start, tops @ ones + low @ ones
