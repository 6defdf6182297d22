"""Which terms to fold, so that a long category cannot crowd the others out of a table or plot."""

from collections.abc import Sequence

from truefit.design import Design

_NEVER_FOLDED = 4  # columns


def long_terms(design: Design, most: int, folded_rows: int) -> dict[str, Sequence[int]]:
    """The longest terms, with their positions among the predictors: as many as it takes for
    `most` rows to hold the model, if a folded term takes `folded_rows`."""
    excess, found = len(design.predictors) - most, {}
    if excess > 0 and design.formula is not None:
        for term, positions in sorted(design.terms.items(), key=lambda each: -len(each[1])):
            if excess <= 0 or len(positions) <= _NEVER_FOLDED:
                break
            found[term] = positions
            excess -= len(positions) - folded_rows
    return found
