"""A fit as plain data, under `Fit`'s own field names."""

import math
from typing import Any

import numpy as np

from truefit.result import Fit
from truefit.views.summary import notes

_ALWAYS = (
    "formula names params intercept slopes nobs rank df_resid sigma r2 adj_r2 loglik aic bic loss "
    "solver ridge condition digits aliased n_dropped converged history"
)
_INFERENCE = "cov se t p"


def fit_record(fit: Fit) -> dict[str, Any]:
    record = {name: getattr(fit, name) for name in _ALWAYS.split()}
    record |= {
        name: getattr(fit, name) if fit.has_inference else None for name in _INFERENCE.split()
    }
    record["conf_int"] = fit.conf_int() if fit.has_inference else None
    record["f"] = fit.f._asdict() if fit.has_inference else None
    record["notes"] = notes(fit)
    return plain(record)


def plain(value: Any) -> Any:
    """With lists for arrays, and None for NaN and infinity, which JSON cannot spell."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {name: plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
