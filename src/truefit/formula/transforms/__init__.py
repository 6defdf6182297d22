"""The functions of a formula that learn from the data, by the names that call them."""

from typing import Any

from truefit.formula.transforms.polynomials import Center, Poly, Scale
from truefit.formula.transforms.protocol import Transform

TRANSFORMS: dict[str, type[Transform[Any, Any]]] = {"center": Center, "scale": Scale, "poly": Poly}
