"""The F test between two fits on the same rows, one a restriction of the other.

A fit holds no rows, so whether the two agree is judged by their moments and their formulas.
"""

import math
from typing import NamedTuple

import numpy as np

from truefit.base.errors import Error, listed
from truefit.inference.covariance import ratio
from truefit.inference.f_tests import FTest, f_test
from truefit.inference.fitted import FittedModel
from truefit.inference.inflation import about_the_means
from truefit.inference.restrictions import test_restrictions, zero_parameters

_SUMS_ERROR = 1e-11  # the most by which two passes over the same rows may differ
_SAME_COLUMN = 1e-6  # likewise for a column's figures, which allows for a copy in float32


def compare_nested(larger: FittedModel, smaller: FittedModel) -> FTest:
    if larger.instrumentation or smaller.instrumentation:
        raise Error(
            "A fit with instruments does not minimise its residuals, so f_test cannot compare it. "
            "State the restriction with test() instead."
        )
    if set(larger.design.absorbed_factors) != set(smaller.design.absorbed_factors):
        raise Error("f_test compares fits that absorb the same effects.")
    covariance, theirs = larger.covariance, smaller.covariance
    _require_same_weights(larger, smaller)
    count = theirs.df_resid - covariance.df_resid
    fixed = _fixed_parameters(larger, smaller)
    mine, other = _Profile.of(larger, fixed), _Profile.of(smaller, None)
    if not mine.has_response_of(other):
        raise Error("The fits must have the same response, on the same rows with the same weights.")
    if count <= 0:
        raise Error("Call f_test on the fit with more parameters, and give it the one with fewer.")
    _require_same_predictors(larger, smaller, mine, other)
    _require_spanned(larger, smaller, mine, other)
    big, small = larger.solution.sums, smaller.solution.sums
    scale = 2.0 ** (
        2 * (small.exponent - big.exponent) + small.weight_exponent - big.weight_exponent
    )
    gain = small.residual * scale - big.residual
    if gain < -1e-7 * big.residual - 1e-28 * big.explained:
        raise Error("The fits are not nested: the one with fewer parameters fits better.")
    if not covariance.meat:
        return f_test(ratio(max(gain, 0) / count, covariance.variance), count, covariance.df)

    kept = covariance.factor.kept
    places = np.flatnonzero(~_are_shared(larger, smaller, mine, other))
    if len(places) != count or fixed[covariance.factor.aliased].any():
        raise Error(
            "With robust errors, the smaller fit must be the larger less some of its columns. "
            "State the restriction with test() instead."
        )
    if fixed[kept[places]].any():
        return test_restrictions(covariance, np.eye(len(fixed))[kept[places]], fixed[kept[places]])
    found = zero_parameters(covariance, places)
    return covariance.wald(*found) if found else f_test(math.nan, count, covariance.df)


def _require_same_weights(larger: FittedModel, smaller: FittedModel) -> None:
    if larger.nobs != smaller.nobs:
        raise Error(
            f"The fits must use the same rows, but they have {larger.nobs:,} and {smaller.nobs:,}. "
            "Drop rows with missing values before fitting both."
        )
    both = [model.solution.sums for model in (larger, smaller)]
    products = [each.log_weights / larger.nobs for each in both]
    totals = [math.log2(each.weight) + each.weight_exponent for each in both]
    if not np.allclose([products[0], totals[0]], [products[1], totals[1]], 0, 1e-9):
        raise Error("The fits must have the same weights.")


def _fixed_parameters(larger: FittedModel, smaller: FittedModel) -> np.ndarray:
    """What the smaller's offset holds the larger's [intercept, slopes] at."""
    if not any("offset(" in (model.design.formula or "") for model in (larger, smaller)):
        return np.zeros(1 + len(larger.slopes))
    from truefit.inference.nested_formulas import fixed_parameters  # which loads Polars

    if (fixed := fixed_parameters(larger.design, smaller.design)) is None:
        raise Error(
            "The fits are not plainly nested: their offsets must be the same, or differ by "
            "multiples of the larger's terms, as in y ~ x + z and y ~ x + offset(2 * z)."
        )
    return fixed


class _Profile(NamedTuple):
    """Figures for [1, predictors, response] that any fit on the same rows would find."""

    means: np.ndarray  # in the user's units
    spreads: np.ndarray  # likewise: the standard deviations, or 0 for a constant
    correlations: np.ndarray
    error: float  # of the response's mean and spread
    correlation_error: float  # of its correlations

    @classmethod
    def of(cls, model: FittedModel, fixed: np.ndarray | None) -> "_Profile":
        """With the `fixed` multiples of [1, predictors] taken off the response."""
        factor, target = model.covariance.factor, model.solution.target
        moments, columns = factor.moments.centred(), np.r_[: 1 + len(model.slopes), target]
        exponents, weight = moments.scaling.exponents[columns], moments.gram[0, 0]
        products = moments.matrix(columns) / weight
        products -= np.outer(products[0], products[0])
        means = np.r_[1.0, moments.means[columns[1:]]]
        spreads = np.sqrt(np.maximum(products.diagonal(), 0))
        varies = spreads * math.sqrt(weight) > 2 * factor.tolerances[columns]

        response = np.eye(1, len(columns), len(columns) - 1)[0]
        if fixed is not None:
            response[:-1] = -np.ldexp(fixed, exponents[:-1] - exponents[-1])
        size, level = np.abs(response) @ spreads, np.abs(response) @ np.abs(means)
        means[-1], across = response @ means, products @ response
        across[-1] = max(across @ response, 0)
        products[-1] = products[:, -1] = across
        spreads[-1] = math.sqrt(across[-1])
        error = _SUMS_ERROR * size * size / max(spreads[-1], 1e-6 * size, 1e-300) + 2.0**-50 * level
        if response[:-1].any():  # taking off an offset rounded each row
            error += np.abs(response) @ factor.tolerances[columns] / math.sqrt(weight)

        spreads[:-1] *= varies[:-1]
        scales = np.divide(1, spreads, np.zeros(len(spreads)), where=spreads > 0)
        return cls(
            np.ldexp(means, exponents),
            np.ldexp(spreads, exponents),
            products * scales * scales[:, None],
            math.ldexp(error, int(exponents[-1])),
            2 * error / max(spreads[-1], error, 1e-300),
        )

    def has_response_of(self, other: "_Profile") -> bool:
        gaps = self.means[-1] - other.means[-1], self.spreads[-1] - other.spreads[-1]
        return max(map(abs, gaps)) <= self.error + other.error


