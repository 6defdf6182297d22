"""The three-term recurrence of a variable's orthogonal polynomials, learnt in one pass."""

import math
import sys
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from truefit.formula.arithmetic import as_float, subtract
from truefit.formula.transforms.powers import as_pair, recurrence_from_powers
from truefit.formula.transforms.protocol import Learner
from truefit.kernels.columns import SCRATCH, Columns, aligned, padded
from truefit.kernels.lanczos import lanczos
from truefit.kernels.lanes import LANES
from truefit.kernels.polynomials import orthogonal_polynomials

_ROWS_IN_CACHE = 16_384
_HEAD = 255  # rows that nearly always show a typical value, and enough different ones


class Recurrence(NamedTuple):
    """With z = x - origin: spreads[k] p[k+1] = (z - centres[k]) p[k] - spreads[k-1] p[k-1].

    So centres[0] is the mean of z, and spreads[0] its standard deviation with divisor `nobs`.
    """

    origin: float  # near the data and an int for integers, so that an offset costs no digits
    nobs: float
    centres: tuple[float, ...]
    spreads: tuple[float, ...]

    def to_json(self) -> dict[str, Any]:
        centres, spreads = list(self.centres), list(self.spreads)
        return {"origin": self.origin, "nobs": self.nobs, "centres": centres, "spreads": spreads}

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "Recurrence":
        match record:
            case {"origin": origin, "nobs": nobs, "centres": [*centres], "spreads": [*spreads]}:
                if all(map(is_number, (origin, nobs, *centres, *spreads))):
                    return cls(origin, nobs, tuple(map(float, centres)), tuple(map(float, spreads)))
        raise ValueError("It is no recurrence.")

    def reaches(self, degree: int) -> bool:
        """Whether it defines the polynomials up to `degree`."""
        return (
            len(self.spreads) == degree == len(self.centres) - 1
            and self.nobs > (1 if degree else 0)
            and all(map(math.isfinite, self.centres + self.spreads))
            and all(spread > 0 for spread in self.spreads)
        )

    def centred(self, x: np.ndarray) -> np.ndarray:
        z = shifted(x, self.origin)
        return np.subtract(z, self.centres[0], out=z)

    def polynomials(self, x: np.ndarray) -> list[np.ndarray]:
        columns = Columns([None, None, x], 0, len(x))
        out, constant = np.empty((len(self.spreads), padded(len(x)))), 1 / math.sqrt(self.nobs)
        steps = as_pair(self.origin), constant, np.array(self.centres), np.array(self.spreads)
        orthogonal_polynomials(columns.table, len(x), *steps, aligned(SCRATCH), out)
        return list(out[:, : len(x)])

    def derivatives(self, x: np.ndarray) -> list[np.ndarray]:
        z, values = shifted(x, self.origin), [1 / math.sqrt(self.nobs), *self.polynomials(x)]
        slopes = [np.zeros(len(z))]
        for k, spread in enumerate(self.spreads):
            earlier = self.spreads[k - 1] * slopes[k - 1] if k else 0.0
            slopes.append((values[k] + (z - self.centres[k]) * slopes[k] - earlier) / spread)
        return slopes[1:]


class RecurrenceLearner(Learner):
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
            head = np.sort(x[:: len(x) // _HEAD + 1])
            self.recurrence = self.recurrence._replace(origin=head[len(head) // 2].item() + 0)
        if len(x) > _ROWS_IN_CACHE and self._add_by_powers(x, frequencies):
            return
        for start in range(0, len(x), _ROWS_IN_CACHE):
            rows = slice(start, start + _ROWS_IN_CACHE)
            z = shifted(x[rows], self.recurrence.origin)
            for some in slice(self._size), slice(_HEAD), slice(None):
                self._meet(x[rows][some], z[some])
            self._fold([self.recurrence], z, None if frequencies is None else frequencies[rows])

    def merge(self, later: "RecurrenceLearner") -> "RecurrenceLearner":
        heavy, light = sorted((self, later), key=lambda side: -side.recurrence.nobs)
        if not light.recurrence.nobs:
            return heavy
        both, origin = RecurrenceLearner(self._size - 1), heavy.recurrence.origin
        both._distinct = dict(heavy._distinct)
        for value in light._distinct.values():
            both._meet(np.array([value]), shifted(np.array([value]), origin))
        gap = float(Fraction(light.recurrence.origin) - Fraction(origin))
        moved = light.recurrence._replace(centres=tuple(c + gap for c in light.recurrence.centres))
        both._fold([heavy.recurrence, moved], np.empty(0), None)
        return both

    def _add_by_powers(self, x: np.ndarray, frequencies: np.ndarray | None) -> bool:
        """Whether many rows could be taken in at once, as they nearly always can."""
        origin, sample = self.recurrence.origin, x[:: len(x) // _HEAD]
        self._meet(sample, z := shifted(sample, origin))
        if len(self._distinct) < self._size or not 1e-300 < (size := np.abs(z).max()) < 1e300:
            return False
        unit = 2.0 ** math.frexp(size)[1]
        if not (found := recurrence_from_powers(x, frequencies, origin, unit, self._size)):
            return False
        own = Recurrence(origin, *found)
        if self.recurrence.nobs:
            self._fold([self.recurrence, own], np.empty(0), None)
        else:
            self.recurrence = own
        return True

    def _meet(self, x: np.ndarray, z: np.ndarray) -> None:
        if len(self._distinct) < self._size:
            if len(z) > self._size:
                rows = np.unique(z, return_index=True)[1][: self._size]
                x, z = x[rows], z[rows]
            self._distinct |= zip(z.tolist(), x.tolist(), strict=True)

    def _fold(
        self, olds: Sequence[Recurrence], z: np.ndarray, frequencies: np.ndarray | None
    ) -> None:
        """Learn from new rows and from those that `olds` stand for, about the first's origin."""
        added = len(z) if frequencies is None else float(frequencies.sum(dtype=float))
        nobs, earlier = sum(old.nobs for old in olds) + added, [old for old in olds if old.nobs]
        old_centres = [centre for old in earlier for centre in old.centres]
        beside = np.array([spread for old in earlier for spread in (*old.spreads, 0.0)][:-1], float)
        known, steps = len(old_centres), min(len(self._distinct), self._size)
        new = slice(known, known + len(z))
        diagonal = np.concatenate([old_centres, z, np.zeros(-new.stop % LANES)])
        basis, first = np.empty((steps + 1, len(diagonal))), 0
        basis[0, :known] = basis[0, new.stop :] = 0.0
        for old in earlier:
            basis[0, first] = math.sqrt(old.nobs / nobs)
            first += len(old.centres)
        basis[0, new] = np.sqrt((1.0 if frequencies is None else as_float(frequencies)) / nobs)
        centres, spreads = np.empty((2, steps))
        found = lanczos(diagonal, beside, basis, centres, spreads)
        learnt = tuple(centres[:found].tolist()), tuple(spreads[: found - 1].tolist())
        self.recurrence = Recurrence(olds[0].origin, nobs, *learnt)


def is_number(value: Any) -> bool:
    if type(value) is int:
        return -(2**63) <= value < 2**64
    return type(value) is float and abs(value) <= sys.float_info.max


def shifted(x: np.ndarray, origin: float) -> np.ndarray:
    return as_float(subtract(x, np.asarray(origin)))
