"""What a `Fit` and an `Accumulator` put in a pickle: their records, with the arrays as they are."""

import copyreg
from typing import Any, get_args

from truefit.base.errors import DataError
from truefit.inference.fitted import FittedModel
from truefit.moments.factor import Factor
from truefit.sources.accumulated import Accumulated, Unverified
from truefit.storage import format_1
from truefit.storage.array_design import array_design_record, read_array_design
from truefit.storage.fields import Fields
from truefit.storage.moments import factor_record, moments_record, read_factor, read_moments
from truefit.storage.schema import FORMAT, model_record, read_model


def fit_state(model: FittedModel) -> dict[str, Any]:
    # The factor is an object of its own, so that fits which share one still do afterwards.
    record = model_record(model, lambda factor, target: {"factor": factor, "response": int(target)})
    return {"format": FORMAT, **record}


def restore_fit(state: dict[str, Any]) -> FittedModel:
    return read_model(
        state_fields(state), lambda own, *_: (own.value("factor", Factor), own.count("response"))
    )


def restore_factor(state: dict[str, Any]) -> Factor:
    """Pickles name this function, so it stays here."""
    return read_factor(state_fields(state))


def _reduce_factor(factor: Factor) -> tuple[Any, ...]:
    return restore_factor, ({"format": FORMAT, **factor_record(factor)},)


copyreg.pickle(Factor, _reduce_factor)


def accumulator_state(accumulated: Accumulated | None) -> dict[str, Any]:
    record = accumulated and {
        "design": array_design_record(accumulated.design),
        "responses": accumulated.responses,
        "moments": moments_record(accumulated.moments),
        "unverified": sorted(accumulated.unverified),
    }
    return {"format": FORMAT, "accumulated": record}


def restore_accumulator(state: dict[str, Any]) -> Accumulated | None:
    fields = (
        state_fields(state) if "format" in state else Fields(format_1.upgrade_accumulator(state))
    )
    if not fields.has("accumulated"):
        return None
    fields = fields.part("accumulated")
    design, responses = read_array_design(fields.part("design")), fields.texts("responses")
    moments = read_moments(fields.part("moments"), len(design.predictors), len(responses))
    unverified = frozenset(
        each for each in get_args(Unverified) if each in fields.texts("unverified")
    )
    return Accumulated(design, responses, moments, unverified)


def state_fields(state: dict[str, Any]) -> Fields:
    if state["format"] > FORMAT:
        raise DataError(
            f"This was pickled in format {state['format']}, by a newer truefit. This one reads up "
            f"to format {FORMAT}: upgrade truefit to open it."
        )
    return Fields(state)
