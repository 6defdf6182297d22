"""The calls that make a fit."""

from collections.abc import Sequence
from typing import Any

from truefit.api.fitting import fit_source
from truefit.api.options import (
    LassoChoice,
    RidgeChoice,
    check_order,
    has_instruments,
    read_arrays,
    read_options,
    read_roles,
)
from truefit.backends.host import HostBackend
from truefit.backends.selection import backend_for
from truefit.base.forks import fork_safe
from truefit.inference.kinds import Cov
from truefit.model.keywords import explains_keywords
from truefit.model.options import Collinear
from truefit.result import Fit
from truefit.solvers.registry import SolverChoice


@explains_keywords
def fit(
    X: Any,
    y: Any,
    *,
    intercept: bool = True,
    solver: SolverChoice = "auto",
    weights: Any = None,
    frequencies: Any = None,
    ridge: RidgeChoice = 0.0,
    lasso: LassoChoice = 0.0,
    standardize: bool | None = None,
    positive: bool = False,
    collinear: Collinear = "auto",
    cov: Cov = "classical",
    cluster: Any = None,
    device: str | None = None,
) -> Fit:
    """Fit `y` on the columns of `X` by least squares.

    Args:
        X: n×p or 1-D: an array of any real dtype and layout, nested lists, a numeric frame or
            dict, a SciPy sparse matrix, or a Dask or GPU array.
        y: n or n×1.
        intercept: Whether to fit one. It is never penalised.
        solver: "auto" chooses by the data's shape among "direct", "dual" and "iterative".
            "bgd", "sgd" and "minibatch" are gradient descent. An `Iterative` or a
            `GradientDescent` gives control over the details.
        weights: Precision weights. A row of weight 0 is not an observation.
        frequencies: How many times each row occurred.
        ridge: Adds ridge·‖slopes‖² to the weighted sum of squares. "auto" picks it by
            generalised cross-validation.
        lasso: Adds lasso·‖slopes‖₁ to the `loss`, which sets some slopes to exactly 0. With
            `ridge` it is the elastic net. "auto" picks it by 10-fold cross-validation.
        standardize: Whether penalties see each slope times its column's standard deviation.
            None is True for a lasso on a formula, and otherwise False.
        positive: Keep every slope at 0 or above.
        collinear: What to do with columns that others reproduce: "min_norm" (the default here)
            gives the shortest slopes, "drop" gives later columns NaN, and "error" refuses.
        cov: "classical", or "HC0" to "HC3" for errors that allow uneven variance.
            A `NeweyWest` also allows serial correlation, and takes the rows to be in order.
        cluster: A label for each row, or two columns of labels, for clustered errors.
        device: "cuda" streams arrays in memory through the GPU. Arrays that are already on a
            device are fitted there without it.

    Returns:
        The fit, which holds no rows.

    Raises:
        DataError: For NaN or infinity, a negative weight, or arguments of different lengths.
        DivergenceError: If gradient descent diverges at a given learning rate.
        Error: For an option that is invalid, or that the solver cannot honour.

    Warns:
        CollinearityWarning: If the data do not determine the slopes.
        ConvergenceWarning: If an iterative solver stops short of the least loss.

    Examples:
        >>> line = truefit.fit([1, 2, 3, 4, 5, 6], [2, 4, 7, 9, 10, 11])
        >>> line.params.round(3)
        array([0.667, 1.857])
    """
    options = read_options(
        solver=solver,
        ridge=ridge,
        lasso=lasso,
        standardize=standardize,
        positive=positive,
        collinear=collinear,
        cov=cov,
        cluster=cluster,
    )
    arrays = read_arrays(
        X, y, intercept=intercept, weights=weights, frequencies=frequencies, cluster=cluster
    )
    (source,) = backend_for(X, device=device).array_sources(arrays, many=False)
    return fit_source(source, options)[0]


