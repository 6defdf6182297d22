"""Values for every row of some data, with NaN where it is incomplete or they are undetermined."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from truefit.base.rows import Rows
from truefit.inference.estimability import Estimability, determined
from truefit.inference.fitted import FittedModel


def residuals(model: FittedModel, data: Sequence[Any], options: dict[str, Any]) -> np.ndarray:
    blocks = model.design.read(data, observed=True, **options)
    check = Estimability.of_predictions(model.solution)
    return over_rows(blocks, model.solution.line.residuals, check, "residual")


def over_rows(
    blocks: Iterable[Rows],
    function: Callable[[Rows], np.ndarray],
    check: Estimability | None,
    what: str,
    empty: tuple[int, ...] = (0,),
) -> np.ndarray:
    parts = [rows.aligned(determined(check, rows, function(rows))) for rows in blocks]
    if check:
        check.report(what)
    return parts[0] if len(parts) == 1 else np.concatenate([np.empty(empty), *parts])
