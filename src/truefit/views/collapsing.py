"""Which terms to collapse, so that a long category cannot crowd others out of a table or plot."""

from collections.abc import Sequence

import numpy as np

from truefit.model.design import Design

_NEVER_COLLAPSED = 4  # columns
_COLLAPSED_ROWS = 3  # that a table shows of a collapsed term


def table_rows(design: Design, most: int, sample: int) -> list[tuple[int | None, str]]:
    """Each row's position in `params` and its name, or None and a remark on those left out.

    Past `most` rows, long terms are collapsed. If that is not enough, only a `sample` is shown.
    """
    first, remarks = int(design.intercept), {}
    is_shown = np.ones(first + len(design.predictors), bool)
    for term, positions in long_terms(design, most - first, _COLLAPSED_ROWS + 1).items():
        hidden = np.add(positions[_COLLAPSED_ROWS:], first)
        is_shown[hidden], remarks[hidden[0] - 1] = False, f"... {len(hidden):,} more of {term}"
    shown = np.flatnonzero(is_shown)
    if len(shown) + len(remarks) > most:
        shown = shown[:sample]
        remarks[shown[-1]] = f"... and {len(is_shown) - shown[-1] - 1:,} more"
    rows: list[tuple[int | None, str]] = []
    for k in shown.tolist():
        rows.append((k, design.predictors[k - first] if k >= first else "Intercept"))
        if k in remarks:
            rows.append((None, remarks[k]))
    return rows


def nonzero_rows(design: Design, slopes: np.ndarray, most: int) -> list[tuple[int | None, str]]:
    """Like `table_rows`, for a model in which many slopes are 0. The intercept comes first."""
    first, active = int(design.intercept), np.flatnonzero(slopes)
    rows: list[tuple[int | None, str]] = [(0, "Intercept")] if first else []
    rows += [(first + j, design.predictors[j]) for j in active[: most - first].tolist()]
    if hidden := len(active) + first - len(rows):
        rows.append((None, f"... {hidden:,} more"))
    return [*rows, (None, f"... and {len(slopes) - len(active):,} at 0")]


def long_terms(design: Design, most: int, collapsed_rows: int) -> dict[str, Sequence[int]]:
    """The longest terms, with their positions among the predictors: as many as it takes for
    `most` rows to hold the model, if a collapsed term takes `collapsed_rows`."""
    excess, found = len(design.predictors) - most, {}
    if excess > 0 and design.formula is not None:
        for term, positions in sorted(design.terms.items(), key=lambda each: -len(each[1])):
            if excess <= 0 or len(positions) <= _NEVER_COLLAPSED:
                break
            found[term] = positions
            excess -= len(positions) - collapsed_rows
    return found
