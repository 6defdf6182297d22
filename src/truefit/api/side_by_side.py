"""A table of several models, for the screen or for a paper."""

import numbers
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from truefit.api.fits import GroupFits
from truefit.base.errors import Error
from truefit.base.writing import replacing
from truefit.model.keywords import explains_keywords
from truefit.result import Fit
from truefit.views.side_by_side.formats import as_csv, as_html, as_markdown, as_page, as_text
from truefit.views.side_by_side.grid import Grid, Models, grid_of
from truefit.views.side_by_side.latex import as_latex
from truefit.views.text import Summary

_USUAL_STARS = (0.05, 0.01, 0.001)
_WRITERS = {".tex": as_latex, ".md": as_markdown, ".html": as_page, ".csv": as_csv, ".txt": as_text}


class SideBySide(Summary):
    """The table from `side_by_side`. It is a `str`, which a notebook shows as HTML.

    Examples:
        >>> table = truefit.side_by_side(truefit.lm("price ~ area", "examples/houses.csv"))
        >>> table.split()[:4]
        ['Model', '1', 'Response', 'price']
    """

    _grid: Grid

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the table, as UTF-8, in the format that the file's name ends with.

        Args:
            path: Ends with ".tex" (a `tabular` that needs booktabs), ".md", ".html", ".csv" or
                ".txt". A failure leaves any older file as it was.

        Raises:
            Error: For any other ending.
            OSError: If the file cannot be written.

        Examples:
            >>> fit = truefit.lm("price ~ area", "examples/houses.csv")
            >>> truefit.side_by_side([fit]).save("table.tex")
        """
        text = _WRITERS[check_table_path(path)](self._grid)
        with replacing(path) as file:
            file.write(text.encode())


@explains_keywords
def side_by_side(
    fits: Fit | Iterable[Fit] | Mapping[Any, Fit] | GroupFits,
    keep: str | Sequence[str] | None = None,
    stars: bool | Sequence[float] = False,
    *,
    rename: Mapping[str, str] | None = None,
    digits: int = 4,
) -> SideBySide:
    """Set several models in one table: estimates over their errors, and how each was fitted.

    Args:
        fits: A list of fits, a dict whose keys are the columns' headings, or `by_group`'s fits.
        keep: The parameters or whole terms to show, in order. By default, all.
        stars: True marks p-values below 0.05, 0.01 and 0.001. A list gives other levels.
        rename: Labels to show for some parameters, responses or effects, by their names.
        digits: The significant digits of each figure.

    Returns:
        Text to print, which a notebook shows as a table, and which can `save` itself.

    Raises:
        Error: For a name that no model has, or an option that is invalid.

    Examples:
        >>> formulas = ["price ~ area", "price ~ area + district"]
        >>> fits = [truefit.lm(formula, "examples/houses.csv") for formula in formulas]
        >>> print(truefit.side_by_side(fits, keep=["area"], stars=True))
                               Model 1    Model 2
        Response                 price      price
        -----------------------------------------
        area                  2.984***   3.024***
                             (0.1047)   (0.05924)
        ...
    """
    if isinstance(digits, bool) or not isinstance(digits, numbers.Integral) or not 0 < digits < 18:
        raise Error(f"digits must be a whole number from 1 to 17, not {digits!r}.")
    grid = grid_of(_models(fits), _keep(keep), _rename(rename), _stars(stars), int(digits))
    table = SideBySide(as_text(grid))
    table.html, table._grid = as_html(grid), grid
    return table


def check_table_path(path: str | os.PathLike[str]) -> str:
    """Returns its ending."""
    if (ending := Path(path).suffix.lower()) not in _WRITERS:
        raise Error(f"A table is saved as {', '.join(_WRITERS)}, not as {os.fspath(path)!r}.")
    return ending


def _models(fits: Any) -> Models:
    if isinstance(fits, Mapping | GroupFits):
        headed = [(str(key), fits[key]) for key in fits]
    else:
        each = fits if isinstance(fits, Iterable) else [fits]
        headed = [(f"Model {k}", fit) for k, fit in enumerate(each, 1)]
    if not headed:
        raise Error("side_by_side needs at least one fit.")
    for heading, fit in headed:
        if not isinstance(fit, Fit):
            raise Error(f"side_by_side takes fits, but {heading!r} is a {type(fit).__name__}.")
    if len(models := {heading: fit.record for heading, fit in headed}) < len(headed):
        raise Error("The fits' headings must differ as text.")
    return models


def _keep(keep: Any) -> Sequence[str] | None:
    if keep is None:
        return None
    names = list(keep) if isinstance(keep, Iterable) and not isinstance(keep, str) else [keep]
    if any(isinstance(name, Fit) for name in names):
        raise Error("Give the fits in one list, as in side_by_side([first, second]).")
    if not all(isinstance(name, str) for name in names):
        raise Error("keep is a list of the names of parameters or terms.")
    return names


def _rename(rename: Any) -> Mapping[str, str]:
    labels = {} if rename is None else rename
    if isinstance(labels, Mapping) and all(isinstance(x, str) for x in (*labels, *labels.values())):
        return labels
    raise Error("rename is a dict from names to the labels to show, both as text.")


def _stars(stars: Any) -> Sequence[float]:
    if stars is None or isinstance(stars, bool | np.bool_):
        return _USUAL_STARS if stars else ()
    levels: list[Any] = list(stars) if isinstance(stars, Iterable) else [stars]
    if not all(isinstance(level, numbers.Real) and 0 < float(level) < 1 for level in levels):
        raise Error("stars is True, False, or levels between 0 and 1, such as [0.1, 0.05, 0.01].")
    return sorted(set(map(float, levels)), reverse=True)
