"""The analysis of variance: a sum of squares and an F test for each term."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import special

from truefit.base.errors import CollinearityWarning, Error, listed, warn
from truefit.formula.averages.sum_coding import sum_coded
from truefit.formula.design import FormulaDesign
from truefit.inference.covariance import Covariance, ratio
from truefit.inference.fitted import FittedModel
from truefit.inference.restrictions import Restrictions, orthonormal
from truefit.inference.term_hypotheses import TermHypotheses
from truefit.moments.precedence import in_model_order


class _Row(NamedTuple):
    term: str
    df: int
    squares: float = math.nan
    statistic: float = math.nan  # F times df


def analysis_of_variance(model: FittedModel, kind: int | None = None) -> pl.DataFrame:
    """By default type I where there is such a table, and otherwise type II.

    A sequential test is of a slope in a smaller model, whose residuals hold all the later terms.
    The full model's scores say nothing of how that slope varies, so robust tests cannot be so.
    """
    covariance, sums = model.covariance, model.solution.sums
    if kind is None:
        kind = 1 if covariance.tests_by_squares and model.shown is model else 2
    if isinstance(kind, bool) or kind not in (1, 2, 3):
        raise Error(f"type must be 1, 2 or 3, not {kind!r}.")
    if kind == 1 and not covariance.tests_by_squares:
        raise Error("Sequential tests need classical errors and no instruments. Use type=2 or 3.")
    if kind == 1 and model.shown is not model:
        raise Error(
            f"{listed(model.design.absorbed_factors)} had too many levels for columns, and so has "
            "no place in a sequence. Use type=2 or 3, which test the other terms."
        )
    rows = list({1: _type_one, 2: _type_two, 3: _type_three}[kind](model))
    counts, squares, totals = np.reshape([row[1:] for row in rows], (-1, 3)).T
    values = ratio(totals, counts)
    if covariance.is_instrumented:  # whose sums of squares are of the first stage's fitted values
        squares = np.full(len(rows), np.nan)
    sum_sq = np.array([sums.in_user_units(each) for each in [*squares, sums.residual]])
    columns: dict[str, Any] = {
        "term": [*(row.term for row in rows), "Residuals"],
        "df": [*(row.df for row in rows), covariance.df_resid],
        "sum_sq": sum_sq,
        "mean_sq": np.append(ratio(sum_sq[:-1], counts), sums.in_user_units(covariance.variance)),
        "f": np.append(values, math.nan),
        "p": np.append(special.fdtrc(counts, covariance.df or math.nan, values), math.nan),
    }
    if not covariance.tests_by_squares:
        columns["test"] = [f"type {'I' * int(kind)} Wald, {model.cov}"] * len(rows) + [""]
    return pl.DataFrame([pl.Series(*each) for each in columns.items()])


def _type_one(model: FittedModel) -> Iterator[_Row]:
    """Each term after those before it."""
    factor = in_model_order(model.covariance.factor)
    effects = factor.effects(model.solution.target) ** 2
    by_position = dict(zip((factor.kept - 1).tolist(), effects.tolist(), strict=True))
    for term, positions in model.design.terms.items():
        if own := [by_position[position] for position in positions if position in by_position]:
            yield _Row(term, len(own), sum(own), ratio(sum(own), model.covariance.variance))


def _type_two(model: FittedModel) -> Iterator[_Row]:
    """Each term after all but those that contain it."""
    hypotheses = TermHypotheses(model)
    for term in hypotheses.columns:
        above = list(model.design.containing(term))
        yield _tested(model.covariance, term, *hypotheses.restrictions(term, above))


def _type_three(model: FittedModel) -> Iterator[_Row]:
    """Each term after all the others, with each category's effects summing to zero."""
    covariance, design, hypotheses = model.covariance, model.design, TermHypotheses(model)
    layout = design.layout if isinstance(design, FormulaDesign) and design.has_categories else None
    positions = {layout.term_name(k): k for k in range(len(layout.terms))} if layout else {}
    undetermined = []

    def tested(term: str, weights: np.ndarray) -> _Row:
        found = orthonormal(covariance, weights, np.zeros(len(weights)), hypotheses.is_left_out)
        if found is None:
            undetermined.append(term)
        return _tested(covariance, term, found, 0, len(weights))

    if design.intercept:
        yield tested(
            "Intercept", sum_coded(layout, None) if layout else np.eye(1, len(model.params))
        )
    for term, columns in hypotheses.columns.items():
        weights = sum_coded(layout, positions[term]) if layout else None
        if weights is not None and np.delete(weights, columns, axis=1).any():
            yield tested(term, weights)
        else:
            yield _tested(covariance, term, *hypotheses.restrictions(term, []))
    if undetermined:
        warn(
            CollinearityWarning(
                f"The data do not determine the type 3 test of {listed(undetermined)}, so it is "
                f"NaN. It rests on the aliased {listed(model.aliased)}, as where a combination of "
                "levels has no rows. Type 2 does not."
            )
        )


def _tested(
    covariance: Covariance, term: str, found: Restrictions | None, above: int, own: int
) -> _Row:
    """As in car's `Anova`, the statistic is what the term adds to that of those above it."""
    if found is None:
        return _Row(term, own)
    squares = np.sum(found.gaps[above:] ** 2)
    if covariance.tests_by_squares:  # a difference would lose a small term beside a large one
        return _Row(term, own, squares, ratio(squares, covariance.variance))
    total = covariance.wald(*found).value * (above + own)
    if above:
        total -= covariance.wald(*found.first(above)).value * above
    return _Row(term, own, squares, np.maximum(total, 0))
