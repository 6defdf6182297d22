"""Reading back what a figure draws."""

import numpy as np
from matplotlib.text import Text


def lines(figure, gid, panel=0):
    """The points of each line with this role, one row for each point."""
    found = [line for line in figure.axes[panel].lines if line.get_gid() == gid]
    return [np.transpose(getattr(line, "get_data_3d", line.get_data)()) for line in found]


def points(figure, gid="rows", panel=0):
    return np.concatenate(lines(figure, gid, panel))


def collection(figure, gid):
    (found,) = (each for each in figure.axes[0].collections if each.get_gid() == gid)
    return found


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def texts(figure):
    return [text.get_text() for text in figure.findobj(Text)]


def holds(drawn, point):
    return bool(np.isclose(drawn, point, rtol=1e-9, atol=0).all(axis=1).any())
