"""`Fit`: what every call returns. It documents a `FittedModel`, and works nothing out itself."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from truefit.backends.prediction import predict
from truefit.base.errors import Error
from truefit.base.forks import fork_safe
from truefit.base.rows import Dropped
from truefit.inference import prediction
from truefit.inference.f_tests import FTest
from truefit.inference.fitted import FittedModel, read_only
from truefit.inference.intervals import IntervalKind, intervals
from truefit.inference.scales import Scale
from truefit.model.design import Design
from truefit.model.keywords import explains_keywords
from truefit.model.solution import Solution
from truefit.views import slips
from truefit.views.plot_kinds import PlotKind
from truefit.views.text import Summary, counted

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from truefit.inference.held_out import Score
    from truefit.inference.meat import Meat

_reads_tables = fork_safe(lambda fit: fit.formula is not None)


class Fit:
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

    record: FittedModel
    """What truefit's own layers work with. It and its parts may change in any release."""

    def __init__(self, record: FittedModel) -> None:
        vars(self)["record"] = record

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError("A Fit cannot be changed.")

    __delattr__ = __setattr__

    if not TYPE_CHECKING:  # or a type checker would accept any attribute

        def __getattr__(self, name: str) -> Any:
            if name.startswith("_") or name in vars(Fit):  # a property's own error must stand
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

    # Estimates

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
            ['centre', 'harbour', 'hills']
        """
        from truefit.inference.effects import fixed_effects

        return fixed_effects(self.record)

    # Inference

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

    @explains_keywords
    def anova(self, type: int | None = None) -> "pl.DataFrame":
        """The analysis of variance.

        Args:
            type: 1 tests each term after those before it, 2 after all that do not contain it, and
                3 after all others, as with sum-to-zero coding. The default is 1 under classical
                errors. Under others it is 2, by Wald tests, which a further column, `test`, says.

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

    # Derived estimates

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

    @_reads_tables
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

    @_reads_tables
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

    @_reads_tables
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

    # Instruments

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

    # The whole model

    @property
    def nobs(self) -> int:
        """The number of observations: complete rows with a weight, each times its frequency."""
        return self.record.nobs

    @property
    def rank(self) -> int | None:
        """How many parameters the data determine. None under a penalty, or after iteration."""
        return self.solution.rank

    @property
    def df_resid(self) -> Any:
        """The residual degrees of freedom, `nobs` - `rank`.

        Under ridge it is a float, from the effective parameters. After iteration it is None, and
        `sigma`, `adj_r2`, `aic` and `bic` are NaN.
        """
        return self.record.df_resid

    @property
    def sigma(self) -> float:
        """The residual standard error: the root of Σ w·residual² / `df_resid`."""
        return self.record.sigma

    @property
    def r2(self) -> float:
        """R², about the weighted mean, or about zero in a model without an intercept."""
        return self.record.r2

    @property
    def r2_within(self) -> float:
        """The share that the slopes explain of what absorbed effects leave. Without any, `r2`."""
        return self.record.r2_within

    @property
    def adj_r2(self) -> float:
        """R², adjusted for the number of parameters."""
        return self.record.adj_r2

    @property
    def loglik(self) -> float:
        """The log-likelihood, under normal errors. NaN with instruments, as are `aic` and `bic`."""
        return self.record.loglik

    @property
    def aic(self) -> float:
        """Akaike's information criterion. As in R, `sigma` counts as a parameter."""
        return self.record.aic

    @property
    def bic(self) -> float:
        """The Bayesian information criterion. As in R, `sigma` counts as a parameter."""
        return self.record.bic

    @property
    def loss(self) -> float:
        """What was minimised: (Σ w·residual² + ridge·‖slopes‖²) / (2·Σ w) + lasso·‖slopes‖₁."""
        return self.solution.sums.loss

    # What happened

    @property
    def formula(self) -> str | None:
        """The formula, with any `.` written out. None for a fit on arrays."""
        return self.design.formula

    @property
    def solver(self) -> str:
        """The solver that was used, such as "direct", "iterative" or "sgd". Never "auto"."""
        return self.solution.solver

    @property
    def ridge(self) -> float:
        """The penalty on ‖slopes‖² that was given, or that `ridge="auto"` chose."""
        return self.solution.ridge

    @property
    def lasso(self) -> float:
        """The penalty on ‖slopes‖₁ that was given, or that `lasso="auto"` chose."""
        return self.solution.lasso

    @property
    def condition(self) -> float:
        """The condition number of the kept columns, centred and scaled.

        It is NaN unless the fit is by the direct solver.
        """
        return self.record.condition

    @property
    def digits(self) -> float:
        """A cautious estimate of the slopes' correct digits, or NaN if there is none."""
        return self.record.digits

    @property
    def aliased(self) -> list[str]:
        """The names of the predictors that other columns reproduce."""
        return self.record.shown.aliased

    @property
    def n_dropped(self) -> int:
        """How many rows `lm` left out for a missing value."""
        return self.dropped.total

    @property
    def converged(self) -> bool:
        """False if descent or the iterative solver stopped short of its tolerance."""
        return self.solution.converged

    @property
    def history(self) -> np.ndarray:
        """The loss on all rows after each epoch or iteration. Empty for a direct fit."""
        return read_only(self.solution.history)

    @property
    def path(self) -> np.ndarray | None:
        """Rows of `params` as descent moved them, under `keep_path`. Otherwise None."""
        return None if self.solution.path is None else read_only(self.solution.path)

    @property
    def step_losses(self) -> np.ndarray | None:
        """The loss after each step of descent, under `keep_step_losses`. Otherwise None."""
        return None if self.solution.step_losses is None else read_only(self.solution.step_losses)

    # On rows

    @_reads_tables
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

    @_reads_tables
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

    @_reads_tables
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

    @_reads_tables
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

    @_reads_tables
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

    @_reads_tables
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

    # Output

    def summary(self) -> Summary:
        """The coefficient table, the model's statistics, and notes on what happened to the data.

        Returns:
            Text to print, which a notebook shows as a table.

        Examples:
            >>> print(truefit.fit([1, 2, 3, 4, 5, 6], [2, 4, 7, 9, 10, 11]).summary())
            Least squares: y on 1 predictor
            ...
            R-squared: 0.960591, adjusted 0.950739
            ...
        """
        from truefit.views.summary import fit_summary

        return fit_summary(self.record)

    @_reads_tables
    def plot(
        self,
        *data: Any,
        kind: PlotKind = "auto",
        x: str | None = None,
        by: str | None = None,
        ax: "Axes | None" = None,
        **options: Any,
    ) -> "Figure":
        """Draw the fit, its residuals or its descent.

        Args:
            *data: A table after `lm`, or `X, y` after `fit`. "coefficients" and "loss" need none.
            kind: The fit with its data is "effect", "line", "plane", "rows" or "observed". Its
                estimates are "coefficients" or "added_variable". Its residuals are "residuals",
                "qq", "scale_location", "leverage", or all four as "diagnostics". Descent is
                "loss", "path" or "rates". "auto" picks one of the first four, or "loss" for a
                descent without data.
            x: The column that lies across an "effect", or the slope of an "added_variable".
            by: The column for whose values an "effect" has a line each.
            ax: Matplotlib axes to draw in, for a kind with one panel.
            **options: For the reader, as in `diagnostics`.

        Returns:
            A Matplotlib figure, made without pyplot, or that of `ax`. A notebook shows it.

        Raises:
            DataError: If the data cannot be read as the fit's was, or have no complete row.
            Error: For a kind that does not suit the fit, or without data that the kind needs.

        Examples:
            >>> fit = truefit.lm("price ~ area", "examples/houses.csv")
            >>> fit.plot("examples/houses.csv", kind="qq").savefig("qq.png")
        """
        from truefit.views.plots.kinds import draw
        from truefit.views.plots.subject import Subject

        return draw(Subject.of(self.record, data, options), kind, x, by, ax)

    @_reads_tables
    def report(self, *data: Any, path: str | os.PathLike[str] | None = None, **options: Any) -> str:
        """Make one self-contained HTML page, with the statistics, residual plots and checks.

        Args:
            *data: The fit's own rows: a table after `lm`, or `X, y` after `fit`.
            path: A file to write the page to.
            **options: For the reader, as in `diagnostics`.

        Returns:
            The page.

        Raises:
            DataError: As in `plot`.
            Error: Without the data, or if `path` is the data's own file.
            OSError: If the file cannot be written.

        Examples:
            >>> fit = truefit.lm("price ~ area", "examples/houses.csv")
            >>> page = fit.report("examples/houses.csv", path="report.html")
        """
        from truefit.views.report import write_report

        slips.check_keywords("report", options)
        slips.check_data("report", self.design, data)
        return write_report(self.record, data, path, options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, for `truefit.load`.

        Args:
            path: The file. A failure leaves any older one as it was.

        Raises:
            OSError: If the file cannot be written.

        Examples:
            >>> truefit.lm("price ~ area", "examples/houses.csv").save("model.json")
            >>> truefit.load("model.json").formula
            'price ~ area'
        """
        from truefit.storage.model_file import write_file

        write_file(self.record, path)

    # The parts of `record`

    @property
    def design(self) -> Design:
        """Internal: how data becomes the model's columns."""
        return self.record.design

    @property
    def solution(self) -> Solution:
        """Internal: what the solver found."""
        return self.record.solution

    @property
    def meat(self) -> "Meat | None":
        """Internal: the middle of the sandwich estimator, under robust errors."""
        return self.record.meat

    @property
    def dropped(self) -> Dropped:
        """Internal: the rows that were left out, counted by variable."""
        return self.record.dropped
