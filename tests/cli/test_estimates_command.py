"""The command's tables of estimates."""

import json
import sys

import pytest

from truefit.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """On cells with means 2, 6, 11 and 20."""
    rows = "a,u,1\na,u,3\nb,u,5\nb,u,7\na,v,10\na,v,12\nb,v,19\nb,v,21\n"
    (tmp_path / "d.csv").write_text(f"g,h,y\n{rows}")
    monkeypatch.chdir(tmp_path)

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["truefit", "fit", "d.csv", "y ~ g * h", *words])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capfd.readouterr()

    return run


def test_tables_follow_the_summary(run):
    code, out, _ = run("--means", "g", "--estimate", "g[b] + g[b]:h[v]")
    lines = [line.split() for line in out.splitlines()]
    assert code == 0 and lines[lines.index(["Means:"]) + 2][:3] == ["a", "6.5", "0.707107"]
    assert lines[lines.index(["Estimate:"]) + 2][3:5] == ["9", "1.41421"]


def test_json_has_their_rows(run):
    found = json.loads(run("--json", "--pairs", "g", "--within", "h", "--anova", "3")[1])
    assert [row["estimate"] for row in found["pairs"]] == pytest.approx([-4, -9])
    assert found["anova"][1]["sum_sq"] == pytest.approx(84.5) and found["anova"][-1]["f"] is None


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--within", "h"], "--within applies to"),
        (["y ~ g", "--anova", "2"], "--anova is for one formula"),
        (["--by", "h", "--means", "g"], "--means cannot be used with --by"),
        (["--marginal-effects", "g"], "no slope in 'g'"),
        (["--plot-x", "g"], "give --plot too"),
        (["--plot", "p.png", "--plot-by", "w"], "no column 'w'"),
    ],
)
def test_mistakes_are_named(run, words, message):
    code, _, error = run(*words)
    assert code and message in error
