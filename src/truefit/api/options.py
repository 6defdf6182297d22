"""The one place where the keywords that choose and shape a fit are checked."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, get_args

from truefit.base.arguments import check_choice, check_flag, real_number
from truefit.base.errors import DataError, Error, FormulaError
from truefit.inference.kinds import Cov, errors_named
from truefit.model.options import Collinear, Feature, Options, Solver
from truefit.model.penalties import NO_PENALTY, CrossValidatedRidge, Penalty, Ridge
from truefit.model.serial_errors import DriscollKraay, SerialErrors
from truefit.solvers.lasso.solver import LassoSolver
from truefit.solvers.registry import BY_NAME, BY_SETTINGS, SolverChoice
from truefit.sources.memory import Arrays

if TYPE_CHECKING:
    from truefit.formula.compiled import Roles
    from truefit.formula.series.ordering import Ordering

RidgeChoice: TypeAlias = float | Literal["auto"]
LassoChoice: TypeAlias = float | Literal["auto"]

_COLLINEAR = get_args(Collinear)


def read_options(
    *,
    solver: SolverChoice = "auto",
    ridge: RidgeChoice = 0.0,
    lasso: LassoChoice = 0.0,
    standardize: bool | None = None,
    positive: bool = False,
    collinear: Collinear = "auto",
    cov: Cov = "classical",
    cluster: Any = None,
) -> Options:
    """Refuses all that is wrong whatever the data, before any is read."""
    check_flag("positive", positive)
    check_choice("collinear", collinear, _COLLINEAR)
    if standardize is not None:
        check_flag("standardize", standardize)
    options = Options(
        solver=_solver(solver),
        penalty=_penalty(ridge),
        lasso=_strength("lasso", lasso),
        standardize=None if standardize is None else bool(standardize),
        positive=bool(positive),
        collinear=collinear,
        errors=errors_named(cov, cluster is not None),
    )
    if positive and collinear in ("min_norm", "drop"):
        raise Error(
            f"positive=True needs every column to find the best fit, so it cannot honour "
            f"collinear={collinear!r}."
        )
    if options.errors and (positive or options.lasso or options.penalty != NO_PENALTY):
        raise Error(
            "cov and cluster choose standard errors, which lasso, ridge and positive fits do not "
            "have."
        )
    if {Feature.LASSO, Feature.STANDARDIZE} & set(options.features()):
        return replace(options, solver=LassoSolver.in_place_of(options))
    options.solver.check(options)
    return options


def read_arrays(
    X: Any,
    y: Any,
    *,
    intercept: bool = True,
    weights: Any = None,
    frequencies: Any = None,
    cluster: Any = None,
) -> Arrays:
    check_flag("intercept", intercept)
    if isinstance(X, str):
        raise DataError("X is text. For a formula, use truefit.lm(formula, data).")
    return Arrays(X, y, bool(intercept), weights, frequencies, cluster)


def check_order(formula: Any, data: Any) -> None:
    is_formula = formula is None or isinstance(formula, str) and ("~" in formula or "～" in formula)
    if not is_formula and isinstance(data, str) and "~" in data[1:]:
        raise FormulaError("The formula comes first, as in lm('y ~ x', data).")


def has_instruments(formula: Any) -> bool:
    from truefit.formula.parts import split

    return isinstance(formula, str) and split(formula).instrumenting is not None


def read_roles(
    *,
    weights: Any = None,
    frequencies: Any = None,
    cluster: Any = None,
    subset: Any = None,
    time: Any = None,
    unit: Any = None,
    cov: Cov = "classical",
) -> "Roles":
    """The columns that a formula's fit uses beside its terms."""
    from truefit.formula.compiled import Roles

    for option, name in ("weights", weights), ("frequencies", frequencies):
        if name is not None and not isinstance(name, str):
            raise Error(
                f"In lm, {option} is the name of a column or an expression, so that it stays "
                "with its rows."
            )
    if subset is not None and not isinstance(subset, str):
        raise Error("subset is an expression, such as 'year > 2000'.")
    roles = Roles(weights, frequencies, subset=subset, ordering=read_ordering(time, unit, cov))
    if cluster is None:
        return roles
    names: Sequence[Any] = cluster if isinstance(cluster, list | tuple) else [cluster]
    if not (1 <= len(names) <= 2 and all(isinstance(name, str) for name in names)):
        raise Error("In lm, cluster is the name of a column, or a list of two names.")
    return roles._replace(cluster=tuple(names))


def read_ordering(time: Any, unit: Any, cov: Cov = "classical") -> "Ordering | None":
    """None if no option relies on the order of the rows."""
    from truefit.formula.series.ordering import Ordering

    for option, name in ("time", time), ("unit", unit):
        if name is not None and not isinstance(name, str):
            raise Error(f"{option} is the name of a column, so that it stays with its rows.")
    if time is None and unit is None and not isinstance(cov, SerialErrors):
        return None
    if time is not None and time == unit:
        raise Error(f"time orders the rows within each unit, so both cannot be {time!r}.")
    return Ordering(time, unit, allows_repeats=isinstance(cov, DriscollKraay))


def _solver(choice: Any) -> Solver:
    if isinstance(choice, type) and choice in BY_SETTINGS:
        raise Error(f"solver needs a call, such as truefit.{choice.__name__}().")
    for kind, solver_of in BY_SETTINGS.items():
        if isinstance(choice, kind):
            return solver_of(choice)
    check_choice("solver", choice, tuple(BY_NAME))
    return BY_NAME[choice]


def _penalty(ridge: Any) -> Penalty:
    strength = _strength("ridge", ridge)
    return CrossValidatedRidge() if strength == "auto" else Ridge(strength)


def _strength(name: str, value: Any) -> float | Literal["auto"]:
    if isinstance(value, str) and value == "auto":
        return "auto"
    return real_number(name, value, "'auto' or a finite number that is not negative", 0)
