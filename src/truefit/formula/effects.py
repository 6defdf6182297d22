"""A formula's absorbed factors: their codes on a table's rows, and their effects once fitted."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from truefit.base.errors import CollinearityWarning, warn
from truefit.base.rows import Rows
from truefit.formula.cases import Cases
from truefit.formula.compiled import CompiledFormula
from truefit.formula.factors import AbsorbedFactor
from truefit.formula.groups import FactorEncoder, FactorLevels, GroupEncoder, Labels
from truefit.formula.layout import Layout
from truefit.model.effects import ColumnEffects, Links
from truefit.tables.columns.marks import is_missing
from truefit.tables.columns.notation import PLAIN
from truefit.tables.table import Kind

Codes = Mapping[int, np.ndarray]  # of a design's categories, by variable


class Coding(NamedTuple):
    """Encoders for a design's absorbed factors, and then for its other columns of clusters.

    A category that is absorbed has none, since the design knows its levels already.
    """

    encoders: Sequence[FactorEncoder | None]

    @classmethod
    def empty(cls, layout: Layout) -> "Coding":
        compiled = layout.compiled
        own = [factor_encoder(compiled, factor) for factor in layout.factors]
        clusters = [
            FactorEncoder([_encoder(compiled, compiled.kind_of(name), name)])
            for name in _other_clusters(layout)
        ]
        return cls([*own, *clusters])

    def sizes(self, layout: Layout) -> list[int]:
        """The levels of each factor, so far."""
        return [
            encoder.count if encoder else len(factor.labels(layout.levels))
            for factor, encoder in zip(layout.factors, self.encoders, strict=False)
        ]

    def levels(self, layout: Layout) -> list[FactorLevels]:
        return [
            encoder.levels() if encoder else FactorLevels([factor.labels(layout.levels)])
            for factor, encoder in zip(layout.factors, self.encoders, strict=False)
        ]

    def of_factors(self, layout: Layout, cases: Cases, codes: Codes) -> list[np.ndarray]:
        return [
            encoder.codes([category.labels(cases) for category in factor.categories])
            if encoder
            else np.ascontiguousarray(factor.labels(codes), np.int32)
            for factor, encoder in zip(layout.factors, self.encoders, strict=False)
        ]

    def rows(self, layout: Layout, cases: Cases, codes: Codes) -> Rows:
        """Observed rows as they stand, with their codes. New labels are learnt."""
        rows = layout.rows(cases, codes, observed=True)
        rows.effects = self.of_factors(layout, cases, codes)
        by_column = {x.column: own for x, own in zip(layout.factors, rows.effects, strict=True)}
        others = self.encoders[len(layout.factors) :]
        for name, encoder in zip(_other_clusters(layout), filter(None, others), strict=True):
            by_column[name] = encoder.codes([cases.columns[name]])
        rows.clusters = [by_column[name] for name in layout.compiled.roles.cluster]
        return rows

    def merge(self, later: "Coding") -> tuple["Coding", list[np.ndarray | None]]:
        """One that keeps these codes, and each of the later's codes in it, if they differ."""
        merged = [
            mine.merge(theirs) if mine and theirs else (None, None)
            for mine, theirs in zip(self.encoders, later.encoders, strict=True)
        ]
        return Coding([encoder for encoder, _ in merged]), [codes for _, codes in merged]


def _other_clusters(layout: Layout) -> list[str]:
    absorbed = {factor.column for factor in layout.factors}
    return [name for name in layout.compiled.roles.cluster if name not in absorbed]


def factor_encoder(
    compiled: CompiledFormula,
    factor: AbsorbedFactor,
    known: FactorLevels | None = None,
    arriving: Mapping[str, Kind] = {},
) -> FactorEncoder | None:
    if factor.variable is not None:
        return None
    labels, crossed = known or ([()] * len(factor.categories), None)
    variables = [
        _encoder(compiled, category.kind, category.column, own, arriving.get(category.column or ""))
        for category, own in zip(factor.categories, labels, strict=True)
    ]
    return FactorEncoder(variables, crossed)


