"""What a term's parameters would be if each category's effects summed to zero."""

from collections.abc import Iterator, Mapping
from functools import reduce

import numpy as np

from truefit.formula.layout import Layout
from truefit.formula.variables import Numeric


def sum_coded(layout: Layout, position: int | None) -> np.ndarray:
    """Weights on [intercept, slopes] that span those parameters, or for None the intercept.

    They contrast the levels of the term's own categories, average over the levels of the others,
    and hold the other numbers at zero.
    """
    own = {} if position is None else dict(layout.terms[position])
    count = 1 if position is None else layout.widths[position]
    weights = np.zeros((count, 1 + layout.width))
    terms = [(), *layout.terms]
    for term, start in list(zip(terms, [-1, *layout.starts], strict=False))[
        not layout.compiled.intercept :
    ]:
        theirs = dict(term)
        has_same_numbers = all(v in layout.levels for v in own.keys() ^ theirs.keys())
        if has_same_numbers and not any(own[v] for v in own.keys() - theirs.keys()):
            block = reduce(
                lambda a, b: np.kron(b, a), _factors(layout, own, theirs), np.ones((1, 1))
            )
            weights[:, 1 + start : 1 + start + block.shape[1]] = block
    return weights


def _factors(
    layout: Layout, own: Mapping[int, bool], theirs: Mapping[int, bool]
) -> Iterator[np.ndarray]:
    """For each variable, the map from its columns in another term to its part of this one."""
    for v in sorted({*own, *theirs}):
        variable = layout.compiled.variables[v]
        size = len(variable.suffixes if isinstance(variable, Numeric) else layout.levels[v])
        columns = np.eye(size)[:, theirs[v] :] if v in theirs else np.ones((size, 1))
        if v not in own:
            yield columns.mean(axis=0, keepdims=True)
        else:
            yield columns[1:] - columns[0] if own[v] else columns
