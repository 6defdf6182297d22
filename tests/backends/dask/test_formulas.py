import gzip
import zipfile

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import truefit
from truefit import DataError
from truefit.backends.dask import files
from truefit.tables.options import ReadOptions

EDGES = [0, 0, 1, 90, 90, 91, 299, 300]


def sales(n=300):
    r = np.random.default_rng(0)
    data = pd.DataFrame(
        {
            "name": [f"p{k}" for k in range(n)],
            "x": np.sort(r.uniform(0, 10, n)) + 1e6,
            "city": r.choice(["Oslo", "Rome", "Lima"], n),
            "day": np.datetime64("2020-01-01", "s") + r.integers(0, 99, n) * 86_400,
            "firm": np.arange(n) // 11,
            "w": r.uniform(0, 2, n).round(),
            "y": r.normal(size=n),
        }
    )
    data.loc[200:210, ["city", "w"]] = "Bern", 1.0  # the baseline, in one partition only
    data.loc[250, ["day", "w"]] = np.datetime64("2020-01-01T00:00:01"), 1.0
    data.loc[[0, 120], "y"] = np.nan
    return data


def parts(data):
    return [data[start:stop] for start, stop in zip(EDGES, EDGES[1:], strict=False)]


def spread(data):
    return dd.from_delayed(list(map(dask.delayed, parts(data))), meta=data[:0], verify_meta=False)


def assert_same(fit, local):
    assert (fit.names, fit.nobs, fit.dropped) == (local.names, local.nobs, local.dropped)
    assert (fit.formula, fit.design.notes) == (local.formula, local.design.notes)
    assert_allclose(fit.params, local.params, rtol=1e-9, atol=1e-13)
    assert_allclose(fit.se, local.se, rtol=1e-8)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (None, {}),
        ("y ~ poly(x, 4) + city * scale(firm)", {"weights": "w", "cov": "HC3"}),
        ("y ~ 0 + city:poly(center(x), 2) + day", {"frequencies": "w"}),
        ("y ~ x + factor(firm)", {"cluster": "city"}),
        ("y ~ x", {"cluster": ["firm", "city"], "weights": "w"}),
    ],
)
def test_a_frame_gives_the_fit_in_memory(on_either, formula, options):
    data = sales()
    assert_same(truefit.lm(formula, spread(data), **options), truefit.lm(formula, data, **options))


def test_a_polynomial_needs_different_values_across_partitions():
    data = sales().assign(x=np.where(np.arange(300) < 91, 0.1, 0.7))
    assert truefit.lm("y ~ poly(x, 1)", spread(data)).rank == 2
    with pytest.raises(DataError, match="3 or more different values"):
        truefit.lm("y ~ poly(x, 2)", spread(data))


def test_categories_and_objects_keep_their_meaning():
    data = sales()
    data["flag"] = pd.Series([None] * 100 + [True, False] * 100, dtype=object)
    data["size"] = pd.Categorical(["lo", "hi", "hi"] * 100, ["lo", "hi"])
    with dask.config.set({"dataframe.convert-string": False}):
        lazy = spread(data).astype({"city": "category"})
        assert_same(*(truefit.lm("y ~ flag + size + city", each) for each in (lazy, data)))


def test_a_partition_of_another_kind_is_named():
    data = sales()
    pieces = [data[:100], data[100:].assign(x="?")]
    lazy = dd.from_delayed(list(map(dask.delayed, pieces)), meta=data[:0], verify_meta=False)
    with pytest.raises(DataError, match="'x' is of kind number .* text in partition 1"):
        truefit.lm("y ~ x", lazy)


def test_partitions_are_read_by_their_headings():
    data = sales()[["x", "firm", "y"]].dropna()
    pieces = [data[:100], pd.DataFrame(), data[100:][["firm", "y", "x"]]]
    lazy = dd.from_map(lambda k: pieces[k], range(3), meta=data[:0], enforce_metadata=False)
    assert_same(*(truefit.lm("y ~ x + firm", each) for each in (lazy, data)))
    fit = truefit.lm("w ~ x + firm + y", sales())
    assert_allclose(fit.predict(lazy).compute(), fit.predict(data))
    assert_allclose(truefit.fit_many(lazy, lazy)[0].slopes, [1, 0, 0], atol=1e-9)
    pieces[2] = data[100:][["x", "y"]]
    with pytest.raises(DataError, match="Partition 2 lacks 'firm'"):
        truefit.lm("y ~ x + firm", lazy)


