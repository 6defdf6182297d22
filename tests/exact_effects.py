"""The fit with a dummy for every level, in exact rational arithmetic, and panels to try it on."""

from collections import Counter

import numpy as np
from flint import fmpq, fmpq_mat
from oracle import floats, matrix, rational, root, to_float


def without_singletons(factors, frequencies):
    """A mask of the rows that are left, found one round at a time."""
    kept = np.ones(len(frequencies), bool)
    while True:
        alone = np.zeros(len(kept), bool)
        for labels in factors:
            counts = Counter(np.repeat(labels[kept], frequencies[kept]).tolist())
            alone |= kept & np.array([counts[label] == 1 for label in labels.tolist()])
        if not alone.any():
            return kept
        kept &= ~alone


def independent_dummies(factors):
    dummies = np.hstack([labels[:, None] == np.unique(labels) for labels in factors])
    echelon, rank = matrix(dummies).rref()
    leading = [next(k for k, value in enumerate(row) if value) for row in echelon.tolist()[:rank]]
    return dummies[:, leading]


def _scaled(rows, factors):
    return fmpq_mat([[v * f for v in row] for row, f in zip(rows.tolist(), factors, strict=True)])


class ExactEffects:
    """`X` is a list of columns, each of which keeps its own dtype."""

    def __init__(self, X, y, factors, weights=None):
        self.factors, self.n, self.p = factors, len(y), len(X)
        self.w = [fmpq(1)] * len(y) if weights is None else list(map(rational, weights))
        D = matrix(independent_dummies(factors))
        weighted = _scaled(D, self.w).transpose()
        self.projection = D * (weighted * D).solve(weighted)
        A, b = matrix(zip(*X, strict=True)), matrix(y[:, None])
        self.A, within = A - self.projection * A, b - self.projection * b
        self.bread = (self.A.transpose() * _scaled(self.A, self.w)).inv()
        self.exact = self.bread * (_scaled(self.A, self.w).transpose() * within)
        self.e = (within - self.A * self.exact).entries()
        self.slopes, self.residuals = floats(self.exact)[:, 0], np.array([*map(to_float, self.e)])
        self.rank, self.df = D.ncols(), self.n - self.p - D.ncols()
        self.squares = self._squares(self.e)
        mean = sum(w * v for w, v in zip(self.w, b.entries(), strict=True)) / sum(self.w)
        self.r2 = 1 - to_float(self.squares / self._squares([v - mean for v in b.entries()]))
        self._within = self._squares(within.entries())
        self.r2_within = 1 - to_float(self.squares / self._within)

    def _squares(self, values):
        return sum(w * v * v for w, v in zip(self.w, values, strict=True))

    def error(self, slopes):
        """As the promise defines it, on the demeaned columns."""
        scales = [self._squares(column) for column in self.A.transpose().tolist()]
        terms = list(zip(scales, slopes, self.exact.entries(), strict=True))
        size = max(sum(s * b * b for s, _, b in terms), self._within / 10**6)
        return to_float(sum(s * (rational(a) - b) ** 2 for s, a, b in terms) / size) ** 0.5

    @property
    def leverages(self):
        hat = self.A * self.bread * self.A.transpose()
        return [self.projection[i, i] + self.w[i] * hat[i, i] for i in range(self.n)]

    def se(self, cov="classical"):
        if cov == "classical":
            return self._roots(self.bread * (self.squares / self.df))
        power = {"HC2": 1, "HC3": 2}.get(cov, 0)
        divisors = [(1 - h) ** power for h in self.leverages] if power else [1] * self.n
        terms = [(w * e) ** 2 / d for w, e, d in zip(self.w, self.e, divisors, strict=True)]
        meat = self.A.transpose() * _scaled(self.A, terms)
        return self._roots(
            self.bread * meat * self.bread * (fmpq(self.n, self.df) if cov == "HC1" else 1)
        )

    def clustered_se(self, ways):
        def is_nested(labels, way):
            return len(set(zip(labels, way, strict=True))) == len(set(labels))

        free = [x for x in self.factors if not any(is_nested(x, way) for way in ways)]
        k = self.p + (independent_dummies(free).shape[1] if free else 1)
        scores = _scaled(self.A, [w * e for w, e in zip(self.w, self.e, strict=True)])
        both = np.unique(np.column_stack(ways), axis=0, return_inverse=True)[1]
        meat = fmpq_mat(self.p, self.p)
        for sign, way in zip((1, 1, -1), [*ways, both] if len(ways) == 2 else ways, strict=False):
            sums = matrix(np.unique(way)[:, None] == way) * scores
            meat += sums.transpose() * sums * fmpq(sign * sums.nrows(), sums.nrows() - 1)
        return self._roots(self.bread * meat * self.bread * fmpq(self.n - 1, self.n - k))

    def _roots(self, variances):
        diagonal = [variances[j, j] for j in range(self.p)]
        return np.array([root(value) if value > 0 else np.nan for value in diagonal])


def factors_of(shape, rng, n):
    """Named columns of labels."""
    a, b = rng.geometric(0.12, n), rng.integers(0, 6, n)
    if shape == "disconnected":
        b = b // 3 + 2 * (a % 3)
    elif shape == "chained":
        a = np.arange(n) // 4
        b = a + np.arange(n) % 2
    elif shape == "nested":
        b = a // 2
    others = {
        "one": {},
        "three": {"b": b, "c": rng.integers(0, 4, n)},
        "cohorts": {"b": b, "c": a % 4 + b},  # as age, period and cohort, with a hidden redundancy
        "four": {"b": b, "c": b // 2, "d": rng.integers(0, 3, n)},
    }
    return {"a": a, **others.get(shape, {"b": b})}


SHAPES = "one", "unbalanced", "disconnected", "chained", "nested", "three", "cohorts", "four"


def panel(shape, seed=0, n=90, effects=1.0):
    """Columns x, z and y with effects of about that size, the factors, and more to weight by."""
    rng = np.random.default_rng(seed)
    factors = factors_of(shape, rng, n)

    def column():
        sums = sum(rng.normal(size=own.max() + 1)[own] for own in factors.values())
        return effects * sums + rng.normal(size=n)

    x, z = column(), column()
    table = {"x": x, "z": z, "y": column() + x - z / 2, **factors}
    table |= {"w": rng.lognormal(size=n), "f": rng.integers(1, 4, n), "g": rng.integers(0, 7, n)}
    return table, list(factors)


def exact_fit(table, factors, weights=None, frequencies=None, predictors=("x", "z")):
    """With the positions of its observations among the table's rows."""
    counts = table[frequencies] if frequencies else np.ones(len(table["y"]), int)
    kept = without_singletons([table[name] for name in factors], counts)
    rows = np.repeat(np.flatnonzero(kept), counts[kept])
    X, labels = ([table[name][rows] for name in names] for names in (predictors, factors))
    return ExactEffects(
        X, table["y"][rows], labels, table[weights][rows] if weights else None
    ), rows
