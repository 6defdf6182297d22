"""The functions of a formula that learn from the data, by the names that call them."""

from typing import Any

from truefit.formula.transforms.binning import Cut
from truefit.formula.transforms.polynomials import Center, Poly, Scale
from truefit.formula.transforms.protocol import Transform
from truefit.formula.transforms.splines import BSpline, NaturalSpline

TRANSFORMS: dict[str, type[Transform[Any, Any]]] = {
    "center": Center,
    "scale": Scale,
    "poly": Poly,
    "bs": BSpline,
    "ns": NaturalSpline,
    "cut": Cut,
}
