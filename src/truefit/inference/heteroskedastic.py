"""Errors that allow each row a variance of its own: HC0 to HC3."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from truefit.base.rows import Rows
from truefit.inference.coordinates import scaled_pairs
from truefit.inference.deletion import deletions
from truefit.inference.meat import Estimator, Meat
from truefit.inference.sandwich import Sandwich, refuse_change
from truefit.inference.scores import Scores
from truefit.model.source import Source


class _Sums(NamedTuple):
    matrix: np.ndarray
    extremes: int  # rows that are left out of `matrix`


@dataclass(frozen=True)
class Heteroskedastic(Sandwich[_Sums]):
    name: str

    @property
    def estimator(self) -> Estimator:
        return Estimator(self.name, f"robust to uneven variance ({self.name})")

    @property
    def power(self) -> int:
        """Of 1 - leverage, by which a squared score is divided."""
        return {"HC2": 1, "HC3": 2}.get(self.name, 0)

    def blank(self, scores: Scores) -> _Sums:
        return _Sums(scores.blank(), 0)

    def add(self, scores: Scores, sums: _Sums, rows: Rows, *, are_all: bool) -> _Sums:
        matrix, extremes = sums
        for term, found in scores.parts(rows, partial(self._term, scores)):
            scores.add(matrix, term)
            extremes += found
        return _Sums(matrix, extremes)

    def merge(self, scores: Scores, first: _Sums, second: _Sums) -> _Sums:
        return _Sums(scores.merged(first.matrix, second.matrix), first.extremes + second.extremes)

    def meat(self, scores: Scores, sums: _Sums, source: Source, response: int | None) -> Meat:
        """Extreme rows take one more pass."""
        meat, metrics = scores.meat(self.estimator, sums.matrix), scores.metrics
        if not sums.extremes:
            return meat
        if not (found := deletions(metrics, source.partitions(), response)):
            refuse_change("its rows were different")
        interpolated = [metrics.coordinates(x.row)[0][:, 0] for x in found if x.dfbeta is None]
        dfbetas = [
            scaled_pairs(each.dfbeta, each.complement ** (1 - self.power / 2))
            for each in found
            if each.dfbeta is not None
        ]
        return replace(
            meat,
            undetermined=np.array([x / np.linalg.norm(x) for x in interpolated])
            if interpolated
            else None,
            dfbetas=np.stack(dfbetas, axis=1) if dfbetas else None,
        )

    def _term(self, scores: Scores, rows: Rows, _: slice) -> tuple[Any, int]:
        """A term of the meat, and the number of extreme rows that it leaves out."""
        metrics = scores.metrics
        (vectors, residuals), (weights, counts) = scores.vectors(rows), metrics.weights(rows)
        squares, extremes = counts * (weights * residuals) ** 2, np.zeros(0, np.intp)
        if self.name == "HC1":
            squares *= metrics.sums.nobs / max(metrics.df, 1)
        elif self.power and metrics.df:
            lengths = scores.squared_lengths(rows, vectors, weights) + metrics.of_effects(rows)
            complement = 1 - weights * lengths
            extremes = metrics.extremes(rows, complement, residuals, weights, counts)
            complement[extremes] = complement[complement <= 0] = np.inf
            squares /= complement**self.power
        return scores.term(vectors, squares), len(extremes)
