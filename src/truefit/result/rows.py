"""What a fit says of rows: predictions, residuals and their checks."""

from typing import TYPE_CHECKING, Any

import numpy as np

from truefit.backends.prediction import predict
from truefit.inference import prediction
from truefit.inference.intervals import IntervalKind, intervals
from truefit.inference.scales import Scale
from truefit.result.record import HasRecord, reads_tables
from truefit.views import slips

if TYPE_CHECKING:
    import polars as pl

    from truefit.inference.held_out import Score


class RowMethods(HasRecord):
    @reads_tables
    def predict(self, data: Any, *, scale: Scale = "formula", **options: Any) -> Any:
        """Predict the response.

        Args:
            data: A table after `lm`, or `X` after `fit`. It need not have the response.
            scale: "formula" predicts the left side as it is written. "response" undoes one such
                as `log(y)`, which gives the median of `y`, not its mean.
            **options: For the reader: the file options of `lm`.

        Returns:
            A value for each row, as a NumPy array. Data on Dask or a GPU gives a result there.

        Raises:
            DataError: If a column is absent, or holds a level or a value that cannot be used.
            FormulaError: For the response's scale, if the left side cannot be undone.

        Warns:
            CollinearityWarning: If aliased columns were dropped and a row breaks their relation.
                The data do not determine that row's prediction, so it is NaN.

        Examples:
            >>> fit = truefit.lm("price ~ area + district", "examples/houses.csv")
            >>> fit.predict({"area": [80, 120], "district": ["hills", "harbour"]}).round(1)
            array([242.5, 430.7])
            >>> growth = truefit.lm("log(y) ~ t", {"t": [0, 1, 2], "y": [5, 10, 20]})
            >>> growth.predict({"t": [3]}, scale="response").round(6)
            array([40.])
        """
        slips.check_keywords("predict", options)
        return predict(self.record, data, scale, options)

    @reads_tables
    def predict_interval(
        self,
        data: Any,
        kind: IntervalKind = "prediction",
        level: float = 0.95,
        *,
        weights: Any = None,
        scale: Scale = "formula",
        **options: Any,
    ) -> np.ndarray:
        """Intervals for new observations, or for their means.

        Args:
            data: As in `predict`.
            kind: "prediction" for a new observation, or "confidence" for its mean.
            level: As in `conf_int`.
            weights: A number, one for each row, or a column's name. An observation of weight w
                has variance σ²/w. After a weighted `lm`, the default is the fit's own column.
            scale: As in `predict`. On the response's scale, a confidence interval is for a median.
            **options: For the reader: the file options of `lm`.

        Returns:
            The lower and upper limits for each row.

        Raises:
            DataError: As in `predict`, or for a weighted fit's prediction interval with no weights.
            Error: For an unknown kind, a level out of range, or without `has_inference`.

        Warns:
            CollinearityWarning: If the data do not determine a row's interval, which is then NaN.

        Examples:
            >>> fit = truefit.lm("price ~ area", "examples/houses.csv")
            >>> fit.predict_interval({"area": [80]}).round(1)
            array([[200.4, 396. ]])
            >>> fit.predict_interval({"area": [80]}, "confidence").round(1)
            array([[287.3, 309.1]])
        """
        slips.check_keywords("predict_interval", options)
        return intervals(self.record, data, kind, level, weights, options, scale)

    @reads_tables
    def residuals(self, *data: Any, **options: Any) -> np.ndarray:
        """Observed minus fitted values.

        Args:
            *data: A table after `lm`, or `X, y` after `fit`. Any rows will do.
            **options: For the reader: the file options of `lm`.

        Returns:
            A residual for each row, not weighted.

        Raises:
            DataError: As in `predict`.
            Error: Without the data.

        Examples:
            >>> x, y = [1, 2, 3, 4], [2, 5, 5, 8]
            >>> truefit.fit(x, y).residuals(x, y).round(1)
            array([-0.3,  0.9, -0.9,  0.3])
        """
        slips.check_keywords("residuals", options)
        slips.check_data("residuals", self.design, data)
        return prediction.residuals(self.record, data, options)

    @reads_tables
    def checks(self, *data: Any, **options: Any) -> "pl.DataFrame":
        """The report's tests of the residuals: uneven variance, serial correlation and outliers.

        Serial correlation is between rows one period apart, by the fit's `time` and `unit`, or
        else between neighbouring rows. A test that does not apply to the fit is left out.

        Args:
            *data: The fit's own rows: a table after `lm`, or `X, y` after `fit`.
            **options: For the reader, as in `diagnostics`.

        Returns:
            A Polars frame with `test`, `value`, `df1`, `df2` and `p`. The tests are
            "Breusch-Pagan", "variance trend", "Durbin-Watson", one of "Breusch-Godfrey",
            "Wooldridge" and "Box-Pierce", and "Bonferroni outlier".

        Raises:
            DataError: As in `diagnostics`, or if the data have no complete row.
            Error: Without the data.

        Examples:
            >>> fit = truefit.lm("price ~ area + district", "examples/houses.csv")
            >>> fit.checks("examples/houses.csv")["test"].to_list()[:3]
            ['Breusch-Pagan', 'variance trend', 'Durbin-Watson']
        """
        from truefit.inference.checks.residuals import checks_frame

        slips.check_keywords("checks", options)
        slips.check_data("checks", self.design, data)
        return checks_frame(self.record, data, options)

    @reads_tables
    def score(self, *data: Any, scale: Scale = "formula", **options: Any) -> "Score":
        """How well the fit predicts some rows, such as those held out of it.

        Every complete row counts, whether or not it is in the fit's `subset`. A table's rows have
        the fit's weights and frequencies if it has their columns, and otherwise count equally.

        Args:
            *data: A table after `lm`, or `X, y` after `fit`.
            scale: As in `predict`. "response" lets a fit of `log(y)` be compared with one of `y`.
            **options: For the reader: the file options of `lm`, or `weights` and `frequencies`
                for arrays.

        Returns:
            `r2`, `rmse` and `mae`, and the `nobs` that they rest on.

        Raises:
            DataError: As in `predict`, or if no row can be scored.
            Error: Without the data.

        Warns:
            CollinearityWarning: If the data do not determine some predictions. Those rows are
                left out.

        Examples:
            >>> fit = truefit.lm("y ~ x", {"x": [1, 2, 3], "y": [2, 4, 6]})
            >>> round(fit.score({"x": [4, 5], "y": [7, 13]}).mae, 6)
            2.0
        """
        from truefit.inference.held_out import score

        slips.check_keywords("score", options)
        slips.check_data("score", self.design, data)
        return score(self.record, data, scale, options)

    @reads_tables
    def diagnostics(self, *data: Any, **options: Any) -> "pl.DataFrame":
        """What each row does to the fit, by R's definitions.

        Args:
            *data: The fit's own rows: a table after `lm`, or `X, y` after `fit`.
            **options: For the reader: the file options of `lm`, or the `weights` and
                `frequencies` that arrays were fitted with.

        Returns:
            A Polars frame with `fitted`, `residual`, `leverage`, `cooks`, `rstandard` and
            `rstudent` for each row. Without `has_inference`, or with instruments, the last four
            are NaN. A row that the fit left out is null throughout.

        Raises:
            DataError: As in `predict`, or if a weighted fit's arrays come without their weights.
            Error: Without the data.

        Examples:
            >>> x, y = [1, 2, 3, 4], [2, 5, 5, 8]
            >>> truefit.fit(x, y).diagnostics(x, y)["leverage"].round(2).to_list()
            [0.7, 0.3, 0.3, 0.7]
        """
        from truefit.inference.influence import diagnostics

        slips.check_keywords("diagnostics", options)
        slips.check_data("diagnostics", self.design, data)
        return diagnostics(self.record, data, options)
