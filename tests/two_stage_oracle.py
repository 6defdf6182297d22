"""Two-stage least squares and its tests in exact rational arithmetic, as textbooks define them."""

import copy

import numpy as np
from flint import fmpq_mat
from oracle import Exact, matrix, to_float


def beside(*blocks):
    """Columns side by side, with integers and fractions left as they are."""
    return np.column_stack([np.asarray(block).astype(object) for block in blocks])


class ExactTwoStages(Exact):
    """The second stage, with the structural residuals. X is exogenous, D instrumented by Z."""

    def __init__(self, X, D, Z, y, weights=None, intercept=True):
        self.X, self.D, self.Z, self.given_y = X, beside(D), beside(Z), y
        self.settings = weights, intercept
        self.stages = [Exact(beside(X, Z), d, *self.settings) for d in self.D.T]
        fitted = [(each.A * each.beta).entries() for each in self.stages]
        super().__init__(beside(X, *fitted), y, *self.settings)
        self.plain = Exact(beside(X, D), y, *self.settings)
        self.residuals = (self.y - self.plain.A * self.beta).entries()

    def error(self, slopes):
        """By the spreads of the columns as given."""
        judge = copy.copy(self.plain)
        judge.beta, judge.params = self.beta, self.params
        return judge.error(slopes)

    def first_stage_f(self, which, covariance=lambda fit: None):
        return _last_are_zero(self.stages[which], self.Z.shape[1], covariance)

    def wu_hausman(self, covariance=lambda fit: None):
        controls = [each.residuals for each in self.stages]
        augmented = Exact(beside(self.X, self.D, *controls), self.given_y, *self.settings)
        return _last_are_zero(augmented, len(controls), covariance)

    def sargan(self):
        auxiliary = Exact(beside(self.X, self.Z), self.residuals, *self.settings)
        return to_float(self.nobs * (1 - auxiliary.rss / self.rss))

    def hansen(self):
        """The least value of two-step GMM's criterion."""
        WZ, X = self.stages[0].WA, self.plain.A
        scores = fmpq_mat(
            [[e * v for v in row] for e, row in zip(self.residuals, WZ.tolist(), strict=True)]
        )
        weight, ZX, Zy = (
            (scores.transpose() * scores).inv(),
            WZ.transpose() * X,
            WZ.transpose() * self.y,
        )
        gap = Zy - ZX * (ZX.transpose() * weight * ZX).solve(ZX.transpose() * weight * Zy)
        return to_float((gap.transpose() * weight * gap)[0, 0])

    def cragg_donald(self):
        def products(fits):
            rows = matrix([each.residuals for each in fits])
            weighted = [[w * e for w, e in zip(self.w, x.residuals, strict=True)] for x in fits]
            return matrix(weighted) * rows.transpose()

        left = products(self.stages)
        explained = products([Exact(self.X, d, *self.settings) for d in self.D.T]) - left
        inverse = [[to_float(v) for v in row] for row in explained.solve(left).tolist()]
        df = self.nobs - self.stages[0].k
        return df / self.Z.shape[1] / np.linalg.eigvals(inverse).real.max()


def _last_are_zero(fit, count, covariance):
    return fit.wald(np.eye(fit.k, dtype=int)[-count:], [0] * count, covariance(fit))
