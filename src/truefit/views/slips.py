"""For what users of other libraries are likely to write on a fit, a pointer to the right call."""

import difflib
from collections.abc import Mapping, Sequence
from typing import Any

from truefit.base.errors import Error, KeywordError
from truefit.model.design import Design

# Ours, and what scikit-learn, statsmodels, SciPy or R call it.
_SYNONYMS = {
    "slopes": "coef_ slope",
    "intercept": "intercept_",
    "params": "coef coefs coefficients beta",
    "names": "feature_names_in_ exog_names",
    "se": "bse stderr std_errors",
    "t": "tvalues tstat",
    "p": "pvalues pvalue p_values",
    "vcov": "cov_params",
    "cov": "cov_type",
    "conf_int()": "confint",
    "table()": "tidy",
    "test(hypotheses)": "t_test wald_test",
    "estimate(combinations)": "lincom contrast",
    "means(category, data)": "emmeans lsmeans",
    "pairs(category, data)": "t_test_pairwise tukey",
    "marginal_effects(column, data)": "get_margeff margins avg_slopes",
    "f_test(smaller_fit)": "compare_f_test",
    "r2": "rsquared r_squared",
    "adj_r2": "rsquared_adj",
    "f.value": "fvalue",
    "f.p": "f_pvalue",
    "f.df1": "df_model",
    "loglik": "llf logLik",
    "sigma ** 2": "scale mse_resid",
    "rank": "rank_",
    "condition": "condition_number",
    "residuals(data)": "resid",
    "predict(data)": "fittedvalues fitted_values fitted",
    "predict_interval(data)": "get_prediction",
    "diagnostics(data)": "get_influence influence hatvalues leverage cooks_distance",
}
_OURS = {theirs: ours for ours, names in _SYNONYMS.items() for theirs in names.split()}
_KEYWORDS = {
    "interval": "For intervals, use fit.predict_interval(data, kind=...).",
    "alpha": "Give level, such as level=0.95 for alpha=0.05.",
    "ax": "To draw in your own axes, use fit.plot(data, ax=ax).",
    **dict.fromkeys(("data", "X", "y"), "Give the data by position."),
}


def no_attribute(name: str, known: Sequence[str]) -> AttributeError:
    message = f"A Fit has no attribute {name!r}."
    if ours := _OURS.get(name):
        why = "It holds no rows, so use" if ours.endswith("(data)") else "Use"
        message += f" {why} fit.{ours}."
    elif close := difflib.get_close_matches(name, known, 1):
        message += f" Did you mean {close[0]!r}?"
    return AttributeError(message)


def check_keywords(call: str, options: Mapping[str, Any]) -> None:
    """Refuse those that the reader would take for its own."""
    for name in options:
        if name in _KEYWORDS:
            raise KeywordError(f"{call} has no option {name!r}. {_KEYWORDS[name]}")


def check_data(call: str, design: Design, data: Sequence[Any]) -> None:
    """For a call that needs the response as well as the predictors."""
    count, wanted, usage = (1, "one table", "data") if design.formula else (2, "X and y", "X, y")
    if len(data) < count:
        raise Error(
            f"A fit holds no rows, so this needs the data: give it {wanted}, as in {call}({usage})."
        )
    if len(data) > count:
        made = "from a formula" if design.formula else "on arrays"
        raise Error(
            f"This model was fitted {made}, so {call} takes {wanted}, and all else by keyword."
        )
