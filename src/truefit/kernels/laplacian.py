"""An approximate Cholesky factor of a graph's Laplacian, after Kyng and Sachdeva (2016).

Eliminating a node would join all its neighbours to each other. In place of that clique, a random
tree with the same expectation is added, so the graph never gains edges, however well it mixes.
Nothing is subtracted, so weights of any sizes keep their digits.

Nodes are eliminated in the order of their numbers.
"""

from typing import NamedTuple

import numpy as np

from truefit.kernels.cells import value_or_one
from truefit.kernels.compiled import helper, kernel, routine
from truefit.kernels.numbering import scrambled
from truefit.kernels.strips import load_strip, store_strip

EDGE = np.dtype([("next", np.int32), ("node", np.int32), ("weight", np.float64)], align=True)

KNOWN_EDGES, _PROBES = 16, 4


class Graph(NamedTuple):
    """Each edge is in a linked list of its lesser node, which ends at -1."""

    heads: np.ndarray
    edges: np.ndarray
    # For each node, a small hash table of some of its edges, or -1. It keeps most parallel edges
    # out of the lists, which are slow to follow.
    known: np.ndarray


class Star(NamedTuple):
    """Room for the neighbours of the node that is being eliminated."""

    nodes: np.ndarray
    weights: np.ndarray
    tails: np.ndarray  # the sum of the weights from each on
    places: np.ndarray  # of every node among `nodes`, or -1


class Triangle(NamedTuple):
    """L·D·Lᵀ. Each column of L has 1 on the diagonal, and minus its `shares` below."""

    starts: np.ndarray
    nodes: np.ndarray
    shares: np.ndarray
    inverse_pivots: np.ndarray  # 0 for the last node of each component


@helper
def _add_neighbour(star: Star, size: int, node: int, weight: float) -> int:
    if star.places[node] >= 0:
        star.weights[star.places[node]] += weight
        return size
    star.places[node], star.nodes[size], star.weights[size] = size, node, weight
    return size + 1


@helper
def _sort_by_weight(star: Star, size: int) -> None:
    """Shell's sort."""
    gap = size
    while gap > 1:
        gap = max(gap * 5 // 11, 1) if gap > 12 else 1
        for k in range(gap, size):
            node, weight, place = star.nodes[k], star.weights[k], k
            while place >= gap and star.weights[place - gap] > weight:
                star.nodes[place] = star.nodes[place - gap]
                star.weights[place] = star.weights[place - gap]
                place -= gap
            star.nodes[place], star.weights[place] = node, weight


@helper
def _join(graph: Graph, lesser: int, greater: int, weight: float, free: int) -> int:
    """A new edge comes from the list that starts at `free`. Returns the start of what is left."""
    heads, edges, known = graph
    for probe in range(_PROBES):
        slot = (greater + probe) & (KNOWN_EDGES - 1)
        met = known[np.uint32(lesser), slot]
        if met < 0:
            known[lesser, slot] = free
            break
        if edges[np.uint32(met)].node == greater:
            edges[np.uint32(met)].weight += weight
            return free
    rest = edges[free].next
    edges[free].next, edges[free].node, edges[free].weight = heads[lesser], greater, weight
    heads[lesser] = free
    return rest


@routine
def _add_tree(star: Star, size: int, seed: int, graph: Graph, free: int) -> int:
    """Join each neighbour to a heavier one, chosen in proportion to its weight, as `_join` does."""
    _sort_by_weight(star, size)
    total = 0.0
    for k in range(size - 1, -1, -1):
        total += star.weights[k]
        star.tails[k], star.places[star.nodes[k]] = total, -1
    for k in range(size - 1):
        drawn = star.tails[k + 1] * (scrambled(seed * 0x10001 + k) * 2.0**-32)
        chosen, span = k + 1, size - k - 1
        while span > 1:
            half = span // 2
            chosen += half * (star.tails[chosen + half] > drawn)
            span -= half
        one, other = star.nodes[k], star.nodes[chosen]
        weight = star.weights[k] * (star.tails[k + 1] / total)
        free = _join(graph, min(one, other), max(one, other), weight, free)
    return free


@kernel
def eliminate_groups(
    starts: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    node_of: np.ndarray,
    star: Star,
    graph: Graph,
) -> None:
    """Make the graph of one factor's levels, which the groups' cells link."""
    for edge in range(len(graph.edges)):
        graph.edges[edge].next = edge + 1
    free = 0
    for group in range(len(starts) - 1):
        if starts[group + 1] - starts[group] > 1:
            size = 0
            for cell in range(starts[group], starts[group + 1]):
                weight = np.float64(value_or_one(weights, cell))
                if weight > 0.0:
                    size = _add_neighbour(star, size, node_of[codes[cell]], weight)
            free = _add_tree(star, size, -1 - group, graph, free)


@kernel
def eliminate_nodes(first: int, star: Star, graph: Graph, out: Triangle) -> int:
    """Factorise from node `first` on. Returns the node at which `out` ran short, or their count."""
    heads, edges, _ = graph
    for node in range(first, len(heads)):
        start = out.starts[node]
        if start + len(heads) - node > len(out.nodes):
            return node
        size, edge = 0, heads[node]
        while edge >= 0:
            if edges[edge].weight > 0.0:
                size = _add_neighbour(star, size, edges[edge].node, edges[edge].weight)
            edge = edges[edge].next
        _add_tree(star, size, node, graph, heads[node])
        out.starts[node + 1] = start + size
        out.inverse_pivots[node] = 1.0 / star.tails[0] if size else 0.0
        for k in range(size):
            out.nodes[start + k] = star.nodes[k]
            out.shares[start + k] = star.weights[k] / star.tails[0]
    return len(heads)


@kernel
def solve_triangles(triangle: Triangle, order: np.ndarray, vector: np.ndarray) -> None:
    """Solve with L·D·Lᵀ in place. `order` and the triangle give each node's place in the strips."""
    starts, nodes, shares, inverse_pivots = triangle
    for node in range(len(order)):
        own = load_strip(vector, order[node])
        for k in range(starts[node], starts[node + 1]):
            place = nodes[np.uint64(k)]
            store_strip(vector, place, load_strip(vector, place) + own * shares[np.uint64(k)])
    for node in range(len(order) - 1, -1, -1):
        own = load_strip(vector, order[node]) * inverse_pivots[node]
        for k in range(starts[node], starts[node + 1]):
            own = own + load_strip(vector, nodes[np.uint64(k)]) * shares[np.uint64(k)]
        store_strip(vector, order[node], own)
