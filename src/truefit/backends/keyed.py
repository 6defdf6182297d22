"""Rows with the keys of their groups: how a formula or arrays give them, and passes over them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from truefit.backends.observed import complete, densified, in_arrays, with_checked_weights
from truefit.base.errors import DataError
from truefit.base.partitions import Partitions
from truefit.base.rows import Dropped, Rows
from truefit.formula import FormulaDesign, learn
from truefit.formula.cases import Reading
from truefit.formula.compiled import Roles
from truefit.formula.keys import (
    KeyedRows,
    KeyEncoder,
    Labels,
    given_labels,
    label_reading,
    whole_labels,
    with_labels,
)
from truefit.inference.group_errors import GroupMeats, GroupScores, merged_scores
from truefit.inference.heteroskedastic import Heteroskedastic
from truefit.kernels.bulk.fast_solve import Estimates
from truefit.kernels.bulk.groups import ScoreSums
from truefit.model.design import Design
from truefit.solvers.bulk.groups import GroupedRows, GroupMoments, fit_groups
from truefit.solvers.bulk.problem import Model
from truefit.sources.frames import index_of, require_one_index
from truefit.sources.numbers import check_count
from truefit.tables.table import Table

_MOST_DENSIFIED = 2**23  # values of a sparse block at once


class KeyedData(NamedTuple):
    design: Design
    dropped: Dropped | None  # for a formula
    reading: Reading  # of the keys
    blocks: Callable[[], Iterable[KeyedRows]] | None  # if they are in this process
    parts: Partitions | None = None  # otherwise. Each of its blocks is an iterable of them.


class GroupsFitted(NamedTuple):
    encoder: KeyEncoder
    moments: GroupMoments
    estimates: Estimates
    meats: GroupMeats | None


def learn_table(
    formula: str | None, table: Table, roles: Roles
) -> tuple[FormulaDesign, Dropped, Callable[[], Iterable[Rows]]]:
    """The design, and a function for a pass over its observations."""
    design, found, dropped, _ = learn(formula, table, **roles._asdict(), takes_rows=True)
    design = replace(design, notes=(*table.notes, *design.notes))
    if isinstance(found, Rows):
        return design, dropped, lambda: [with_checked_weights(found)]
    return design, dropped, partial(observed_rows, design, table)


def observed_rows(design: FormulaDesign, table: Table) -> Iterator[Rows]:
    return map(with_checked_weights, design.read_table(table, observed=True))


def keyed_table(formula: str | None, table: Table, roles: Roles, by: Sequence[str]) -> KeyedData:
    reading = label_reading(by, table.kinds, table.notations)
    design, dropped, blocks = learn_table(formula, table, roles)
    return KeyedData(design, dropped, reading, lambda: with_labels(blocks(), table, reading))


def array_labels(given: Any, option: str, count: int, index: Any = None) -> tuple[Reading, Labels]:
    """`by` or `time`, for arrays with so many rows, and perhaps a pandas index."""
    require_one_index([("X", index), (option, index_of(given))])
    table = given_labels(given, option, "group" if option == "by" else option)
    reading = label_reading(table.kinds, table.kinds, table.notations)
    reading = reading._replace(columns=dict.fromkeys(table.kinds, option == "time"))
    labels = whole_labels(table, reading)
    check_count(len(labels[0]) if labels else 0, option, count)
    return reading, labels


def keyed_rows(rows: Rows, labels: Labels) -> KeyedRows:
    """From arrays. A row that lacks its key is incomplete."""
    unlabelled = [own.is_null().to_numpy() for own in labels if own.has_nulls()]
    rows, incomplete = complete(in_arrays(rows), unlabelled)
    return KeyedRows(rows, labels, incomplete)


def fit_keyed(data: KeyedData, model: Model, kind: Heteroskedastic | None) -> GroupsFitted:
    if data.blocks is None:
        assert data.parts
        return _fit_in_parts(data.parts, data.reading, model, kind)
    encoder, read, last = KeyEncoder(data.reading), data.blocks, list[GroupedRows]()

    def blocks() -> Iterator[GroupedRows]:
        """A lone block is kept for the next pass."""
        if len(last) == 1:
            yield from last
            return
        for block in _grouped(read(), encoder, model):
            last[:] = [block] * min(len(last) + 1, 2)
            yield block

    if kind is None:
        return GroupsFitted(encoder, *fit_groups(blocks, model), None)
    moments = GroupMoments.exactly(blocks(), model)
    scores, estimates = GroupScores.of(kind, moments)
    sums = scores.sum(_known(blocks(), encoder.count))
    return GroupsFitted(encoder, moments, estimates, scores.errors(sums, estimates))


def _fit_in_parts(
    parts: Partitions, reading: Reading, model: Model, kind: Heteroskedastic | None
) -> GroupsFitted:
    """In the exact tier, whose moments can be merged whatever each part held."""
    encoder, moments = parts.fold(partial(_part_moments, reading, model), partial(_merged, reading))
    if kind is None:
        return GroupsFitted(encoder, moments, moments.solve(), None)
    scores, estimates = GroupScores.of(kind, moments)
    sums = parts.fold(partial(_part_scores, reading, encoder.labels(), scores), merged_scores)
    return GroupsFitted(encoder, moments, estimates, scores.errors(sums, estimates))


_Part = tuple[KeyEncoder, GroupMoments]


def _part_moments(reading: Reading, model: Model, blocks: Iterable[KeyedRows]) -> _Part:
    encoder = KeyEncoder(reading)
    return encoder, GroupMoments.exactly(_grouped(blocks, encoder, model), model)


def _merged(reading: Reading, first: _Part, second: _Part) -> _Part:
    encoder = KeyEncoder(reading, first[0].labels())
    codes = encoder.codes(second[0].labels())
    return encoder, first[1].merge(second[1], codes, encoder.count)


def _part_scores(
    reading: Reading, labels: Labels, scores: GroupScores, blocks: Iterable[KeyedRows]
) -> ScoreSums:
    encoder = KeyEncoder(reading, labels)
    return scores.sum(_known(_grouped(blocks, encoder, scores.moments.model), encoder.count))


def _known(blocks: Iterable[GroupedRows], groups: int) -> Iterator[GroupedRows]:
    for block in blocks:
        if block.groups > groups:
            raise DataError("The groups changed between two readings.")
        yield block


def _grouped(
    blocks: Iterable[KeyedRows], encoder: KeyEncoder, model: Model
) -> Iterator[GroupedRows]:
    for rows, labels, incomplete in blocks:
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
