"""The settings of standard errors that allow for serial correlation."""

from dataclasses import dataclass

from truefit.base.arguments import whole_number
from truefit.base.errors import Error

_MOST_LAGS = 10**9


@dataclass(frozen=True, slots=True)
class SerialErrors:
    lags: int | None = None

    def __post_init__(self) -> None:
        if self.lags is not None and whole_number("lags", self.lags, 0) > _MOST_LAGS:
            raise Error(f"lags can be at most {_MOST_LAGS:,}, not {self.lags:,}.")


class NeweyWest(SerialErrors):
    """Standard errors that allow uneven variance, and correlation between nearby periods.

    Give it as `cov`. Periods follow the `time` of `lm`, or else the order of the rows, and a gap
    counts. With `unit`, each unit is a series of its own, and units are taken as independent.

    The weights are Bartlett's, with no prewhitening. The covariance is scaled by n/(n − K), or
    with `unit` by T/(T − 1)·(n − 1)/(n − K) for T periods, and tests then have T − 1 degrees of
    freedom.

    Args:
        lags: The most periods apart that two rows' errors may be correlated. None is the rule of
            thumb ⌊4·(T/100)^(2/9)⌋, and the summary states the number.

    Raises:
        Error: If `lags` is not a whole number, 0 or more.

    Examples:
        >>> x, y = [1, 2, 3, 4, 5, 6], [2, 4, 7, 9, 10, 11]
        >>> truefit.fit(x, y, cov=truefit.NeweyWest(1)).se.round(3)
        array([0.679, 0.182])
    """

    __slots__ = ()


class DriscollKraay(SerialErrors):
    """Standard errors for a panel whose units may also be correlated with one another.

    Give it as `cov`. It is `NeweyWest` on the sum of each period's scores, so it needs many
    periods and any number of units. Rows may share a `time`, and `unit` may be left out.

    The covariance is scaled by T/(T − 1)·(n − 1)/(n − K) for T periods, and tests have T − 1
    degrees of freedom.

    Args:
        lags: As in `NeweyWest`.

    Raises:
        Error: If `lags` is not a whole number, 0 or more.

    Examples:
        >>> panel = {"year": [1, 2, 3, 1, 2, 3], "x": [1, 2, 3, 4, 5, 6], "y": [2, 4, 7, 9, 10, 11]}
        >>> fit = truefit.lm("y ~ x", panel, time="year", cov=truefit.DriscollKraay(1))
        >>> fit.cov
        'DriscollKraay'
    """

    __slots__ = ()
