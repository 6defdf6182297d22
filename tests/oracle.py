"""Least squares in exact rational arithmetic, and problems to try it on."""

import math
from fractions import Fraction
from functools import cached_property

import numpy as np
from flint import fmpq, fmpq_mat


def rational(value):
    if isinstance(value, fmpq):
        return value
    return (
        fmpq(int(value))
        if isinstance(value, int | np.integer | np.bool_)
        else fmpq(*value.as_integer_ratio())
    )


def matrix(rows):
    return fmpq_mat([[rational(value) for value in row] for row in rows])


def to_float(value):
    return float(Fraction(int(value.p), int(value.q)))


def floats(values):
    return np.array([[to_float(value) for value in row] for row in values.tolist()])


def root(value):
    """A square root that does not overflow on the way."""
    half = (int(value.p).bit_length() - int(value.q).bit_length()) // 2
    return math.ldexp(math.sqrt(to_float(value / fmpq(4) ** half)), half)


class Exact:
    """The exact solution for the numbers as given."""

    def __init__(self, X, y, weights=None, intercept=True, ridge=0.0):
        rows = np.asarray(X).reshape(len(y), -1)
        self.first = int(intercept)
        self.w = [fmpq(1)] * len(y) if weights is None else [rational(w) for w in weights]
        self.A, self.y = (
            matrix([[1] * self.first + list(row) for row in rows]),
            matrix([[v] for v in y]),
        )
        self.WA = fmpq_mat(
            [[w * v for v in row] for w, row in zip(self.w, self.A.tolist(), strict=True)]
        )
        self.gram = self.WA.transpose() * self.A
        self.k = self.gram.nrows()
        penalised = fmpq_mat(self.gram)
        for j in range(self.first, self.k):
            penalised[j, j] += rational(ridge)
        self.inverse = penalised.inv()
        self.beta = self.inverse * (self.WA.transpose() * self.y)
        self.params = floats(self.beta)[:, 0]
        self.nobs = sum(w > 0 for w in self.w)

    @cached_property
    def residuals(self):
        return (self.y - self.A * self.beta).entries()

    @cached_property
    def rss(self):
        return sum(w * e * e for w, e in zip(self.w, self.residuals, strict=True))

    @property
    def variance(self):
        return self.rss / (self.nobs - self.k)

    @property
    def se(self):
        return np.array([root(self.variance * self.inverse[j, j]) for j in range(self.k)])

    @cached_property
    def leverages(self):
        pairs = zip((self.A * self.inverse).tolist(), self.WA.tolist(), strict=True)
        return [sum(a * b for a, b in zip(left, right, strict=True)) for left, right in pairs]

    def sandwich(self, power=0, groups=None):
        """The covariance from scores summed by group, over (1 - leverage) to a power."""
        groups = range(len(self.w)) if groups is None else groups
        scores, room = {}, {}
        for group, row, e, h in zip(
            groups, self.WA.tolist(), self.residuals, self.leverages, strict=True
        ):
            scores[group] = scores.get(group, fmpq_mat(1, self.k)) + fmpq_mat([row]) * e
            room[group] = (1 - h) ** power
        meat = sum(
            (s.transpose() * s / room[g] for g, s in scores.items()), fmpq_mat(self.k, self.k)
        )
        return self.inverse * meat * self.inverse

    def wald(self, restrictions, values, covariance=None):
        L, covariance = matrix(restrictions), covariance or self.inverse * self.variance
        gap = L * self.beta - matrix([[v] for v in values])
        return to_float(
            (gap.transpose() * (L * covariance * L.transpose()).inv() * gap)[0, 0]
        ) / len(values)

    def error(self, slopes):
        """The error as the promises define it."""
        total, G = sum(self.w), self.gram
        sums = [G[0, j] if self.first else 0 for j in range(self.k)]
        s = np.array(
            [root((G[j, j] - sums[j] ** 2 / total) / total) for j in range(self.first, self.k)]
        )
        y = self.y.entries()
        mean = sum(w * v for w, v in zip(self.w, y, strict=True)) / total * self.first
        spread = root(sum(w * (v - mean) ** 2 for w, v in zip(self.w, y, strict=True)) / total)
        exact = self.beta.entries()[self.first :]
        gaps = np.array([to_float(rational(b) - e) for b, e in zip(slopes, exact, strict=True)])
        size = max(math.hypot(*(s * self.params[self.first :])), spread / 1000)
        return math.hypot(*(s * gaps)) / size


def shortest_slopes(X, y):
    """The minimum-norm slopes through fewer rows than columns, with an intercept."""
    A, b = matrix(X).tolist(), [rational(v) for v in y]
    D = fmpq_mat([[v - first for v, first in zip(row, A[0], strict=True)] for row in A[1:]])
    return floats(D.transpose() * (D * D.transpose()).solve(fmpq_mat([[v - b[0]] for v in b[1:]])))[
        :, 0
    ]


def conditioned(rng, n, p, condition):
    """Centred columns of about unit variance, with about the given condition."""
    noise = rng.normal(size=(n, p))
    left, right = (
        np.linalg.qr(noise - noise.mean(axis=0))[0],
        np.linalg.qr(rng.normal(size=(p, p)))[0],
    )
    X = left * np.logspace(0, -math.log10(condition), p) @ right
    return X / X.std(axis=0)
