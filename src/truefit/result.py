"""`Fit`: what every call returns."""

import os
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from truefit.backends.selection import backend_for
from truefit.base.forks import fork_safe
from truefit.base.rows import Dropped
from truefit.inference.estimability import Estimability
from truefit.inference.fitted import FittedModel, read_only
from truefit.inference.prediction import over_rows
from truefit.model.design import Design
from truefit.model.solution import Solution

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure

    from truefit.inference.covariance import FTest
    from truefit.inference.meat import Meat
    from truefit.views.summary import Summary

_reads_tables = fork_safe(lambda fit: fit.formula is not None)


class Fit:
    """A fitted linear model. It is immutable and holds no rows.

    Methods on rows take `data` as it was given to the fit: a table for `lm`, or `X, y` for `fit`
    (`X` alone to predict). Their keywords go to the reader: the file options of `lm`, or
    `weights` and `frequencies` for arrays.
    """

    record: FittedModel

    def __init__(self, record: FittedModel) -> None:
        vars(self)["record"] = record

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError("A Fit cannot be changed.")

    __delattr__ = __setattr__

    def __getstate__(self) -> dict[str, Any]:
        from truefit.storage.pickles import fit_state

        return fit_state(self.record)

    def __setstate__(self, state: dict[str, Any]) -> None:
        from truefit.storage.pickles import restore_fit

        vars(self)["record"] = restore_fit(state)

    def __repr__(self) -> str:
        count = len(self.params)
        return (
            f"<Fit of {self.design.response!r}: {count:,} parameter{'s' * (count != 1)}, "
            f"{self.nobs:,} observations, r2 {self.r2:.4g}, solver {self.solver!r}>"
        )

    @property
    def design(self) -> Design:
        return self.record.design

    @property
    def solution(self) -> Solution:
        return self.record.solution

    @property
    def meat(self) -> "Meat | None":
        return self.record.meat

    @property
    def dropped(self) -> Dropped:
        return self.record.dropped

    # Estimates

    @property
    def params(self) -> np.ndarray:
        """The intercept, if there is one, then the slopes. NaN marks a dropped column."""
        return self.record.params

    @property
    def names(self) -> list[str]:
        return self.record.names

    @property
    def intercept(self) -> float:
        """0 for a model without one."""
        return self.record.intercept

    @property
    def slopes(self) -> np.ndarray:
        return self.record.slopes

    @property
    def formula(self) -> str | None:
        return self.design.formula

    # Inference, lined up with `params`

    @property
    def has_inference(self) -> bool:
        """False for ridge, positive and descent fits, which have no standard errors or tests."""
        return self.record.has_inference

    @property
    def cov(self) -> str:
        """The kind of standard errors: "classical", "HC0" to "HC3", or "cluster"."""
        return self.record.cov

    @property
    def se(self) -> np.ndarray:
        return self.record.se

    @property
    def t(self) -> np.ndarray:
        return self.record.t

    @property
    def p(self) -> np.ndarray:
        return self.record.p

    @property
    def vcov(self) -> np.ndarray:
        return self.record.vcov

    def conf_int(self, level: float = 0.95) -> np.ndarray:
        """Lower and upper limits, one row for each parameter."""
        return self.record.conf_int(level)

    def table(self, level: float = 0.95) -> "pl.DataFrame":
        """Columns `name`, `estimate`, `se`, `t`, `p`, `lower` and `upper`."""
        import polars as pl

        lower, upper = self.conf_int(level).T
        columns = {"estimate": self.params, "se": self.se, "t": self.t, "p": self.p}
        return pl.DataFrame({"name": self.names, **columns, "lower": lower, "upper": upper})

    def test(self, hypotheses: Any) -> "FTest":
        """The F test of linear hypotheses: "a = b", "a + 2*b = 1, c = 0", or a list of such."""
        from truefit.inference.hypotheses import test_hypotheses

        return test_hypotheses(self, hypotheses)

    # The whole model

    @property
    def nobs(self) -> int:
        return self.record.nobs

    @property
    def rank(self) -> int | None:
        """Parameters that the data determine. None for ridge and descent fits."""
        return self.solution.rank

    @property
    def df_resid(self) -> Any:
        """An int; under ridge a float, from the effective parameters; after descent, None."""
        return self.record.df_resid

    @property
    def sigma(self) -> float:
        return self.record.sigma

    @property
    def r2(self) -> float:
        """About the weighted mean, or about zero in a model without an intercept."""
        return self.record.r2

    @property
    def adj_r2(self) -> float:
        return self.record.adj_r2

    @property
    def f(self) -> "FTest":
        """The test that every slope is zero."""
        return self.record.f

    @property
    def loglik(self) -> float:
        return self.record.loglik

    @property
    def aic(self) -> float:
        return self.record.aic

    @property
    def bic(self) -> float:
        return self.record.bic

    @property
    def loss(self) -> float:
        """(Σ w·residual² + ridge·‖slopes‖²) / (2·Σ w)"""
        return self.solution.sums.loss

    def vif(self) -> dict[str, float]:
        """Each term's generalised variance inflation factor."""
        from truefit.inference.inflation import variance_inflation

        return variance_inflation(self)

    def anova(self) -> "pl.DataFrame":
        """The analysis of variance, with columns `term`, `df`, `sum_sq`, `mean_sq`, `f` and `p`.

        Under classical errors it is sequential (type I). Under robust or clustered errors each
        term has a Wald test in the full model (type II), which a column `test` says.
        """
        from truefit.inference.anova import analysis_of_variance

        return analysis_of_variance(self)

    def f_test(self, smaller_fit: "Fit") -> "FTest":
        """Test this fit against one nested in it, on the same rows."""
        from truefit.inference.nested import compare_nested

        return compare_nested(self, smaller_fit)

    # What happened

    @property
    def solver(self) -> str:
        return self.solution.solver

    @property
    def ridge(self) -> float:
        return self.solution.ridge

    @property
    def condition(self) -> float:
        """Of the kept columns, after centring and scaling. NaN after descent."""
        return self.record.condition

    @property
    def digits(self) -> float:
        """A cautious estimate of the slopes' correct digits."""
        return self.record.digits

    @property
    def aliased(self) -> list[str]:
        return self.record.aliased

    @property
    def n_dropped(self) -> int:
        return self.dropped.total

    @property
    def converged(self) -> bool:
        return self.solution.converged

    @property
    def history(self) -> np.ndarray:
        """The loss on all rows after each epoch. Empty for a direct fit."""
        return read_only(self.solution.history)

    @property
    def path(self) -> np.ndarray | None:
        """The parameters as descent moved them, if it was asked to keep them."""
        return None if self.solution.path is None else read_only(self.solution.path)

    @property
    def step_losses(self) -> np.ndarray | None:
        """The loss after each step of descent, if it was asked to keep them."""
        return None if self.solution.step_losses is None else read_only(self.solution.step_losses)

    # On rows. Each gives a result for every row of the input, with NaN for an incomplete one.

    @_reads_tables
    def predict(self, data: Any, **options: Any) -> Any:
        """Fitted values, on the scale of the formula's left side.

        Where aliased columns were dropped, a row that breaks their relation has no determined
        prediction. It gets NaN, and the call gives one `CollinearityWarning`.
        """
        return backend_for(data).predict(self.design, self.solution, data, options)

    @_reads_tables
    def predict_interval(
        self,
        data: Any,
        kind: str = "prediction",
        level: float = 0.95,
        *,
        weights: Any = None,
        **options: Any,
    ) -> np.ndarray:
        """Lower and upper limits for a new observation, or ("confidence") for its mean.

        An observation of weight w has variance σ²/w. `weights` is a number, one for each row, or
        a column's name. A weighted formula fit takes its own weights' column if `data` has it.
        A weighted fit raises `DataError` for a prediction interval with no weights.
        """
        from truefit.inference.intervals import interval_function, read_new_rows

        function = interval_function(self, kind, level)
        blocks = read_new_rows(self.design, data, kind, weights, **options)
        return over_rows(
            blocks, function, Estimability.of_intervals(self.solution), "interval", (0, 2)
        )

    @_reads_tables
    def residuals(self, *data: Any, **options: Any) -> np.ndarray:
        """Observed minus fitted values."""
        blocks = self.design.read(data, observed=True, **options)
        check = Estimability.of_predictions(self.solution)
        return over_rows(blocks, self.solution.line.residuals, check, "residual")

    @_reads_tables
    def diagnostics(self, *data: Any, **options: Any) -> "pl.DataFrame":
        """Columns `fitted`, `residual`, `leverage`, `cooks`, `rstandard` and `rstudent`."""
        from truefit.inference.influence import diagnostics

        return diagnostics(self, data, options)

    # Output

    def summary(self) -> "Summary":
        """The coefficient table and statistics: text, which a notebook shows as a table."""
        from truefit.views.summary import summarise_fit

        return summarise_fit(self)

    @_reads_tables
    def plot(self, *data: Any, kind: str = "auto", **options: Any) -> "Figure":
        """A Matplotlib figure of the fit, its loss or its residuals."""
        from truefit.views.plots import plot_fit

        return plot_fit(self, data, kind, **options)

    @_reads_tables
    def report(self, *data: Any, path: str | os.PathLike[str] | None = None, **options: Any) -> str:
        """One self-contained HTML page on the fit, which is also written to `path` if given."""
        from truefit.views.report import write_report

        return write_report(self, data, path, **options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, for `truefit.load`."""
        from truefit.storage.model_file import write_file

        write_file(self.record, path)
