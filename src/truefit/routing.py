"""Which solver a problem gets, by its shape and the options."""

from truefit.errors import Error
from truefit.moments import MAX_COLUMNS
from truefit.options import Options
from truefit.problem import Source
from truefit.solvers import dual
from truefit.sources.features import filled_columns

ALWAYS_DIRECT = 100  # columns; past this, fewer rows than columns are far quicker by the dual
CHEAP_SUMMARY = 500
SPARSE_DIRECT = 2000  # past this, a sparse summary's p³ solve outweighs iterating
_CHEAP_DUAL = 4e9  # multiply-adds, past which iterating on a sparse matrix is far quicker


def choose_solver(source: Source, options: Options) -> str:
    """One of direct, dual, iterative, descent and wide descent. Refuses what cannot be done."""
    width, chosen = len(source.designs[0].predictors), options.method
    if chosen in ("auto", "direct") and width <= ALWAYS_DIRECT:
        return "direct"
    if chosen == "descent":
        return _choose_descent(source, options, width)
    is_short = _suits_dual(source)
    if chosen == "auto":
        may_iterate = source.is_sparse and width > SPARSE_DIRECT
        if may_iterate and not _beyond("iterative", options) and not _is_cheap_by_dual(source):
            chosen = "iterative"
        else:
            chosen = exact_solver(source, options) or "iterative"
    if chosen == "direct" and width > MAX_COLUMNS:
        raise Error(
            f"The direct solver takes at most {MAX_COLUMNS:,} columns, and a summary of {width:,} "
            f"would need {12 * width**2 / 1e9:,.1f} GB. "
            f"Use solver={'dual' if is_short else 'iterative'!r}."
        )
    if chosen != "direct" and (option := _beyond(chosen, options)):
        raise Error(
            f"The {chosen} solver cannot honour {option}. That needs solver='direct', which takes "
            f"at most {MAX_COLUMNS:,} columns; there are {width:,}."
        )
    return chosen


def exact_solver(source: Source, options: Options) -> str | None:
    """The direct or the dual solver, if either can take the data."""
    is_narrow = len(source.designs[0].predictors) <= MAX_COLUMNS
    if _suits_dual(source) and not (is_narrow and _beyond("dual", options)):
        return "dual"
    return "direct" if is_narrow else None


def _suits_dual(source: Source) -> bool:
    if not source.blocks or not 0 < source.count <= len(source.designs[0].predictors):
        return False
    return dual.can_take(next(iter(source.blocks())))


def _is_cheap_by_dual(source: Source) -> bool:
    if not source.blocks or not _suits_dual(source):
        return False
    return source.count**2 * filled_columns(next(iter(source.blocks()))) <= _CHEAP_DUAL


def _choose_descent(source: Source, options: Options, width: int) -> str:
    """Descent works from a summary, unless that would cost far more than the steps."""
    if width <= (CHEAP_SUMMARY if source.is_sparse else MAX_COLUMNS):
        return "descent"
    settings = options.solver
    needs = [
        name
        for name in ("momentum", "adam", "average", "keep_step_losses")
        if getattr(settings, name, False)
    ]
    needs += ["keep_path='steps'"] * (getattr(settings, "keep_path", False) == "steps")
    needs += ["ridge='auto'"] * (options.ridge == "auto")
    if needs and width > MAX_COLUMNS:
        raise Error(
            f"Gradient descent honours {needs[0]} on at most {MAX_COLUMNS:,} columns, "
            f"and there are {width:,}."
        )
    return "descent" if needs else "wide descent"


def _beyond(solver: str, options: Options) -> str | None:
    """An option that only the direct solver can honour, if any."""
    if options.positive:
        return "positive=True"
    if options.is_robust:
        return "cov or cluster"
    if options.collinear not in (("auto", "min_norm") if solver == "dual" else ("auto",)):
        return f"collinear={options.collinear!r}"
    return "ridge='auto'" if options.ridge == "auto" and solver != "dual" else None
