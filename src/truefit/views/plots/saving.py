"""Writing a figure as an image or, for one of descent, as an animation."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from truefit.base.errors import Error
from truefit.base.writing import replacing
from truefit.views.plots.canvas import Picture

FORMATS = ("png", "svg", "pdf", "jpg", "jpeg", "webp", "gif")
_MOST_IMAGES = 50
_IMAGE_MS, _PAUSE_MS = 100, 2000


def image_format(path: str | os.PathLike[str]) -> str:
    """The format that a file's name asks for."""
    suffix = Path(path).suffix.lower()[1:]
    if suffix not in FORMATS:
        endings = ", ".join(f".{each}" for each in FORMATS)
        raise Error(f"A picture's name must end in one of {endings}, unlike {os.fspath(path)!r}.")
    return suffix


def save_figure(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Write a figure as an image or an animation. A failure leaves any older file as it was.

    Args:
        figure: From `Fit.plot`, `Comparison.plot` or `plot_rates`.
        path: The file, ending in .png, .svg, .pdf, .jpg or .webp. One that ends in .gif animates
            a "loss", "path" or "rates" figure.

    Raises:
        Error: For another suffix, or a .gif of a figure that does not move.
        OSError: If the file cannot be written.

    Examples:
        >>> from truefit.views.plots import save_figure
        >>> fit = truefit.lm("price ~ area + age", "examples/houses.csv")
        >>> save_figure(fit.plot(kind="coefficients"), "slopes.svg")
    """
    if not isinstance(figure, Figure):
        raise Error("save_figure takes a figure. For a Fit or a Comparison, use save_plot.")
    suffix = image_format(path)
    if suffix != "gif":
        with replacing(path) as file:
            figure.savefig(file, format=suffix)
        return
    if not isinstance(figure, Picture) or not figure.tracks:
        raise Error("Only the 'loss', 'path' and 'rates' pictures move. Save this one as .png.")
    images = list(_animation(figure))
    # One palette for all keeps the still parts identical, so that only the changes are stored.
    palette = with_palette(images[-1])
    first, *rest = (image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images)
    durations = [_IMAGE_MS] * len(rest) + [_PAUSE_MS]
    with replacing(path) as file:
        first.save(file, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)


def snapshot(picture: Picture) -> Image.Image:
    """What the canvas holds now."""
    canvas: Any = picture.canvas
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def with_palette(image: Image.Image) -> Image.Image:
    image = image.quantize(255, Image.Quantize.MEDIANCUT)
    colours = np.reshape(image.getpalette() or [], (-1, 3))
    colours[(colours >= 248).all(axis=1)] = 255  # or the background would come out slightly grey
    image.putpalette(colours.ravel().tolist())
    return image


def _animation(picture: Picture) -> Iterator[Image.Image]:
    """The still parts are drawn once, and the moving lines over a copy of them."""
    canvas: Any = picture.canvas
    tracks = picture.tracks
    wholes = [np.array(track.line.get_xydata()) for track in tracks]
    first = min(track.times[0] for track in tracks)
    last = max(track.times[-1] for track in tracks)
    count = min(max(len(track.times) for track in tracks), _MOST_IMAGES)
    # Descent moves most at first, so a long run gives its early steps more of the images.
    progress = np.linspace(0, 1, max(count, 2)) ** (1 if last - first <= 2 * _MOST_IMAGES else 3)
    try:
        for track in tracks:
            track.line.set_animated(True)
        canvas.draw()
        still = canvas.copy_from_bbox(picture.bbox)
        for now in last - (last - first) * (1 - progress):
            canvas.restore_region(still)
            for (line, times), whole in zip(tracks, wholes, strict=True):
                line.set_data(*whole[: np.searchsorted(times, now + 1e-9)].T)
                picture.draw_artist(line)
            yield snapshot(picture)
    finally:
        for track, whole in zip(tracks, wholes, strict=True):
            track.line.set_data(*whole.T)
            track.line.set_animated(False)