def _encoder(
    compiled: CompiledFormula,
    kind: Kind,
    column: str | None,
    known: Labels = (),
    arriving: Kind | None = None,
) -> GroupEncoder:
    is_verbatim = compiled.notations.get(column or "", PLAIN).is_verbatim
    return GroupEncoder(kind, known, arriving, is_verbatim)


@dataclass(frozen=True)
class FittedEffects:
    """What a design needs to demean further rows as it did the fit's."""

    levels: Sequence[FactorLevels]
    is_kept: Sequence[np.ndarray]  # for each factor's levels: False if only singletons had it
    of_columns: ColumnEffects
    # For each factor after the first, the component that each of the first's levels forms with it,
    # and then each of its own. They say which estimates can be set to zero.
    components: Sequence[tuple[np.ndarray, np.ndarray]]
    links: Links | None  # unless every combination is determined

    def marks(self, layout: Layout) -> Iterator[tuple[str, tuple[str, ...]]]:
        """Columns with levels such as NA or None, which a file could take for missing values."""
        for factor, levels in zip(layout.factors, self.levels, strict=True):
            for category, labels in zip(factor.categories, levels.labels, strict=True):
                is_text = category.column and category.kind == "text"
                if is_text and (marks := tuple(filter(is_missing, labels))):
                    yield category.column or "", marks

    def blocks(
        self,
        layout: Layout,
        blocks: Iterable[tuple[Cases, Codes]],
        kinds: Mapping[str, Kind],
        observed: bool,
    ) -> Iterator[tuple[Rows, Cases]]:
        """Demeaned rows, with the response's effects as an offset.

        Rows whose effects are not known are left out, with one warning at the end.
        """
        compiled, unknown = layout.compiled, _Unknown()
        pairs = zip(layout.factors, self.levels, strict=True)
        coding = Coding([factor_encoder(compiled, *pair, kinds) for pair in pairs])
        for cases, codes in blocks:
            own = coding.of_factors(layout, cases, codes)
            if not (is_known := self._is_known(layout, cases, own, unknown, observed)).all():
                cases.keep(is_known)
                own, codes = [x[is_known] for x in own], {v: x[is_known] for v, x in codes.items()}
            rows = layout.rows(cases, codes, observed=observed)
            rows.effects = own
            rows, effects = (
                self.of_columns.demeaned(rows),
                self.of_columns.on_rows(compiled.response, own),
            )
            rows.offset = effects if rows.offset is None else rows.offset + effects
            yield rows, cases
        unknown.report()

    def _is_known(
        self,
        layout: Layout,
        cases: Cases,
        codes: Sequence[np.ndarray],
        unknown: "_Unknown",
        observed: bool,
    ) -> np.ndarray:
        is_known = np.ones(cases.count, bool)
        for factor, own, is_kept in zip(layout.factors, codes, self.is_kept, strict=True):
            is_new = own >= len(is_kept)
            is_lacking = is_new | ~is_kept.take(own, mode="clip")
            # The summary has told of the singletons among the fit's own rows.
            cause = f"a level of {factor.name!r} that the fit did not use"
            unknown.add(cases, is_known & (is_new if observed else is_lacking), cause)
            is_known &= ~is_lacking
        if self.links:
            is_apart = np.zeros(cases.count, bool)
            is_apart[is_known] = (
                self.links.gaps([x[is_known] for x in codes]) > self.links.tolerance
            )
            unknown.add(cases, is_apart, "levels that the fit's rows do not link to each other")
            is_known &= ~is_apart
        return is_known


class _Unknown:
    """The rows of one call whose effects the data do not determine."""

    def __init__(self) -> None:
        self._count, self._first_by_cause = 0, dict[str, str]()

    def add(self, cases: Cases, which: np.ndarray, cause: str) -> None:
        if count := int(np.count_nonzero(which)):
            self._count += count
            self._first_by_cause.setdefault(cause, cases.locate(int(which.argmax())))

    def report(self) -> None:
        if self._count:
            rows = "1 row, so it gets" if self._count == 1 else f"{self._count:,} rows, so they get"
            causes = "; ".join(f"{row} has {cause}" for cause, row in self._first_by_cause.items())
            warn(CollinearityWarning(f"The effects are not known for {rows} NaN: {causes}."))
