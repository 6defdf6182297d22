"""A table's rows less their effects, as a source for a fit.

One pass finds the cells, and one sums the columns by level, from which the effects are solved.
A third sums the demeaned rows, so that an error in the effects enters the moments only squared.
It also sums them by level again, which measures that error, and corrects it if need be.
"""

import copy
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from truefit.backends.survey import Survey
from truefit.base import threads
from truefit.base.errors import ConvergenceWarning, DataError, warn
from truefit.base.partitions import Local, Partitions
from truefit.base.rows import Rows
from truefit.formula.design import FormulaDesign
from truefit.formula.effects import Coding, FittedEffects
from truefit.formula.parts import split
from truefit.formula.sharing import pieces
from truefit.inference.selection import take_rows
from truefit.kernels.cells import SEVERAL, UNSEEN, note_clusters
from truefit.kernels.cholesky import column_tolerance
from truefit.model.effects import Absorbed, ByLevel, ColumnEffects, LevelSums, added
from truefit.model.source import Source
from truefit.moments import Moments
from truefit.moments.factorising import column_norms
from truefit.moments.summing import sum_rows
from truefit.solvers.effects.equations import Effects, Equations
from truefit.solvers.effects.links import components_with_first, links_of
from truefit.solvers.effects.rank import rank_of
from truefit.tables.table import Table

_PIECE_VALUES = 1 << 20  # that are demeaned at once
# What the effects may leave in a demeaned column, beside its norm: in float64, and in pairs.
_PLAIN_ERROR, _PRECISE_ERROR = 1e-11, 1e-21
_NEGLIGIBLE_ERROR = 1e-14
_LEAST_ERROR = 2.0**-96  # beside the column's norm as given, which is all that pairs can promise
_SOLVING_TOLERANCE, _MEASURING_TOLERANCE = 1e-12, 1e-2
_MARGIN = 4  # on a measured error's square, which conjugate gradients approach from below
_MOST_ROUNDS = 8
_IMPRECISE = (
    "The effects could not be found precisely, so predictions and residuals may have fewer than "
    "ten digits. `digits` says how many the slopes have."
)