def _names(model: FittedModel) -> dict[str, int] | None:
    """Each predictor's column, if the names came with the data."""
    if not model.design.is_named:
        return None
    return {name: column for column, name in enumerate(model.design.predictors, 1)}


def _require_same_predictors(
    larger: FittedModel, smaller: FittedModel, mine: _Profile, other: _Profile
) -> None:
    ours, theirs = _names(larger) or {}, _names(smaller) or {}
    tolerance = _SAME_COLUMN + mine.correlation_error + other.correlation_error
    shared = [name for name in theirs if name in ours]
    # A change of units leaves a model as it was, and these figures too.
    first, second = (
        np.abs(profile.correlations[np.ix_(*[[*map(columns.__getitem__, shared), -1]] * 2)])
        for profile, columns in ((mine, ours), (other, theirs))
    )
    differs = np.abs(first - second)[:-1] > tolerance
    if differs.any():
        culprits = differs[:, -1] if differs[:, -1].any() else differs.any(axis=1)
        names = [name for name, each in zip(shared, culprits, strict=True) if each]
        raise Error(f"The fits must use the same rows, but their values of {listed(names)} differ.")


def _require_spanned(
    larger: FittedModel, smaller: FittedModel, mine: _Profile, other: _Profile
) -> None:
    if _has_constant(smaller) and not _has_constant(larger):
        raise Error("The fits are not nested: only the smaller has an intercept.")
    if not (larger.design.formula and smaller.design.formula):
        return  # nothing tells how one array's columns were made from another's
    if outside := _not_spanned(larger, smaller, mine, other):
        terms = [
            term
            for term, positions in smaller.design.terms.items()
            if any(position + 1 in outside for position in positions)
        ]
        raise Error(
            f"The fits are not nested: the larger's formula does not reproduce {listed(terms)}. "
            "If its terms do so in these data, as states do regions, add that to the larger too."
        )


def _has_constant(model: FittedModel) -> bool:
    """Whether its columns span a constant, as all the levels of a category do."""
    factor = model.covariance.factor
    if model.design.absorbed_factors:
        return True
    return factor.intercept or len(about_the_means(factor).kept) <= len(factor.kept)


def _not_spanned(
    model: FittedModel, other: FittedModel, mine: _Profile, theirs: _Profile
) -> set[int]:
    """The other's kept columns that this model's formula is not known to reproduce."""
    from truefit.inference.nested_formulas import inputs, spanned  # which loads Polars

    names, has_constant = set(model.design.predictors), _has_constant(model)
    kept = other.covariance.factor.kept.tolist()
    outside = {
        column for column in kept if column and other.design.predictors[column - 1] not in names
    }
    if outside:
        outside -= spanned(model.design, has_constant, other.design, outside)
    if outside and has_constant:
        # A column from the same inputs, as closely tied to the response, is one in other units.
        own, others = inputs(model.design), inputs(other.design)
        tolerance = _SAME_COLUMN + mine.correlation_error + theirs.correlation_error
        for column in list(outside):
            rivals = [each for each in own if own[each] == others[column]]
            size = abs(theirs.correlations[column, -1])
            gaps = np.abs(np.abs(mine.correlations[rivals, -1]) - size)
            if size > tolerance and (gaps <= tolerance).any():
                outside.remove(column)
    return outside | ({0} if 0 in kept and not has_constant else set())


def _are_shared(
    larger: FittedModel, smaller: FittedModel, mine: _Profile, other: _Profile
) -> np.ndarray:
    """Whether the smaller has each of the larger's kept columns."""
    kept, others = larger.covariance.factor.kept, smaller.covariance.factor.kept
    if larger.design.formula and smaller.design.formula:
        return ~np.isin(kept, list(_not_spanned(smaller, larger, other, mine)))
    if (ours := _names(larger)) is not None and (theirs := _names(smaller)) is not None:
        is_kept = set(others.tolist())
        columns = [ours[name] for name in ours if theirs.get(name) in is_kept]
        return np.isin(kept, columns + [0] * (0 in is_kept))
    tolerance = 1e-9 + mine.correlation_error + other.correlation_error

    def is_shared(column: int) -> bool:
        mean, spread = mine.means[column], mine.spreads[column]
        gaps = np.abs([other.means[others] - mean, other.spreads[others] - spread]).max(axis=0)
        unlike = np.abs(other.correlations[others, -1] - mine.correlations[column, -1])
        return bool(((gaps <= 1e-9 * spread + 2.0**-50 * abs(mean)) & (unlike <= tolerance)).any())

    return np.array([is_shared(column) for column in kept], bool)
