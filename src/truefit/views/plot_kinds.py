"""The names of the pictures, apart from `plots` so that annotations need not load Matplotlib."""

from typing import Literal, TypeAlias

PlotKind: TypeAlias = Literal[
    "auto",
    "line",
    "plane",
    "rows",
    "coefficients",
    "loss",
    "path",
    "rates",
    "observed",
    "residuals",
    "qq",
    "scale_location",
    "leverage",
    "diagnostics",
]
