"""Fits and comparisons as plain values, which JSON can hold."""

import math
from typing import Any

import numpy as np

from truefit.inference.fitted import FittedModel
from truefit.views.comparison import ComparedModels
from truefit.views.summary import notes


def fit_as_dict(model: FittedModel) -> dict[str, Any]:
    """Under the names of `Fit`'s attributes."""
    solution, has_inference = model.solution, model.has_inference
    shown = model.shown
    return _plain(
        {
            "formula": model.design.formula,
            "names": shown.names,
            "params": shown.params,
            "intercept": shown.intercept,
            "slopes": shown.slopes,
            "nobs": model.nobs,
            "rank": solution.rank,
            "df_resid": model.df_resid,
            "sigma": model.sigma,
            "r2": model.r2,
            "r2_within": model.r2_within,
            "adj_r2": model.adj_r2,
            "loglik": model.loglik,
            "aic": model.aic,
            "bic": model.bic,
            "loss": solution.sums.loss,
            "solver": solution.solver,
            "ridge": solution.ridge,
            "lasso": solution.lasso,
            "condition": model.condition,
            "digits": model.digits,
            "aliased": shown.aliased,
            "n_dropped": model.dropped.total,
            "converged": solution.converged,
            "history": solution.history,
            "cov": model.cov if has_inference else None,
            "se": shown.se if has_inference else None,
            "t": shown.t if has_inference else None,
            "p": shown.p if has_inference else None,
            "conf_int": shown.conf_int() if has_inference else None,
            "f": shown.f._asdict() if has_inference else None,
            "notes": notes(model),
        }
        | _instrumentation(model)
    )


def _instrumentation(model: FittedModel) -> dict[str, Any]:
    if not model.instrumentation:
        return {}
    first_stages, tests = model.instrumentation
    return {
        "first_stage": {name: fit_as_dict(each) for name, each in first_stages.items()},
        "iv_tests": [test._asdict() for test in tests],
    }


def comparison_as_dict(compared: ComparedModels) -> dict[str, Any]:
    exact = compared.exact
    fits = {
        label: {
            "solver": model.solution.solver,
            "params": model.params,
            "loss": model.solution.sums.loss,
            "distance": compared.distance(label),
            "epochs": len(model.solution.history),
            "converged": model.solution.converged,
            "seconds": compared.seconds[label],
        }
        for label, model in compared.models.items()
    }
    return _plain(
        {
            "formula": exact.design.formula,
            "names": exact.names,
            "nobs": exact.nobs,
            "n_dropped": exact.dropped.total,
            "ridge": exact.solution.ridge,
            "least_loss": exact.solution.sums.loss,
            "fits": fits,
            "failures": compared.failures,
        }
    )


def _plain(value: Any) -> Any:
    """With lists for arrays, and None for NaN and infinity, which JSON cannot spell."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
