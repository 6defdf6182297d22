"""The result of an F test."""

import math
from typing import NamedTuple

import scipy  # its submodules load when first used, which a mere fit never does


class FTest(NamedTuple):
    """The result of an F test, as from `Fit.f`, `Fit.test` and `Fit.f_test`.

    Attributes:
        value: The F statistic. NaN if the data do not determine it.
        df1: The numerator's degrees of freedom: the number of restrictions.
        df2: The denominator's: `Fit.df_resid`, or with clusters one less than their number.
        p: The chance of so large a statistic, were the hypothesis true.

    Examples:
        >>> value, df1, df2, p = truefit.lm("price ~ area + rooms", "examples/houses.csv").f
        >>> df1
        2
    """

    value: float
    df1: int
    df2: int
    p: float


def f_test(value: float, df1: int, df2: int) -> FTest:
    p = scipy.special.fdtrc(df1, df2, value) if df1 and df2 else math.nan
    return FTest(float(value), int(df1), int(df2), float(p))
