"""The scale and shift with which each column enters every sum, and the scale of the weights."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from truefit.kernels.scaling import GREATEST_EXPONENT, LEAST_EXPONENT


@dataclass(slots=True)
class Scaling:
    """Column j enters as `value·2**-exponents[j] - shifts[j]`.

    The power of two rounds nothing and brings the column below 1, so no units can overflow. The
    shift is near its mean, so no offset costs digits. Column 0 is the ones, which have neither.
    The arrays are shared, and are never changed once another object holds them.
    """

    exponents: np.ndarray
    shifts: np.ndarray

    @classmethod
    def identity(cls, width: int) -> "Scaling":
        return cls(np.zeros(width, np.int64), np.zeros(width))

    @classmethod
    def of_sizes(cls, largest: np.ndarray) -> "Scaling":
        """With no shifts, for columns whose largest absolute values are these."""
        exponents = np.where(largest > 0, np.frexp(largest)[1], LEAST_EXPONENT).astype(np.int64)
        return cls(exponents.clip(LEAST_EXPONENT, GREATEST_EXPONENT), np.zeros(len(largest)))

    @property
    def width(self) -> int:
        return len(self.shifts)

    @property
    def scales(self) -> np.ndarray:
        return np.ldexp(1.0, -self.exponents)

    def __getitem__(self, columns: Any) -> "Scaling":
        return Scaling(self.exponents[columns], self.shifts[columns])

    def __setitem__(self, columns: Any, other: "Scaling") -> None:
        self.exponents[columns], self.shifts[columns] = other.exponents, other.shifts

    def followed_by(self, other: "Scaling") -> "Scaling":
        """For these columns and then the other's."""
        return Scaling(
            np.concatenate([self.exponents, other.exponents]),
            np.concatenate([self.shifts, other.shifts]),
        )

    def with_shifts(self, shifts: np.ndarray) -> "Scaling":
        return Scaling(self.exponents, shifts)

    def unshifted(self, which: np.ndarray | bool = True) -> "Scaling":
        """With no shift on some columns, or on any."""
        return self.with_shifts(np.where(which, 0.0, self.shifts))

    def with_exponents(self, exponents: np.ndarray) -> "Scaling":
        """About the same points in the user's units. It is this very object if nothing changes."""
        if not np.count_nonzero(exponents - self.exponents):
            return self
        return Scaling(exponents, np.ldexp(self.shifts, self.exponents - exponents))

    def merge(self, lighter: "Scaling") -> "Scaling":
        """For these rows and others with no more weight.

        The larger exponents keep every value in range. It is the lighter rows that move to other
        shifts, which costs no digits however far apart the two are.
        """
        return self.with_exponents(np.maximum(self.exponents, lighter.exponents))

    def with_zeros_unscaled(self) -> "Scaling":
        """A column of zeros has the least exponent, so that any other wins a merge. That would
        overflow a slope or a new value that is not zero."""
        return self.with_exponents(np.where(self.exponents == LEAST_EXPONENT, 0, self.exponents))

    def for_ridge(self, ridge: float, weight_exponent: int, slopes: slice) -> "Scaling":
        """With no penalised column on so small a scale that its penalty is near overflow."""
        if not ridge:
            return self
        least = min((math.frexp(ridge)[1] - weight_exponent) // 2 - 100, GREATEST_EXPONENT)
        exponents = self.exponents.copy()
        exponents[slopes] = np.maximum(exponents[slopes], least)
        return self.with_exponents(exponents)

    def penalties(self, ridge: float, weight_exponent: int) -> np.ndarray:
        """What a ridge in the user's units adds to each scaled column's sum of squares."""
        return np.ldexp(ridge, -2 * self.exponents - weight_exponent)


class Weighting(NamedTuple):
    """Weights enter as `weight·2**-exponent`."""

    exponent: int
    nobs: int
    log_weights: float  # summed over the observations, for the likelihood

    def merge(self, other: "Weighting") -> "Weighting":
        return Weighting(
            max(self.exponent, other.exponent),
            self.nobs + other.nobs,
            self.log_weights + other.log_weights,
        )
