"""How far slopes may be from the exact ones, when only their gradient is known.

That is the gradient over the least curvature, both on standardised columns.
"""

import math

import numpy as np

from truefit.model.penalties import Ridge
from truefit.model.solution import Solution
from truefit.model.source import Source
from truefit.solvers.direct.normal_equations import solve_source
from truefit.solvers.iterative import curvature
from truefit.solvers.iterative.conjugate import Curvature
from truefit.solvers.iterative.elimination import Basis
from truefit.solvers.iterative.quadratic import Quadratic
from truefit.solvers.iterative.undetermined import is_short

_CHECKED_COLUMNS, _CHECKING_WORK = 500, 2e10
_PROBING_WORK = 3e7  # entries read, in all
_SPARE_PASSES = 100  # since a warm start or a loose tolerance ends a fit sooner than its probe
_FIRM = 1e-3  # a bound from the ridge that leaves a probe few digits to gain


def scale_of(quadratic: Quadratic, slopes: np.ndarray) -> float:
    """What an error in these slopes is measured against."""
    return max(float(np.linalg.norm(quadratic.spreads * slopes)), math.sqrt(quadratic.total) / 1000)


def gradient_error(quadratic: Quadratic, slopes: np.ndarray, squared_norm: float) -> float:
    """The error that a gradient of this squared norm would mean if the least curvature were 1."""
    scale = scale_of(quadratic, slopes)
    rounding = 2.0**-50 * (scale + math.sqrt(quadratic.total))  # by which a gradient may seem 0
    return (math.sqrt(squared_norm) + rounding) / scale if scale else math.nan


def allow_for_curvature(
    quadratic: Quadratic, solutions: list[Solution], basis: Basis | None = None
) -> None:
    """Turn each `gradient_error` into a bound, or into NaN where the slopes have none."""
    known = basis.curvature if basis else Curvature(curvature.by_ridge(quadratic))
    passes, affordable = len(solutions[0].history), int(_PROBING_WORK / quadratic.work)
    # A probe costs about what the fit did, so where it serves only this, only a quick fit gets one.
    was_probed = basis is not None and not quadratic.ridge
    if known.least < _FIRM and passes <= affordable and not (was_probed or is_short(quadratic)):
        reduced = basis.applied_to(quadratic) if basis else quadratic
        probed = curvature.by_probe(reduced, min(2 * passes + _SPARE_PASSES, 2 * affordable))
        if probed.null_vector is None and probed.least > known.least:
            known = probed
    for solution in solutions:
        is_bounded = known.least and known.null_vector is None
        share = solution.error / known.least if is_bounded else math.nan
        solution.error = share / max(1 - share, 0.5)  # the exact slopes may be that much shorter


def check_against_direct(source: Source, solutions: list[Solution], work: int) -> bool:
    """Where the moments are cheap, measure each solution's error against the exact slopes.
    Returns whether that could be done."""
    if source.width > _CHECKED_COLUMNS or work * source.width > _CHECKING_WORK:
        return False
    exact = solve_source(source, True, Ridge(solutions[0].ridge))
    factor = exact[0].factor
    assert factor is not None
    if factor.is_varying(factor.aliased).any():
        return False
    for solution, best in zip(solutions, exact, strict=True):
        solution.error = best.distance_to(solution.line)
    return True
