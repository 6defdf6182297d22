"""What is asked of a lasso, what is answered, and what both of its routes must offer."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from truefit.model.combination import Line
from truefit.model.solution import Solution
from truefit.moments.scaling import Scaling

# The errors up to which float64 is enough: for slopes that are reported, and for those that only
# predict held-out rows.
REPORTED, HELD_OUT = 5e-11, 1e-7


class Form(NamedTuple):
    """All that defines the objective, beside the data and the penalties."""

    intercept: bool
    standardize: bool
    positive: bool


@dataclass(frozen=True)
class Penalties:
    """Points of a path. Each adds l1·‖slopes‖₁ + l2·‖slopes‖²/2 to Σ w·residual² / (2·Σ w)."""

    l1: np.ndarray
    l2: np.ndarray

    @classmethod
    def mixed(cls, strengths: Sequence[float] | np.ndarray, l1_ratio: float) -> "Penalties":
        values = np.asarray(strengths, float)
        return cls(values * l1_ratio, values * (1 - l1_ratio))

    def __len__(self) -> int:
        return len(self.l1)

    def __getitem__(self, which: int | slice | np.ndarray) -> "Penalties":
        return Penalties(np.atleast_1d(self.l1[which]), np.atleast_1d(self.l2[which]))


def why_no_inference(penalty: Penalties) -> str:
    kind, fate = ("lasso", "selected and shrunk") if penalty.l1.any() else ("ridge", "shrunk")
    return (
        f"A {kind} fit has no standard errors or tests: they are not valid for slopes that were "
        f"{fate}."
    )


class Start(NamedTuple):
    """Slopes to start a search from, in the user's units."""

    columns: np.ndarray  # positions among the predictors, rising
    slopes: np.ndarray

    def on(self, columns: np.ndarray) -> np.ndarray:
        """A slope for each of some columns, which rise."""
        slopes, places = np.zeros(len(columns)), np.searchsorted(columns, self.columns)
        is_there = np.append(columns, -1)[places] == self.columns
        slopes[places[is_there]] = self.slopes[is_there]
        return slopes


ZEROS = Start(np.zeros(0, np.int64), np.zeros(0))


class Segment(NamedTuple):
    """The optima at some successive penalties, in which only some columns can have a slope."""

    columns: np.ndarray  # positions among the predictors, rising
    scaling: Scaling  # of [1, those columns, response], as are the last axes below
    coefficients: np.ndarray  # (2, penalties, columns), each as in `Line`
    errors: np.ndarray  # of the slopes; see `Fit.digits`
    ties: np.ndarray  # inactive columns that could take a share of the slopes at no cost

    @property
    def active(self) -> np.ndarray:
        """The columns with a slope at any of the penalties."""
        return self.columns[self.coefficients[0, :, 1:-1].any(axis=0)]

    def part(self, which: slice) -> "Segment":
        return self._replace(
            coefficients=self.coefficients[:, which],
            errors=self.errors[which],
            ties=self.ties[which],
        )

    def line(self, at: int) -> Line:
        return Line(np.ascontiguousarray(self.coefficients[:, at]), self.scaling)

    def start(self, at: int) -> Start:
        exponents, scaled = self.scaling.exponents, self.coefficients[0, at, 1:-1]
        with np.errstate(over="ignore"):
            slopes = np.ldexp(scaled, exponents[-1] - exponents[1:-1])
        is_used = (slopes != 0) & np.isfinite(slopes)
        return Start(self.columns[is_used], slopes[is_used])


class Path(NamedTuple):
    segments: Sequence[Segment]

    @property
    def errors(self) -> np.ndarray:
        return np.concatenate([segment.errors for segment in self.segments])

    def start(self, at: int) -> Start:
        places = [(each, own) for each in self.segments for own in range(len(each.errors))]
        return Segment.start(*places[at])

    def used(self) -> tuple[np.ndarray, np.ndarray]:
        """The columns that ever have a slope, and at each penalty the intercept and theirs."""
        columns = np.unique(np.concatenate([each.active for each in self.segments]))
        params, row = np.zeros((len(self.errors), 1 + len(columns))), 0
        for segment in self.segments:
            places, own = (
                np.append(0, 1 + np.searchsorted(each, segment.active))
                for each in (columns, segment.columns)
            )
            for at in range(len(segment.errors)):
                params[row, places] = segment.line(at).params()[own]
                row += 1
        return columns, params

    def params(self, width: int) -> np.ndarray:
        """At each penalty the intercept, which is 0 if there is none, and all the slopes."""
        return spread(*self.used(), width)


def spread(columns: np.ndarray, params: np.ndarray, width: int) -> np.ndarray:
    """What `Path.used` gives, with zeros for the other predictors."""
    out = np.zeros((len(params), 1 + width))
    out[:, np.append(0, 1 + columns)] = params
    return out


class Problem(ABC):
    """A form, and rows with one response."""

    form: Form
    nobs: int
    exponent: int  # of the response's scale
    width: int  # the number of predictors

    @abstractmethod
    def per_weight(self, ridge: float) -> float:
        """The l2 that adds ridge·‖slopes‖² to the weighted sum of squares."""

    @abstractmethod
    def spreads(self, columns: np.ndarray) -> np.ndarray:
        """Some predictors' standard deviations, or without an intercept root mean squares."""

    @abstractmethod
    def largest_penalty(self) -> float:
        """The least l1 at which no penalised column has a slope."""

    @abstractmethod
    def path(self, penalties: Penalties, start: Start = ZEROS, error: float = REPORTED) -> Path:
        """The optima, each found from the one before, and with at most `error` if that can be."""

    @abstractmethod
    def solution(self, penalty: Penalties, start: Start = ZEROS) -> Solution:
        """The optimum at one penalty, with all that a fit reports."""
