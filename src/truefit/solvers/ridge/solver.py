"""When shared products are the quickest way to a ridge, and which system they should form."""

import contextlib
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from truefit.base.rows import Rows
from truefit.moments import MAX_COLUMNS
from truefit.moments.precision import TooCoarse
from truefit.solvers.direct.solver import ALWAYS_DIRECT
from truefit.solvers.ridge.dual import Dual
from truefit.solvers.ridge.fits import RidgeFits
from truefit.solvers.ridge.primal import Primal
from truefit.solvers.ridge.problem import Problem
from truefit.solvers.ridge.system import Detail, LeftOut, System

_MANY_COLUMNS = 512  # from here, these products take no longer over the rows than the moments do
_FLOAT32_COLUMNS = 2048  # past this, float32 products repay the passes that refine them
_FLOAT32_RESPONSES = 4  # each takes passes of its own
_MOST_ASPECT = 20  # columns to a row, past which the dual solver is as quick for one response


def is_short(count: int, width: int) -> bool:
    return count <= width > ALWAYS_DIRECT


def is_cheap(count: int, width: int, is_sparse: bool) -> bool:
    """Whether the system is small enough, and its sums would not fill in sparse columns."""
    if is_short(count, width):
        return count <= MAX_COLUMNS
    return not is_sparse and 0 < width <= MAX_COLUMNS


def is_quicker_together(count: int, width: int, responses: int) -> bool:
    """Whether the other solvers would lose more on each response in turn than they gain on the
    rows. The figures are nanoseconds."""
    if is_short(count, width) and width <= _MOST_ASPECT * count:
        return True
    is_wide = count > width >= _MANY_COLUMNS
    each, on_rows = 2e4 + 2.5 * min(count, width) ** 2, count * (width + responses)
    return (responses - 1) * each > 3e5 + (10 * width**2 if is_wide else on_rows)


class Ridges:
    """Rows that are summed once, for any ridges. A method gives None where another solver must
    take over."""

    def __init__(self, rows: Rows, intercept: bool) -> None:
        self._rows, self._intercept = rows, intercept
        self._is_short = is_short(rows.count, len(rows.names))

    @cached_property
    def _system(self) -> System | None:
        with _attempt():
            return (Dual if self._is_short else Primal)(Problem(self._rows, self._intercept))
        return None

    def solve(self, ridges: np.ndarray) -> RidgeFits | None:
        """With a ridge for each response."""
        with _attempt():
            return self._system.solve(ridges) if self._system else None
        return None

    def solve_in_float32(self, ridges: np.ndarray) -> RidgeFits | None:
        """To the same digits, but with no moments or degrees of freedom. It shares no sums."""
        rows = self._rows
        if (
            rows.count > len(rows.names) > _FLOAT32_COLUMNS
            and rows.sparse is None
            and all(array.dtype == np.float32 and array.ndim == 2 for array in rows.dense)
            and len(ridges) <= _FLOAT32_RESPONSES
            and (ridges == ridges[0]).all()
        ):
            from truefit.solvers.ridge.float32 import Float32Primal  # which needs scipy.linalg

            with _attempt():
                return Float32Primal(Problem(rows, self._intercept)).solve(ridges)
        return None

    def leave_one_out(self, ridges: np.ndarray, detail: Detail) -> LeftOut | None:
        """For every response under each of these ridges."""
        with _attempt():
            if system := self._system:
                found = system.leave_one_out(system.problem.ridges(ridges), detail)
                exponent = system.problem.weighting.exponent
                return found._replace(squares=np.ldexp(found.squares, exponent))
        return None


@contextlib.contextmanager
def _attempt() -> Iterator[None]:
    with np.errstate(all="ignore"), contextlib.suppress(TooCoarse):  # overflows fail the checks
        yield