@explains_keywords
def fit_many(
    X: Any,
    Y: Any,
    *,
    intercept: bool = True,
    solver: SolverChoice = "auto",
    weights: Any = None,
    frequencies: Any = None,
    ridge: RidgeChoice = 0.0,
    lasso: LassoChoice = 0.0,
    standardize: bool | None = None,
    positive: bool = False,
    collinear: Collinear = "auto",
    cov: Cov = "classical",
    cluster: Any = None,
    device: str | None = None,
) -> list[Fit]:
    """Fit each column of `Y` on `X`, sharing the passes over the rows.

    Args:
        X: The predictors, as in `fit`.
        Y: n×k: an array, nested lists or a numeric frame, with a column for each response.
        intercept: Whether to fit one.
        solver: As in `fit`.
        weights: Precision weights, which the responses share.
        frequencies: How many times each row occurred.
        ridge: The penalty on ‖slopes‖². "auto" picks one for each response.
        lasso: The penalty on ‖slopes‖₁, as in `fit`. "auto" picks one for each response.
        standardize: Whether penalties see each slope times its column's standard deviation.
        positive: Keep every slope at 0 or above.
        collinear: "min_norm" (the default here), "drop" or "error", as in `fit`.
        cov: The kind of standard errors, as in `fit`.
        cluster: A label for each row, or two columns of labels, for clustered errors.
        device: "cuda" streams arrays in memory through the GPU.

    Returns:
        A fit for each column of `Y`, in order.

    Raises:
        DataError: For NaN or infinity, a negative weight, or arguments of different lengths.
        DivergenceError: If gradient descent diverges at a given learning rate.
        Error: For an option that is invalid, or that the solver cannot honour.

    Examples:
        >>> fits = truefit.fit_many([1, 2, 3], [[2, 9], [4, 6], [6, 3]])
        >>> [each.slopes.round(3).tolist() for each in fits]
        [[2.0], [-3.0]]
    """
    options = read_options(
        solver=solver,
        ridge=ridge,
        lasso=lasso,
        standardize=standardize,
        positive=positive,
        collinear=collinear,
        cov=cov,
        cluster=cluster,
    )
    arrays = read_arrays(
        X, Y, intercept=intercept, weights=weights, frequencies=frequencies, cluster=cluster
    )
    backend = backend_for(X, device=device)
    if ridge and type(backend) is HostBackend:  # and not a device's, which derives from it
        from truefit.api.ridges import fit_ridges  # which a plain fit never needs

        if fits := fit_ridges(arrays, options):
            return fits
    sources = backend.array_sources(arrays, many=True)
    return [each for source in sources for each in fit_source(source, options)]


