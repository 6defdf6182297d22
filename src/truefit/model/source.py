"""What is to be fitted, and what it lets a solver do with its rows."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from enum import Enum
from typing import TYPE_CHECKING, Protocol

import numpy as np

from truefit.base.errors import Error
from truefit.base.partitions import Local, Partitions
from truefit.base.rows import Dropped, Rows
from truefit.model.descent_settings import GradientDescent
from truefit.model.design import Design
from truefit.model.effects import Absorbed
from truefit.moments.rereading import RereadRows
from truefit.moments.state import Moments, check_width

if TYPE_CHECKING:
    from truefit.solvers.descent.moments_stepper import MomentsStepper
    from truefit.solvers.descent.objective import Objective

Blocks = Callable[[], Iterable[Rows]]


class Ability(Enum):
    """Beside giving its moments. Each value ends the sentence "This needs ..."."""

    BLOCKS = "the rows in this process"
    PARTITIONS = "further passes over the rows"
    MINIBATCHES = "the rows in a random order"


class Source(Protocol):
    """A source subclasses this, lists what it `lacks`, and implements the rest."""

    designs: Sequence[Design]  # one for each response, alike in all else
    count: int = 0  # of rows, or 0 if that is not known
    is_sparse: bool = False
    dropped: Dropped = Dropped()
    lacks: Mapping[Ability, str] = {}  # with why, and what the user can do
    tables: Partitions | None = None  # of the table that a formula reads
    _moments: Moments | None = None

    @property
    def width(self) -> int:
        """The number of predictors."""
        return len(self.designs[0].predictors)

    @property
    def absorbed(self) -> Absorbed | None:
        """If the rows come less their effects. Each solution must then `absorb` it."""
        return None

    def can(self, ability: Ability) -> bool:
        return ability not in self.lacks

    def require(self, ability: Ability, subject: str) -> None:
        if ability in self.lacks:
            raise Error(f"{subject} needs {ability.value}. {self.lacks[ability]}")

    def moments(self) -> Moments:
        """They are summed once. Unless `exact_moments` offers more, they keep the promises."""
        if self._moments is None:
            check_width(self.width)
            self._moments = self.sum_moments()
        return self._moments

    def sum_moments(self) -> Moments: ...

    @property
    def exact_moments(self) -> Callable[[], Moments] | None:
        """A pass in the exact tier, if `moments` may be too coarse."""
        return None

    @property
    def reread(self) -> RereadRows | None:
        """Cheaper ways to more precise moments, if the rows are one block in memory."""
        return None

    def blocks(self) -> Iterable[Rows]:
        """`Ability.BLOCKS`: one more pass over the observations."""
        raise Error(self.lacks[Ability.BLOCKS])

    def partitions(self) -> Partitions:
        """`Ability.PARTITIONS`: the same blocks, wherever they live."""
        return Local(self.blocks)

    def minibatch_stepper(
        self,
        response: int,
        objective: "Objective",
        settings: GradientDescent,
        start: np.ndarray,
        random: np.random.Generator,
        cleanup: ExitStack,
    ) -> "MomentsStepper":
        """`Ability.MINIBATCHES`, for a source with no `blocks` that takes the steps itself."""
        raise Error(self.lacks[Ability.BLOCKS])