class AbsorbedSource(Source):
    """Making one finds the effects. Its design's are corrected in place by `exact_moments`."""

    def __init__(self, source: Source, design: FormulaDesign, survey: Survey) -> None:
        layout, self.dropped, self.lacks = design.layout, source.dropped, source.lacks
        # A category that was written as a term keeps the conventions of its dummies.
        declared = [k for k, factor in enumerate(layout.factors) if factor.variable is None]
        grouped = survey.grouped().without_singletons(declared)
        if not grouped.cells.size:
            listing = " or ".join(repr(factor.name) for factor in layout.factors)
            raise DataError(
                f"The effects leave no rows to fit: each is alone in its level of {listing}, or is "
                f"once other such rows are gone.{split(layout.compiled.source).instruments_hint}"
            )
        is_kept = [counts > 0 for counts in grouped.counts]
        self._runs = _runs_of(source, design, survey, is_kept)
        self._sizes, self._as_pairs = grouped.sizes, False
        is_weighted = bool(layout.compiled.roles.counts)
        self._weight_exponent = math.frexp(grouped.cells.weights.max())[1] if is_weighted else 0
        self._equations = Equations(grouped, self._weight_exponent)
        given = self._sum(None)
        self._given, self._singletons = given.moments, survey.nobs - given.moments.nobs
        names = (*design.predictors, design.response)
        self._effects = ColumnEffects(names, self._solve(given, _SOLVING_TOLERANCE).values())
        self._moments = self._demeaned_moments()

        factors = range(len(layout.factors))
        self._rank = rank_of(grouped, factors)
        free = [k for k in factors if k not in declared or not given.is_nested(k)]
        is_same = len(free) == len(factors)
        self._cluster_rank = (self._rank if is_same else rank_of(grouped, free)).value or 1
        self._level_weights = grouped.weights[0] if len(factors) == 1 else None
        self._levels = {x.name: int(y.sum()) for x, y in zip(layout.factors, is_kept, strict=True)}
        components = components_with_first(grouped)
        links = links_of(grouped, self._equations, components, self._rank)
        fitted = FittedEffects(
            survey.coding.levels(layout), is_kept, self._effects, components, links
        )
        self._is_centred = layout.compiled.intercept
        self.designs = [replace(design, effects=fitted)]

    @property
    def absorbed(self) -> Absorbed:
        given, moments = self._given, self.moments()
        totals = column_norms(given, True) if self._is_centred else None
        totals = totals or column_norms(given.about_zero(), False)
        norms = _norms_on_scale(moments, given)
        norms[norms <= 2.0**-60 * totals.spreads] = 0.0  # which is all that pairs left of nothing
        with np.errstate(all="ignore"):
            shares = np.square(norms / totals.spreads)
        within = dict(zip(self._effects.columns, np.minimum(shares[1:], 1).tolist(), strict=True))
        return Absorbed(
            self._levels,
            *self._rank,
            self._cluster_rank,
            self._singletons,
            within,
            self._level_weights,
        )

    def sum_moments(self) -> Moments:
        return self._demeaned_moments()

    @property
    def exact_moments(self) -> Callable[[], Moments]:
        return self._sum_exactly

    def blocks(self) -> Iterable[Rows]:
        partitions = self.partitions()
        assert isinstance(partitions, Local)
        return partitions.blocks()

    def partitions(self) -> Partitions:
        return self._runs.expanded(functools.partial(_demeaned, self._effects, self._as_pairs))

    def _sum_exactly(self) -> Moments:
        if not self._as_pairs:
            self._as_pairs = True
            self._effects.add([np.zeros((1, 1, 1, 1))] * len(self._sizes), 2)
            self._moments = self._demeaned_moments()
        return self.moments()

    def _sum(self, effects: ColumnEffects | None) -> "_Sums":
        step = _Pass(effects, self._sizes, self._weight_exponent, self._as_pairs)
        sums = self._runs.fold(step.of_run, _merged)
        assert sums
        return sums

    def _solve(self, sums: "_Sums", tolerance: float) -> Effects:
        """The effects of the columns that were summed."""
        moments = sums.moments
        # Sums in float64 carry roundings in proportion to the columns, and not to themselves.
        summed = _norms_on_scale(moments, moments)[1:] ** 2 * (sums.by_level[0].shape[1] == 1)
        summed *= 2.0 ** (moments.weight_exponent - self._weight_exponent)
        units = np.ldexp(1.0, moments.scaling.exponents[1:])
        return self._equations.solve(sums.by_level, units, tolerance, summed)

    def _demeaned_moments(self) -> Moments:
        """From a pass in which the effects were good enough, with what they left as noise."""
        given = self._given
        tolerances, whole = column_norms(given, True).tolerances, _norms_on_scale(given, given)
        for _ in range(_MOST_ROUNDS):
            sums = self._sum(self._effects)
            moments, steps = sums.moments, self._solve(sums, _MEASURING_TOLERANCE)
            weight_scale = 2.0 ** (moments.weight_exponent - self._weight_exponent)
            errors = np.sqrt(np.append(0, steps.squares / weight_scale))
            norms = _norms_on_scale(moments, given)
            shares = errors / np.where(norms > 0, _norms_on_scale(moments, moments), 1)
            is_good = shares <= (_PRECISE_ERROR if self._as_pairs else _PLAIN_ERROR)
            is_good |= shares * norms <= _LEAST_ERROR * whole
            is_good[:-1] |= norms[:-1] <= tolerances[:-1]  # the effects reproduce it
            if is_good.all():
                if self._effects.parts == 2 or shares.max() > _NEGLIGIBLE_ERROR:
                    self._effects.add(steps.values(), self._effects.parts)
                break
            self._effects.add(self._solve(sums, _SOLVING_TOLERANCE).values(), 2)
        else:
            warn(ConvergenceWarning(_IMPRECISE))
        with np.errstate(all="ignore"):
            # A demeaned column carries the roundings of its values as given.
            rounding = np.where(norms > 0, np.minimum(tolerances / norms, 1e100), 0)
            cancelled = np.where(norms > 0, np.minimum(2.0**-104 * whole / norms, 1), 0)
        squares = _norms_on_scale(moments, moments) ** 2
        noise = _MARGIN * errors**2 + squares * (cancelled + 2.0**-53 * (not self._as_pairs))
        noise[0] = rounding[0] = 0.0
        return replace(
            moments,
            noise=moments.noise + noise,
            is_exact=self._as_pairs,
            roundings=_as_epsilons(rounding),
        )


def _norms_on_scale(moments: Moments, scale: Moments) -> np.ndarray:
    """Of the columns about zero, on the scales that other moments of the same rows have."""
    shifts, weight = moments.scaling.shifts, moments.gram[0, 0]
    squares = np.maximum(moments.squares + shifts * (2 * moments.sums + shifts * weight), 0)
    norms = np.sqrt(np.ldexp(squares, moments.weight_exponent - scale.weight_exponent))
    return np.ldexp(norms, moments.scaling.exponents - scale.scaling.exponents)


def _as_epsilons(tolerances: np.ndarray) -> np.ndarray:
    """The machine epsilons at which columns of norm 1 would have these tolerances."""
    least, at_one = column_tolerance(1e-300, 1.0, 0.0), column_tolerance(1.0, 1.0, 0.0)
    return np.maximum(tolerances - least, 0) / at_one