@fork_safe()
@explains_keywords
def lm(
    formula: str | None,
    data: Any,
    *,
    subset: str | None = None,
    solver: SolverChoice = "auto",
    weights: str | None = None,
    frequencies: str | None = None,
    ridge: RidgeChoice = 0.0,
    lasso: LassoChoice = 0.0,
    standardize: bool | None = None,
    positive: bool = False,
    collinear: Collinear = "auto",
    cov: Cov = "classical",
    cluster: str | Sequence[str] | None = None,
    time: str | None = None,
    unit: str | None = None,
    client: Any = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: Any = None,
    sheet: str | int | None = None,
    date_format: str | None = None,
    missing: Sequence[str | float] | None = None,
    skip: int | Sequence[int] | None = None,
    rows: int | None = None,
    text: Sequence[str] | None = None,
    strip: Sequence[str] | None = None,
) -> Fit:
    """Fit a formula such as "log(price) ~ area + city" on a table, dropping incomplete rows.

    The options from `separator` on override what the reader works out for itself.

    Args:
        formula: In R's grammar. In "y ~ x | price ~ tax", price is instrumented by tax.
            None fits the last column on the usable others.
        data: A frame, a dict of columns, a path, a glob, a list of paths or a stream. Files are
            read a block at a time.
        subset: An expression such as "year > 2000". Only the rows where it holds are fitted.
        solver: As in `fit`.
        weights: Precision weights: a column's name, or an expression such as "1 / variance".
        frequencies: Likewise, how many times each row occurred.
        ridge: Adds ridge·‖slopes‖² to the weighted sum of squares. "auto" picks it by
            generalised cross-validation.
        lasso: Adds lasso·‖slopes‖₁ to the `loss`, which sets some slopes to exactly 0. With
            `ridge` it is the elastic net. "auto" picks it by 10-fold cross-validation.
        standardize: Whether penalties see each slope times its column's standard deviation.
            None is True for a lasso on a formula, and otherwise False.
        positive: Keep every slope at 0 or above.
        collinear: What to do with columns that others reproduce: "drop" (the default here) gives
            them NaN, "min_norm" gives the shortest slopes, and "error" refuses.
        cov: "classical", or "HC0" to "HC3" for errors that allow uneven variance.
            A `NeweyWest` or a `DriscollKraay` also allows serial correlation.
        cluster: Labels for clustered errors: a column's name or an expression, or a list of two.
        time: The name of a column of whole numbers or dates, which `lag`, `lead`, `diff`, those
            errors and the checks follow. Without it, the rows are in order as they stand.
        unit: The name of a column that splits the rows into series, such as a panel's firms.
        client: A Dask client, whose workers then read the files.
        separator: One character, "tab", or " " for any run of spaces and tabs.
        decimal: "." or ",".
        encoding: A name that Python knows, such as "cp1251".
        header: Whether the table's first row holds the columns' names.
        sheet: A workbook's sheet, by name or by position from 0.
        date_format: Such as "%d/%m/%Y".
        missing: The marks for a missing value, in place of the usual ones. An empty field is
            always missing.
        skip: A count of lines to leave out at the top of each file, or a list of line numbers
            counted from 1.
        rows: Read at most this many rows of data from each file.
        text: Columns to keep as text, such as codes that look like numbers.
        strip: Units or flags to take off numbers, such as ["kg"] for "51 kg".

    Returns:
        The fit, which holds no rows. Its `n_dropped` counts the incomplete ones.

    Raises:
        FormulaError: If the formula cannot be read, or does not suit the columns.
        DataError: If the data cannot be read, or leaves its meaning in doubt. The message gives
            the line, and the option that settles it.
        DivergenceError: If gradient descent diverges at a given learning rate.
        Error: For an option that is invalid, or that the solver cannot honour.

    Warns:
        CollinearityWarning: If the data do not determine the slopes.
        ConvergenceWarning: If an iterative solver stops short of the least loss.

    Examples:
        >>> table = {"y": [1, 3, 10, 12], "g": ["a", "a", "b", "b"]}
        >>> model = truefit.lm("y ~ g", table)
        >>> model.names, model.params.round(3).tolist()
        (['Intercept', 'g[b]'], [2.0, 9.0])
    """
    options = read_options(
        solver=solver,
        ridge=ridge,
        lasso=lasso,
        standardize=standardize,
        positive=positive,
        collinear=collinear,
        cov=cov,
        cluster=cluster,
    )
    check_order(formula, data)
    roles = read_roles(
        weights=weights,
        frequencies=frequencies,
        cluster=cluster,
        subset=subset,
        time=time,
        unit=unit,
        cov=cov,
    )
    reading: dict[str, Any] = {
        "separator": separator,
        "decimal": decimal,
        "encoding": encoding,
        "header": header,
        "sheet": sheet,
        "date_format": date_format,
        "missing": missing,
        "skip": skip,
        "rows": rows,
        "text": text,
        "strip": strip,
    }
    backend = backend_for(data, client=client)
    if has_instruments(formula):
        from truefit.api.instruments import check_instrumented, fit_instrumented

        check_instrumented(options)
        source = backend.table_source(formula, data, roles._replace(stage="both"), reading)
        return fit_instrumented(source, options)
    return fit_source(backend.table_source(formula, data, roles, reading), options)[0]
