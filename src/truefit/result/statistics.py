"""A fit's statistics as a whole, and how it was found."""

from typing import TYPE_CHECKING, Any

import numpy as np

from truefit.inference.fitted import read_only
from truefit.result.record import HasRecord

if TYPE_CHECKING:
    pass


class Statistics(HasRecord):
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