class _Sums(NamedTuple):
    moments: Moments
    by_level: ByLevel
    clusters: list[list[np.ndarray]]  # for each factor and way of clustering, each level's cluster

    def is_nested(self, factor: int) -> bool:
        return any((own != SEVERAL).all() for own in self.clusters[factor])


def _merged(first: _Sums | None, second: _Sums | None) -> _Sums | None:
    if not (first and second):
        return first or second
    pairs = zip(first.by_level, second.by_level, strict=True)
    by_level = [added(mine, theirs, mine.shape[1]) for mine, theirs in pairs]
    clusters = [
        [
            np.where(x == UNSEEN, y, np.where((y == UNSEEN) | (x == y), x, SEVERAL))
            for x, y in zip(*pair, strict=True)
        ]
        for pair in zip(first.clusters, second.clusters, strict=True)
    ]
    return _Sums(first.moments.merge(second.moments), by_level, clusters)


@dataclass(frozen=True)
class _Pass:
    effects: ColumnEffects | None  # None sums the rows as given, and notes their clusters
    sizes: Sequence[int]
    weight_exponent: int
    as_pairs: bool

    def of_run(self, blocks: Iterable[Rows]) -> _Sums | None:
        moments = None
        for rows in _in_pieces(blocks) if self.effects else blocks:
            if moments is None:
                by_level, clusters = self._blank(rows)
            if self.effects:
                rows = self.effects.demeaned(rows, as_pairs=self.as_pairs, sums=by_level)
            else:
                by_level.add(rows)
                _note_clusters(rows, clusters)
            own = sum_rows(rows, exact=self.as_pairs)
            moments = own if moments is None else moments.merge(own, in_place=True)
        return None if moments is None else _Sums(moments, by_level.result(), clusters)

    def _blank(self, rows: Rows) -> tuple[LevelSums, list[list[np.ndarray]]]:
        ways, parts = ((), self.effects.parts) if self.effects else (rows.clusters, 1)
        clusters = [[np.full(size, UNSEEN, np.int32) for _ in ways] for size in self.sizes]
        return LevelSums(len(rows.names) + 1, parts, self.sizes, self.weight_exponent), clusters


def _note_clusters(rows: Rows, clusters: list[list[np.ndarray]]) -> None:
    for codes, by_way in zip(rows.effects, clusters, strict=True):
        for labels, cluster_of in zip(rows.clusters, by_way, strict=True):
            if labels is not codes:
                note_clusters(codes, labels, cluster_of)


def _in_pieces(blocks: Iterable[Rows]) -> Iterator[Rows]:
    for rows in blocks:
        step = max(_PIECE_VALUES // (len(rows.names) + 1), 4096)
        for start in range(0, rows.count, step):
            yield rows.part(start, min(start + step, rows.count))


def _demeaned(effects: ColumnEffects, as_pairs: bool, blocks: Iterable[Rows]) -> Iterator[Rows]:
    return (effects.demeaned(rows, as_pairs=as_pairs) for rows in _in_pieces(blocks))


def _runs_of(
    source: Source, design: FormulaDesign, survey: Survey, is_kept: list[np.ndarray]
) -> Partitions:
    """Partitions whose blocks are runs of coded rows, with no singletons."""
    if survey.held is not None:
        held = list(_without_singletons(survey.held, is_kept))
        return Local(lambda: [held])
    assert source.tables
    is_shared = not isinstance(source.tables, Local)
    return source.tables.expanded(
        functools.partial(_read, design, survey.coding, is_shared, is_kept)
    )


def _read(
    design: FormulaDesign, coding: Coding, is_shared: bool, is_kept: list[np.ndarray], table: Table
) -> list[Iterator[Rows]]:
    def blocks() -> Iterator[Rows]:
        own = copy.deepcopy(coding) if is_shared else coding  # which a new spelling would change
        for rows in design.coded_rows(table, own):
            if own.sizes(design.layout) != list(map(len, is_kept)):
                raise DataError(
                    "The data changed during the fit: it had new levels when read again."
                )
            yield rows

    return [_without_singletons(blocks(), is_kept)]


def _without_singletons(blocks: Iterable[Rows], is_kept: list[np.ndarray]) -> Iterator[Rows]:
    lacking = [k for k, own in enumerate(is_kept) if not own.all()]

    def of_part(rows: Rows, start: int, stop: int) -> Rows | None:
        part = rows.part(start, stop)
        mask = np.logical_and.reduce([is_kept[k][part.effects[k]] for k in lacking])
        return part if mask.all() else take_rows(part, np.flatnonzero(mask)) if mask.any() else None

    for rows in blocks:
        if lacking:
            parts = threads.in_order(functools.partial(of_part, rows), pieces(rows.count))
            yield from filter(None, parts)
        else:
            yield rows
