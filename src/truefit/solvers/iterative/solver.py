"""`solver="iterative"`, or an `Iterative`."""

from dataclasses import dataclass

from truefit.model.iterative_settings import Iterative
from truefit.model.options import Feature, Options, Solver
from truefit.model.solution import Solution
from truefit.model.source import Ability, Source


@dataclass(frozen=True)
class IterativeSolver(Solver):
    title = "The iterative solver"
    honours = frozenset([Feature.RIDGE])

    settings: Iterative = Iterative()
    wants_shortest: bool = False  # of the many slopes that fit no more rows than columns

    def solve(self, source: Source, options: Options) -> list[Solution]:
        from truefit.solvers.iterative.engine import solve_iteratively

        source.require(Ability.PARTITIONS, self.title)
        ridge = options.penalty.strength
        return solve_iteratively(source, ridge, self.settings, wants_shortest=self.wants_shortest)
