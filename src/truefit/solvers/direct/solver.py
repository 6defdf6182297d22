"""`solver="direct"`."""

from truefit.base.errors import Error
from truefit.model.options import Feature, Options, Solver
from truefit.model.solution import Solution
from truefit.model.source import Source
from truefit.moments import MAX_COLUMNS
from truefit.solvers.direct.normal_equations import solve_source

ALWAYS_DIRECT = 100  # columns; past this, fewer rows than columns are far quicker by the dual


class DirectSolver(Solver):
    title = "The direct solver"
    honours = frozenset(Feature)

    def solve(self, source: Source, options: Options) -> list[Solution]:
        if (width := source.width) > MAX_COLUMNS:
            other = "dual" if 0 < source.count <= MAX_COLUMNS else "iterative"
            raise Error(
                f"The direct solver takes at most {MAX_COLUMNS:,} columns, and the moments of "
                f"{width:,} would need {12 * width**2 / 1e9:,.1f} GB. Use solver={other!r}."
            )
        drop = options.drops_aliased(source.designs[0])
        return solve_source(source, drop, options.penalty, options.positive)
