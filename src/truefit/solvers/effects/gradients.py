"""Preconditioned conjugate gradients for a batch of columns at once, each in a lane of its own."""

from collections.abc import Callable

import numpy as np

from truefit.kernels import schur
from truefit.kernels.lanes import LANES
from truefit.kernels.strips import as_strips, zero_strips

_MOST_STEPS = 5000
_DIVERGED = 1e10  # times the least squared residual, as happens once only roundings are left
_WINDOW = 3  # steps over which the residual's rate of fall is measured

Product = Callable[[np.ndarray], np.ndarray]
# It fills its second argument from the first, and returns their dot products.
Preconditioner = Callable[[np.ndarray, np.ndarray], np.ndarray]


def conjugate_gradients(
    times: Product,
    precondition: Preconditioner,
    residual: np.ndarray,
    goal: np.ndarray,
    patience: float = np.inf,
) -> tuple[np.ndarray, bool]:
    """Each lane's best solution for the right-hand side in `residual`, which is used up.

    A lane ends when its preconditioned square is down to its `goal`. Returns False if it gave up,
    because more steps than its `patience` seemed to remain.
    """
    solution, best, direction, downhill = (zero_strips(*residual.shape) for _ in range(4))
    squares = precondition(residual, direction)
    least, is_active, is_best = [squares], squares > goal, np.ones(LANES, bool)
    width = residual.shape[1]
    while is_active.any() and len(least) < _MOST_STEPS:
        if len(least) > _WINDOW and patience < _MOST_STEPS:
            now, before = least[-1][is_active], least[-1 - _WINDOW][is_active]
            if (now * (now / before) ** (patience / _WINDOW) > goal[is_active]).any():
                break
        product = times(direction)
        curvature = dots(direction, product)
        is_active &= curvature > 0
        lengths = np.divide(squares, curvature, np.zeros(LANES), where=is_active)
        add_multiple(residual, -lengths, product, residual)
        earlier, squares = squares, precondition(residual, downhill)
        was_best, is_best = is_best, squares <= least[-1]
        for lane in np.flatnonzero(was_best & ~is_best):
            best[:, lane] = solution[:, lane]
        add_multiple(solution, lengths, direction, solution)
        least.append(np.minimum(least[-1], squares))
        is_active &= (squares > goal) & (squares < _DIVERGED * least[-1])
        turns = np.divide(squares, earlier, np.zeros(LANES), where=is_active)
        add_multiple(downhill, turns, direction, direction)
    for lane in np.flatnonzero(~is_best[:width]):
        solution[:, lane] = best[:, lane]
    return solution, not is_active.any()


def dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    schur.dot(as_strips(left), as_strips(right), totals := np.empty(LANES))
    return totals


def add_multiple(
    first: np.ndarray, factors: np.ndarray, second: np.ndarray, out: np.ndarray
) -> None:
    schur.add_multiple(as_strips(first), factors, as_strips(second), as_strips(out))
