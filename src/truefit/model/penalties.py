"""What is added to the weighted sum of squares."""

from dataclasses import dataclass
from typing import ClassVar, TypeAlias


@dataclass(frozen=True, slots=True)
class Ridge:
    """strength·‖slopes‖², which is no penalty at a strength of 0."""

    strength: float = 0.0


@dataclass(frozen=True, slots=True)
class CrossValidatedRidge:
    """The ridge that generalised cross-validation chooses."""

    strength: ClassVar[float] = 0.0  # the least that it may choose


Penalty: TypeAlias = Ridge | CrossValidatedRidge

NO_PENALTY = Ridge()
