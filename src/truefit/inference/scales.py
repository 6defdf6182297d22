"""The scale of predictions: that of the formula's left side, or the response's own."""

from typing import TYPE_CHECKING, Literal, TypeAlias, get_args

from truefit.base.arguments import check_choice
from truefit.model.design import Design

if TYPE_CHECKING:
    from truefit.formula.inverses import Inverse

Scale: TypeAlias = Literal["formula", "response"]


def inverse_for(design: Design, scale: Scale) -> "Inverse | None":
    """What puts predictions on a scale, or None if they are on it already."""
    check_choice("scale", scale, get_args(Scale))
    if scale == "formula" or design.formula is None:
        return None
    from truefit.formula import FormulaDesign  # which loads Polars
    from truefit.formula.inverses import inverse_of_left_side

    assert isinstance(design, FormulaDesign)
    inverse = inverse_of_left_side(design.layout.compiled, design.reading())
    return inverse if inverse.steps else None
