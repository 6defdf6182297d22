"""Which rows have a mean that the data determine, when some columns are aliased.

Those are the rows that keep every relation among the columns. For any other, the prediction
would depend on which column was left out.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from truefit.base.errors import CollinearityWarning, listed, warn
from truefit.base.rows import Rows
from truefit.inference.coordinates import departures
from truefit.inference.leverage import Leverage, in_parts
from truefit.inference.selection import take_rows
from truefit.model.combination import Combinations
from truefit.model.solution import NullSpace, Solution
from truefit.moments.factor import Factor
from truefit.moments.measuring import column_roundings

_ROUNDINGS = 4  # of its dtype, that a value may have been through
_FIFTEEN_DIGITS = 1e-14  # the error of a value that was saved with so many, and read back


class Estimability:
    """Checks the rows of one call, and remembers those that fail for a single warning."""

    def __init__(self, null_space: NullSpace, aliased: Sequence[int]) -> None:
        self._aliased = np.array(aliased, np.intp)  # positions among the predictors
        self.departures, self.tolerances = null_space
        self.count, self._first, self._is_broken = 0, "", np.zeros(len(self.tolerances), bool)
        self._names: Sequence[str] = ()
        self._errors: dict[bytes, Combinations] = {}  # by the columns' roundings

    @staticmethod
    def of_predictions(solution: Solution) -> "Estimability | None":
        """None where every row has a prediction, as with the shortest slopes or a ridge."""
        if solution.if_aliased != "drop" or solution.ridge:
            return None
        if solution.factor and solution.aliased:
            return _ByFactor(solution.factor, np.ones(len(solution.aliased), bool))
        return solution.null_space and Estimability(solution.null_space, solution.aliased)

    @staticmethod
    def of_intervals(solution: Solution) -> "Estimability | None":
        """The shortest slopes give every row a prediction, but not a standard error."""
        if solution.if_aliased == "drop" or not (solution.factor and solution.aliased):
            return Estimability.of_predictions(solution)
        varies = solution.factor.is_varying(solution.factor.aliased)
        return _ByFactor(solution.factor, varies) if varies.any() else None

    def undetermined(self, rows: Rows) -> np.ndarray:
        """Whether each row breaks a relation."""
        out = np.zeros(rows.count, bool)

        def fill(part: Rows, span: slice) -> None:
            excess = np.abs(self.departures.of(part)) - self.tolerances[:, None]
            if len(suspects := np.flatnonzero((excess > 0).any(axis=0))):
                breaks = excess[:, suspects] > self._allowances(take_rows(part, suspects))
                out[span.start + suspects] = breaks.any(axis=0)
                self._is_broken[breaks.any(axis=1)] = True

        deque(in_parts(rows, self.departures, fill), maxlen=0)
        if out.any():
            self.count, self._names = self.count + int(out.sum()), rows.names
            self._first = self._first or rows.locate(int(out.argmax()))
        return out

    def _allowances(self, rows: Rows) -> np.ndarray:
        """What each relation may miss by on each row, through the row's own roundings."""
        roundings = np.zeros(1 + len(rows.names))
        if rows.sparse is not None:
            roundings[1:] = column_roundings([rows.sparse.values])[1]
        roundings[rows.dense_positions + 1] = column_roundings(rows.dense)[1:]
        roundings = np.maximum(_ROUNDINGS * roundings, _FIFTEEN_DIGITS) * (roundings > 0)
        if (key := roundings.tobytes()) not in self._errors:
            own = self.departures
            matrix = np.abs(own.matrix) * roundings
            self._errors[key] = Combinations(matrix, own.scaling.unshifted(), is_plain=True)
        sizes = replace(
            rows,
            dense=[np.abs(array, dtype=float) for array in rows.dense],
            sparse=rows.sparse and rows.sparse._replace(values=np.abs(rows.sparse.values)),
        )
        return self._errors[key].of(sizes)

    def warning(self, what: str, *, counts_rows: bool = True) -> CollinearityWarning:
        """Why `what`, such as "prediction", is NaN for the rows that have failed."""
        rows = "some rows"
        if counts_rows:
            rows = self._first if self.count == 1 else f"{self.count:,} rows, first {self._first}"
        return CollinearityWarning(
            f"The data do not determine the {what} for {rows}, so it is NaN. In the rows that "
            f"were fitted, {self._relations()}, which does not hold there."
        )

    def _relations(self) -> str:
        names = [self._names[position] for position in self._aliased]
        return f"{listed(names) or 'some columns'} depended linearly on the other columns"

    def report(self, what: str) -> None:
        """Warn, if any row has failed."""
        if self.count:
            warn(self.warning(what))


class _ByFactor(Estimability):
    """For some of a factor's relations, whose columns and errors are known."""

    def __init__(self, factor: Factor, which: np.ndarray) -> None:
        moments, relations = factor.moments, departures(factor, which)
        aliased, self._residual_norms = factor.aliased[which], factor.relation_tolerances[which]
        self._leverage = Leverage(factor)
        # A column of zeros has no scale, and the least would overflow a new value.
        scaling = relations.scaling
        is_zero = (moments.squares[: scaling.width] == 0) & (scaling.shifts == 0)
        scaling = scaling.with_exponents(np.where(is_zero, 0, scaling.exponents))
        relations = replace(relations, scaling=scaling)
        self._kinds = np.select(
            [is_zero[aliased], factor.is_varying(aliased)],
            ["0", "a linear combination of other columns"],
            "constant",
        )
        # One of the fit's own rows may hold all that a relation leaves over.
        log_weight = moments.log_weights / moments.nobs - moments.weight_exponent * math.log(2)
        norms = factor.relation_residuals + np.sqrt(factor.relation_errors)
        worst = norms[which] * math.exp(-log_weight / 2)
        typical = self._residual_norms / math.sqrt(moments.gram[0, 0])
        super().__init__(NullSpace(relations, 2 * worst + typical), (aliased - 1).tolist())

    def _allowances(self, rows: Rows) -> np.ndarray:
        """And through the relation's own error, which grows with distance from the data."""
        distances = np.sqrt(self._leverage.squared_lengths(rows))
        return super()._allowances(rows) + 2 * np.outer(self._residual_norms, distances)

    def _relations(self) -> str:
        facts = []
        for kind in np.unique(self._kinds[self._is_broken]):
            positions = self._aliased[self._is_broken & (self._kinds == kind)]
            names = [self._names[position] for position in positions]
            facts.append(f"{listed(names)} {'was' if len(names) == 1 else 'were each'} {kind}")
        return " and ".join(facts)


def determined(check: Estimability | None, rows: Rows, values: np.ndarray) -> np.ndarray:
    """The values, which have an entry or a row for each row, made NaN where the check fails."""
    if check:
        values[check.undetermined(rows)] = np.nan
    return values
