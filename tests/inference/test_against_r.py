"""Every figure of R's answers, through `lm` on the files as they are."""

import json
import re

import numpy as np
import polars as pl
import pytest

import truefit

pytestmark = pytest.mark.filterwarnings("ignore::truefit.CollinearityWarning")


def close(found, expected, atol=0.0):
    np.testing.assert_allclose(
        np.array(found, float), np.array(expected, float), rtol=1e-9, atol=atol
    )


@pytest.fixture(params=range(13))
def case(request, reference):
    model = json.loads((reference / "r/answers.json").read_text())["models"][request.param]
    path = reference / "r" / model["data"]
    return (
        model,
        path,
        lambda **options: truefit.lm(model["r_formula"], path, weights=model["weights"], **options),
    )


def test_estimates_and_statistics(case):
    model, _, lm = case
    fit = lm()
    assert [re.sub(r"[][]", "", name) for name in fit.names] == [
        term.replace("(Intercept)", "Intercept") for term in model["terms"]
    ]
    close(fit.params, model["coef"])
    for name in [
        "se",
        "t",
        "p",
        "sigma",
        "r2",
        "adj_r2",
        "loglik",
        "aic",
        "bic",
        "nobs",
        "rank",
        "df_resid",
    ]:
        close(getattr(fit, name), model[name], atol=1e-300)
    close(fit.conf_int().T, [model["confint"]["lower"], model["confint"]["upper"]])
    close(fit.f, [model["f"][name] for name in fit.f._fields], atol=1e-300)
    close(fit.table()["upper"], model["confint"]["upper"])
    close(np.sqrt(np.diag(fit.vcov)), model["se"])


def test_robust_errors(case):
    model, _, lm = case
    for kind, expected in model["se_hc"].items():
        close(lm(cov=kind).se, expected)
    for each in model["cluster"] or []:
        close(lm(cluster=each["by"]).se, each["se"])


def test_predictions(case):
    model, _, lm = case
    fit, expected = lm(), model["predict"]
    close(fit.predict(expected["newdata"]), expected["fit"])
    for kind in "confidence", "prediction":
        limits = fit.predict_interval(expected["newdata"], kind=kind, weights=1)
        close(limits.T, [expected[f"{kind[:4]}_lower"], expected[f"{kind[:4]}_upper"]])


def test_terms_and_influence(case):
    model, path, lm = case
    fit = lm()
    table = fit.anova()
    assert table["term"].to_list() == model["anova"]["terms"]
    for name in table.columns[1:]:
        close(table[name], model["anova"][name], atol=1e-300)
    if model["vif"]:
        assert list(fit.vif()) == model["vif"]["terms"]
        close(list(fit.vif().values()), model["vif"]["gvif"])
    for name, expected in (model["influence"] or {}).items():
        close(fit.diagnostics(path)["leverage" if name == "hat" else name], expected, atol=1e-14)


def test_a_frame_gives_the_file_s_fit(case):
    model, path, _ = case
    frame = pl.read_csv(path, null_values="NA", infer_schema_length=None)
    for data in frame, frame.lazy(), frame.to_pandas(), frame.to_arrow():
        close(truefit.lm(model["r_formula"], data, weights=model["weights"]).params, model["coef"])


@pytest.mark.parametrize("number", range(5))
def test_real_files(reference, number):
    model = json.loads((reference / "real/answers.json").read_text())["models"][number]
    formula = f"`{model['response']}` ~ " + " + ".join(f"`{name}`" for name in model["predictors"])
    fit = truefit.lm(formula, reference / "real" / model["file"])
    close(
        [*fit.params, *fit.se, fit.r2, fit.nobs],
        [*model["coef"], *model["se"], model["r2"], model["nobs"]],
    )
