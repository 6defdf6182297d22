"""What each part of `Fit` reads from."""

from typing import TYPE_CHECKING

from truefit.base.forks import fork_safe
from truefit.base.rows import Dropped
from truefit.inference.fitted import FittedModel
from truefit.model.design import Design
from truefit.model.solution import Solution

if TYPE_CHECKING:
    from truefit.inference.meat import Meat

reads_tables = fork_safe(lambda fit: fit.formula is not None)


class HasRecord:
    record: FittedModel
    """What truefit's own layers work with. It and its parts may change in any release."""

    @property
    def design(self) -> Design:
        """Internal: how data becomes the model's columns."""
        return self.record.design

    @property
    def solution(self) -> Solution:
        """Internal: what the solver found."""
        return self.record.solution

    @property
    def meat(self) -> "Meat | None":
        """Internal: the middle of the sandwich estimator, under robust errors."""
        return self.record.meat

    @property
    def dropped(self) -> Dropped:
        """Internal: the rows that were left out, counted by variable."""
        return self.record.dropped
