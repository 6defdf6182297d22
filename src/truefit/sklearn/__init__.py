"""scikit-learn estimators. They only translate: every number comes from truefit's own calls."""

from importlib.util import find_spec

if find_spec("sklearn") is None:
    raise ImportError("truefit.sklearn needs scikit-learn: install truefit's sklearn extra.")

from truefit.sklearn.descent import GradientDescentRegressor
from truefit.sklearn.direct import LinearRegression, Ridge
from truefit.sklearn.lasso import ElasticNet, Lasso
from truefit.sklearn.lasso_cv import ElasticNetCV, LassoCV
from truefit.sklearn.ridge_cv import RidgeCV

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "GradientDescentRegressor",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "Ridge",
    "RidgeCV",
]
