"""What holds for every figure: its text, its files, and its manners."""

import io
import re
import runpy
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from matplotlib import font_manager
from matplotlib.text import Text
from PIL import Image
from views.drawn import texts

import truefit
from truefit.views.plots import save_figure, save_plot

ROOT = Path(__file__).parents[2]
X, Y = np.arange(1.0, 7.0), np.array([2.0, 4, 7, 9, 10, 11])


def pixels(figure):
    return np.asarray(Image.open(io.BytesIO(figure._repr_png_())))


def test_chinese_labels_and_minus_signs_have_glyphs():
    if not any("CJK" in font.name for font in font_manager.fontManager.ttflist):
        pytest.skip("no CJK font is installed")
    table = {"面积": X - 3, "价格": -Y}
    fit = truefit.lm("价格 ~ 面积", table)
    for figure in fit.plot(table), fit.plot(kind="coefficients"):
        with warnings.catch_warnings():
            warnings.simplefilter("error")  # Matplotlib warns of each glyph that it lacks
            pixels(figure)
        assert "面积" in texts(figure) and any("−" in text for text in texts(figure))


@pytest.mark.parametrize("kind", ["line", "coefficients"])
def test_names_are_never_read_as_mathematics(kind):
    name = r"_$\nope{$<b>"
    figure = truefit.fit({name: X}, Y).plot({name: X}, Y, kind=kind)
    pixels(figure)  # which would raise on the unknown TeX command
    assert name in texts(figure)


def test_long_names_and_control_characters_cannot_wreck_the_layout():
    data = {"a\nb\x1b" + "W" * 500: X}
    figure = truefit.fit(data, Y).plot(kind="coefficients")
    figure.draw_without_rendering()
    assert figure.axes[0].get_position().width > 0.25
    assert all(text.get_text().isprintable() for text in figure.findobj(Text))


@pytest.mark.parametrize(
    ("name", "start"), [("a.PNG", b"\x89PNG"), ("a.svg", b"<?xml"), ("a.pdf", b"%PDF")]
)
def test_the_suffix_picks_the_format(tmp_path, name, start):
    save_plot(truefit.fit(X, Y), (X, Y), tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(start)


@pytest.mark.parametrize(
    ("name", "kind", "message"),
    [
        ("a.doc", "auto", r"\.png.*a\.doc"),
        ("a", "auto", "must end in"),
        ("a.gif", "qq", "animated"),
    ],
)
def test_a_bad_name_is_refused_before_the_data_are_read(tmp_path, name, kind, message):
    with pytest.raises(truefit.Error, match=message):
        save_plot(truefit.fit(X, Y), (), tmp_path / name, kind)
    assert not list(tmp_path.iterdir())


def test_a_failed_save_leaves_the_old_file(tmp_path):
    figure = truefit.fit(X, Y).plot(X, Y)
    figure.text(0, 0, r"$\nope$")
    (tmp_path / "a.svg").write_text("old")
    with pytest.raises(ValueError, match="nope"):
        save_figure(figure, tmp_path / "a.svg")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_threads_draw_the_same_picture():
    fit = truefit.fit(X, Y, solver=truefit.GradientDescent(learning_rate=0.01, epochs=400, tol=0))
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: pixels(fit.plot(kind="loss")), range(2))
    assert (first == second).all()


def test_pyplot_and_global_settings_are_left_alone():
    before = dict(dict.items(matplotlib.rcParams))  # asking for the backend would load pyplot
    figure = truefit.fit(X, Y).plot(X, Y)
    assert pixels(figure).shape[:2] == (552, 864)
    assert figure.canvas.manager is None
    assert dict(dict.items(matplotlib.rcParams)) == before


def test_the_manual_runs_as_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "pictures.md").read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    assert {path.name for path in tmp_path.iterdir()} == {"fit.png", "rates.gif", "report.html"}


def test_the_readme_picture_can_be_made_again(tmp_path):
    script = runpy.run_path(str(ROOT / "examples" / "pictures.py"))
    script["draw_comparison"](tmp_path)
    made, kept = (Image.open(at / "comparison.png") for at in (tmp_path, ROOT / "docs" / "images"))
    with made, kept:
        assert made.size == kept.size
