"""The distribution of the range of k normal means over their estimated standard error.

SciPy's takes some ten milliseconds for each value, and has no digits in the far tail.
"""

import math

import numpy as np
from scipy import interpolate, optimize, special

_WIDEST = 56.0  # a range past which the chance underflows
_REACH = 9.0  # standard deviations, past which a normal density is below float64's roundings
_AT_ONCE = 512


class StudentizedRange:
    """Both integrals are by the trapezoidal rule, whose error on such smooth and quickly
    vanishing integrands falls exponentially."""

    def __init__(self, means: float, df: float) -> None:
        self._df = df
        widths = np.r_[np.arange(0, 12, 1 / 64), np.arange(12, _WIDEST + 0.1, 1 / 4)]
        self._log_tail = interpolate.make_interp_spline(widths, _log_range_tail(widths, means), 7)
        # Steps in the logarithm of the error's ratio to its true value, from the integrand's peak.
        spread = 1 / math.sqrt(2 * df)
        below, above = _REACH * spread + 36 / df, _REACH * spread + min(30 * spread**2, 2.5)
        self._steps = np.arange(-below, above, min(spread / 2, 0.03))
        self._total = np.exp(self._log_density(self._steps)).sum()

    def tail(self, q: np.ndarray) -> np.ndarray:
        """The chance of exceeding each value."""
        out = np.where(np.isposinf(q), 0.0, np.nan)
        finite = np.flatnonzero(np.isfinite(q))
        for start in range(0, len(finite), _AT_ONCE):
            own = q[chosen := finite[start : start + _AT_ONCE], None]
            logs = self._steps - np.log(np.hypot(1, own / math.sqrt(2 * self._df)))
            widths = np.minimum(own * np.exp(logs), _WIDEST)
            out[chosen] = np.exp(self._log_density(logs) + self._log_tail(widths)).sum(axis=1)
        return np.minimum(out / self._total, 1.0)

    def quantile(self, level: float) -> float:
        def excess(log: float) -> float:
            return self.tail(np.exp([log]))[0] - (1 - level)

        return math.exp(optimize.brentq(excess, -2, 50, xtol=1e-14))

    def _log_density(self, logs: np.ndarray) -> np.ndarray:
        """Less a constant."""
        return self._df * (logs - np.expm1(2 * logs) / 2)


def _log_range_tail(widths: np.ndarray, means: float) -> np.ndarray:
    """Of standard normals: that the largest is at z, and some other lies below z - width."""
    step = 1 / 8
    z = widths[:, None] / 2 + np.arange(-_REACH, _REACH, step)
    log_below = special.log_ndtr(z)
    share = np.exp(special.log_ndtr(z - widths[:, None]) - log_below)
    with np.errstate(divide="ignore"):
        log_some = np.log(-np.expm1((means - 1) * np.log1p(-share)))
    logs = (means - 1) * log_below + log_some - z * z / 2
    return special.logsumexp(logs, axis=1) + math.log(means * step / math.sqrt(2 * math.pi))
