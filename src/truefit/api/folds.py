"""The `folds` of a public call, and a formula's source that has what they need."""

import numbers
import operator
from collections.abc import Mapping
from typing import Any

from truefit.api.options import check_order, has_instruments, read_ordering, read_roles
from truefit.backends.selection import backend_for
from truefit.base.arguments import whole_number
from truefit.base.errors import DataError, Error
from truefit.model.source import Ability, Source
from truefit.solvers.lasso.folds import Folds, Labelled, Listed, Seeded, height
from truefit.sources.clusters import read_clusters
from truefit.sources.frames import index_of


def check_folds(folds: Any, seed: Any) -> None:
    """Refuses all that is wrong whatever the data."""
    if folds is None:
        raise Error("folds must be a count, a label for each row, or the name of a column.")
    if isinstance(folds, numbers.Number):
        whole_number("folds", folds, 2)
    if whole_number("seed", seed, 0) and not isinstance(folds, numbers.Number):
        raise Error("seed chooses the folds, so it can only go with a count of them.")


def read_folds(folds: Any, seed: int, source: Source, data: Any) -> Folds:
    """A column of folds must have been given to the source as its cluster."""
    if isinstance(folds, numbers.Integral):
        return Seeded(int(folds), int(seed))
    if isinstance(folds, str) and source.designs[0].formula:
        return Labelled()
    if isinstance(folds, str):
        raise Error("folds can name a column only with a formula. Give the labels themselves.")
    source.require(Ability.PARTITIONS, "Cross-validation")
    count = source.count or source.partitions().fold(height, operator.add)
    try:
        codes = read_clusters(folds, count, index_of(data))
    except DataError as error:
        message = str(error).replace("cluster label", "fold label").replace("cluster", "folds")
        message = message.replace("Cluster", "Fold").replace("X has", "The data has")
        raise DataError(message) from None
    if len(codes) > 1:
        raise DataError("folds must be a count, or one label for each row.")
    return Listed(codes[0])


def formula_source(
    formula: str | None,
    data: Any,
    folds: Any,
    columns: Mapping[str, Any],
    client: Any,
    reading: Mapping[str, Any],
) -> Source:
    """`columns` has the options `weights`, `frequencies`, `subset`, `time` and `unit`."""
    check_order(formula, data)
    if has_instruments(formula):
        raise Error("A formula with instruments can be neither penalised nor cross-validated.")
    roles = read_roles(
        weights=columns["weights"],
        frequencies=columns["frequencies"],
        cluster=folds if isinstance(folds, str) else None,
        subset=columns["subset"],
    )._replace(ordering=read_ordering(columns["time"], columns["unit"]))
    source = backend_for(data, client=client).table_source(formula, data, roles, reading)
    if source.designs[0].absorbed_factors:
        raise Error(
            "Absorbed effects can be neither penalised nor cross-validated. Write them as terms, "
            "such as '+ C(firm)'."
        )
    return source
