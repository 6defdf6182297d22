import io
import sys

import numpy as np
import polars as pl
import pytest

import truefit
from truefit.cli import main

ROWS = [("=1+1", 1, 1, 3), ("b", 1, 2, 1), ("=1+1", 3, 3, 7), ("=1+1", 2, 2, 5), ("b", 2, 4, -1)]


@pytest.fixture
def run(capfd, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    lines = [f"{g},2024-01-0{day},{x},{y}" for g, day, x, y in [*ROWS, ("c", 5, 1, "")]]
    (tmp_path / "data.csv").write_text("\n".join(["@g,day,x,y", *lines]))

    def run(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["truefit", "fit", "data.csv", "y ~ x", *arguments])
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capfd.readouterr()
        assert bool(ended.value.code) == fails, err
        return out, err

    return run


@pytest.mark.filterwarnings("default::truefit.CollinearityWarning")
def test_groups_as_csv_in_which_labels_stay_text(run, tmp_path):
    out, err = run("--by", "@g", "--cov", "HC1", "--plot", "slopes.png")
    table = pl.read_csv(io.StringIO(out))
    assert table["'@g"].to_list() == ["'=1+1", "b", "c"]
    np.testing.assert_allclose(table["x"], [2, -1, np.nan])
    assert "warning: In 1 of 3 groups" in err
    assert "Dropped 1 row" in err
    assert (tmp_path / "slopes.png").stat().st_size


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--window 3", {"window": 3}),
        ("--window all", {}),
        ("--window 2d --time day --by @g", {"window": "2d", "time": "day", "by": "@g"}),
        ("--half-life 1.5 --ridge 2", {"half_life": 1.5, "ridge": 2}),
    ],
)
def test_windows_as_csv(run, flags, options):
    assert run(*flags.split(), "--min-rows", "2", "-o", "fits.csv")[0] == ""
    expected = truefit.rolling("y ~ x", "data.csv", min_rows=2, **options)
    np.testing.assert_array_equal(pl.read_csv("fits.csv")["x"], expected.params[:, 1])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--window 0", "--window must be a positive whole number of rows"),
        ("--window 9d", "needs --time"),
        ("--window all --half-life 3", "not both"),
        ("--window 3 --cov HC1", "--cov cannot be used with --window"),
        ("--by x --save a.json", "--save cannot be used with --by"),
        ("--by x --solver sgd", "--solver cannot be used"),
        ("--by x --min-rows 2", "--min-rows is for --window"),
        ("--by x -o data.csv", "data.csv"),
        ("-o fits.csv", "--output is for the CSV"),
    ],
)
def test_an_option_is_never_ignored(run, flags, message):
    assert message in run(*flags.split(), fails=True)[1]
