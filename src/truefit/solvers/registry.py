"""Every solver, by the name or the type of settings with which users ask for it."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeAlias

from truefit.model.descent_settings import SHORTHANDS, GradientDescent
from truefit.model.iterative_settings import Iterative
from truefit.model.options import Solver
from truefit.solvers.automatic import AutomaticSolver
from truefit.solvers.descent.solver import DescentSolver
from truefit.solvers.direct.solver import DirectSolver
from truefit.solvers.dual.solver import DualSolver
from truefit.solvers.iterative.solver import IterativeSolver

SolverName: TypeAlias = Literal["auto", "direct", "dual", "iterative", "bgd", "sgd", "minibatch"]
SolverChoice: TypeAlias = SolverName | GradientDescent | Iterative

BY_NAME: Mapping[SolverName, Solver] = {
    "auto": AutomaticSolver(),
    "direct": DirectSolver(),
    "dual": DualSolver(),
    "iterative": IterativeSolver(),
    "bgd": DescentSolver(SHORTHANDS["bgd"]),
    "sgd": DescentSolver(SHORTHANDS["sgd"]),
    "minibatch": DescentSolver(SHORTHANDS["minibatch"]),
}
BY_SETTINGS: Mapping[type, Callable[[Any], Solver]] = {
    GradientDescent: DescentSolver,
    Iterative: IterativeSolver,
}
