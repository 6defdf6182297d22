"""Which of the further arguments of `fit` go to the splitter, and which to the scorer."""

import inspect
import warnings
from typing import Any

import sklearn
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import process_routing

from truefit.base.errors import Error, KeywordError


def route(
    estimator: Any, sample_weight: Any, params: dict[str, Any], scorer: Any = None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """As was requested under scikit-learn's metadata routing. Without that, `groups` are the
    splitter's and the weights are the scorer's."""
    weights = {} if sample_weight is None else {"sample_weight": sample_weight}
    if sklearn.get_config()["enable_metadata_routing"]:
        routed = process_routing(estimator, "fit", **weights, **params)
        return routed.splitter.split, routed.scorer.score if scorer else {}
    if unknown := sorted(params.keys() - {"groups"}):
        raise KeywordError(
            f"Passing extra keyword arguments to {type(estimator).__name__}.fit is only supported "
            f"if enable_metadata_routing=True, apart from groups. These were passed: {unknown}."
        )
    if weights and scorer and not _takes_weights(scorer):
        warnings.warn(
            f"The scoring {scorer} does not support sample_weight, so it counts all rows alike.",
            stacklevel=3,
        )
        weights = {}
    return {name: value for name, value in params.items() if value is not None}, weights


def splits_of(cv: Any, X: Any, y: Any, for_splitter: dict[str, Any]) -> list[tuple[Any, Any]]:
    """Pairs of training and test rows."""
    if not (splits := list(check_cv(cv).split(X, y, **for_splitter))):
        raise Error("cv gave no splits. A generator can be used only once.")
    return splits


def _takes_weights(scorer: Any) -> bool:
    if hasattr(scorer, "_accept_sample_weight"):  # scikit-learn's own, which wrap a metric
        return scorer._accept_sample_weight()
    return any(
        name == "sample_weight" or each.kind is each.VAR_KEYWORD
        for name, each in inspect.signature(scorer).parameters.items()
    )
