"""Products with the centred predictors that keep their digits however much they cancel.

Each column is split into a head of 25 bits, counted from its norm, and a tail. No sum of the heads'
products needs rounding, so only the far smaller products with the tails carry any error.
"""

import numpy as np

from truefit.moments.products import Panels
from truefit.solvers.ridge.problem import Problem, Totals

_BITS = 25


def can_be_split(problem: Problem) -> bool:
    """The norms that set the heads' sizes must be those of the values themselves."""
    return problem.rows.sparse is None and bool((problem.weights == 1).all())


def split_error(problem: Problem) -> float:
    """As a share of a plain product's error."""
    return 2.0 ** (2 - _BITS) * problem.count**0.5


class SplitProduct:
    """leftᵀ·X for some columns of X. `squares` bounds the squared norms of left's columns."""

    def __init__(self, problem: Problem, x: Totals, columns: slice, squares: np.ndarray) -> None:
        self._problem, self._columns = problem, columns
        self._left_steps, self._steps = _steps(squares), _steps(x.squares[columns])
        shifts = x.shifts[columns]
        # The means' heads and tails. Far from zero, a mean may have more digits than a float.
        head = _split(shifts + problem.offsets(x)[columns], self._steps)[0]
        self._means = head, shifts - head + problem.offsets(x)[columns]
        self._sums = np.zeros((2, len(squares), len(self._steps)))

    def add(self, rows: slice, left: np.ndarray) -> "SplitProduct":
        """With these rows of both."""
        x = _split(self._problem.x[rows, self._columns], self._steps)
        x_head, x_tail = map(Panels.of, x, self._means)
        head, tail = map(Panels.of, _split(left, self._left_steps))
        head.add_times(x_head, self._sums[0])
        tail.add_times(x_head, self._sums[1])
        Panels.of(left).add_times(x_tail, self._sums[1])
        return self

    def total(self) -> np.ndarray:
        return self._sums[0] + self._sums[1]


def _steps(squares: np.ndarray) -> np.ndarray:
    """The powers of two of which the heads are multiples."""
    return np.ldexp(1.0, np.frexp(np.sqrt(squares))[1] - _BITS)


def _split(values: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    head = values / steps
    np.rint(head, out=head)
    head *= steps
    return head, values - head
