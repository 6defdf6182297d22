"""From a request to a fit for each group."""

from typing import Any

import numpy as np
import polars as pl

from truefit.api.fits import GroupFits
from truefit.api.many_requests import ArrayRequest, FormulaRequest, report_undetermined
from truefit.api.options import read_options
from truefit.backends import keyed
from truefit.backends.dask import require_dask
from truefit.backends.keyed import KeyedData
from truefit.base.errors import DataError, Error
from truefit.inference.heteroskedastic import Heteroskedastic
from truefit.inference.many import ManyFitted
from truefit.kernels.bulk.fast_solve import Estimates
from truefit.solvers.bulk.problem import Model
from truefit.sources.arrays import read_responses
from truefit.sources.frames import index_of
from truefit.sources.memory import array_source
from truefit.sources.placement import is_on_dask
from truefit.tables import open_table


def fit_by_group(request: ArrayRequest | FormulaRequest, cov: Any) -> GroupFits:
    kind = read_options(ridge=request.ridge, cov=cov).errors
    if kind is not None and not isinstance(kind, Heteroskedastic):
        raise Error("cov must be 'classical' or 'HC0' to 'HC3' for fits by group.")
    has_lags = isinstance(request, FormulaRequest) and request.roles.ordering
    if request.time is not None and not has_lags:
        raise Error("time says which rows a formula's lags follow, but there are no lags here.")
    data = _open(request)
    model = Model.of(data.design, request.ridge)
    encoder, moments, estimates, meats = keyed.fit_keyed(data, model, kind)
    counts = moments.counts
    if not counts.nobs.any():
        raise DataError("There are no rows to fit: each lacks a value, or has no weight.")

    keys = encoder.keys()
    plain = pl.DataFrame({str(way): own for way, own in enumerate(keys)})  # no name is a pattern
    order = plain.select(pl.arg_sort_by(plain.columns)).to_series().to_numpy().astype(np.intp)
    if isinstance(request, FormulaRequest) and request.roles.subset is not None:
        order = order[counts.nobs[order] > 0]
    design, causes = data.design, "X, y or the weights"
    dropped = int(counts.left_out.sum()) + counts.unlabelled
    if found := data.findings:
        design, dropped = found.design, found.dropped.total
        causes = " or ".join(found.dropped.by_variable)
    fits = ManyFitted(
        design,
        Estimates(*(values[..., : len(counts.nobs)] for values in estimates)),
        counts.nobs,
        order,
        request.ridge,
        cov,
        dropped,
        keys := keys[order],
    )

    def place(position: int) -> str:
        key = zip(keys.columns, keys.row(position), strict=True)
        return "where " + " and ".join(f"{name!r} is {str(value)!r}" for name, value in key)

    report_undetermined(fits, "groups", place)
    if not dropped:
        counts.left_out[:] = 0
    elif counts.left_out.sum() > dropped:  # a formula's blocks do not say which rows are which
        causes += ", or with no weight or outside the subset"
    return GroupFits(fits, moments, meats, causes)


def _open(request: ArrayRequest | FormulaRequest) -> KeyedData:
    if isinstance(request, FormulaRequest):
        formula, data, roles, _, by, _, reading, client = request
        if client is None and not is_on_dask(data):
            return keyed.keyed_table(formula, open_table(data, **reading), roles, by)
        require_dask()
        from truefit.backends.dask.groups import keyed_table

        return keyed_table(formula, data, roles, by, client, reading)
    arrays = request.arrays
    if is_on_dask(arrays.X):
        require_dask()
        from truefit.backends.dask.groups import keyed_arrays

        return keyed_arrays(arrays, request.by)
    source = array_source(arrays, read_responses(arrays.y, 1))
    Model.of(source.designs[0], request.ridge)
    index = index_of(arrays.y) if (own := index_of(arrays.X)) is None else own
    keys, labels = keyed.array_labels(request.by, "by", source.count, index)
    return KeyedData(source.designs[0], None, keys, lambda: [keyed.keyed_rows(source.rows, labels)])
