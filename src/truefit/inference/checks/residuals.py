"""The pass over a fit's residuals that feeds every test."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import special

from truefit.inference import statistics
from truefit.inference.checks.auxiliary import MOST_COLUMNS, Check, Residuals
from truefit.inference.checks.correlation import CorrelationTests, SerialCorrelation
from truefit.inference.checks.variance import Unevenness, VarianceTests
from truefit.inference.estimability import Estimability, determined
from truefit.inference.fitted import FittedModel
from truefit.inference.influence import Influence, observed_blocks, with_influence
from truefit.inference.parts import parts_of
from truefit.kernels.influence import FITTED, RESIDUAL, RSTANDARD, RSTUDENT
from truefit.model.source import Blocks

if TYPE_CHECKING:
    import polars as pl

_OUTLIER_LEVEL = 0.05


class Outliers(NamedTuple):
    """By Bonferroni's bound: with normal errors, no row is beyond the `limit` 19 times in 20."""

    check: Check
    place: str  # of the furthest row
    limit: float
    count_beyond: int


class ResidualChecks(NamedTuple):
    """A test that does not apply is None."""

    on_columns: Unevenness | None = None
    on_fitted: Unevenness | None = None
    serial: SerialCorrelation | None = None
    outliers: Outliers | None = None

    def rows(self) -> list[Check]:
        serial = [self.serial.durbin_watson, self.serial.check] if self.serial else []
        variance = [each.check for each in (self.on_columns, self.on_fitted) if each]
        return list(filter(None, [*variance, *serial, self.outliers and self.outliers.check]))


def checks_frame(
    model: FittedModel, data: Sequence[Any], options: dict[str, Any]
) -> "pl.DataFrame":
    import polars as pl

    blocks = observed_blocks(model.design, data, options, ("weights", "frequencies"))
    schema = dict(zip(Check._fields, (str, float, int, int, float), strict=True))
    return pl.DataFrame(check_residuals(model, blocks).rows(), schema, orient="row")


def check_residuals(model: FittedModel, blocks: Blocks) -> ResidualChecks:
    """The residuals of a perfect fit are roundings, and have no tests."""
    sums = model.solution.sums
    if model.df_resid == 0 or sums.is_perfect or not sums.residual:
        return ResidualChecks()
    return with_influence(model, blocks, lambda influence: _checked(model, blocks, influence))


def _checked(model: FittedModel, blocks: Blocks, influence: Influence) -> ResidualChecks:
    # An instrumented column is correlated with the errors, so it can explain them under any null.
    is_exogenous = not model.instrumentation
    variance, outliers, has_frequencies = VarianceTests(), _OutlierTest(model), False
    correlation = CorrelationTests(
        intercept=model.design.intercept,
        use_columns=is_exogenous and len(model.slopes) <= min(MOST_COLUMNS, model.nobs - 3),
        has_effects=bool(model.design.absorbed_factors),
    )
    check = Estimability.of_predictions(model.solution)
    for run in _residuals(model, blocks, influence, check):
        outliers.add(run)
        if is_exogenous:
            variance.add(run)
        # A row that occurred several times has no one place in time.
        if not (has_frequencies := has_frequencies or run.part.counts.max() > 1):
            correlation.add(run)
    serial = None if has_frequencies else correlation.result(blocks)
    return ResidualChecks(variance.on_columns(), variance.on_fitted(), serial, outliers.result())


def _residuals(
    model: FittedModel, blocks: Blocks, influence: Influence, check: Estimability | None
) -> Iterator[Residuals]:
    sigma = statistics.sigma(model.solution.sums, model.df_resid or model.nobs)
    for part in parts_of(blocks(), "check"):
        rows = part.rows
        values = determined(check, rows, influence(rows).T).T
        is_used = (part.counts > 0) & ~np.isnan(values[RESIDUAL])
        roots = is_used * (1.0 if rows.weights is None else np.sqrt(rows.weights[:], dtype=float))
        weighted = np.where(is_used, values[RESIDUAL], 0.0) * roots / sigma
        standardised = values[RSTANDARD] if model.has_leverages else weighted
        yield Residuals(
            part._replace(counts=part.counts * is_used),
            roots,
            weighted,
            *(
                np.where(is_used, x, np.nan)
                for x in (values[FITTED], standardised, values[RSTUDENT])
            ),
        )


class _OutlierTest:
    def __init__(self, model: FittedModel) -> None:
        self._df = model.df_resid - 1 if model.has_leverages else 0
        self._limit = -float(special.stdtrit(self._df, _OUTLIER_LEVEL / 2 / model.nobs))
        self._furthest, self._place, self._beyond, self._nobs = 0.0, "", 0, 0

    def add(self, run: Residuals) -> None:
        counts, sizes = run.part.counts, np.nan_to_num(np.abs(run.studentised), posinf=np.inf)
        self._nobs += int(counts.sum())
        self._beyond += int(counts[sizes > self._limit].sum())
        if sizes[row := int(sizes.argmax())] > abs(self._furthest):
            self._furthest, self._place = float(run.studentised[row]), run.part.rows.locate(row)

    def result(self) -> Outliers | None:
        if not self._furthest:
            return None
        p = min(2 * self._nobs * float(special.stdtr(self._df, -abs(self._furthest))), 1.0)
        check = Check("Bonferroni outlier", self._furthest, self._df, None, p)
        return Outliers(check, self._place, self._limit, self._beyond)
