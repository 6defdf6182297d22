"""What many targets' ridge fits put in an estimator's pickle."""

from collections.abc import Sequence
from typing import Any

from truefit.moments.scaling import Weighting
from truefit.solvers.ridge.fits import Products, RidgeFits
from truefit.solvers.ridge.problem import Totals
from truefit.sources.arrays import ArrayDesign
from truefit.storage.array_design import array_design_record, read_array_design
from truefit.storage.pickles import state_fields
from truefit.storage.schema import FORMAT

_PARTS: dict[str, Any] = {"weighting": Weighting, "x": Totals, "y": Totals, "products": Products}


def ridge_fits_state(
    design: ArrayDesign, responses: Sequence[str], found: RidgeFits
) -> dict[str, Any]:
    figures = vars(found)
    return {
        "format": FORMAT,
        "design": array_design_record(design),
        "responses": list(responses),
        "figures": figures | {name: figures[name] and figures[name]._asdict() for name in _PARTS},
    }


def restore_ridge_fits(state: dict[str, Any]) -> tuple[ArrayDesign, list[str], RidgeFits]:
    design, figures = read_array_design(state_fields(state).part("design")), state["figures"]
    parts = {name: figures[name] and kind(**figures[name]) for name, kind in _PARTS.items()}
    return design, state["responses"], RidgeFits(**figures | parts)
