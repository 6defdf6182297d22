"""Workers that read sections of a file find the same rows as one process does."""

import numpy as np
import pytest

import truefit
from truefit import DataError
from truefit.backends.dask import files
from truefit.tables.options import ReadOptions

X = np.random.default_rng(0).normal(0, 10, 20_000).round(2)
Y = (1.7 * X + np.random.default_rng(1).normal(size=len(X))).round(2)
ROWS = "".join(f"u,{x},{y}\n" for x, y in zip(X, Y, strict=True))
TOTAL = f"Celkem,{X.sum():.2f},{Y.sum():.2f}\n"


@pytest.fixture(autouse=True)
def small_sections(monkeypatch):
    monkeypatch.setattr(files, "LEAST_SECTION_BYTES", 1)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (f"g,x,y\n{ROWS}{TOTAL}", {}),
        (f"g,x,y\n{TOTAL}{ROWS}", {}),
        (f"g,x,y\n,m,kg\n{ROWS}the end\n", {"skip": [2, len(X) + 3]}),
        (f"a,b\n1,2\ng,x,y\n{ROWS}\nu,v\n1,2\n", {"skip": 2, "rows": len(X)}),
    ],
    ids=["totals last", "totals first", "skip", "rows"],
)
def test_only_the_observations_are_fitted(client, tmp_path, text, options):
    (path := tmp_path / "all.csv").write_text(text)
    fit = truefit.lm("y ~ x", path, client=client, **options)
    assert (fit.nobs, fit.n_dropped) == (len(X), 0)
    assert fit.params == pytest.approx(np.polyfit(X, Y, 1)[::-1], rel=1e-9)


def test_a_file_rewritten_after_the_first_pass_is_refused(client, tmp_path):
    (path := tmp_path / "all.csv").write_text(f"g,x,y\n{ROWS}")
    table = files.FilesTable([str(path)], ReadOptions(), client)
    path.write_text(f"g,y,x\n{ROWS}")
    with pytest.raises(DataError, match="changed while it was being read"):
        table.parts([]).fold(repr, max)
