"""`solver="auto"`: a solver by the data's shape and the options."""

from truefit.model.options import Feature, Options, Solver
from truefit.model.solution import Solution
from truefit.model.source import Source
from truefit.moments import MAX_COLUMNS
from truefit.solvers.direct.solver import ALWAYS_DIRECT, DirectSolver
from truefit.solvers.dual.features import filled_columns
from truefit.solvers.dual.solver import DualSolver, held_for_dual
from truefit.solvers.iterative.solver import IterativeSolver
from truefit.sources.memory import RowsSource

_SPARSE_DIRECT = 2000  # past this, a sparse matrix's p³ solve outweighs iterating
_CHEAP_DUAL = 4e9  # multiply-adds, past which iterating on a sparse matrix is far quicker

_DIRECT, _DUAL, _ITERATIVE = DirectSolver(), DualSolver(), IterativeSolver(wants_shortest=True)


class AutomaticSolver(Solver):
    title = "The automatic solver"
    honours = frozenset(Feature)

    def solve(self, source: Source, options: Options) -> list[Solution]:
        short = short_source(source)
        is_narrow = source.width <= MAX_COLUMNS
        exact: Solver | None = _DIRECT if is_narrow else None
        if short and not (is_narrow and _DUAL.unhonoured(options)):
            source, exact = short, _DUAL
        if exact and (_ITERATIVE.unhonoured(options) or not _is_quicker_to_iterate(source, short)):
            return _solve(exact, source, options)
        solutions = _solve(_ITERATIVE, source, options)
        if exact and not all(each.converged for each in solutions):
            return _solve(exact, source, options)
        return solutions


def short_source(source: Source) -> RowsSource | None:
    """The source as one block, if it has no more rows than columns and suits the dual solver."""
    width = source.width
    # A table's rows are not counted, and its moments are known already unless it is too wide.
    if width <= ALWAYS_DIRECT or source.count > width or not source.count and width <= MAX_COLUMNS:
        return None
    return held_for_dual(source)


def _is_quicker_to_iterate(source: Source, short: RowsSource | None) -> bool:
    if not source.is_sparse or source.width <= _SPARSE_DIRECT:
        return False
    return not short or short.count**2 * filled_columns(short.rows) > _CHEAP_DUAL


def _solve(solver: Solver, source: Source, options: Options) -> list[Solution]:
    if solver.unhonoured(options):
        limit = f"which takes at most {MAX_COLUMNS:,} columns; there are {source.width:,}"
        solver.check(options, f"That needs solver='direct', {limit}.")
    return solver.solve(source, options)
