"""`lasso=` and `standardize=`."""

from truefit.base.errors import Error
from truefit.model.options import Feature, Options, Solver
from truefit.model.penalties import CrossValidatedRidge
from truefit.model.solution import Solution
from truefit.model.source import Source


class LassoSolver(Solver):
    title = "A fit with lasso or standardize"
    honours = frozenset(
        [
            Feature.LASSO,
            Feature.STANDARDIZE,
            Feature.RIDGE,
            Feature.CROSS_VALIDATED_RIDGE,
            Feature.POSITIVE,
            Feature.REFUSE_COLLINEAR,
        ]
    )

    @classmethod
    def in_place_of(cls, options: Options) -> "LassoSolver":
        """For options that have a lasso or a standardised ridge, and name any solver."""
        asked, solver = options.solver, cls()
        if not {Feature.LASSO, Feature.STANDARDIZE} <= asked.honours:
            asked.check(options, "Leave solver at 'auto'.")
        if options.lasso and isinstance(options.penalty, CrossValidatedRidge):
            raise Error("To choose both penalties, use truefit.lasso_path with an l1_ratio.")
        solver.check(options, "Its penalty settles which columns have slopes.")
        return solver

    def solve(self, source: Source, options: Options) -> list[Solution]:
        from truefit.solvers.lasso.engine import solve_lasso

        return solve_lasso(source, options)
