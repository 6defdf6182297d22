"""The errors on rows that were held out, and the penalties that they pick."""

import math
from typing import NamedTuple

import numpy as np

from truefit.base.errors import DataError


class HeldOut(NamedTuple):
    """The squares are kept on the response's scale, so that no choice depends on its units."""

    scaled: np.ndarray  # each fold's weighted mean squared error (rows) at each penalty
    exponent: int  # the response's
    weights: np.ndarray  # of the folds, relative
    nobs: int

    @property
    def errors(self) -> np.ndarray:
        return self._in_user_units(self.scaled)

    @property
    def mean(self) -> np.ndarray:
        return self._in_user_units(self._summary()[0])

    @property
    def standard_error(self) -> np.ndarray:
        """Of `mean`, from the spread between folds, as in glmnet."""
        return self._in_user_units(self._summary()[1])

    def choices(self) -> tuple[int, int]:
        """The position of the least error, and the first that is within a standard error of it."""
        mean, standard_error = self._summary()
        best = int(mean.argmin())
        if not np.isfinite(mean[best]):
            raise DataError("A held-out row is so far from the others that its error overflows.")
        return best, int((mean <= mean[best] + standard_error[best]).argmax())

    def _summary(self) -> tuple[np.ndarray, np.ndarray]:
        shares = (self.weights / self.weights.sum())[:, None]
        mean = (self.scaled * shares).sum(axis=0)
        with np.errstate(invalid="ignore"):
            gaps = (self.scaled - mean) * np.sqrt(shares)
        return mean, np.hypot.reduce(gaps, 0) / math.sqrt(len(gaps) - 1)

    def _in_user_units(self, squares: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.ldexp(squares, 2 * self.exponent)
