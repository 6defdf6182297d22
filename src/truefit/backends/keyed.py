"""Rows with the keys of their groups: how a formula or arrays give them, and passes over them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from truefit.backends.observed import check_weights, complete, densified, in_arrays
from truefit.base.errors import DataError
from truefit.base.rows import Dropped, Rows
from truefit.formula.cases import Reading
from truefit.formula.compiled import Roles
from truefit.formula.keys import (
    KeyedRows,
    KeyEncoder,
    Labels,
    given_labels,
    label_reading,
    time_reading,
    whole_labels,
)
from truefit.formula.observations import Observations
from truefit.inference.fast_group_errors import FastMeats, fit_robustly
from truefit.inference.group_errors import GroupMeats, robust_estimates
from truefit.inference.heteroskedastic import Heteroskedastic
from truefit.kernels.bulk.fast_solve import Estimates
from truefit.model.design import Design
from truefit.solvers.bulk.groups import Blocks, GroupedRows, GroupMoments, fit_groups
from truefit.solvers.bulk.problem import Model
from truefit.sources.frames import index_of, require_one_index
from truefit.sources.numbers import check_count
from truefit.tables.table import Table

if TYPE_CHECKING:
    from truefit.backends.dask.graphs import DaskPartitions

_MOST_DENSIFIED = 2**23  # values of a sparse block at once


class Findings(Protocol):
    """What is known of a formula's rows, once they have been read."""

    @property
    def design(self) -> Design: ...

    @property
    def dropped(self) -> Dropped: ...


class KeyedData(NamedTuple):
    design: Design
    findings: Findings | None  # of a formula
    reading: Reading  # of the keys
    blocks: Callable[[], Iterable[KeyedRows]] | None  # if they are in this process
    parts: "DaskPartitions | None" = None  # otherwise. Each of its blocks is an iterable of them.


class GroupsFitted(NamedTuple):
    encoder: KeyEncoder
    moments: GroupMoments
    estimates: Estimates
    meats: GroupMeats | FastMeats | None


def keyed_table(formula: str | None, table: Table, roles: Roles, by: Sequence[str]) -> KeyedData:
    reading = label_reading(by, table.kinds, table.notations)
    observations = Observations(formula, table, roles)
    blocks = partial(observations.keyed_blocks, reading)
    return KeyedData(observations.design, observations, reading, blocks)


def array_labels(given: Any, option: str, count: int, index: Any = None) -> tuple[Reading, Labels]:
    """`by` or `time`, for arrays with so many rows, and perhaps a pandas index."""
    require_one_index([("X", index), (option, index_of(given))])
    table = given_labels(given, option, "group" if option == "by" else option)
    if option == "time":
        reading = time_reading(table.kinds, table)
    else:
        reading = label_reading(table.kinds, table.kinds, table.notations)
    labels = whole_labels(table, reading)
    check_count(len(labels[0]) if labels else 0, option, count)
    return reading, labels


def keyed_rows(rows: Rows, labels: Labels) -> KeyedRows:
    """From arrays. A row that lacks its key is incomplete."""
    unlabelled = [own.is_null().to_numpy() for own in labels if own.has_nulls()]
    rows, incomplete = complete(in_arrays(rows), unlabelled)
    return KeyedRows(rows, labels, incomplete)


def fit_keyed(data: KeyedData, model: Model, kind: Heteroskedastic | None) -> GroupsFitted:
    if read := data.blocks:
        encoder = KeyEncoder(data.reading)
        blocks = _for_several_passes(lambda: _grouped(read(), encoder, model))
        if kind is None:
            return GroupsFitted(encoder, *fit_groups(blocks, model), None)
        return GroupsFitted(encoder, *fit_robustly(kind, blocks, model, data.design))
    # Only the exact tier's moments can be merged whatever each part held.
    assert data.parts
    of_part = partial(_part_moments, data.reading, model)
    encoder, moments = data.parts.fold(of_part, partial(_merged, data.reading))
    if kind is None:
        return GroupsFitted(encoder, moments, moments.solve(), None)
    passes = data.parts.expanded(partial(_recoded, data.reading, encoder.labels(), model))
    return GroupsFitted(encoder, moments, *robust_estimates(kind, moments, data.design, passes))


def _for_several_passes(read: Blocks) -> Blocks:
    """Later passes meet no new group, and a lone block is not read and coded again."""
    last: list[GroupedRows] = []

    def first_pass() -> Iterator[GroupedRows]:
        for block in read():
            last[:] = [block] * min(len(last) + 1, 2)
            yield block

    def blocks() -> Iterable[GroupedRows]:
        if not last:
            return first_pass()
        return last if len(last) == 1 else _known(read(), last[0].groups)

    return blocks


_Part = tuple[KeyEncoder, GroupMoments]


def _part_moments(reading: Reading, model: Model, blocks: Iterable[KeyedRows]) -> _Part:
    encoder = KeyEncoder(reading)
    return encoder, GroupMoments.exactly(_grouped(blocks, encoder, model), model)


def _merged(reading: Reading, first: _Part, second: _Part) -> _Part:
    encoder = KeyEncoder(reading, first[0].labels())
    codes = encoder.codes(second[0].labels())
    return encoder, first[1].merge(second[1], codes, encoder.count)


def _recoded(
    reading: Reading, labels: Labels, model: Model, blocks: Iterable[KeyedRows]
) -> list[Iterator[GroupedRows]]:
    """With the codes of all the parts' groups."""
    encoder = KeyEncoder(reading, labels)
    return [_known(_grouped(blocks, encoder, model), encoder.count)]


def _known(blocks: Iterable[GroupedRows], groups: int) -> Iterator[GroupedRows]:
    for block in blocks:
        if block.groups > groups:
            raise DataError("The groups changed between two readings.")
        yield block


def _grouped(
    blocks: Iterable[KeyedRows], encoder: KeyEncoder, model: Model
) -> Iterator[GroupedRows]:
    for rows, labels, incomplete in blocks:
        check_weights(rows)
        codes = every = encoder.codes(labels)
        left_out = every[:0] if rows.kept is None else every[~rows.kept]
        left_out = left_out if incomplete is None else every[incomplete]
        if rows.kept is not None:
            codes = every[rows.kept]
        step = max(rows.count, 1) if rows.sparse is None else _MOST_DENSIFIED // model.width
        for start in range(0, max(rows.count, 1), step):
            own = densified(rows.part(start, start + step))
            yield GroupedRows(own, codes[start : start + step], encoder.count, left_out)
            left_out = left_out[:0]
