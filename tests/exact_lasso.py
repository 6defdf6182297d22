"""The lasso in exact rational arithmetic."""

import math

import numpy as np
from flint import fmpq, fmpq_mat
from oracle import matrix, rational, root, to_float


def precise_root(value):
    """To about 90 digits, since a standard deviation is not rational."""
    return fmpq(math.isqrt(int(value.p * value.q) << 600), int(value.q) << 300)


class ExactLasso:
    def __init__(self, X, y, weights=None, intercept=True, standardize=False, positive=False):
        w = [fmpq(1)] * len(y) if weights is None else [rational(v) for v in weights]
        A = matrix([[1, *row, v] for row, v in zip(X, y, strict=True)])
        weighted = fmpq_mat([[u * v for v in row] for u, row in zip(w, A.tolist(), strict=True)])
        raw, self.total = weighted.transpose() * A, sum(w)
        columns = range(1, raw.nrows())
        centred = [
            [raw[i, j] - raw[0, i] * raw[0, j] / self.total for j in columns] for i in columns
        ]
        self.G = centred if intercept else [[raw[i, j] for j in columns] for i in columns]
        self.means = [raw[0, j] / self.total * intercept for j in columns]
        self.p, self.positive = len(columns) - 1, positive
        self.scales = [
            precise_root(centred[j][j] / self.total) if standardize else fmpq(1)
            for j in range(self.p)
        ]

    def _pulls(self, slopes, ridges):
        """Each column's correlation with the residuals, less the ridge's part."""
        return [
            row[-1] - sum(row[i] * b for i, b in slopes.items()) - ridges[j] * slopes.get(j, 0)
            for j, row in enumerate(self.G[:-1])
        ]

    def largest_penalty(self):
        pulls = [abs(row[-1]) / s for row, s in zip(self.G, self.scales, strict=False) if s]
        return to_float(max(pulls) / self.total)

    def optimum(self, guess, lasso, ridge=0.0):
        """The slopes by column, from a guess. It returns only when every condition holds."""
        limits = [rational(lasso) * self.total * s for s in self.scales]
        ridges = [rational(ridge) * s * s for s in self.scales]
        slopes = {j: rational(float(b)) for j, b in enumerate(guess) if b}
        signs = {j: 1 if b > 0 else -1 for j, b in slopes.items()}
        for _ in range(20 * self.p + 20):
            aim = {}
            if signs:
                G = fmpq_mat([[self.G[i][j] + ridges[i] * (i == j) for j in signs] for i in signs])
                right = fmpq_mat([[self.G[j][-1] - limits[j] * s] for j, s in signs.items()])
                aim = dict(zip(signs, G.solve(right).entries(), strict=True))
            if wrong := [j for j in signs if aim[j] * signs[j] <= 0]:
                step, gone = min((slopes[j] / (slopes[j] - aim[j]), j) for j in wrong)
                del signs[gone]
                slopes = {j: slopes[j] + step * (aim[j] - slopes[j]) for j in signs}
                continue
            slopes, pulls = aim, self._pulls(aim, ridges)
            sizes = [v if self.positive else abs(v) for v in pulls]
            excesses = [j for j in range(self.p) if sizes[j] > limits[j]]
            if not excesses:
                return slopes
            j = max(excesses, key=lambda j: (sizes[j] - limits[j]) ** 2 / self.G[j][j])
            slopes[j], signs[j] = fmpq(0), 1 if pulls[j] > 0 else -1
        raise AssertionError("The exact search did not end.")

    def error(self, found, exact):
        """As the promises define it."""
        s = [root(self.G[j][j] / self.total) for j in range(self.p + 1)]
        gaps = [s[j] * to_float(rational(float(b)) - exact.get(j, 0)) for j, b in enumerate(found)]
        size = math.hypot(*(s[j] * to_float(b) for j, b in exact.items()))
        return math.hypot(*gaps) / max(size, s[-1] / 1000)

    def intercept(self, exact):
        return to_float(self.means[-1] - sum(self.means[j] * b for j, b in exact.items()))

    def loss(self, slopes, lasso, ridge=0.0):
        v = {**slopes, self.p: fmpq(-1)}
        squares = sum(self.G[i][j] * a * b for i, a in v.items() for j, b in v.items())
        sizes = [abs(b) * self.scales[j] for j, b in slopes.items()]
        squares += rational(ridge) * sum(each * each for each in sizes)
        return to_float(squares / (2 * self.total) + rational(lasso) * sum(sizes))

    def check(self, fit, ridge=0.0):
        """The optimum's zeros are exact, the slopes have ten digits, and `digits` is honest."""
        exact = self.optimum(fit.slopes, fit.lasso, ridge)
        assert set(np.flatnonzero(fit.slopes)) <= set(exact)
        actual = -math.log10(max(self.error(fit.slopes, exact), 1e-16))
        assert actual >= 10
        assert actual - 6 <= fit.digits <= actual, (fit.digits, actual)
        np.testing.assert_allclose(fit.loss, self.loss(exact, fit.lasso, ridge), rtol=1e-8)
        return exact
