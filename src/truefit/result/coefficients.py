"""A fit's parameters, and their standard errors."""

from typing import TYPE_CHECKING

import numpy as np

from truefit.inference.f_tests import FTest
from truefit.model.keywords import explains_keywords
from truefit.result.record import HasRecord

if TYPE_CHECKING:
    import polars as pl


class Coefficients(HasRecord):
    @property
    def params(self) -> np.ndarray:
        """The intercept, if there is one, then the slopes. NaN marks a dropped column."""
        return self.record.shown.params

    @property
    def names(self) -> list[str]:
        """The name of each of `params`, such as "Intercept", "area" or "district[hills]"."""
        return self.record.shown.names

    @property
    def intercept(self) -> float:
        """The constant term, or 0 for a model without one."""
        return self.record.shown.intercept

    @property
    def slopes(self) -> np.ndarray:
        """`params` without the intercept: a coefficient for each predictor."""
        return self.record.shown.slopes

    def fixed_effects(self) -> "pl.DataFrame":
        """The estimates of the absorbed effects.

        The first factor's include the constant. In each later factor, the first level of each
        connected set is 0, so only levels in one set can be compared.

        Returns:
            A Polars frame with `factor`, `level` and `estimate`, and a row for each level fitted.

        Raises:
            Error: If the fit absorbs no effects.

        Examples:
            >>> fit = truefit.lm("price ~ area | district", "examples/houses.csv")
            >>> fit.fixed_effects()["level"].to_list()
            ['harbour', 'hills', 'old town']
        """
        from truefit.inference.effects import fixed_effects

        return fixed_effects(self.record)

    @property
    def has_inference(self) -> bool:
        """Whether there are standard errors and tests.

        Only the direct solver gives them, and not with a penalty or `positive`. Asking any other
        fit for them raises an `Error` that says why, and that is also an `AttributeError`.
        """
        return self.record.has_inference

    @property
    def cov(self) -> str:
        """The kind of standard errors: "classical", "HC0" to "HC3", "cluster", or a class's name.

        That is "NeweyWest" or "DriscollKraay". Tests and intervals follow it.
        For the covariance matrix, see `vcov`.
        """
        return self.record.cov

    @property
    def se(self) -> np.ndarray:
        """The standard error of each of `params`. Needs `has_inference`."""
        return self.record.shown.se

    @property
    def t(self) -> np.ndarray:
        """Each of `params` over its standard error. Needs `has_inference`."""
        return self.record.shown.t

    @property
    def p(self) -> np.ndarray:
        """For each of `params`, the two-sided p-value that it is zero. Needs `has_inference`."""
        return self.record.shown.p

    @property
    def vcov(self) -> np.ndarray:
        """The covariance matrix of `params`. Needs `has_inference`."""
        return self.record.shown.vcov

    @property
    def f(self) -> FTest:
        """The F test that every slope is zero. Needs `has_inference`."""
        return self.record.shown.f

    @explains_keywords
    def conf_int(self, level: float = 0.95) -> np.ndarray:
        """Confidence intervals for `params`, from the t distribution.

        Args:
            level: The confidence, from 0.5 up to 1. It is 1 - alpha.

        Returns:
            A row for each parameter, with its lower and upper limits.

        Raises:
            Error: For a level out of range, or without `has_inference`.

        Examples:
            >>> truefit.lm("price ~ area", "examples/houses.csv").conf_int(0.9).round(2)
            array([[38.97, 80.01],
                   [ 2.81,  3.16]])
        """
        return self.record.shown.conf_int(level)

    @explains_keywords
    def table(self, level: float = 0.95) -> "pl.DataFrame":
        """The coefficients and their tests, as a Polars frame.

        Args:
            level: The confidence of the intervals, as in `conf_int`.

        Returns:
            A row for each parameter, with `name`, `estimate`, `se`, `t`, `p`, `lower` and `upper`.

        Raises:
            Error: For a level out of range, or without `has_inference`.

        Examples:
            >>> table = truefit.lm("price ~ area + age", "examples/houses.csv").table()
            >>> table.filter(table["estimate"] < 0)["name"].to_list()
            ['age']
        """
        import polars as pl

        lower, upper = self.conf_int(level).T
        columns = {"estimate": self.params, "se": self.se, "t": self.t, "p": self.p}
        return pl.DataFrame({"name": self.names, **columns, "lower": lower, "upper": upper})
