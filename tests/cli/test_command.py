"""The command, as a user runs it."""

import csv
import io
import json
import os
import subprocess
import sys

import numpy as np
import pytest

import truefit
from truefit.cli import main

GROUPS = "g,y\na,1\na,3\nb,10\nb,12\nc,20\nc,22\n,5\n"
LINE = "x,y\n1,2\n2,4\n3,7\n4,9\n5,10\n6,11\n"


@pytest.fixture
def run(capfd, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "groups.csv").write_text(GROUPS)
    (tmp_path / "line.csv").write_text(LINE)

    def run(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["truefit", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capfd.readouterr()
        assert bool(ended.value.code) == fails, err
        return out, err

    return run


def test_a_lasso_is_standardised_unless_told_not_to(run):
    for flags, spread in ([], (35 / 12) ** 0.5), (["--no-standardize"], 1):
        record = json.loads(run("fit", "line.csv", "--lasso", 0.5, *flags, "--json")[0])
        assert record["slopes"] == [pytest.approx(13 / 7 - 0.5 * spread / (35 / 12))]
    assert "chosen by 6-fold" in run("fit", "line.csv", "--lasso", "auto")[0]
    assert "--lasso must be" in run("fit", "line.csv", "--lasso=-1", fails=True)[1]


def test_wine_as_json_and_as_text(run, reference):
    expected = json.loads((reference / "real/answers.json").read_text())["models"][0]
    path = reference / "real/winequality-red.csv"
    record = json.loads(run("fit", path, "quality ~ .", "--json")[0])
    np.testing.assert_allclose(
        [record["params"], record["se"]], [expected["coef"], expected["se"]], rtol=1e-10
    )
    out, err = run("fit", path)
    assert "Fitting quality ~ `fixed acidity` + " in err
    assert ["alcohol", "0.276198", "0.0264836"] in [line.split()[:3] for line in out.splitlines()]


@pytest.mark.filterwarnings("default::truefit.CollinearityWarning")
def test_json_has_null_for_nan_and_warnings_go_to_standard_error(run):
    out, err = run("fit", "line.csv", "y ~ x + I(2 * x)", "--json", "--cov", "HC1")
    assert json.loads(out)["params"] == [pytest.approx(2 / 3), pytest.approx(13 / 7), None]
    assert "warning: 'I(2 * x)' is a linear combination of 'x'" in err
    assert json.loads(run("fit", "line.csv", "--ridge", "1", "--json")[0])["se"] is None


def test_descent_compare_and_pictures(run, tmp_path):
    textbook = "--learning-rate", 0.01, "--epochs", 50, "--json"
    record = json.loads(
        run(
            "fit",
            "line.csv",
            "--solver",
            "bgd",
            "--tol",
            0,
            *textbook,
            "--plot",
            "fit.png",
            "--report",
            "r.html",
        )[0]
    )
    assert record["params"] == pytest.approx([0.465037481, 1.903906737])
    assert (
        "1.90390673"
        in run("compare", "line.csv", *textbook, "--plot", "all.svg", "--plot-kind", "path")[0]
    )
    starts = [(tmp_path / name).read_bytes()[:5] for name in ("fit.png", "all.svg", "r.html")]
    assert [start.lower() for start in starts] == [b"\x89png\r", b"<?xml", b"<!doc"]


def test_predict_keeps_a_row_for_each_row(run, tmp_path):
    run("fit", "groups.csv", "log(y) ~ g", "--save", "model.json")
    out, err = run("predict", "model.json", "groups.csv")
    header, *rows = csv.reader(io.StringIO(out))
    assert (header, rows[-1], len(rows)) == (["prediction"], [""], 7)
    assert float(rows[0][0]) == pytest.approx(np.log(3) / 2)
    assert "log(y)" in err and "Left 1 row empty" in err
    run("predict", "model.json", "groups.csv", "--interval", "confidence", "-o", "out.csv")
    lines = (tmp_path / "out.csv").read_text().splitlines()
    assert (lines[0], lines[-1]) == ("prediction,lower,upper", ",,")
    out, err = run(
        "predict", "model.json", "groups.csv", "--interval=confidence", "--scale=response"
    )
    logs, undone = (np.array(text[1].split(","), float) for text in (lines, out.splitlines()))
    assert undone == pytest.approx(np.exp(logs)) and "medians of y" in err


def test_predict_with_a_model_fitted_on_arrays(run, tmp_path):
    truefit.fit([0, 1, 2], [1, 3, 5]).save("model.json")
    (tmp_path / "new.csv").write_text("size\n10\nNA\n20\n")
    assert run("predict", "model.json", "new.csv")[0].split() == [
        "prediction",
        "21.0",
        '""',
        "41.0",
    ]


def test_a_model_fitted_on_arrays_takes_any_names_but_no_text(run, tmp_path):
    truefit.fit([[0, 0], [1, 0], [0, 1], [1, 1]], [1, 3, 4, 6]).save("model.json")
    (tmp_path / "new.csv").write_text("*,^b$\n10,1\n")
    assert float(run("predict", "model.json", "new.csv")[0].split()[1]) == pytest.approx(24)
    (tmp_path / "new.csv").write_text("size,city\n10,Oslo\n")
    assert "'city' holds text" in run("predict", "model.json", "new.csv", fails=True)[1]


def test_a_failed_prediction_keeps_the_old_output(run, tmp_path):
    run("fit", "groups.csv", "--save", "model.json")
    (tmp_path / "new.csv").write_text("g\na\nz\n")
    (tmp_path / "out.csv").write_text("old")
    assert (
        "'z' in line 3" in run("predict", "model.json", "new.csv", "-o", "out.csv", fails=True)[1]
    )
    assert (tmp_path / "out.csv").read_text() == "old"
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit absent.csv", "No file is named 'absent.csv'"),
        ("fit line.csv y~xx", "Did you mean 'x'"),
        ("fit line.csv --ridge much", "ridge must be"),
        ("fit line.csv --weigths x", "no option '--weigths'. Did you mean --weights?"),
        ("fit line.csv y ~ x", "in quotes"),
        ("fit line.csv y ~ x - 1", "in quotes"),
        ("fit -- -h.csv y~x", "No file is named '-h.csv'"),
        ("fit line.csv --epochs many", "--epochs: 'many' is not a whole number"),
        ("compare line.csv --cov HC1", "no option '--cov'"),
        ("fit line.csv --json y~xx", "Did you mean 'x'"),
        ("fit", "required: DATA"),
        ("fits", "invalid choice"),
        ("", "predict"),
        ("fit line.csv --epochs 5", "--epochs is for gradient descent"),
        ("fit line.csv --solver bgd --learning-rate 1", "0.125"),
        ("fit line.csv --save ./line.csv", "would overwrite an input"),
        ("fit l*.csv --report line.csv", "would overwrite an input"),
        ("fit line.csv --save nowhere/model.json", "folder that exists"),
        ("fit line.csv --plot fit.doc", "doc"),
        ("predict line.csv line.csv", "not a truefit model"),
        ("predict absent.json line.csv", "No such file"),
        ("predict absent.json line.csv -o line.csv", "would overwrite an input"),
    ],
)
def test_mistakes(run, tmp_path, arguments, message):
    out, err = run(*arguments.split(), fails=True)
    assert message in err and not out
    assert (tmp_path / "line.csv").read_text() == LINE


