"""Make the pictures in docs/images. Run it with `python examples/pictures.py`."""

from pathlib import Path

import numpy as np
from PIL import Image

import truefit
from truefit.views.plots import plot_rates, save_figure
from truefit.views.plots.saving import snapshot, with_palette


def side_by_side(figures, width, height):
    """One image with a palette, which is much smaller than one in full colour."""
    images = []
    for figure in figures:
        figure.set_size_inches(width, height)
        figure.canvas.draw()
        images.append(snapshot(figure))
    return with_palette(Image.fromarray(np.hstack(images)))


def line_data():
    random = np.random.default_rng(3)
    x = random.normal(0.8, 1, 40)
    return {"x": x}, 4 + 2 * x + random.normal(0, 1.5, 40)


def draw_comparison(folder):
    # One rate and one distant start for all. Smaller batches need fewer epochs, but wander.
    def textbook(batch_size, epochs):
        return truefit.GradientDescent(
            batch_size, learning_rate=0.06, epochs=epochs, tol=0, start=[-2, 6], keep_path="steps"
        )

    solvers = {
        "closed form": "direct",
        "batch": textbook(None, 150),
        "mini-batch": textbook(4, 15),
        "stochastic": textbook(1, 4),
    }
    comparison = truefit.compare(*line_data(), solvers)
    figures = [comparison.plot(line_data(), kind=kind) for kind in ("line", "path")]
    side_by_side(figures, 6, 4.8).save(folder / "comparison.png", optimize=True)


def draw_effects(folder):
    houses = Path(__file__).with_name("houses.csv")
    fit = truefit.lm("price ~ ns(area, 2) * district + age", houses)
    figures = [fit.plot(houses), fit.plot(houses, x="district")]
    side_by_side(figures, 6.6, 4.6).save(folder / "effects.png", optimize=True)


def draw_rates(folder):
    rates = plot_rates(truefit.fit(*line_data()), line_data(), epochs=30)
    rates.set_dpi(85)
    save_figure(rates, folder / "rates.gif")


def draw_diagnostics(folder):
    """A million rows whose spread grows with the fitted value, and among them one bad row."""
    random = np.random.default_rng(4)
    X = random.normal(size=(1_000_000, 3))
    mean = 10 + X @ [2, -1, 0.5]
    y = mean + random.normal(size=len(X)) * np.exp(mean / 10 - 1)
    y[123_456] += 14
    diagnostics = truefit.fit(X, y).plot(X, y, kind="diagnostics")
    side_by_side([diagnostics], 8.4, 6).save(folder / "diagnostics.png", optimize=True)


def draw_lasso(folder):
    """Sixty rows and forty predictors, of which four matter."""
    random = np.random.default_rng(5)
    X = random.normal(size=(60, 40))
    y = X[:, :4] @ [3, -2, 1.5, 1] + random.normal(0, 1.5, 60)
    path = truefit.lasso_path(X, y, penalties=np.geomspace(4, 0.01, 60))
    side_by_side([path.plot()], 7.2, 6.6).save(folder / "lasso.png", optimize=True)


if __name__ == "__main__":
    for draw in draw_comparison, draw_effects, draw_rates, draw_diagnostics, draw_lasso:
        draw(Path(__file__).parents[1] / "docs" / "images")
