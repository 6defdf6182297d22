"""Instruments, lags and serial errors from several threads, and the passes that they take."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

import truefit
from truefit.formula.source import TableSource


def panel(count):
    rng = np.random.default_rng(0)
    firm, year = np.divmod(rng.permutation(count), 50)
    x, z, shock = rng.normal(size=(3, count))
    columns = {"x": x, "z": z, "price": z + shock, "y": x - z + shock * x}
    return pl.DataFrame({"firm": firm, "year": year} | columns)


@pytest.mark.parametrize("cov", [truefit.NeweyWest(2), truefit.DriscollKraay(2)])
def test_threads_that_share_a_frame_get_the_same_bits(cov):
    frame = panel(120_000)

    def fitted(_):
        formula = "y ~ lag(x, 0:1) | price ~ lag(z, 0:2)"
        fit = truefit.lm(formula, frame, time="year", unit="firm", cov=cov)
        return (*fit.params, *fit.se, *fit.iv_tests()["value"])

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(fitted, range(4))) == {fitted(None)}


def test_instruments_that_use_up_the_rows_cannot_be_tested():
    tests = truefit.lm("y ~ x | price ~ z + I(z^3)", panel(4), cov="HC1").iv_tests()
    assert tests["value"].is_nan().all()


def test_every_stage_has_its_robust_errors_from_one_pass(monkeypatch, tmp_path):
    panel(500).write_csv(path := tmp_path / "panel.csv")
    passes, blocks = [], TableSource.blocks
    monkeypatch.setattr(TableSource, "blocks", lambda self: passes.append(1) or blocks(self))
    monkeypatch.setattr(TableSource, "reread", None)
    truefit.lm("y ~ x | price ~ z + I(z^3)", path, cov="HC1")
    assert len(passes) == 1
