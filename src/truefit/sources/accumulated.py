"""All that an `Accumulator` keeps of its rows, and how two such merge."""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from truefit.base.errors import DataError, listed
from truefit.moments import Moments
from truefit.sources.arrays import ArrayDesign

# A fit checks its moments' precision only for its own use. Another use may need more of these.
Unverified: TypeAlias = Literal["slopes", "residuals", "centred_residuals"]


@dataclass(frozen=True)
class Accumulated:
    design: ArrayDesign
    responses: tuple[str, ...]
    moments: Moments
    unverified: frozenset[Unverified] = frozenset()

    def merge(self, other: "Accumulated") -> "Accumulated":
        """Both sets of rows, with the columns in this one's order."""
        mine, theirs, moments = self.design, other.design, other.moments
        if len(other.responses) != len(self.responses):
            raise DataError(
                f"y has {len(other.responses)} columns here, but {len(self.responses)} before."
            )
        if theirs.predictors != mine.predictors or theirs.time_units != mine.time_units:
            moments = moments.take(_order(mine, theirs))
        if other.responses != self.responses and set(other.responses) == set(self.responses):
            order = [other.responses.index(name) for name in self.responses]
            moments = moments.take(range(moments.predictors), order)
        if theirs.needs != mine.needs:
            mine = replace(mine, needs=tuple(sorted({*mine.needs, *theirs.needs})))
        unverified = self.unverified | other.unverified
        return Accumulated(mine, self.responses, self.moments.merge(moments), unverified)


def _order(mine: ArrayDesign, theirs: ArrayDesign) -> list[int]:
    """Where each of my predictors stands among theirs."""
    count, by_name = len(mine.predictors), mine.is_named and theirs.is_named
    if len(theirs.predictors) != count or (
        by_name and set(mine.predictors) != set(theirs.predictors)
    ):
        raise DataError(
            f"The columns differ: {listed(mine.predictors)} against {listed(theirs.predictors)}."
        )
    order = (
        [theirs.predictors.index(name) for name in mine.predictors]
        if by_name
        else list(range(count))
    )
    for name, position in zip(mine.predictors, order, strict=True):
        if mine.time_units.get(name) != theirs.time_units.get(theirs.predictors[position]):
            raise DataError(f"Column {name!r} holds times in different units on the two sides.")
    return order
