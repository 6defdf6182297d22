"""An approximate factor of the graph in which the groups link one factor's levels."""

import numpy as np

from truefit.kernels import laplacian
from truefit.solvers.effects.cells import Grouped


def factorise(grouped: Grouped, factor: int, weights: np.ndarray) -> laplacian.Triangle:
    size, codes, starts = grouped.sizes[factor], grouped.cells.codes[factor], grouped.starts
    nodes, places, halves, heads = np.full((4, size), -1, np.int32)
    star = laplacian.Star(nodes, np.empty(size), np.empty(size), places, halves)
    # The system lends memory only as it is written to, and few edges are distinct.
    edges = np.empty(2 * (len(codes) - np.count_nonzero(np.diff(starts))), laplacian.HALF)
    graph = laplacian.Graph(heads, edges, np.zeros(size, np.int32))
    known = np.full((size, laplacian.KNOWN_EDGES), -1, np.int32)
    laplacian.eliminate_groups(starts, codes, weights, grouped.counts[factor], known, star, graph)

    order = np.random.default_rng(0).permutation(size).astype(np.int32)
    entries = np.empty(0, np.int32), np.empty(0)
    triangle = laplacian.Triangle(order, np.zeros(size + 1, np.int64), *entries, np.zeros(size))
    done = 0
    while done < size:
        more = 0, len(triangle.nodes) + 16 * size
        triangle = triangle._replace(
            nodes=np.pad(triangle.nodes, more), shares=np.pad(triangle.shares, more)
        )
        done = laplacian.eliminate_nodes(done, star, graph, triangle)
    return triangle
