"""Formulas and frames in workers that were forked after Polars had run."""

import multiprocessing
import os
import pickle
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import psutil
import pytest

import truefit
from truefit import sklearn as ours

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*fork"),
]

TEXT = "g,y\na,1\na,3\nb,10\nb,12\nc,20\nc,22\n"
MEANS = [2, 2, 11, 11, 21, 21]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("forks") / "groups.csv"
    path.write_text(TEXT)
    truefit.lm("y ~ g", path)
    return path


@pytest.fixture(scope="module")
def in_worker(path):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        yield lambda function, *arguments: pool.apply_async(function, arguments).get(100)


def test_every_kind_of_data(in_worker, path):
    frame = pl.read_csv(path)
    expected = truefit.lm("y ~ g", path).params
    assert expected == pytest.approx([2, 9, 19])
    for data in path, frame, pl.scan_csv(path), frame.to_pandas(), frame.to_dict(as_series=False):
        assert (in_worker(truefit.lm, "y ~ g", data).params == expected).all()


def use_everything(path):
    os.chdir(path.parent)
    with path.open() as stream:
        truefit.lm(formula=None, data=stream).save("model.json")
    fit = pickle.loads(pickle.dumps(truefit.load("model.json")))
    assert fit.predict(path.name) == pytest.approx(MEANS)
    assert fit.predict_interval(path).mean(axis=1) == pytest.approx(MEANS)
    assert fit.residuals(path) == pytest.approx([-1, 1] * 3)
    assert "g[b]" in fit.summary() and fit.plot(path).axes
    comparison = truefit.compare("y ~ g", path, ["direct", "bgd"])
    assert comparison.fits["bgd"].params == pytest.approx([2, 9, 19], abs=0.1)
    return fit.diagnostics(path), fit.table(), fit.anova()


def test_every_call_on_rows(in_worker, path):
    diagnostics, table, anova = in_worker(use_everything, path)
    assert diagnostics["leverage"].to_list() == pytest.approx([0.5] * 6)
    assert table["estimate"].to_list() == pytest.approx([2, 9, 19])
    assert anova["df"].to_list() == [2, 3]


def test_arrays_in_a_polars_frame(in_worker):
    x = np.arange(200_000.0)
    frame = pl.concat([pl.DataFrame({"a": x, "b": x % 7, "y": 2 * x + x % 7})] * 2, rechunk=False)
    fit = in_worker(truefit.fit, frame.drop("y"), frame["y"])
    assert fit.slopes == pytest.approx([2, 1])


def estimate(frame, targets):
    flagged = ours.LinearRegression().fit(frame, targets)
    score = flagged.score(frame, targets)
    flagged.coef_[:] = 0
    chosen = ours.RidgeCV(cv=3).fit(frame, targets["y"], sample_weight=targets["z"])
    return np.r_[score, flagged.predict(frame)[0], chosen.best_score_, chosen.coef_]


def test_estimators_on_polars_frames(in_worker):
    x = np.arange(60.0)
    frame = pl.DataFrame({"a": x, "b": x % 7, "flag": x % 3 == 0})
    targets = pl.DataFrame({"y": 2 * x + x % 5, "z": 1 + x % 4})
    expected = estimate(frame.to_pandas(), targets.to_pandas())
    assert in_worker(estimate, frame, targets) == pytest.approx(expected)


def test_forked_dask_workers(in_worker, path):
    frame = dd.from_pandas(pd.read_csv(path), npartitions=2)
    with ThreadPoolExecutor(1) as threads:
        pool = SimpleNamespace(submit=partial(threads.submit, in_worker), _max_workers=1)
        with dask.config.set(scheduler="processes", pool=pool):
            assert truefit.lm("y ~ g", frame).predict(frame).compute().tolist() == pytest.approx(
                MEANS
            )


def go_wrong(path):
    with pytest.warns(truefit.CollinearityWarning) as caught:
        truefit.lm("y ~ x + I(2 * x)", {"x": [1, 2, 4], "y": [1, 2, 3]})
    assert caught[0].filename == __file__
    with pytest.raises(truefit.FormulaError, match="absent"):
        truefit.lm("y ~ absent", path)
    with pytest.raises(truefit.Error, match="spawn"):
        truefit.lm("y ~ g", {"y": [lambda: 0]})
    return truefit.lm("y ~ g", path).nobs


def test_warnings_and_errors_come_back(in_worker, path):
    assert in_worker(go_wrong, path) == 6


def test_a_busy_subprocess_ends_with_its_worker(path, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    worker = multiprocessing.get_context("fork").Process(target=truefit.lm, args=("y ~ g", pipe))
    worker.start()
    with pipe.open("w"):  # which returns once the subprocess is reading
        (child,) = psutil.Process(worker.pid).children()
        os.kill(worker.pid, signal.SIGKILL)
        worker.join()
        for _ in range(600):
            time.sleep(0.05)
            if has_ended(child):
                break
        assert has_ended(child)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
