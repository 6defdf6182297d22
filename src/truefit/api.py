"""The calls that make a fit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from truefit.errors import DataError, Error
from truefit.fitting import Problem, fit_problem
from truefit.moments.summing import sum_rows
from truefit.options import Options, Ridge, Solver, check_flag
from truefit.result import Fit
from truefit.sources.arrays import observations, read_design, read_responses, response_groups
from truefit.sources.numbers import Numbers


def fit(
    X: Any,
    y: Any,
    *,
    intercept: bool = True,
    solver: Solver = "auto",
    weights: Any = None,
    frequencies: Any = None,
    ridge: Ridge = 0.0,
    positive: bool = False,
    collinear: str = "auto",
    cov: str = "classical",
    cluster: Any = None,
) -> Fit:
    """Fit `y` on the columns of `X` by least squares.

    Args:
        X: n×p or 1-D: an array of any real dtype and layout, nested lists, or a numeric frame.
        y: n or n×1.
        intercept: Whether to fit one. It is never penalised.
        solver: "auto" or "direct" for the exact solution; "bgd", "sgd", "minibatch" or a
            `GradientDescent` for descent.
        weights: Precision weights. A row of weight 0 is not an observation.
        frequencies: How many times each row occurred.
        ridge: Adds ridge·‖slopes‖² to the weighted sum of squares. "auto" picks it by
            generalised cross-validation.
        positive: Keep every slope at 0 or above.
        collinear: What to do with columns that others reproduce: "min_norm" (the default here)
            gives the shortest slopes, "drop" gives later columns NaN, and "error" refuses.
        cov: "classical", or "HC0" to "HC3" for errors that allow uneven variance.
        cluster: A label for each row, or two columns of labels, for clustered errors.
    """
    options = Options(solver, ridge, positive, collinear, cov, cluster is not None)
    if isinstance(X, str):
        raise DataError("X is text. For a formula, use truefit.lm(formula, data).")
    return fit_problem(
        array_problem(X, read_responses(y, 1), intercept, weights, frequencies, cluster), options
    )[0]


def fit_many(
    X: Any,
    Y: Any,
    *,
    intercept: bool = True,
    solver: Solver = "auto",
    weights: Any = None,
    frequencies: Any = None,
    ridge: Ridge = 0.0,
    positive: bool = False,
    collinear: str = "auto",
    cov: str = "classical",
    cluster: Any = None,
) -> list[Fit]:
    """Fit each column of `Y` on `X`, sharing one pass over the rows. The options are `fit`'s."""
    options = Options(solver, ridge, positive, collinear, cov, cluster is not None)
    return [
        each
        for group in response_groups(read_responses(Y))
        for each in fit_problem(
            array_problem(X, group, intercept, weights, frequencies, cluster), options
        )
    ]


def lm(
    formula: str | None,
    data: Any,
    *,
    solver: Solver = "auto",
    weights: str | None = None,
    frequencies: str | None = None,
    ridge: Ridge = 0.0,
    positive: bool = False,
    collinear: str = "auto",
    cov: str = "classical",
    cluster: str | Sequence[str] | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: Any = None,
    sheet: str | int | None = None,
    date_format: str | None = None,
) -> Fit:
    """Fit a formula such as "log(price) ~ area + city" on a table, dropping incomplete rows.

    `data` is a frame, a dict of columns, a path, a glob or a list of paths; files are streamed.
    A `formula` of None fits the last column on the usable others. The options are `fit`'s, except
    that `weights`, `frequencies` and `cluster` name columns and that `collinear` defaults to
    "drop". The last six override what the file reader works out for itself.
    """
    from truefit.tables import open_table

    options = Options(solver, ridge, positive, collinear, cov, cluster is not None)
    table = open_table(
        data,
        separator=separator,
        decimal=decimal,
        encoding=encoding,
        header=header,
        sheet=sheet,
        date_format=date_format,
    )
    return fit_problem(table_problem(formula, table, weights, frequencies, cluster), options)[0]


def array_problem(
    X: Any,
    responses: Numbers,
    intercept: bool = True,
    weights: Any = None,
    frequencies: Any = None,
    cluster: Any = None,
) -> Problem:
    check_flag("intercept", intercept)
    x, design = read_design(X, bool(intercept))
    rows = observations(x, design.predictors, responses, weights, frequencies)
    if not rows.count:
        raise DataError("There are no rows to fit.")
    if cluster is not None:
        from truefit.sources.clusters import read_clusters

        rows.clusters = read_clusters(cluster, rows.count)
    design.response, design.needs = rows.response_names[0], rows.weighting
    designs = [design, *(replace(design, response=name) for name in rows.response_names[1:])]
    return Problem(
        designs, sum_rows(rows, exact=False), lambda: [rows], lambda: sum_rows(rows, exact=True)
    )


def table_problem(
    formula: str | None,
    table: Any,
    weights: str | None = None,
    frequencies: str | None = None,
    cluster: str | Sequence[str] | None = None,
) -> Problem:
    from truefit.formula import learn

    clusters: Sequence[Any] = (
        () if cluster is None else cluster if isinstance(cluster, list | tuple) else [cluster]
    )
    if cluster is not None and not (
        1 <= len(clusters) <= 2 and all(isinstance(c, str) for c in clusters)
    ):
        raise Error("In lm, cluster is the name of a column, or a list of two names.")
    for option, name in ("weights", weights), ("frequencies", frequencies):
        if name is not None and not isinstance(name, str):
            raise Error(f"In lm, {option} is the name of a column, so that it stays with its rows.")
    learnt = learn(formula, table, weights=weights, frequencies=frequencies, cluster=clusters)
    # Some of the reader's notes arise only during the pass.
    design = replace(learnt.design, notes=(*table.notes, *learnt.design.notes))
    return Problem(
        [design],
        learnt.moments.centred(),
        lambda: design.read((table,), observed=True, clusters=bool(clusters)),
        dropped=learnt.dropped,
    )
