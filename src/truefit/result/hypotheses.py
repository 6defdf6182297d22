"""A fit's tests of hypotheses and of terms."""

from typing import TYPE_CHECKING, Any

from truefit.inference.f_tests import FTest
from truefit.model.keywords import explains_keywords
from truefit.result.record import HasRecord

if TYPE_CHECKING:
    import polars as pl


class Hypotheses(HasRecord):
    def test(self, hypotheses: Any, values: Any = None) -> FTest:
        """Test linear hypotheses on the parameters, jointly.

        Args:
            hypotheses: Such as "a = b" or "a + 2*b = 1, c = 0", or a list of such, in terms of
                `names`. A bare name is tested against 0, as is a whole term such as "district".
                Nothing in the text is run. Or a matrix, with a column for each of `names`.
            values: What the matrix times `params` should equal. By default 0.

        Returns:
            The F test, whose value is NaN if the data do not determine it.

        Raises:
            FormulaError: For an unknown name, or a hypothesis that is not linear.
            Error: If the hypotheses repeat or contradict one another, or without `has_inference`.

        Examples:
            >>> fit = truefit.lm("price ~ area + rooms + age", "examples/houses.csv")
            >>> result = fit.test("area = 3, rooms = 0")
            >>> round(result.value, 2), result.df1
            (0.48, 2)
            >>> round(fit.test([[0, 1, 0, 0], [0, 0, 1, 0]], [3, 0]).value, 2)
            0.48
        """
        from truefit.inference.hypotheses import test_hypotheses

        return test_hypotheses(self.record, hypotheses, values)

    @explains_keywords
    def anova(self, type: int | None = None) -> "pl.DataFrame":
        """The analysis of variance.

        Args:
            type: 1 tests each term after those before it, 2 after all that do not contain it, and
                3 after all others, as with sum-to-zero coding. The default is 1 where the fit has
                such a table, and otherwise 2. Under robust errors or instruments the tests are Wald
                tests, which a further column, `test`, says.

        Returns:
            A Polars frame with `term`, `df`, `sum_sq`, `mean_sq`, `f` and `p`. It has a row for
            each term that is not wholly aliased, the residuals, and in type 3 the intercept.

        Raises:
            Error: For type 1 under robust errors, or without `has_inference`.

        Examples:
            >>> fit = truefit.lm("price ~ area + district", "examples/houses.csv")
            >>> fit.anova(type=2).select("term", "df").rows()
            [('area', 1), ('district', 2), ('Residuals', 116)]
        """
        from truefit.inference.anova import analysis_of_variance

        return analysis_of_variance(self.record, type)

    def vif(self) -> dict[str, float]:
        """How much the other terms inflate each term's variance.

        Returns:
            Fox and Monette's generalised variance inflation factor, by term and about the means.
            It is infinite for a term in an exact relation with others, and NaN for a constant.

        Raises:
            Error: Unless the fit is by the direct solver.

        Examples:
            >>> fit = truefit.lm("price ~ area + rooms + age", "examples/houses.csv")
            >>> {term: round(factor, 1) for term, factor in fit.vif().items()}
            {'area': 6.3, 'rooms': 6.3, 'age': 1.0}
        """
        from truefit.inference.inflation import variance_inflation

        return variance_inflation(self.record)
