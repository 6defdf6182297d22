"""What release 0.1.0 wrote, as records of format 2. Nothing else makes allowance for it."""

import math
from collections.abc import Mapping
from typing import Any

_GRAM_PADDING = 16


def upgrade_model(old: dict[str, Any]) -> dict[str, Any]:
    """The `model` of a file. If it is damaged, this may raise any error of a wrong key or type."""
    model = _renamed(old, sums="sums_of_squares", error="error_bound", summary="moments")
    upgrade_design = _upgrade_array_design if old["formula"] is None else _upgrade_formula_design
    return model | {
        "design": upgrade_design(old["design"]),
        "line": _renamed(old["line"], cancels="fitted_values_cancel", is_close="residuals_cancel"),
        "moments": old["summary"] and _upgrade_moments(old["summary"]),
        "meat": old["meat"] and _upgrade_meat(old["meat"]),
        "moments_suffice": True,
        "lasso": 0.0,
        "standardize": False,
        "duality_gap": math.nan,
        "notes": [],
    }


def upgrade_accumulator(old: dict[str, Any]) -> dict[str, Any]:
    """The attributes of a pickled `Accumulator`, whose objects are each a `OnceNamedInPickles`."""
    if old["_moments"] is None:
        return {"accumulated": None}
    design, moments = dict(old["_design"].pickled_fields), dict(old["_moments"].pickled_fields)
    moments["gram"] = moments["gram"][:, :-_GRAM_PADDING]
    # They were written from whatever the kernels returned, which may be NumPy's scalars.
    for key, kind in ("weight_exponent", int), ("nobs", int), ("is_exact", bool):
        moments[key] = kind(moments[key])
    renamed = {"residuals with an intercept": "centred_residuals"}
    accumulated = {
        "design": _upgrade_array_design(design),
        "responses": old["_responses"],
        "moments": _upgrade_moments(moments),
        "unverified": [renamed.get(each, each) for each in old["_doubts"]],
    }
    return {"accumulated": accumulated}


def _upgrade_array_design(old: dict[str, Any]) -> dict[str, Any]:
    return _renamed(old, needs="weighting") | {"width": len(old["predictors"])}


def _upgrade_formula_design(old: dict[str, Any]) -> dict[str, Any]:
    # It kept only whether any column had decimal commas.
    numbers = [name for name, kind in old["kinds"].items() if kind == "number"]
    commas = numbers if old["had_decimal_commas"] else []
    return old | {
        "width": len(old["predictors"]),
        "notations": {name: {"decimal": ",", "is_inferred": True} for name in commas},
    }


def _upgrade_moments(old: dict[str, Any]) -> dict[str, Any]:
    return _renamed(old, gram="cross_products", noise="error_bounds", roundings="epsilons")


def _upgrade_meat(old: dict[str, Any]) -> dict[str, Any]:
    meat, kind, clusters = _renamed(old, swings="dfbetas"), old["kind"], old["clusters"]
    meat["undetermined"] = None if 0 in old["unknown"]["shape"] else old["unknown"]
    meat["subtracts"] = len(clusters) == 2
    if not clusters:
        return meat | {"name": kind, "description": f"robust to uneven variance ({kind})"}
    groups = " and ".join(f"{count:,}" for count in clusters)
    return meat | {
        "name": "cluster",
        "description": f"clustered in {groups} groups ({kind})",
        "df": min(clusters) - 1,
        "max_rank": None if meat["subtracts"] else clusters[0] - 1,
    }


def _renamed(record: Mapping[str, Any], **new_keys: str) -> dict[str, Any]:
    return {new_keys.get(key, key): value for key, value in record.items()}
