"""Several formulas' errors on rows that are held out."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from truefit.api.folds import check_folds, formula_source, read_folds
from truefit.api.options import check_order, read_options
from truefit.base.errors import CollinearityWarning, DataError, Error, listed, warn
from truefit.base.forks import fork_safe
from truefit.base.partitions import Partitions
from truefit.base.rows import Rows
from truefit.model.keywords import explains_keywords
from truefit.model.options import Options
from truefit.model.source import Source
from truefit.solvers.lasso.engine import FOLDS, form_of
from truefit.solvers.lasso.folds import Folds, height, occurrences
from truefit.solvers.lasso.held_out import HeldOut
from truefit.solvers.lasso.least_squares import held_out_unpenalised
from truefit.solvers.lasso.problem import Penalties
from truefit.solvers.lasso.validation import Validation
from truefit.sources.placement import is_on_dask

if TYPE_CHECKING:
    import polars as pl


@fork_safe()
@explains_keywords
def cross_validate(
    formulas: str | Sequence[str],
    data: Any,
    folds: Any = FOLDS,
    *,
    seed: int = 0,
    ridge: float = 0.0,
    lasso: float = 0.0,
    standardize: bool | None = None,
    positive: bool = False,
    weights: str | None = None,
    frequencies: str | None = None,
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
) -> "pl.DataFrame":
    """Compare models by how well they predict rows that they were not fitted on.

    All use the same folds, of the rows that are complete for every one of them.

    Args:
        formulas: One or several, with the same left side.
        data: As in `lm`.
        folds: A count, a label for each row, or the name of a column of labels.
        seed: Chooses the folds, if they are a count.
        ridge, lasso, standardize, positive: For every model, as in `lm`, but not "auto".
        weights, frequencies, subset, time, unit, client: As in `lm`.
        separator, decimal, encoding, header, sheet, date_format, missing, skip, rows, text, strip:
            For a file, as in `lm`.

    Returns:
        A Polars frame with a row for each formula, in order: `formula`, `cv_error` (the weighted
        mean of the held-out rows' squared residuals), its standard error `cv_se`, and `nobs`.

    Raises:
        FormulaError: As in `lm`.
        DataError: As in `lm`, or for more folds than observations.
        Error: If the left sides differ, or for an option that is invalid.

    Warns:
        CollinearityWarning: If a training set does not determine its held-out rows' predictions,
            as when one fold has all of a level. That model's errors are then NaN.

    Examples:
        >>> formulas = ["price ~ area", "price ~ area + district"]
        >>> errors = truefit.cross_validate(formulas, "examples/houses.csv")
        >>> errors.sort("cv_error")["formula"][0]
        'price ~ area + district'
    """
    import polars as pl

    from truefit.tables import open_table

    check_order(formulas, data)
    texts = _read_formulas(formulas)
    if isinstance(ridge, str) or isinstance(lasso, str):
        raise Error("Here ridge and lasso are numbers. To choose one, use truefit.lasso_path.")
    options = read_options(ridge=ridge, lasso=lasso, standardize=standardize, positive=positive)
    check_folds(folds, seed)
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
    table = data
    if client is None and not is_on_dask(data):  # once for all, since a stream cannot be reopened
        table, reading = open_table(data, **reading), {}
    columns = {"weights": weights, "frequencies": frequencies, "subset": subset}
    columns |= {"time": time, "unit": unit}
    sources = [formula_source(each, table, folds, columns, client, reading) for each in texts]
    _require_one_response(sources)
    chosen = read_folds(folds, seed, sources[0], data)
    found = [
        _held_out(source, partitions, chosen, options)
        for source, partitions in zip(sources, _shared_rows(sources), strict=True)
    ]
    return pl.DataFrame(
        {
            "formula": texts,
            "cv_error": [each.mean.item() for each in found],
            "cv_se": [each.standard_error.item() for each in found],
            "nobs": [each.nobs for each in found],
        }
    )


def _read_formulas(formulas: Any) -> list[str]:
    texts = [formulas] if isinstance(formulas, str) else formulas
    if not (isinstance(texts, list | tuple) and texts and all(isinstance(x, str) for x in texts)):
        raise Error("formulas must be a formula or a list of them, such as ['y ~ a', 'y ~ a + b'].")
    return list(texts)


def _require_one_response(sources: Sequence[Source]) -> None:
    responses = {"".join(x.split()): x for x in (each.designs[0].response for each in sources)}
    if len(responses) > 1:
        raise Error(
            f"The formulas' left sides are {listed(list(responses.values()))}, whose errors are "
            "on different scales and cannot be compared."
        )


def _shared_rows(sources: Sequence[Source]) -> list[Partitions]:
    """Each source's blocks, in which a row that another source lacks does not occur."""
    every = [source.partitions() for source in sources]
    if len(sources) == 1 or not any(source.dropped.total for source in sources):
        return every
    is_shared = np.all([np.concatenate(each.fold(_kept, operator.add)) for each in every], axis=0)
    if not is_shared.any():
        raise DataError("No row is complete for all the formulas.")
    return [each.numbered(height, partial(_restricted, is_shared)) for each in every]


def _kept(rows: Rows) -> list[np.ndarray]:
    return [np.ones(rows.count, bool) if rows.kept is None else rows.kept]


def _restricted(is_shared: np.ndarray, first: int, rows: Rows) -> Rows:
    own = is_shared[first : first + height(rows)][_kept(rows)[0]]
    return replace(rows, frequencies=occurrences(rows) * own)


def _held_out(source: Source, partitions: Partitions, folds: Folds, options: Options) -> HeldOut:
    design, ridge = source.designs[0], options.penalty.strength
    is_penalised, undetermined = options.lasso or ridge, list[int]()
    if not is_penalised:
        held_out, undetermined = held_out_unpenalised(partitions, folds, design.intercept)
    if is_penalised or (options.positive and not undetermined):
        standardize = options.standardize if options.lasso else bool(options.standardize)
        form = form_of(design, standardize, options.positive)
        study = Validation(source, form, folds, partitions)
        l1, l2 = np.array([options.lasso]), np.array([study.whole.per_weight(ridge)])
        return study.held_out(Penalties(l1, l2))
    if undetermined:
        names = listed([design.predictors[position] for position in undetermined])
        warn(
            CollinearityWarning(
                f"The held-out error of {design.formula!r} is NaN, because a training set does not "
                f"determine the slope of {names}, on which its held-out rows depend. Merge rare "
                "levels, use more folds, or give a ridge."
            )
        )
    return held_out
