"""An approximate factor of the graph in which the groups link one factor's levels."""

import numpy as np

from truefit.kernels import laplacian
from truefit.solvers.effects.cells import Grouped


def factorise(
    grouped: Grouped, factor: int, weights: np.ndarray
) -> tuple[np.ndarray, laplacian.Triangle]:
    """An order for a factor's levels, and the approximate factor of their graph in that order."""
    size, codes, starts = grouped.sizes[factor], grouped.cells.codes[factor], grouped.starts
    # Small levels go first, and like ones at random, which both keep the factor sparse.
    order = np.argsort(grouped.counts[factor] * np.random.default_rng(0).uniform(1, 2, size))
    node_of, heads = np.empty(size, np.int32), np.full(size, -1, np.int32)
    node_of[order] = np.arange(size)
    star = laplacian.Star(np.empty(size, np.int32), np.empty(size), np.empty(size), heads.copy())
    edges = np.empty(len(codes) - np.count_nonzero(np.diff(starts)), laplacian.EDGE)
    graph = laplacian.Graph(heads, edges, np.full((size, laplacian.KNOWN_EDGES), -1, np.int32))
    laplacian.eliminate_groups(starts, codes, weights, node_of, star, graph)
    entries = np.empty(0, np.int32), np.empty(0)
    triangle, done = laplacian.Triangle(np.zeros(size + 1, np.int64), *entries, np.zeros(size)), 0
    while done < size:
        more = 0, len(triangle.nodes) + 16 * size
        triangle = triangle._replace(
            nodes=np.pad(triangle.nodes, more), shares=np.pad(triangle.shares, more)
        )
        done = laplacian.eliminate_nodes(done, star, graph, triangle)
    return order, triangle._replace(
        nodes=order.astype(np.int32)[triangle.nodes[: triangle.starts[-1]]]
    )
