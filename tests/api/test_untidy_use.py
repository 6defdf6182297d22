"""Ways in which a table, or what is done with it, could mislead or lose something."""

import numpy as np
import pandas as pd
import pytest

import truefit


@pytest.fixture
def write(tmp_path):
    def write(text, name="table.txt"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def test_a_model_fitted_on_decimal_commas_doubts_a_lone_point(write, tmp_path):
    truefit.lm("y ~ x", write("x\ty\n1.234,5\t2.469\n2.000\t4.000\n900\t1.800\n")).save(
        tmp_path / "model.json"
    )
    fit = truefit.load(tmp_path / "model.json")
    with pytest.raises(truefit.DataError, match="'2.000'.* ambiguous"):
        fit.predict(write("x\tz\n2.000\t1\n"))
    assert fit.predict(write("x\tz\n2.000\t1\n"), decimal=",") == pytest.approx([4000])
    assert fit.predict(write("x\tz\n2.000\t1\n0.5\t1\n")) == pytest.approx([4, 1])


def test_dotted_dates_follow_the_fit_and_iso_text_is_a_date(write):
    fit = truefit.lm("y ~ d", write("d,y\n03.01.2024,1\n03.15.2024,15\n03.28.2024,28\n"))
    assert fit.predict(write("d,z\n03.05.2024,1\n")) == pytest.approx([5])
    assert fit.predict({"d": "2024-03-05"}) == pytest.approx([5])


def test_close_codes_and_swallowed_rows_are_pointed_out(write):
    codes = write("v,y\n" + "3.1,1\n3.10,50\n3.9,9\n" * 3)
    assert "kept apart as codes" in truefit.lm("y ~ factor(v)", codes).summary()
    dittos = write('n,x,y\na,1,1\n",2,2\nb,3,4\n",4,3\nc,5,5\nd,6,7\n')
    with pytest.raises(truefit.DataError, match="Line 3 .* opens a quote"):
        truefit.compare("y ~ x", dittos, solvers=["direct"])


def test_a_report_never_replaces_its_data(write):
    path = write("x,y\n1,2\n2,4\n3,7\n")
    with pytest.raises(truefit.Error, match="overwrite an input"):
        truefit.lm("y ~ x", path).report([path], path=path)
    assert path.read_text().startswith("x,y")


def test_series_with_different_indexes_are_refused():
    columns = {"x": pd.Series([1, 2, 3.0]), "y": pd.Series([2, 4, 6.0])[::-1]}
    for call in lambda: truefit.lm("y ~ x", columns), lambda: truefit.fit(columns, [1, 2, 3]):
        with pytest.raises(truefit.DataError, match="different indexes"):
            call()


@pytest.mark.parametrize("count", [1, 3])
def test_the_level_none_is_not_missing_among_levels_that_are_numbers(tmp_path, count):
    fit = truefit.lm("y ~ pets", {"pets": ["None", "1", "2", "3+"] * 2, "y": [5, 6, 7, 8] * 2})
    for number in range(count):
        (tmp_path / f"{number}.csv").write_text("id,pets\n1,2\n2,None\n3,1\n4,\n")
    expected = [7, 5, 6, float("nan")] * count
    assert fit.predict(tmp_path / "*.csv").tolist() == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d.%m.%Y"])
def test_a_time_of_day_that_first_comes_late(write, spelling):
    days = pd.date_range("1990-01-01", periods=5000)
    cells, seconds = list(days.strftime(spelling)), np.arange(5000) * 86_400
    cells[4321] += " 06:00"
    seconds[4321] += 21_600
    y = np.random.default_rng(0).normal(size=5000) + seconds / 1e7
    path = write("t,y\n" + "".join(f"{t},{v}\n" for t, v in zip(cells, y, strict=True)))
    fit = truefit.lm("y ~ t", path)
    assert fit.slopes[0] == pytest.approx(np.polyfit(seconds, y, 1)[0], rel=1e-11)


@pytest.mark.parametrize("blank", ["a", "c"])
@pytest.mark.parametrize("values", [["p", "p", "q"], [False, False, True]])
def test_a_parquet_file_in_which_a_column_has_no_values(tmp_path, blank, values):
    pd.DataFrame({"y": [7.0, 9], "g": [None, None]}).to_parquet(tmp_path / f"{blank}.parquet")
    pd.DataFrame({"y": [1.0, 2, 4], "g": values}).to_parquet(tmp_path / "b.parquet")
    fit = truefit.lm("y ~ g", str(tmp_path / "*.parquet"))
    assert (fit.params.tolist(), fit.n_dropped) == ([1.5, 2.5], 2)
