"""The calls that make very many fits."""

from collections.abc import Sequence
from typing import Any

from truefit.api.fits import GroupFits, RollingFits
from truefit.api.many_requests import read_request
from truefit.base.errors import Error
from truefit.base.forks import fork_safe
from truefit.inference.kinds import Cov
from truefit.model.keywords import explains_keywords
from truefit.model.windowing import Windowing


@fork_safe()
@explains_keywords
def by_group(
    X: Any,
    y: Any,
    *,
    by: Any,
    intercept: bool = True,
    weights: Any = None,
    frequencies: Any = None,
    ridge: float = 0.0,
    cov: Cov = "classical",
    subset: str | None = None,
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
) -> GroupFits:
    """Fit one model to each group of rows: `X, y` as in `fit`, or a formula and data as in `lm`.

    Each fit is the one that its rows alone would give, with aliased columns dropped. Levels and
    transforms are learnt once, from all the rows. A row with a missing value is left out.

    Args:
        X: The predictors, or a formula.
        y: The response, or the formula's data. Files are streamed, and Dask's rows stay there.
        by: With a formula, a column's name or a list of names. With arrays, a label for each
            row, or a frame of several.
        intercept, weights, frequencies: As in `fit`, or with a formula as in `lm`.
        ridge: Adds ridge·‖slopes‖² to each group's weighted sum of squares.
        cov: "classical", or "HC0" to "HC3" for errors that allow uneven variance.
        subset, client: As in `lm`.
        time, unit: What a formula's lags follow, as in `lm`. The unit is the group unless given.
        separator, decimal, encoding, header, sheet, date_format, missing, skip, rows, text, strip:
            For a file, as in `lm`.

    Returns:
        The fits, in the order of their keys. They hold no rows.

    Raises:
        DataError: As in `fit` and `lm`, for more than 256 predictors, or for fits that would
            take more than 4 GB.
        Error: For an option that is invalid, or a formula with effects or instruments.

    Warns:
        CollinearityWarning: Once, if any groups do not determine every parameter.

    Examples:
        >>> data = {"x": [1, 2, 3, 1, 2, 3], "y": [2, 4, 6, 9, 6, 3], "shop": list("aaabbb")}
        >>> fits = truefit.by_group("y ~ x", data, by="shop")
        >>> fits.params[:, 1].round(3), fits["b"].predict({"x": [4]}).round(3) + 0
        (array([ 2., -3.]), array([0.]))
    """
    from truefit.api.grouping import fit_by_group

    if by is None:
        raise Error("by must say which group each row is in. For one fit, use fit or lm.")
    reading = {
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
    request = read_request(
        X, y, intercept, weights, frequencies, ridge, reading, by, time, unit, subset, client
    )
    return fit_by_group(request, cov)


@fork_safe()
@explains_keywords
def rolling(
    X: Any,
    y: Any,
    *,
    window: Any = None,
    half_life: Any = None,
    min_rows: int | None = None,
    by: Any = None,
    time: Any = None,
    intercept: bool = True,
    weights: Any = None,
    frequencies: Any = None,
    ridge: float = 0.0,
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
) -> RollingFits:
    """Fit one model at each row, on the rows up to and including it.

    Each fit is the one that its window alone would give, with aliased columns dropped. A row with
    a missing value takes its place in a window and adds nothing. Levels and transforms are learnt
    once, from all the rows, so they look ahead.

    Args:
        X: The predictors as in `fit`, or a formula.
        y: The response, or the formula's data.
        window: A count of rows; a span such as "90d", "6mo" or a timedelta, which is open at its
            start; or None for all the rows so far.
        half_life: In place of a window: the rows, or the span, over which a weight halves.
        min_rows: A fit on fewer observations is NaN. By default, only those before the first
            full window of a count are.
        by: Splits the rows into series: a column's name or a list of names, or with arrays a
            label for each row.
        time: Orders the rows: a column's name, or with arrays a value for each row. Rows with
            the same time share a fit, and are an error where rows are counted.
        intercept, weights, frequencies: As in `fit`, or with a formula as in `lm`.
        ridge: Adds ridge·‖slopes‖² to each window's weighted sum of squares.
        separator, decimal, encoding, header, sheet, date_format, missing, skip, rows, text, strip:
            For a file, as in `lm`.

    Returns:
        A fit for each row of the input, in the input's order.

    Raises:
        DataError: As in `fit` and `lm`, for more than 256 predictors, or for fits that would
            take more than 4 GB.
        Error: For a window that is not positive, a span without `time`, or a formula with
            effects or instruments.

    Warns:
        CollinearityWarning: Once, if any windows do not determine every parameter.

    Examples:
        >>> fits = truefit.rolling([1, 2, 3, 4, 5], [2, 4, 6, 9, 12], window=3)
        >>> fits.params[:, 1].round(3)
        array([nan, nan, 2. , 2.5, 3. ])
        >>> fits.forecast.round(3)
        array([   nan,    nan,    nan,  8.   , 11.333])
    """
    from truefit.api.windowed import fit_in_windows

    windowing = Windowing.of(window, half_life, min_rows, time is not None)
    reading = {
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
    request = read_request(X, y, intercept, weights, frequencies, ridge, reading, by, time)
    return fit_in_windows(request, windowing)
