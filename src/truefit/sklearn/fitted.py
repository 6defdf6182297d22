"""What an estimator keeps of its targets' fits."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from truefit.api.ridges import as_fits
from truefit.model.combination import predict_together
from truefit.result import Fit
from truefit.solvers.ridge.fits import RidgeFits
from truefit.sources.arrays import ArrayDesign
from truefit.storage.ridge_fits import restore_ridge_fits, ridge_fits_state

_MANY_TARGETS = 8  # from here, predictions are quickest as one product of matrices


class Fitted(ABC):
    """`slopes` has a row for each target."""

    slopes: np.ndarray
    intercepts: np.ndarray
    solver: str
    is_plain: bool = False  # whether X·slopesᵀ + intercepts is precise, and the quickest way

    @property
    @abstractmethod
    def fits(self) -> list[Fit]: ...

    @property
    @abstractmethod
    def iterations(self) -> np.ndarray:
        """For each target, and at least 1, as scikit-learn expects."""

    @abstractmethod
    def without_moments(self) -> "Fitted":
        """The same, where the fits that have a ridge are far smaller."""

    @abstractmethod
    def predict(self, X: Any) -> np.ndarray:
        """A row for each target."""

    @abstractmethod
    def state(self) -> list[Fit] | dict[str, Any]:
        """For a pickle, which names no class that is free to change."""


class EachFitted(Fitted):
    def __init__(self, fits: list[Fit]) -> None:
        self._fits, self.solver = fits, fits[0].solver
        self.slopes = np.array([fit.slopes for fit in fits])
        self.intercepts = np.array([fit.intercept for fit in fits])

    @property
    def fits(self) -> list[Fit]:
        return self._fits

    @property
    def iterations(self) -> np.ndarray:
        return np.array([max(len(fit.history), 1) for fit in self._fits])

    def without_moments(self) -> "EachFitted":
        return EachFitted([without_moments(fit) if fit.ridge else fit for fit in self._fits])

    def predict(self, X: Any) -> np.ndarray:
        (rows,) = self._fits[0].design.read((X,), observed=False)
        lines = [fit.solution.line for fit in self._fits]
        return lines[0].predict(rows)[None] if len(lines) == 1 else predict_together(lines, rows)

    def state(self) -> list[Fit]:
        return self._fits


class FittedTogether(Fitted):
    """Making a `Fit` for each of many targets takes longer than fitting them, so it can wait."""

    def __init__(self, design: ArrayDesign, targets: Sequence[str], found: RidgeFits) -> None:
        self._design, self._targets, self.found = design, targets, found
        self.slopes, self.intercepts, self.solver = found.slopes, found.intercepts, found.solver
        self.is_plain = len(targets) >= _MANY_TARGETS and not found.cancels

    @cached_property
    def fits(self) -> list[Fit]:
        return as_fits(self._design, self._targets, self.found)

    @property
    def iterations(self) -> np.ndarray:
        return np.ones(len(self._targets), int)

    def without_moments(self) -> "FittedTogether":
        return FittedTogether(self._design, self._targets, replace(self.found, products=None))

    @cached_property
    def _each(self) -> EachFitted:
        return EachFitted(self.without_moments().fits)

    def predict(self, X: Any) -> np.ndarray:
        return self._each.predict(X)

    def state(self) -> dict[str, Any]:
        return ridge_fits_state(self._design, self._targets, self.found)


def restore_fitted(state: list[Fit] | dict[str, Any]) -> Fitted:
    if isinstance(state, list):
        return EachFitted(state)
    return FittedTogether(*restore_ridge_fits(state))


def without_moments(fit: Fit) -> Fit:
    return Fit(replace(fit.record, solution=replace(fit.solution, factor=None, target=-1)))
