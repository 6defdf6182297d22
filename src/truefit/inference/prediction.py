"""Values for every row of some data, with NaN where it is incomplete or they are undetermined."""

from collections.abc import Callable, Iterable

import numpy as np

from truefit.base.rows import Rows
from truefit.inference.estimability import Estimability, determined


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
