"""center, scale and poly: all three are read off the orthogonal polynomials of a variable."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from truefit.formula.arithmetic import as_float, subtract

MAX_DEGREE = 30
_ROWS_IN_CACHE = 16_384


class Recurrence(NamedTuple):
    """With z = x - origin: spreads[k] p[k+1] = (z - centres[k]) p[k] - spreads[k-1] p[k-1].

    So centres[0] is the mean of z, and spreads[0] its standard deviation with divisor `nobs`.
    """

    origin: float  # near the data and an int for integers, so that an offset costs no digits
    nobs: float
    centres: tuple[float, ...]
    spreads: tuple[float, ...]

    def reaches(self, degree: int) -> bool:
        """Whether it defines the polynomials up to `degree`."""
        return (
            len(self.spreads) == degree == len(self.centres) - 1
            and self.nobs > (1 if degree else 0)
            and all(map(math.isfinite, self.centres + self.spreads))
            and all(spread > 0 for spread in self.spreads)
        )

    def centred(self, x: np.ndarray) -> np.ndarray:
        return _shifted(x, self.origin) - self.centres[0]

    def scaled(self, x: np.ndarray, centre: bool) -> np.ndarray:
        """As R's scale, which divides an uncentred variable by its root mean square."""
        correction = math.sqrt(self.nobs / (self.nobs - 1))
        if centre:
            return self.centred(x) / (self.spreads[0] * correction)
        return as_float(x) / (
            math.hypot(self.origin + self.centres[0], self.spreads[0]) * correction
        )

    def polynomials(self, x: np.ndarray) -> list[np.ndarray]:
        z = _shifted(x, self.origin)
        columns = [np.full(len(z), 1 / math.sqrt(self.nobs))]
        for k, spread in enumerate(self.spreads):
            following = (z - self.centres[k]) * columns[k]
            if k:
                following -= self.spreads[k - 1] * columns[k - 1]
            columns.append(following / spread)
        return columns[1:]


class RecurrenceLearner:
    """Learns a recurrence up to `degree` in one pass, without forming powers.

    The tridiagonal matrix of the recurrence has the same moments as the rows seen so far, so it
    can stand in for them. Lanczos steps on it and the new rows together give the next matrix.
    """

    def __init__(self, degree: int) -> None:
        self.recurrence = Recurrence(0, 0.0, (), ())
        self._size = degree + 1
        self._distinct: dict[float, float] = {}  # x by its z, for no more values than are needed

    def add(self, x: np.ndarray, frequencies: np.ndarray | None) -> None:
        if len(x) and not self.recurrence.nobs:
            head = np.sort(x[:_ROWS_IN_CACHE])
            self.recurrence = self.recurrence._replace(origin=head[len(head) // 2].item() + 0)
        for start in range(0, len(x), _ROWS_IN_CACHE):
            rows = slice(start, start + _ROWS_IN_CACHE)
            z = _shifted(x[rows], self.recurrence.origin)
            self._meet(x[rows], z)
            counts = np.ones(len(z)) if frequencies is None else as_float(frequencies[rows])
            self._fold([self.recurrence], z, counts)

    def merge(self, other: "RecurrenceLearner") -> "RecurrenceLearner":
        """What both sets of rows teach. Neither learner is changed."""
        heavy, light = sorted((self, other), key=lambda side: -side.recurrence.nobs)
        if not light.recurrence.nobs:
            return heavy
        both, origin = RecurrenceLearner(self._size - 1), heavy.recurrence.origin
        both._distinct = dict(heavy._distinct)
        for value in light._distinct.values():
            both._meet(np.array([value]), _shifted(np.array([value]), origin))
        gap = float(Fraction(light.recurrence.origin) - Fraction(origin))
        moved = light.recurrence._replace(centres=tuple(c + gap for c in light.recurrence.centres))
        both._fold([heavy.recurrence, moved], np.empty(0), np.empty(0))
        return both

    def _meet(self, x: np.ndarray, z: np.ndarray) -> None:
        if len(self._distinct) < self._size:
            rows = np.unique(z, return_index=True)[1][: self._size]
            self._distinct |= zip(z[rows].tolist(), x[rows].tolist(), strict=True)

    def _fold(self, olds: Sequence[Recurrence], z: np.ndarray, frequencies: np.ndarray) -> None:
        """Learn from new rows and from those that `olds` stand for, about the first's origin."""
        earlier = np.diag([centre for old in olds for centre in old.centres])
        known, nobs = len(earlier), sum(old.nobs for old in olds) + float(frequencies.sum())
        basis = np.zeros((min(len(self._distinct), self._size), known + len(z)))
        first = 0
        for old in olds:
            for k, spread in enumerate(old.spreads, first):
                earlier[k, k + 1] = earlier[k + 1, k] = spread
            basis[0, first] = math.sqrt(old.nobs / nobs)
            first += len(old.centres)
        basis[0, known:] = np.sqrt(frequencies / nobs)
        centres, spreads = [], []
        for k, vector in enumerate(basis):
            product = np.concatenate([earlier @ vector[:known], z * vector[known:]])
            centres.append(float((vector * product).sum()))
            if k + 1 == len(basis):
                break
            for _ in range(2):  # the second round removes what rounding left of the first
                for done in basis[: k + 1]:
                    product -= (done * product).sum() * done
            peak = float(np.abs(product).max())  # squares of extreme units would overflow
            if not peak:
                break
            spreads.append(peak * math.sqrt(np.square(product / peak).sum()))
            basis[k + 1] = product / spreads[-1]
        self.recurrence = Recurrence(olds[0].origin, nobs, tuple(centres), tuple(spreads))


def _shifted(x: np.ndarray, origin: float) -> np.ndarray:
    return as_float(subtract(x, np.asarray(origin)))
