"""The calls that make a fit."""

import importlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from truefit.errors import DataError, Error
from truefit.fitting import fit_source
from truefit.forks import fork_safe
from truefit.moments.rereading import RereadRows
from truefit.options import Options, Ridge, Solver, check_flag
from truefit.problem import Source
from truefit.result import Fit
from truefit.rows import Rows
from truefit.sources.arrays import observations, read_design, read_responses, response_groups
from truefit.sources.backends import backend_for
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
    device: str | None = None,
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
        device: "cuda" streams arrays in memory through the GPU. Arrays that are already on a
            device are fitted there without it.
    """
    options = Options(solver, ridge, positive, collinear, cov, cluster is not None)
    (source,) = _sources(X, y, False, intercept, weights, frequencies, cluster, device)
    return fit_source(source, options)[0]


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
    device: str | None = None,
) -> list[Fit]:
    """Fit each column of `Y` on `X`, sharing one pass over the rows. The options are `fit`'s."""
    options = Options(solver, ridge, positive, collinear, cov, cluster is not None)
    sources = _sources(X, Y, True, intercept, weights, frequencies, cluster, device)
    return [each for source in sources for each in fit_source(source, options)]


@fork_safe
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
) -> Fit:
    """Fit a formula such as "log(price) ~ area + city" on a table, dropping incomplete rows.

    `data` is a frame, a dict of columns, a path, a glob or a list of paths; files are streamed.
    A `formula` of None fits the last column on the usable others. The options are `fit`'s, except
    that `weights`, `frequencies` and `cluster` name columns and that `collinear` defaults to
    "drop". With a Dask `client`, its workers read the files.
    The rest override what the reader works out for itself.

    Args:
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
    """
    options = Options(solver, ridge, positive, collinear, cov, cluster is not None)
    for option, name in ("weights", weights), ("frequencies", frequencies):
        if name is not None and not isinstance(name, str):
            raise Error(f"In lm, {option} is the name of a column, so that it stays with its rows.")
    roles = weights, frequencies, _cluster_names(cluster)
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
    }
    backend = backend_for(data)
    if client is not None or (backend and backend.__name__ == "truefit.distributed"):
        source = importlib.import_module("truefit.distributed").table_source(
            formula, data, *roles, client, reading
        )
    else:
        from truefit.tables import open_table

        source = table_source(formula, open_table(data, **reading), *roles)
    return fit_source(source, options)[0]


def _sources(
    X: Any,
    y: Any,
    many: bool,
    intercept: bool,
    weights: Any,
    frequencies: Any,
    cluster: Any,
    device: str | None,
) -> Iterator[Source]:
    """A source for each group of responses."""
    check_flag("intercept", intercept)
    if isinstance(X, str):
        raise DataError("X is text. For a formula, use truefit.lm(formula, data).")
    backend = backend_for(X) or (device is not None and importlib.import_module("truefit.device"))
    if backend:
        yield from backend.array_sources(
            X, y, many, bool(intercept), weights, frequencies, cluster, device
        )
        return
    for group in response_groups(read_responses(y)) if many else [read_responses(y, 1)]:
        yield array_source(X, group, intercept, weights, frequencies, cluster)


def array_source(
    X: Any,
    responses: Numbers,
    intercept: bool = True,
    weights: Any = None,
    frequencies: Any = None,
    cluster: Any = None,
) -> Source:
    check_flag("intercept", intercept)
    x, design = read_design(X, bool(intercept))
    rows = observations(x, design.predictors, responses, weights, frequencies)
    if not rows.count:
        raise DataError("There are no rows to fit.")
    if cluster is not None:
        from truefit.sources.clusters import read_clusters

        index = responses.index if x.index is None else x.index
        rows.clusters = read_clusters(cluster, rows.count, index)
    design.response, design.needs = rows.response_names[0], rows.weighting
    summaries = RereadRows(rows)
    return Source(
        [design, *[replace(design, response=name) for name in rows.response_names[1:]]],
        rows.count,
        summaries.first,
        lambda: [rows],
        summaries.exact,
        is_sparse=rows.sparse is not None,
        reread=summaries,
    )


def table_source(
    formula: str | None,
    table: Any,
    weights: str | None = None,
    frequencies: str | None = None,
    clusters: Sequence[str] = (),
) -> Source:
    from truefit.formula import learn

    design, moments, dropped = learn(
        formula, table, weights=weights, frequencies=frequencies, cluster=clusters, takes_rows=True
    )
    # Some of the reader's notes arise only during the pass.
    design = replace(design, notes=(*table.notes, *design.notes))
    blocks = partial(design.read, (table,), observed=True, clusters=bool(clusters))
    if not isinstance(moments, Rows):
        return Source([design], 0, moments.centred if moments else None, blocks, dropped=dropped)
    again = RereadRows(moments)
    return Source([design], 0, again.first, blocks, again.exact, dropped, reread=again)


def _cluster_names(cluster: Any) -> Sequence[str]:
    names = [] if cluster is None else cluster if isinstance(cluster, list | tuple) else [cluster]
    if cluster is not None and not (
        1 <= len(names) <= 2 and all(isinstance(name, str) for name in names)
    ):
        raise Error("In lm, cluster is the name of a column, or a list of two names.")
    return names
