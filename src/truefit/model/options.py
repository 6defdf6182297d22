"""What is asked of a fit, once it has been checked, and what a solver must be to answer it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING, ClassVar, Literal, Protocol, TypeAlias

import numpy as np

from truefit.base.errors import Error
from truefit.model.design import Design
from truefit.model.penalties import NO_PENALTY, CrossValidatedRidge, Penalty
from truefit.model.solution import Solution
from truefit.model.source import Source

if TYPE_CHECKING:
    from truefit.inference.meat import Meat

Collinear: TypeAlias = Literal["auto", "min_norm", "drop", "error"]


class Feature(Enum):
    """What a solver may or may not honour. Each value is how a message spells it."""

    RIDGE = "ridge"
    CROSS_VALIDATED_RIDGE = "ridge='auto'"
    LASSO = "lasso"
    STANDARDIZE = "standardize=True"
    POSITIVE = "positive=True"
    ROBUST_ERRORS = "cov or cluster"
    MIN_NORM = "collinear='min_norm'"
    DROP = "collinear='drop'"
    REFUSE_COLLINEAR = "collinear='error'"


_COLLINEAR = {"min_norm": Feature.MIN_NORM, "drop": Feature.DROP, "error": Feature.REFUSE_COLLINEAR}


class RobustErrors(Protocol):
    """A kind of standard errors that needs the rows again: a sandwich estimator."""

    def meats(self, solutions: Sequence[Solution], source: Source) -> "list[Meat]":
        """The middle of the sandwich, for each response's direct solution."""

    def meats_along(
        self, wanted: Sequence[tuple[Solution, np.ndarray | None]], source: Source
    ) -> "list[Meat]":
        """For several solutions of one response, which share passes. The last may have a few
        orthonormal rows of coordinates, and is then far sooner done, for only their span."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    """`api.options.read_options` makes one from the keywords of a public call."""

    solver: "Solver"
    penalty: Penalty = NO_PENALTY
    lasso: float | Literal["auto"] = 0.0
    standardize: bool | None = None  # None is True for a lasso on a formula
    positive: bool = False
    collinear: Collinear = "auto"
    errors: RobustErrors | None = None  # or the classical ones

    def features(self) -> Iterator[Feature]:
        if self.lasso:
            yield Feature.LASSO
        if self.standardize and self.penalty != NO_PENALTY:
            yield Feature.STANDARDIZE
        if self.positive:
            yield Feature.POSITIVE
        if self.errors:
            yield Feature.ROBUST_ERRORS
        if self.collinear != "auto":
            yield _COLLINEAR[self.collinear]
        if isinstance(self.penalty, CrossValidatedRidge):
            yield Feature.CROSS_VALIDATED_RIDGE
        elif self.penalty.strength:
            yield Feature.RIDGE

    def drops_aliased(self, design: Design) -> bool:
        """Whether aliased columns are left out, rather than given the shortest slopes."""
        if self.collinear == "auto":
            return design.formula is not None
        return self.collinear != "min_norm"


class Solver(ABC):
    """A way from a source to solutions. It is named in `solvers.registry`."""

    title: ClassVar[str]  # as the subject of a sentence
    honours: ClassVar[frozenset[Feature]]

    @abstractmethod
    def solve(self, source: Source, options: Options) -> list[Solution]:
        """A solution for each response. Data that it cannot take is refused before any work."""

    def unhonoured(self, options: Options) -> Feature | None:
        return next((each for each in options.features() if each not in self.honours), None)

    def check(self, options: Options, advice: str = "Use solver='direct'.") -> None:
        if feature := self.unhonoured(options):
            raise Error(f"{self.title} cannot honour {feature.value}. {advice}")
