"""What a function must do if its values depend on all the rows, as those of `scale(x)` do."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar

import numpy as np

from truefit.formula.syntax import Node
from truefit.tables.table import Kind


class Learner(ABC):
    """Takes in one pass. Each partition fills a copy, perhaps in another process."""

    @abstractmethod
    def add(self, x: np.ndarray, frequencies: np.ndarray | None) -> None:
        """Take in a block of finite values, of any real dtype."""

    @abstractmethod
    def merge(self, later: Self) -> Self:
        """What the rows of both teach. Neither is changed."""


class State(Protocol):
    """What a transform has learnt, which the model keeps for prediction."""

    def to_json(self) -> dict[str, Any]: ...


States = Mapping[str, State]  # by the text of each call
OwnLearner = TypeVar("OwnLearner", bound=Learner)
OwnState = TypeVar("OwnState", bound=State)


class Transform(ABC, Generic[OwnLearner, OwnState]):
    """One call in a formula. It reads its settings as it is made, and then never changes."""

    signature: ClassVar[str] = "x"  # its parameters, of which those ending in "?" are optional
    kind: Kind = "number"  # or "text", if it makes a category
    suffixes: tuple[str, ...] = ()  # of its columns' names, if it can only be a term by itself
    learns = True  # or else its settings leave nothing to learn, and its state is None
    is_partial = False  # whether some x have no value, so that their rows are dropped

    def __init__(self, call: Node, settings: Mapping[str, Node]) -> None:
        self.call = call

    def check_operand(self, kind: Kind) -> None:  # noqa: B027
        """Refuse an `x` of a kind that it is not meant for."""

    @abstractmethod
    def learner(self, date_unit: str) -> OwnLearner:
        """One that has seen no rows. Any dates that it is given are counted in `date_unit`."""

    @abstractmethod
    def finish(self, learner: OwnLearner) -> OwnState | OwnLearner:
        """The state, or a new learner if another pass is needed. Unfit data raises DataError."""

    @abstractmethod
    def apply(self, x: np.ndarray, state: OwnState) -> Any:
        """A column, or a list with one for each suffix. A category is a Polars Enum series."""

    def derivative(self, x: np.ndarray, state: OwnState) -> Any:
        """Of `apply`, in the same form or as one number. At a corner, the mean of both sides."""
        return 0.0  # as for a category

    def suffixes_given(self, state: OwnState) -> tuple[str, ...]:
        """Those of the columns that it turns out to have."""
        return self.suffixes

    def notes(self, state: OwnState) -> Iterable[str]:
        """For the summary."""
        return ()

    def is_defined(self, x: np.ndarray, state: OwnState) -> np.ndarray:
        """Where it has a value. This is asked only if it `is_partial`."""
        return np.ones(len(x), bool)

    @abstractmethod
    def restore(self, record: Mapping[str, Any]) -> OwnState:
        """The state whose `to_json` gave the record. A damaged one raises ValueError."""
