"""The keywords that choose and shape a fit, checked once for every way in."""

import math
import numbers
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from truefit.errors import Error

if TYPE_CHECKING:
    from truefit.descent import GradientDescent
    from truefit.iterative import Iterative

Solver: TypeAlias = "str | GradientDescent | Iterative"
Ridge: TypeAlias = float | Literal["auto"]

SOLVERS = ("auto", "direct", "dual", "iterative", "bgd", "sgd", "minibatch")
COLLINEAR = ("auto", "min_norm", "drop", "error")
COVARIANCES = ("classical", "HC0", "HC1", "HC2", "HC3")


@dataclass(slots=True)
class Options:
    solver: Solver = "auto"
    ridge: Ridge = 0.0
    positive: bool = False
    collinear: str = "auto"
    cov: str = "classical"
    is_clustered: bool = False

    def __post_init__(self) -> None:
        if not (type(self.ridge) is float and 0 <= self.ridge < math.inf):
            self.ridge = _checked_ridge(self.ridge)
        check_flag("positive", self.positive)
        check_choice("collinear", self.collinear, COLLINEAR)
        check_choice("cov", self.cov, COVARIANCES)
        if self.positive and self.collinear in ("min_norm", "drop"):
            raise Error(
                f"positive=True needs every column to find the best fit, so it cannot honour "
                f"collinear={self.collinear!r}."
            )
        if (method := self.method) == "descent":
            self._check_descent()
        elif method not in SOLVERS:
            check_choice("solver", self.solver, SOLVERS)
        if self.is_robust and (self.ridge or self.positive or method == "descent"):
            raise Error(
                "cov and cluster choose standard errors, which ridge, positive and gradient "
                "descent fits do not have."
            )
        if self.is_clustered and self.cov in ("HC2", "HC3"):
            raise Error(
                f"Clustered errors take cov='HC0' or 'HC1' (the default), not {self.cov!r}."
            )

    @property
    def method(self) -> str:
        """The solver's name, or "descent" for any kind of that."""
        if isinstance(self.solver, str):
            return "descent" if self.solver in ("bgd", "sgd", "minibatch") else self.solver
        from truefit.descent import GradientDescent
        from truefit.iterative import Iterative

        kinds = {GradientDescent: "descent", Iterative: "iterative"}
        return next((name for kind, name in kinds.items() if isinstance(self.solver, kind)), "")

    @property
    def is_direct(self) -> bool:
        return self.method in ("auto", "direct")

    @property
    def is_robust(self) -> bool:
        return self.cov != "classical" or self.is_clustered

    def _check_descent(self) -> None:
        if self.positive:
            raise Error("Gradient descent cannot keep slopes positive. Use solver='direct'.")
        if self.collinear != "auto":
            raise Error(
                f"Gradient descent returns the solution that it reaches, so it cannot honour "
                f"collinear={self.collinear!r}. Use solver='direct'."
            )


def check_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise Error(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def check_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise Error(f"{name} must be True or False, not {value!r}.")


def check_level(level: Any) -> None:
    if not isinstance(level, numbers.Real) or not 0 < float(level) < 1:
        raise Error(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")


def _checked_ridge(ridge: Any) -> Ridge:
    if isinstance(ridge, str) and ridge == "auto":
        return "auto"
    if (
        isinstance(ridge, bool)
        or not isinstance(ridge, numbers.Real)
        or not 0 <= float(ridge) < math.inf
    ):
        raise Error(f"ridge must be 'auto' or a finite number that is not negative, not {ridge!r}.")
    return float(ridge)
