"""The moments themselves, and the ways to combine and rearrange them."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from truefit.base.errors import DataError
from truefit.base.old_pickles import OnceNamedInPickles
from truefit.kernels import triangle
from truefit.moments.scaling import Scaling

MAX_COLUMNS = 4096

# The error of a tile's cross-product, relative to its columns' norms. These cover repeated values,
# whose roundings add up within a tile; on most data the errors are some thirty times smaller.
FAST_EPSILON, COMPENSATED_EPSILON, EXACT_EPSILON = 5e-15, 4e-28, 3e-31


@dataclass(slots=True)
class Moments(OnceNamedInPickles):
    """Weighted cross-products of the columns [1, predictors, responses].

    None is changed in place once a fit or an accumulator holds it.
    """

    predictors: int
    gram: np.ndarray  # see kernels.triangle
    scaling: Scaling
    weight_exponent: int  # as in `Weighting`
    nobs: int
    log_weights: float  # summed over the observations, for the likelihood
    # Entry (i, j) of `gram` is off by no more than about sqrt(noise[i]·noise[j]). Besides, the
    # product of any two combinations may be off by `relative_error` times their norms.
    noise: np.ndarray
    is_exact: bool  # whether the exact tier made all of it
    roundings: np.ndarray  # each column's machine epsilon, or 0 for integers

    @property
    def width(self) -> int:
        return len(self.scaling.shifts)

    @property
    def squares(self) -> np.ndarray:
        """The diagonal of `gram`."""
        return self.gram[0].take(_row_ends(self.width))

    @property
    def sums(self) -> np.ndarray:
        """The first column of `gram`."""
        return self.gram[0].take(triangle.row_start(np.arange(self.width)))

    @property
    def relative_error(self) -> float:
        """The relative error that is alike in every direction. The column of ones carries it."""
        return self.noise[0] / self.gram[0, 0]

    @property
    def is_coarse(self) -> bool:
        """Whether some column's products have only float64's precision."""
        return bool((self.noise[1:] > 1e-20 * self.squares[1:]).any())

    @property
    def means(self) -> np.ndarray:
        """Of the scaled columns, as shifts: the column of ones has none."""
        means = self.scaling.shifts + self.sums / self.gram[0, 0]
        means[0] = 0.0
        return means

    def matrix(self, columns: np.ndarray | None = None) -> np.ndarray:
        """`gram` as a symmetric float64 matrix, on some columns or on all."""
        columns = np.arange(self.width) if columns is None else columns
        out = np.empty((len(columns), len(columns)))
        triangle.unpack(self.gram, columns, False, out)
        return out

    def merge(
        self, other: "Moments", independent: bool = False, in_place: bool = False
    ) -> "Moments":
        """The moments of both sets of rows, whose roundings may be known to be `independent`.

        If nothing else holds the two, it may work `in_place`.
        """
        weight_exponent = max(self.weight_exponent, other.weight_exponent)
        own = self.gram.item(0) * self._weight_scale(weight_exponent)
        others = other.gram.item(0) * other._weight_scale(weight_exponent)
        heavy, light = (self, other) if own >= others else (other, self)
        scaling = heavy.scaling.merge(light.scaling)
        if heavy.weight_exponent == weight_exponent and scaling is heavy.scaling:
            gram, noise = heavy.gram if in_place else heavy.gram.copy(), heavy.noise
        else:
            noise = heavy._add_to(gram := triangle.allocate(self.width), weight_exponent, scaling)
        more = light._add_to(gram, weight_exponent, scaling)
        return Moments(
            self.predictors,
            gram,
            scaling,
            weight_exponent,
            self.nobs + other.nobs,
            self.log_weights + other.log_weights,
            np.hypot(noise, more) if independent else noise + more,
            self.is_exact and other.is_exact,
            np.maximum(heavy.roundings, light.roundings) if light.nobs else heavy.roundings,
        )

    def about(self, scaling: Scaling) -> "Moments":
        """The same moments, with the products taken about other shifts, or on other scales."""
        if scaling is self.scaling:
            return self
        noise = self._add_to(gram := triangle.allocate(self.width), self.weight_exponent, scaling)
        return replace(self, gram=gram, scaling=scaling, noise=noise)

    def about_zero(self) -> "Moments":
        return self.about(self.scaling.unshifted())

    def centred(self) -> "Moments":
        """About the means. Merging keeps one side's shifts, which may be far out or a lone row."""
        return self.about(self.scaling.with_shifts(self.means)) if self.nobs else self

    def take(self, predictors: Sequence[int], responses: Sequence[int] | None = None) -> "Moments":
        """Some of the columns, in a new order. Predictor -1 is a new column of zeros."""
        check_width(len(predictors))
        chosen = np.asarray(predictors, dtype=np.int64)
        first = 1 + self.predictors
        last = np.arange(first, self.width) if responses is None else np.add(responses, first)
        columns = np.concatenate([[0], np.where(chosen < 0, -1, chosen + 1), last])
        return self.rearranged(columns, len(chosen))

    def rearranged(self, columns: np.ndarray, predictors: int) -> "Moments":
        gram = triangle.allocate(len(columns))
        triangle.select(self.gram, columns, gram)
        known, scaling = columns >= 0, self.scaling[columns]
        scaling[~known] = Scaling.of_sizes(np.zeros(1))
        return replace(
            self,
            predictors=predictors,
            gram=gram,
            scaling=scaling,
            noise=self.noise[columns] * known,
            roundings=self.roundings[columns] * known,
        )

    def _weight_scale(self, weight_exponent: int) -> float:
        return 2.0 ** (self.weight_exponent - weight_exponent)

    def _add_to(self, gram: np.ndarray, weight_exponent: int, scaling: Scaling) -> np.ndarray:
        """Add these products to others that have the given scaling, and return `noise` in it."""
        scales, weight_scale = (
            np.ldexp(1.0, self.scaling.exponents - scaling.exponents),
            self._weight_scale(weight_exponent),
        )
        padded = self.width + triangle.SLACK
        work = np.zeros((3, padded)), np.zeros((2, padded)), np.zeros(padded)
        shifts = self.scaling.shifts, scaling.shifts
        triangle.add_rescaled(gram, self.gram, weight_scale, scales, *shifts, *work)
        return self.noise * scales * scales * weight_scale


@functools.lru_cache(maxsize=8)
def _row_ends(width: int) -> np.ndarray:
    return triangle.row_start(np.arange(1, width + 1)) - 1


def check_width(predictors: int) -> None:
    if predictors > MAX_COLUMNS:
        raise DataError(
            f"There are {predictors:,} predictors, and truefit takes at most {MAX_COLUMNS:,}."
        )
