"""`solver="dual"`, and the data that it can take."""

import numpy as np

from truefit.base.errors import Error
from truefit.model.options import Feature, Options, Solver
from truefit.model.solution import Solution
from truefit.model.source import Ability, Source
from truefit.moments import MAX_COLUMNS
from truefit.solvers.dual.features import filled_columns
from truefit.sources.memory import RowsSource, in_memory

_MOST_SPARSE_VALUES = 250_000_000  # in the columns that are not empty, which are read as dense


class DualSolver(Solver):
    title = "The dual solver"
    honours = frozenset([Feature.RIDGE, Feature.CROSS_VALIDATED_RIDGE, Feature.MIN_NORM])

    def solve(self, source: Source, options: Options) -> list[Solution]:
        from truefit.solvers.dual.rotation import solve_in_row_space
        from truefit.solvers.ridge.solver import Ridges, is_quicker_together, is_short

        source.require(Ability.BLOCKS, self.title)
        if not (held := held_for_dual(source)):
            raise Error(
                f"The dual solver takes at most {MAX_COLUMNS:,} rows: dense arrays, or sparse "
                f"ones whose filled columns span up to {_MOST_SPARSE_VALUES:,} cells. "
                "Use solver='direct' or 'iterative'."
            )
        count, width, responses = held.count, held.width, len(held.designs)
        if set(options.features()) == {Feature.RIDGE} and is_short(count, width):
            ridges = Ridges(held.rows, held.designs[0].intercept)
            strengths = np.full(responses, options.penalty.strength)
            if found := is_quicker_together(count, width, responses) and ridges.solve(strengths):
                return found.solutions()
        return solve_in_row_space(held, options.penalty)


def held_for_dual(source: Source) -> RowsSource | None:
    """The source as one block, if the dual solver can take it."""
    if not source.width or not (held := in_memory(source, MAX_COLUMNS)):
        return None
    is_large = held.is_sparse and held.count * filled_columns(held.rows) > _MOST_SPARSE_VALUES
    return None if is_large else held
