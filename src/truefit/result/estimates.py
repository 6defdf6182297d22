"""A fit's contrasts, adjusted means and marginal effects."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from truefit.model.keywords import explains_keywords
from truefit.result.record import HasRecord, reads_tables
from truefit.views import slips

if TYPE_CHECKING:
    import polars as pl


class DerivedEstimates(HasRecord):
    @explains_keywords
    def estimate(self, combinations: Any, level: float = 0.95) -> "pl.DataFrame":
        """Linear combinations of the parameters, with their errors and intervals.

        Args:
            combinations: Such as "a + 20*b" or "a - b, c", a list of such, or a matrix, as in
                `test`. A whole term stands for each of its parameters.
            level: As in `conf_int`.

        Returns:
            A row for each, as in `table`. One that the data do not determine is NaN, and warns.

        Raises:
            FormulaError: For an unknown name, or a combination that is not linear.
            Error: Without `has_inference`.

        Examples:
            >>> fit = truefit.lm("price ~ area + rooms", "examples/houses.csv")
            >>> round(fit.estimate("20*area + rooms")["estimate"].item(), 1)
            60.7
        """
        from truefit.inference.estimates import estimate

        return estimate(self.record, combinations, level)

    @reads_tables
    def means(
        self,
        of: str | Sequence[str],
        data: Any,
        by: str | Sequence[str] | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        level: float = 0.95,
        **options: Any,
    ) -> "pl.DataFrame":
        """Adjusted means, with other categories weighted equally and numbers at their means.

        Args:
            of: A category of the formula, or several.
            data: The table that the numbers' means are taken from.
            by: Further categories, to show apart rather than to average over.
            at: Values for some columns, such as `{"age": [30, 60]}`. Each has rows of its own.
            level: As in `conf_int`.
            **options: For the reader: the file options of `lm`.

        Returns:
            A row for each combination of levels, with `estimate`, `se`, `t`, `p`, `lower` and
            `upper`, on the scale of the formula's left side. One that the data do not determine
            is NaN, with a warning.

        Raises:
            FormulaError: For a column that the formula does not use.
            DataError: As in `predict`.
            Error: For a fit on arrays or with absorbed effects, or without `has_inference`.

        Examples:
            >>> fit = truefit.lm("price ~ area + district", "examples/houses.csv")
            >>> fit.means("district", "examples/houses.csv")["district"].to_list()
            ['harbour', 'hills', 'old town']
        """
        from truefit.inference.estimates import means

        slips.check_keywords("means", options)
        return means(self.record, of, data, by, at, level, options)

    @reads_tables
    def pairs(
        self,
        of: str | Sequence[str],
        data: Any,
        by: str | Sequence[str] | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        level: float = 0.95,
        **options: Any,
    ) -> "pl.DataFrame":
        """The differences between adjusted means, with Tukey's p-values and intervals.

        Args:
            of: The category whose levels are compared, or several.
            data: As in `means`.
            by: Categories within whose levels to compare. Each is a family of its own.
            at: As in `means`.
            level: The confidence that all of a family's intervals hold.
            **options: For the reader: the file options of `lm`.

        Returns:
            A row for each pair, named in `contrast`, with the columns of `means`.

        Raises:
            Error: As in `means`, except that absorbed effects are allowed.

        Examples:
            >>> fit = truefit.lm("price ~ area + district", "examples/houses.csv")
            >>> fit.pairs("district", "examples/houses.csv")["contrast"].to_list()
            ['harbour - hills', 'harbour - old town', 'hills - old town']
        """
        from truefit.inference.estimates import pairs

        slips.check_keywords("pairs", options)
        return pairs(self.record, of, data, by, at, level, options)

    @reads_tables
    def marginal_effects(
        self,
        of: str | Sequence[str],
        data: Any,
        by: str | Sequence[str] | None = None,
        *,
        level: float = 0.95,
        **options: Any,
    ) -> "pl.DataFrame":
        """The average derivative of the fitted value in a column, through every term that uses it.

        Args:
            of: A column of numbers or dates, or several.
            data: The rows to average over.
            by: Any columns, within whose values to average.
            level: As in `conf_int`.
            **options: For the reader: the file options of `lm`.

        Returns:
            A row for each column, named in `name`, and each group, with the columns of `means`.

        Raises:
            FormulaError: For a column in which the formula has no slope.
            DataError: As in `predict`, or for a row where the derivative is infinite.
            Error: For a fit on arrays, or without `has_inference`.

        Examples:
            >>> table = {"x": [1, 2, 3, 4, 5], "y": [1, 4, 9, 16, 25]}
            >>> fit = truefit.lm("y ~ x + I(x^2)", table)
            >>> round(fit.marginal_effects("x", table)["estimate"].item(), 9)
            6.0
        """
        from truefit.inference.estimates import marginal_effects

        slips.check_keywords("marginal_effects", options)
        return marginal_effects(self.record, of, data, by, level, options)
