"""A million sparse features, more columns than rows, and tall sparse data."""

import tempfile
import warnings

import numpy as np
import scipy.sparse
from sklearn.linear_model import LinearRegression, Ridge

import truefit
from benchmarks.harness import Target, digits, peak_megabytes, race, verdict
from benchmarks.problems import regression, sparse_regression


def sparse_ridge(n: int, p: int) -> None:
    X, y = sparse_regression(n, p)
    at_zero = np.linalg.norm(X.T @ (y - y.mean()))

    def gradient_digits(line: tuple[float, np.ndarray]) -> float:
        return -np.log10(np.linalg.norm(X.T @ (X @ line[1] + line[0] - y) + line[1]) / at_zero)

    def ours() -> tuple[float, np.ndarray]:
        fit = truefit.fit(X, y, ridge=1.0)
        return fit.intercept, fit.slopes

    def theirs(**options: float) -> tuple[float, np.ndarray]:
        model = Ridge(1.0, **options).fit(X, y)
        return model.intercept_, model.coef_

    race(
        f"Ridge on sparse {n:,} × {p:,}",
        {
            "truefit": ours,
            "scikit-learn": theirs,
            "scikit-learn, tol=1e-8": lambda: theirs(tol=1e-8),
        },
        gradient_digits,
        [
            Target(3, "its default", ["scikit-learn"]),
            Target(10, "at equal accuracy", ["scikit-learn, tol=1e-8"]),
        ],
        passes=lambda digits: digits >= 8,
        unit="digits of the gradient",
    )
    megabytes = (X.data.nbytes + X.indices.nbytes + X.indptr.nbytes) / 1e6
    with tempfile.TemporaryDirectory() as folder:
        scipy.sparse.save_npz(path := f"{folder}/X.npz", X, compressed=False)
        setup = f"import scipy.sparse, truefit; X = scipy.sparse.load_npz({path!r})"
        peak = peak_megabytes(setup, "truefit.fit(X, X.sum(axis=1), ridge=1.0)")[1]
    limit = 3 * megabytes + 300
    verdict(f"a whole process under {limit:.0f} MB", f"{peak:.0f} MB", peak < limit)


def short(n: int, p: int) -> None:
    X, y = regression(n, p)
    centred = X - X.mean(axis=0)
    left, values, right = np.linalg.svd(centred, full_matrices=False)
    effects = (y - y.mean()) @ left[:, :-1]
    exact = [effects * values[:-1] / (values[:-1] ** 2 + ridge) @ right[:-1] for ridge in (0, 1)]
    entrants = {
        "truefit": lambda: truefit.fit(X, y).slopes,
        "scikit-learn": lambda: LinearRegression().fit(X, y).coef_,
        "numpy.linalg.lstsq": lambda: np.linalg.lstsq(centred, y - y.mean())[0],
    }
    race(
        f"Minimum norm, {n} × {p:,}",
        entrants,
        lambda slopes: digits(slopes, exact[0]),
        [Target(10, "both")],
    )
    entrants = {
        "truefit": lambda: truefit.fit(X, y, ridge=1.0).slopes,
        "scikit-learn": lambda: Ridge(1.0).fit(X, y).coef_,
    }
    race(
        f"Ridge, {n} × {p:,}",
        entrants,
        lambda slopes: digits(slopes, exact[1]),
        [Target(2, "scikit-learn")],
    )


def tall_sparse(n: int, p: int, density: float, ratio: float) -> None:
    rng = np.random.default_rng(0)
    X = scipy.sparse.random_array((n, p), density=density, format="csr", rng=rng)
    y = X @ rng.standard_normal(p) + rng.standard_normal(n)
    A = scipy.sparse.hstack([np.ones((n, 1)), X], format="csr")
    exact = np.linalg.solve((A.T @ A).toarray(), A.T @ y)[1:]  # the condition is near 1
    entrants = {
        "truefit": lambda: truefit.fit(X, y).slopes,
        "scikit-learn": lambda: LinearRegression().fit(X, y).coef_,
    }
    race(
        f"Sparse {n:,} × {p} at {100 * density:g}%",
        entrants,
        lambda slopes: digits(slopes, exact),
        [Target(ratio, "scikit-learn")],
    )


def run() -> None:
    warnings.simplefilter("ignore", truefit.CollinearityWarning)
    short(100, 500_000)
    short(300, 1000)
    tall_sparse(2_000_000, 200, 0.02, 3)
    tall_sparse(50_000, 1500, 0.005, 1)
    tall_sparse(20_000, 2000, 0.01, 1)
    sparse_ridge(1_000_000, 1_000_000)
    sparse_ridge(2_000_000, 1_000_000)