def test_a_glob_in_a_folder_with_brackets_is_not_overwritten(run, tmp_path):
    (tmp_path / "[old]").mkdir()
    (tmp_path / "[old]/a.csv").write_text(LINE)
    assert "would overwrite" in run("fit", "[old]/*.csv", "--save", "[old]/a.csv", fails=True)[1]


def test_names_stay_text(run, tmp_path):
    (tmp_path / "odd.csv").write_text(LINE.replace("x", "[red]<b>$a$\x1b[2Jx"))
    out, err = run("fit", "odd.csv")
    assert "[red]<b>$a$\\x1b[2Jx" in out and "\x1b" not in out + err
    html = truefit.lm(None, "odd.csv").summary()._repr_html_()
    assert "&lt;b&gt;" in html and "<b>" not in html and "$a$" not in html


def test_standard_input_and_a_closed_pipe(tmp_path):
    command, model = [sys.executable, "-m", "truefit"], tmp_path / "model.json"
    fitted = subprocess.run(
        [*command, "fit", "-", "y ~ scale(x)", "--json", "--save", model],
        input=LINE,
        capture_output=True,
        text=True,
    )
    assert json.loads(fitted.stdout)["intercept"] == pytest.approx(43 / 6)
    (tmp_path / "long.csv").write_text("x\n" + "1.5\n" * 200_000)
    with subprocess.Popen(
        [*command, "predict", model, tmp_path / "long.csv"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        assert process.stdout.readline() == b"prediction\n"
        process.stdout.close()
        assert all(b"compiling" in line for line in process.stderr)


def test_help_and_version(run):
    assert run("--version")[0].startswith("truefit 0.")
    for command in "fit", "predict", "compare":
        assert "--no-header" in (out := run(command, "-h")[0]) and "%d/%m/%Y" in out


def test_help_loads_no_numerics():
    script = "import sys, truefit.cli; print({'numpy', 'numba', 'polars'} & set(sys.modules))"
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
        == "set()\n"
    )


@pytest.mark.parametrize("skip", ["2,3", "2-3", "3,2,"])
def test_skip_and_rows_pick_out_a_table(run, tmp_path, skip):
    (tmp_path / "a.csv").write_text("x,y\nm,kg\nu,v\n1,3\n2,5\n4,9\nthe end\n")
    assert "give --skip 2,3." in run("fit", "a.csv", "--rows", 5, fails=True)[1]
    assert "give --rows 3." in run("fit", "a.csv", "--skip", skip, fails=True)[1]
    record = json.loads(run("fit", "a.csv", "--skip", skip, "--rows", 3, "--json")[0])
    assert record["params"] == pytest.approx([1, 2])
    assert "neither a count nor lines" in run("fit", "a.csv", "--skip", "two", fails=True)[1]


@pytest.mark.parametrize("encoding", ["gbk", "cp1251", "ascii"])
def test_it_prints_on_any_console(tmp_path, encoding):
    (path := tmp_path / "a.csv").write_text("面积,größe\n1,2\n2,4\n3,7\n5,8\n", "utf-8")
    done = subprocess.run(
        [sys.executable, "-m", "truefit", "fit", path],
        env=os.environ | {"PYTHONIOENCODING": encoding},
        capture_output=True,
        check=True,
    )
    assert "Intercept" in done.stdout.decode(encoding)
    assert ("面积" in done.stdout.decode(encoding)) == (encoding == "gbk")
