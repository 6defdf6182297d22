"""The names of the pictures, apart from `plots` so that annotations need not load Matplotlib."""

from typing import Literal, TypeAlias

PlotKind: TypeAlias = Literal[
    "auto",
    "line",
    "plane",
    "effect",
    "rows",
    "coefficients",
    "loss",
    "path",
    "rates",
    "added_variable",
    "observed",
    "residuals",
    "qq",
    "scale_location",
    "leverage",
    "diagnostics",
]
