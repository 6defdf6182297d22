"""From a request to a fit for each row's window."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from truefit.api.fits import RollingFits
from truefit.api.many_requests import ArrayRequest, FormulaRequest, report_undetermined
from truefit.backends.observed import as_one_block, check_weights, complete, densified, in_arrays
from truefit.backends.series import Series, fit_rolling
from truefit.base.errors import DataError, Error, warn
from truefit.base.rows import Rows
from truefit.inference.many import ManyFitted
from truefit.model.design import Design
from truefit.model.windowing import Windowing
from truefit.solvers.bulk.problem import Model
from truefit.sources.arrays import read_responses
from truefit.sources.frames import index_of
from truefit.sources.memory import array_source
from truefit.sources.objects import is_from
from truefit.sources.placement import is_on_dask

if TYPE_CHECKING:
    import polars as pl

    from truefit.formula import FormulaDesign
    from truefit.formula.cases import Reading
    from truefit.formula.keys import Labels
    from truefit.tables.table import Table


class _Read(NamedTuple):
    """All the input's rows, in this process."""

    design: Design
    observed: Rows
    predictors: Rows | None
    incomplete: int
    by: "tuple[Reading, Labels] | None"
    time: "tuple[Reading, Labels] | None"


def fit_in_windows(request: ArrayRequest | FormulaRequest, windowing: Windowing) -> RollingFits:
    if is_on_dask(request.data if isinstance(request, FormulaRequest) else request.arrays.X):
        raise Error(
            "rolling gives a fit for every row, so it needs the rows in this process. "
            "Call compute() on Dask's data first."
        )
    read = _of_table(request) if isinstance(request, FormulaRequest) else _of_arrays(request)
    window, _, least = windowing
    if isinstance(window, int) and (least or 0) > window and read.observed.frequencies is None:
        raise Error(f"min_rows must be at most the window's {window:,} rows, not {least:,}.")
    series, labels = _series(read, windowing, _given_times(request))
    fits = ManyFitted(
        read.design,
        *fit_rolling(series, windowing, Model.of(read.design, request.ridge)),
        request.ridge,
        "classical",
        read.incomplete,
        labels,
        labels.columns[-1] if labels is not None and read.time else None,
        windowing.description,
    )
    is_short = windowing.min_rows is None and not isinstance(windowing.window, int)
    advice = " To leave out the windows with few rows, give min_rows." * is_short
    report_undetermined(fits, "windows", "that of row {}".format, advice)
    needed = least or (window if isinstance(window, int) else 0)
    if needed > (most := int(fits.counts.max())) and np.isnan(fits.estimates.params).all():
        warn(
            UserWarning(
                f"Every fit is NaN: a window needs {needed:,} rows, and none has more than "
                f"{most:,}. Give a {'shorter window, or' if least is None else 'lower'} min_rows."
            )
        )
    return RollingFits(fits)


def _of_arrays(request: ArrayRequest) -> _Read:
    arrays = request.arrays
    source = array_source(arrays, read_responses(arrays.y, 1))
    Model.of(source.designs[0], request.ridge).check_result(source.count, "windows")
    by = time = None
    if request.by is not None or request.time is not None:
        from truefit.backends.keyed import array_labels

        index = index_of(arrays.y) if (own := index_of(arrays.X)) is None else own
        by, time = (
            None if given is None else array_labels(given, option, source.count, index)
            for option, given in (("by", request.by), ("time", request.time))
        )
        if time and len(time[1]) > 1:
            raise DataError("time must be one column, with a value for each row.")
    labels = [own for each in (by, time) if each for own in each[1] if own.has_nulls()]
    rows = densified(in_arrays(source.rows))
    observed, incomplete = complete(rows, [own.is_null().to_numpy() for own in labels])
    check_weights(observed)
    predictors = None if observed.kept is None else Rows(rows.count, rows.names, rows.dense)
    return _Read(source.designs[0], observed, predictors, len(incomplete), by, time)


def _of_table(request: FormulaRequest) -> _Read:
    from truefit.formula.keys import label_reading, time_reading, whole_labels
    from truefit.formula.observations import Observations
    from truefit.tables import open_table

    table = open_table(request.data, **request.reading)
    by = label_reading(request.by, table.kinds, table.notations)
    time = time_reading([request.time] if request.time else [], table)
    observations = Observations(request.formula, table, request.roles)
    model, parts, height = Model.of(observations.design, request.ridge), [], 0
    for rows in observations.blocks():
        check_weights(rows)
        parts.append(rows)
        model.check_result(height := height + rows.height, "windows")
    design, observed = observations.design, as_one_block(parts)
    predictors = None if observed.kept is None else _predictors(design, table, observed)
    labels = [(each, whole_labels(table, each)) if each.columns else None for each in (by, time)]
    return _Read(design, observed, predictors, observations.dropped.total, *labels)


def _predictors(design: "FormulaDesign", table: "Table", observed: Rows) -> Rows:
    """For forecasts, which need no response."""
    if not design.variables:
        return Rows(observed.height, (), ())
    try:
        return as_one_block(list(design.read_table(table, observed=False)))
    except DataError as error:  # in a row that no fit uses
        warn(UserWarning(f"Only the rows that were fitted have a forecast. {error}"))
        return replace(observed, responses=(), weights=None, frequencies=None)


def _given_times(request: ArrayRequest | FormulaRequest) -> Any:
    """As the user holds them, if that may be in pandas."""
    if isinstance(request, ArrayRequest):
        return request.time
    return request.data.get(request.time) if is_from("pandas", request.data) else None


def _series(
    read: _Read, windowing: Windowing, given_times: Any
) -> "tuple[Series, pl.DataFrame | None]":
    """With each row's group and time as a frame, if it has either."""
    if not (read.by or read.time):
        return Series(read.observed, read.predictors, None, None), None
    import polars as pl

    from truefit.formula.clock import as_times, read_clock
    from truefit.formula.keys import KeyEncoder

    groups, clock, columns = None, None, {}
    if read.by:
        reading, labels = read.by
        encoder = KeyEncoder(reading)
        groups = encoder.codes(labels)
        if encoder.count:
            codes = pl.Series(groups.view(np.uint32)).scatter(np.flatnonzero(groups < 0), None)
            columns = encoder.keys()[codes].to_dict()
    if read.time:
        reading, (times,) = read.time
        (name,) = reading.kinds
        times = as_times(times, name, given_times)
        clock = read_clock(times, name, windowing)
        columns[name + "_" * (name in columns)] = times
    return Series(read.observed, read.predictors, groups, clock), pl.DataFrame(columns)
