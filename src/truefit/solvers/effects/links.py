"""Which combinations of levels have a sum of effects that the data determine."""

from collections.abc import Sequence

import numpy as np

from truefit.model.effects import Links
from truefit.solvers.effects.cells import Grouped
from truefit.solvers.effects.equations import Equations
from truefit.solvers.effects.rank import Classes, Rank, classes_of, components

# A random null vector is this small on an undetermined combination once in ten million times.
_LEAST_TOLERANCE = 1e-7
_RUN = 1 << 20  # cells at once

Components = Sequence[tuple[np.ndarray, np.ndarray]]


def components_with_first(grouped: Grouped) -> Components:
    """For each factor after the first: the components of the first's levels, and of its own."""
    found = {k: components(grouped, 0, k) for k in range(1, len(grouped.sizes))}
    return [(own.of_first(grouped, 0, k), own.least) for k, own in found.items()]


def links_of(grouped: Grouped, equations: Equations, found: Components, rank: Rank) -> Links | None:
    """None if the only redundancy is a constant for each factor after the first."""
    levels = sum(np.count_nonzero(counts) for counts in grouped.counts)
    if rank.is_exact and rank.value == levels - len(found):
        return None
    if len(found) == 1:
        return Links([found[0][0].astype(float), -found[0][1].astype(float)], 0.5)
    if (classes := classes_of(grouped)).is_enough:
        return Links(_null_vector(grouped, classes), _LEAST_TOLERANCE)
    links, cells = Links(equations.null_vector(), 0.0), grouped.cells
    runs = (cells.take(slice(start, start + _RUN)) for start in range(0, cells.size, _RUN))
    worst = max(float(links.gaps(run.codes).max()) for run in runs)
    return links._replace(tolerance=max(_LEAST_TOLERANCE, 1000 * worst))


def _null_vector(grouped: Grouped, classes: Classes) -> list[np.ndarray]:
    """A random effect for each class, and for each group what cancels those on its cells."""
    drawn = np.random.default_rng(0).normal(size=classes.number)
    values = [drawn[each] for each in classes.of_levels]
    firsts = grouped.cells.take(np.minimum(grouped.starts[:-1], grouped.cells.size - 1))
    on_firsts = [own[firsts.codes[k]] for own, k in zip(values, grouped.others, strict=True)]
    values.insert(grouped.largest, -np.sum(on_firsts, axis=0))
    return values
