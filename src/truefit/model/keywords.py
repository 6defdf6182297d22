"""For a keyword that a public call does not take, a pointer to the right one."""

import difflib
import functools
import inspect
from collections.abc import Callable, Collection
from dataclasses import fields
from typing import ParamSpec, TypeVar

from truefit.base.errors import KeywordError
from truefit.model.descent_settings import GradientDescent
from truefit.model.iterative_settings import Iterative

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_SETTINGS = {
    field.name: kind.__name__ for kind in (Iterative, GradientDescent) for field in fields(kind)
}
# What other libraries call an option of ours.
_SYNONYMS = {
    "alpha": "ridge",
    "alphas": "penalties",
    "cv": "folds",
    "nfolds": "folds",
    "foldid": "folds",
    "standardise": "standardize",
    "cov_type": "cov",
    "vcov": "cov",
    "groups": "cluster",
    "fit_intercept": "intercept",
    "sample_weight": "weights",
    "freq_weights": "frequencies",
    "method": "solver",
    "lr": "learning_rate",
    "eta0": "learning_rate",
    "max_iter": "epochs",
    "random_state": "seed",
    "sep": "separator",
    "delimiter": "separator",
    "na_values": "missing",
    "skiprows": "skip",
    "nrows": "rows",
    "sheet_name": "sheet",
}


def explains_keywords(call: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    known = frozenset(inspect.signature(call).parameters)

    @functools.wraps(call)
    def checked(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        if not known.issuperset(options):
            name = next(name for name in options if name not in known)
            raise KeywordError(
                f"{call.__qualname__} has no option {name!r}.{_pointer(name, known)}"
            )
        return call(*arguments, **options)

    return checked


def _pointer(name: str, known: Collection[str]) -> str:
    if name == "alpha" and "level" in known:
        return " Give level, such as level=0.95 for alpha=0.05."
    ours = _SYNONYMS.get(name, name)
    if ours in known:
        return f" Here it is called {ours}."
    if ours in _SETTINGS and ("solver" in known or "solvers" in known):
        solver = f"truefit.{_SETTINGS[ours]}({ours}=...)"
        return f" Give solver={solver}." if "solver" in known else f" Put {solver} among solvers."
    if "formula" in known and ours == "intercept":
        return " To leave out the intercept, write '- 1' in the formula."
    if ours in ("formula", "data") and "X" in known:
        return " For a formula, use truefit.lm(formula, data)."
    close = difflib.get_close_matches(name, known, 1, 0.55)
    return f" Did you mean {close[0]}?" if close else ""
