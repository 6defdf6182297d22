"""`Fit`: what every call returns. It documents a `FittedModel`, and works nothing out itself."""

from typing import TYPE_CHECKING, Any, NoReturn

from truefit.base.errors import Error
from truefit.inference.f_tests import FTest
from truefit.inference.fitted import FittedModel
from truefit.result.coefficients import Coefficients
from truefit.result.estimates import DerivedEstimates
from truefit.result.hypotheses import Hypotheses
from truefit.result.output import Output
from truefit.result.rows import RowMethods
from truefit.result.statistics import Statistics
from truefit.views import slips
from truefit.views.text import counted

if TYPE_CHECKING:
    import polars as pl


class Fit(Coefficients, Hypotheses, DerivedEstimates, Statistics, RowMethods, Output):
    """A fitted linear model, from `fit`, `lm`, `load` and the like. It is immutable.

    It holds no rows, so methods on rows take the data again: a table after `lm`, or `X, y` after
    `fit` (`X` alone to predict). Named columns are matched by name. There is a result for every
    row of the input, with NaN where a formula finds a value missing.

    The statistics follow R's. What the data do not determine is NaN, and `summary` says why.

    Examples:
        >>> fit = truefit.lm("price ~ area + rooms", "examples/houses.csv")
        >>> fit.names
        ['Intercept', 'area', 'rooms']
        >>> fit.params.round(2), round(fit.r2, 3)
        (array([61.51,  2.83,  3.98]), 0.874)
    """

    def __init__(self, record: FittedModel) -> None:
        vars(self)["record"] = record

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError("A Fit cannot be changed.")

    __delattr__ = __setattr__

    if not TYPE_CHECKING:  # or a type checker would accept any attribute

        def __getattr__(self, name: str) -> Any:
            if name.startswith("_") or hasattr(Fit, name):  # a property's own error must stand
                return object.__getattribute__(self, name)
            raise slips.no_attribute(name, dir(Fit))

    def __getstate__(self) -> dict[str, Any]:
        from truefit.storage.pickles import fit_state

        return fit_state(self.record)

    def __setstate__(self, state: dict[str, Any]) -> None:
        from truefit.storage.pickles import restore_fit

        vars(self)["record"] = restore_fit(state)

    def __repr__(self) -> str:
        return (
            f"<Fit of {self.design.response!r}: {counted(len(self.params), 'parameter')}, "
            f"{counted(self.nobs, 'observation')}, r2 {self.r2:.4g}, solver {self.solver!r}>"
        )

    def _repr_html_(self) -> str:
        return self.summary().html

    def f_test(self, smaller_fit: "Fit") -> FTest:
        """Test this fit against one that is nested in it.

        Args:
            smaller_fit: A fit with fewer parameters, on the same rows and with the same weights.

        Returns:
            The F test that the extra parameters are zero. Under robust errors it is a Wald test.

        Raises:
            Error: If the fits are not nested or not on the same rows, or without `has_inference`.

        Examples:
            >>> larger = truefit.lm("price ~ area + district", "examples/houses.csv")
            >>> result = larger.f_test(truefit.lm("price ~ area", "examples/houses.csv"))
            >>> round(result.value, 2), result.df1
            (127.26, 2)
        """
        from truefit.inference.nested import compare_nested

        if not isinstance(smaller_fit, Fit):
            raise Error("f_test takes the smaller Fit. For a hypothesis such as 'a = b', use test.")
        return compare_nested(self.record, smaller_fit.record)

    @property
    def first_stage(self) -> "dict[str, Fit]":
        """For each instrumented column, its fit on the instruments and the other terms.

        These have the fit's own rows, weights and kind of errors. It is empty without instruments.
        """
        found = self.record.instrumentation
        return {name: Fit(each) for name, each in found.first_stages.items()} if found else {}

    def iv_tests(self) -> "pl.DataFrame":
        """Test whether the instruments are strong, needed and consistent with one another.

        Returns:
            A Polars frame with `test`, `value`, `df1`, `df2` and `p`. Its rows are each
            "first-stage F", "Cragg-Donald", "Wu-Hausman", "Sargan", and under robust errors
            "Hansen J". Cragg-Donald and Sargan are always classical. The others follow `cov`.

        Raises:
            Error: If the formula has no instruments.

        Examples:
            >>> fit = truefit.lm("price ~ age | area ~ rooms", "examples/houses.csv")
            >>> fit.iv_tests()["test"].to_list()
            ['first-stage F (area)', 'Cragg-Donald', 'Wu-Hausman', 'Sargan']
        """
        from truefit.views.instruments import tests_frame

        return tests_frame(self.record)
