"""Where an iterative method starts: parameters as a vector, or as an earlier fit."""

from typing import Any, Protocol, runtime_checkable

import numpy as np

from truefit.base.errors import Error, listed
from truefit.model.design import Design


@runtime_checkable
class EarlierFit(Protocol):
    @property
    def design(self) -> Design: ...

    @property
    def params(self) -> np.ndarray: ...

    @property
    def names(self) -> list[str]: ...


def read_vector(name: str, given: Any, alternatives: str = "") -> np.ndarray:
    """Parameters as a flat array. A single column, as in the matrix form, is taken too."""
    try:
        vector = np.asarray(given)
    except ValueError:
        vector = np.array(None)
    if vector.dtype.kind not in "fiu" or vector.shape[1:] not in ((), (1,)) or not vector.ndim:
        raise Error(f"{name} must be a vector of numbers{alternatives}, not {given!r:.60}.")
    vector = vector.astype(float).ravel()
    if not np.isfinite(vector).all():
        at = int(np.isfinite(vector).argmin())
        raise Error(f"{name} must be finite, but its entry {at} is {vector[at]}.")
    return vector


def check_length(name: str, vector: np.ndarray, predictors: int, intercept: bool) -> None:
    if len(vector) != predictors + intercept:
        parts = "the intercept, then " * intercept + "a slope for each column"
        raise Error(
            f"{name} has length {len(vector)}, "
            f"but the model needs {predictors + intercept}: {parts}."
        )


def starting_params(start: Any, design: Design) -> np.ndarray:
    """From a vector or a Fit, lined up with the design."""
    params = _params_of(start, design) if isinstance(start, EarlierFit) else np.array(start)
    check_length("start", params, len(design.predictors), design.intercept)
    return params


def check_start(squares: float) -> None:
    """Given any sum of squares at the start, on scaled columns."""
    if not squares < 1e280:
        raise Error("start is so far from the data that its loss overflows.")


def _params_of(fit: EarlierFit, design: Design) -> np.ndarray:
    """Matched by name where both sides have names. A dropped column starts at 0."""
    params, names = (
        np.nan_to_num(fit.params),
        ["Intercept"] * design.intercept + [*design.predictors],
    )
    is_named = design.is_named and fit.design.is_named
    if fit.names == names or (fit.design.intercept == design.intercept and not is_named):
        return params
    if sorted(fit.names) != sorted(names):
        raise Error(f"start is a fit of {listed(fit.names)}, but this model has {listed(names)}.")
    by_name = dict(zip(fit.names, params, strict=True))
    return np.array([by_name[name] for name in names])