@pytest.mark.parametrize("asked, solver", [("auto", "direct"), ("iterative", "iterative")])
def test_levels_too_many_for_moments(on_cluster, asked, solver):
    codes = np.arange(15_000) % 5000
    data = pd.DataFrame({"g": [f"c{k}" for k in codes], "y": codes % 7 + np.arange(15_000) // 5000})
    lazy = dd.from_pandas(data, npartitions=4)
    fit = truefit.lm("y ~ 0 + g", lazy, solver=asked)
    assert (fit.solver, fit.converged) == (solver, True)
    assert_allclose(fit.predict(lazy).compute(), codes % 7 + 1, atol=1e-6)
    assert truefit.lm("y ~ .", lazy).formula == "y ~ 1"


def test_predictions_are_lazy_and_keep_the_index(on_cluster):
    data = sales().set_index(np.arange(300) * 2)
    fit = truefit.lm("y ~ poly(x, 2) + city + day", data)
    data.loc[10, "x"] = np.nan
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("It was computed.")):
        lazy = fit.predict(spread(data))
        with pytest.raises(DataError, match="'city'"):
            fit.predict(spread(data[["x", "day"]]))
        with pytest.raises(DataError, match="on Dask's workers"):
            fit.residuals(spread(data))
    expected = pd.Series(fit.predict(data), data.index, name="prediction")
    pd.testing.assert_series_equal(lazy.compute(), expected, rtol=1e-12)
    data.loc[190, "city"] = "Kyiv"
    with pytest.raises(DataError, match="'Kyiv' in row 4 of partition 5"):
        fit.predict(spread(data)).compute()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_workers_read_files(client, tmp_path, monkeypatch, suffix):
    for number, part in enumerate(parts(sales())):
        getattr(part, f"to_{suffix}")(tmp_path / f"{number}.{suffix}", index=False)
    monkeypatch.chdir(tmp_path)
    for formula, options in (None, {}), ("y ~ poly(x, 2) + city", {"cluster": "firm"}):
        fit = truefit.lm(formula, f"*.{suffix}", client=client, **options)
        assert_same(fit, truefit.lm(formula, tmp_path / f"*.{suffix}", **options))


def test_bad_files_are_named(client, tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n1,2\n2,4\n3,5\n")
    (tmp_path / "b.csv").write_text("x,y\n1,2\n2,4\n3,oops\n")
    with pytest.raises(DataError, match=r"'oops' at line 4 of '.*b\.csv'"):
        truefit.lm("y ~ x", tmp_path / "*.csv", client=client)
    with pytest.raises(DataError, match="No file matches.*workers look"):
        truefit.lm("y ~ x", tmp_path / "*.tsv", client=client)
    with pytest.raises(DataError, match="leave out client"):
        truefit.lm("y ~ x", sales(), client=client)
    with pytest.raises(DataError, match="separator does not apply"):
        truefit.lm("y ~ x", spread(sales()), separator=";")


@pytest.fixture
def piece_count(client, monkeypatch):
    """Makes a small file count as a huge one."""
    monkeypatch.setattr(files, "LEAST_SECTION_BYTES", 1)
    return lambda path: len(files.FilesTable([str(path)], ReadOptions(), client).parts(()).inputs)


def test_one_large_parquet_file_is_shared(client, tmp_path, piece_count):
    data, path = sales(), tmp_path / "all.parquet"
    data.loc[222, "x"] = np.inf
    data.to_parquet(path, row_group_size=17)
    assert piece_count(path) > 2
    assert_same(truefit.lm("y ~ city", path, client=client), truefit.lm("y ~ city", path))
    with pytest.raises(DataError, match="infinite in row 222 of"):
        truefit.lm("y ~ x", path, client=client)


LINES = "".join(f"{k % 13},{k % 7}.5,g{k % 3}\n" for k in range(900))
TEXTS = {
    "titles and totals": (f"Sales\n\nx,y,g\n{LINES}Total,3144,\n" + "\n" * 3000).encode(),
    "quoted line ends": ("x,y,g\n" + LINES.replace("g1", '"g\n\n\n1"')).encode(),
    "blank rows": (
        "x,y,g\r\n" + LINES.replace("g1\n", "g1\n,,\n\n").replace("\n", "\r\n")
    ).encode(),
    "a late accent": f"x,y,g\n{LINES * 20}1,2,Genève\n{LINES * 3}".encode("cp1252"),
    "utf-16": f"x,y,g\n{LINES}".encode("utf-16"),
    "gzip": gzip.compress(f"x,y,g\n{LINES}".encode()),
}


@pytest.mark.parametrize("name", TEXTS)
def test_one_large_text_file_is_shared(client, tmp_path, piece_count, name):
    path = tmp_path / "all.csv"
    path.write_bytes(TEXTS[name])
    assert (piece_count(path) > 2) == (name not in ("utf-16", "gzip"))
    assert_same(truefit.lm("y ~ x + g", path, client=client), truefit.lm("y ~ x + g", path))


def test_a_zipped_file_is_not_cut_and_decimal_commas_are_remembered(client, tmp_path, piece_count):
    with zipfile.ZipFile(path := tmp_path / "all.zip", "w") as archive:
        archive.writestr("all.txt", "x\ty\n" + "0,5\t1\n1,5\t3\n2,5\t5\n" * 50)
    assert piece_count(path) == 1
    fit = truefit.lm("y ~ x", path, client=client)
    assert fit.slopes == pytest.approx([2])
    (tmp_path / "new.txt").write_text("x\tz\n2.000\t1\n")
    with pytest.raises(DataError, match="'2.000'.* ambiguous"):
        fit.predict(tmp_path / "new.txt")


def test_a_section_knows_its_line_numbers(client, tmp_path, piece_count):
    path = tmp_path / "all.csv"
    path.write_text(f"x,y,g\n{LINES * 20}1,oops,g1\n{LINES}")
    with pytest.raises(DataError, match="'oops' at line 18002 of"):
        truefit.lm("y ~ x", path, client=client)
