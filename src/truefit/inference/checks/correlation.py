"""Whether each residual is correlated with the one a period before it."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from truefit.base.rows import Rows
from truefit.inference.checks.auxiliary import Auxiliary, Check, Residuals, multiplier_test
from truefit.inference.parts import parts_of
from truefit.model.source import Blocks
from truefit.sources.timeline import Timeline

_LEAST_PAIRS = 3
_LEAST_UNITS = 10  # for errors clustered by unit. So few effects hardly bias the other test.


class SerialCorrelation(NamedTuple):
    durbin_watson: Check
    check: Check | None
    correlation: float  # of the errors, one period apart
    has_periods: bool  # or else the rows were only taken as they stand
    has_units: bool
    is_sorted: bool  # by the response, which by itself makes neighbours alike


class _Held(NamedTuple):
    weighted: np.ndarray
    root_weights: np.ndarray
    periods: np.ndarray
    units: np.ndarray | None


class CorrelationTests:
    """Rows as they stand take one pass. Those with periods are held, and then take another.

    The test is Breusch and Godfrey's, which holds beside lags of the response. If it may not
    `use_columns`, it is Box and Pierce's. Under effects of units it is Wooldridge's.
    """

    def __init__(self, *, intercept: bool, use_columns: bool, has_effects: bool) -> None:
        self._intercept, self._use_columns = intercept and use_columns, use_columns
        self._has_effects, self._regression = has_effects, Auxiliary()
        self._held: list[_Held] = []
        self._last = -2, 0.0  # the position and the residual of the latest observation
        self._sums = np.zeros(6)  # see `_add_pairs`
        self._response = _Direction()

    def add(self, run: Residuals) -> None:
        rows, positions, counts = run.part
        if rows.periods is not None:
            self._held.append(_Held(run.weighted, run.root_weights, rows.periods, rows.units))
            return
        positions = np.where(counts, positions, -2)
        earlier = np.append(self._last[1], run.weighted[:-1])
        is_paired = np.append(self._last[0], positions[:-1]) == positions - 1
        self._add_pairs(rows, run.root_weights, run.weighted, earlier, is_paired)
        self._last = positions[-1], run.weighted[-1]
        if self._response.is_sorted:
            self._response.add(run.part.observed()[counts > 0])

    def result(self, blocks: Blocks) -> SerialCorrelation | None:
        """None if few rows have a neighbour, or if rows share a period, and so have no one."""
        by_differences, has_effects, has_units = None, self._has_effects, False
        if self._held:
            weighted, root_weights, periods, units = _joined(self._held)
            timeline = Timeline(units, np.where(root_weights, periods, -1))
            if timeline.has_repeat:
                return None
            (earlier,), start = timeline.earlier([1], slice(None)), 0
            for rows, _, _ in parts_of(blocks()):
                own = slice(start, start := start + rows.count)
                before = weighted.take(earlier[own])
                self._add_pairs(rows, root_weights[own], weighted[own], before, earlier[own] >= 0)
            has_units = units is not None
            if units is not None and _has_unit_effects(weighted * root_weights, units):
                residuals = weighted / np.where(root_weights, root_weights, 1)
                by_differences, has_effects = _wooldridge(residuals, earlier, units), True
        nobs, pairs, squares, products, own_squares, earlier_squares = self._sums.tolist()
        if pairs < _LEAST_PAIRS or not own_squares * earlier_squares:
            return None
        # The usual statistic, scaled so that gaps and the ends of units do not draw it from 2.
        statistic = (own_squares + earlier_squares - 2 * products) / squares * (nobs - 1) / pairs
        correlation = products / math.sqrt(own_squares * earlier_squares)
        if by_differences:
            check, correlation = by_differences
        # Effects make the residuals that share them negatively correlated, whatever the errors.
        elif has_effects and correlation < 0:
            check = None
        else:
            check = self._multiplier_test()
        is_sorted = not self._held and self._response.is_sorted
        durbin_watson = Check("Durbin-Watson", statistic)
        return SerialCorrelation(
            durbin_watson, check, correlation, bool(self._held), has_units, is_sorted
        )

    def _add_pairs(
        self,
        rows: Rows,
        root_weights: np.ndarray,
        every: np.ndarray,
        earlier: np.ndarray,
        is_paired: np.ndarray,
    ) -> None:
        own, earlier = every * is_paired, earlier * is_paired
        factors = (every, every), (own, earlier), (own, own), (earlier, earlier)
        dots = [np.einsum("i,i->", *pair) for pair in factors]
        self._sums += [np.count_nonzero(root_weights), np.count_nonzero(is_paired), *dots]
        if not self._use_columns:
            rows = replace(rows, names=(), dense=(), sparse=None, positions=None)
        # As R's bgtest has it, a residual with none before it is kept, beside a 0.
        roots = np.where(root_weights, root_weights, 1)
        self._regression.add(
            replace(
                rows,
                names=[*rows.names, "earlier"],
                dense=[*rows.dense, earlier / roots],
                positions=rows.sparse and np.append(rows.dense_positions, len(rows.names)),
                responses=[every / roots],
                weights=None if (root_weights == 1).all() else root_weights**2,
                frequencies=None,
            )
        )

    def _multiplier_test(self) -> Check | None:
        full = self._regression.solve(self._intercept)
        if not full:
            return None
        sums, name = full.sums, "Box-Pierce"
        without = sums.residual + sums.explained
        if self._use_columns and (fewer := self._regression.solve(self._intercept, less_last=True)):
            without, name = fewer.sums.residual, "Breusch-Godfrey"
        return multiplier_test(
            name, sums.nobs, 1 - sums.residual / without if without else math.nan, 1
        )


class _Direction:
    """Whether values that come a run at a time only rise, or only fall."""

    def __init__(self) -> None:
        self._last, self._rises, self._falls = np.empty(0), False, False

    def add(self, values: np.ndarray) -> None:
        if len(values) and self.is_sorted:
            values = np.append(self._last, values)
            steps = np.diff(values)
            rounding = 1e-14 * np.abs(values).max()  # of an offset that was added back
            self._rises |= bool((steps > rounding).any())
            self._falls |= bool((steps < -rounding).any())
            self._last = values[-1:]

    @property
    def is_sorted(self) -> bool:
        return not (self._rises and self._falls)


def _joined(held: list[_Held]) -> _Held:
    weighted, root_weights, periods, units = zip(*held, strict=True)
    return _Held(
        np.concatenate(weighted),
        np.concatenate(root_weights),
        np.concatenate(periods),
        None if units[0] is None else np.concatenate(units),
    )


def _has_unit_effects(scores: np.ndarray, units: np.ndarray) -> bool:
    """Whether the weighted residuals sum to 0 in each unit, as dummies or absorbing make them."""
    sums, sizes = np.bincount(units, scores), np.bincount(units, np.abs(scores))
    return bool(np.count_nonzero(sizes) > 1 and np.abs(sums).sum() < 1e-6 * sizes.sum())


def _wooldridge(
    residuals: np.ndarray, earlier: np.ndarray, units: np.ndarray
) -> tuple[Check, float] | None:
    """The test, and the correlation that it implies.

    Differences are free of the effects. For errors that are an autoregression with coefficient ρ,
    each has the slope (ρ − 1)/2 on the difference before it.
    """
    changes = residuals - residuals.take(earlier)
    rows = np.flatnonzero((earlier >= 0) & (earlier.take(earlier) >= 0))
    own, before, units = changes[rows], changes[earlier[rows]], units[rows]
    count, squares = int(np.count_nonzero(np.bincount(units))), np.sum(before**2)
    if count < _LEAST_UNITS or not squares:
        return None
    slope = float(np.sum(own * before) / squares)
    scores = np.bincount(units, before * (own - slope * before))
    if not (variance := float(count / (count - 1) * np.sum(scores**2) / squares**2)):
        return None
    value = (slope + 0.5) ** 2 / variance
    check = Check("Wooldridge", value, 1, count - 1, float(special.fdtrc(1, count - 1, value)))
    return check, min(max(2 * slope + 1, -1.0), 1.0)
