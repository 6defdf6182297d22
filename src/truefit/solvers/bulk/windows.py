"""A fit for each of many windows over rows that are in order."""

import itertools

import numpy as np

from truefit.base import threads
from truefit.base.rows import Rows
from truefit.kernels.bulk.exact_solve import predict_stack
from truefit.kernels.bulk.exact_windows import sum_windows_exactly
from truefit.kernels.bulk.fast_solve import DOUBTFUL, Estimates, new_batch
from truefit.kernels.bulk.fast_windows import new_tiles, solve_windows
from truefit.kernels.bulk.stack import new_stack, new_work
from truefit.kernels.bulk.windows import Windows, fill_half_lives
from truefit.kernels.columns import Columns
from truefit.solvers.bulk.exact import batch_size, solve_exactly
from truefit.solvers.bulk.problem import (
    Model,
    assign,
    blank,
    columns_of,
    new_estimates,
    roundings_of,
    unset,
)

_MOST_BATCHES = 32  # of the exact tier that are summed together, where windows are long


def fit_windows(
    rows: Rows, rows_ahead: Rows, windows: Windows, nobs: np.ndarray, model: Model
) -> Estimates:
    """`rows_ahead` has a row for each fit, whose prediction is from the fit before."""
    count, roundings = len(windows.starts), roundings_of(rows)
    columns, ahead = columns_of(rows), columns_of(rows_ahead.part(1, count))
    estimates, problem = new_estimates(count, model), model.fast_problem(roundings)
    forecast = unset(len(estimates.sigma) + 8)[7:]  # so that the second starts a cache line
    estimates, forecast[0] = estimates._replace(prediction=forecast[1:]), np.nan

    def solve(first: int, last: int) -> None:
        longest_head = 0 if windows.is_growing else min(int(nobs[first:last].max()), rows.count)
        workspace = new_tiles(model.width, model.intercept, longest_head), new_batch(model.width)
        tables = columns.table, rows.count, ahead.table
        solve_windows(*tables, windows, first, last, problem, *workspace, estimates)

    # Each task begins by summing its first window, so long windows get few tasks. Beside solving,
    # that costs the less as the model is wider.
    middle = int(windows.stops[count // 2] - windows.starts[count // 2]) if count else 0
    least = max(24 * middle / model.width, 1)
    threads.run(solve, threads.spans(count, 4 * model.width**2, least))
    doubtful = np.flatnonzero(estimates.status[:count] == DOUBTFUL)
    is_empty = windows.starts[doubtful] == windows.stops[doubtful]
    blank(estimates, doubtful[is_empty])
    doubtful = doubtful[~is_empty]

    def solve_doubtful(first: int, last: int) -> None:
        _fit_exactly(
            columns, ahead, windows, model, roundings, nobs, doubtful[first:last], estimates
        )

    if len(doubtful):
        work = 3000 * model.width**2
        threads.run(solve_doubtful, threads.spans(len(doubtful), work, least))
    estimates = estimates._replace(prediction=forecast)
    return Estimates(*(values[..., :count] for values in estimates))


def _fit_exactly(
    columns: Columns,
    ahead: Columns,
    windows: Windows,
    model: Model,
    roundings: np.ndarray,
    nobs: np.ndarray,
    fits: np.ndarray,
    estimates: Estimates,
) -> None:
    width, size = model.width, batch_size(model)
    if not windows.is_growing:  # each batch sums a whole window afresh
        longest = int((windows.stops[fits] - windows.starts[fits]).max())
        size = min(max(size, longest // 4), _MOST_BATCHES * size)
    running = new_stack(2, width), np.full(2, -1), new_work(width, model.intercept)
    for first, last in itertools.pairwise([*range(0, len(fits), size), len(fits)]):
        own, decay = fits[first:last], None
        sum_windows_exactly(
            columns.table, windows, own, *running, stack := new_stack(len(own), width)
        )
        if windows.half_life:
            decay = np.empty(len(own), np.int64), np.empty(len(own))
            fill_half_lives(windows.fit_times[own], windows.half_life, *decay)
        counts = nobs[own].astype(np.int64)
        requests, factors, found = solve_exactly(stack, model, roundings, counts, decay)
        positions, row = own[own < ahead.count], np.zeros((2, width))
        predict_stack(stack, requests, factors, ahead.table, positions, row, found.prediction)
        assign(estimates, own, found)
