"""An approximate Cholesky factor of a graph's Laplacian, after Kyng and Sachdeva (2016).

Eliminating a node would join all its neighbours to each other. In place of that clique, a random
tree with the same expectation is added, so the graph never gains edges, however well it mixes.
Nothing is subtracted, so weights of any sizes keep their digits.

Nodes with few edges go first, so a tree is factorised exactly.
"""

from typing import NamedTuple

import numpy as np

from truefit.kernels.cells import value_or_one
from truefit.kernels.compiled import helper, kernel, routine
from truefit.kernels.numbering import scrambled
from truefit.kernels.strips import load_strip, store_strip

HALF = np.dtype([("next", np.int32), ("node", np.int32), ("weight", np.float64)], align=True)

KNOWN_EDGES, _PROBES = 16, 4
_LEAST_SWEPT = 1 / 32  # of the nodes that are left, or else nodes of a higher degree go too


class Graph(NamedTuple):
    """An edge has a half in the linked list of each of its nodes, at positions 2k and 2k + 1.

    A half names the node at the other end. A list ends at -1, and a weight of 0 is no edge.
    """

    heads: np.ndarray
    halves: np.ndarray
    degrees: np.ndarray  # in which parallel edges all count


class Star(NamedTuple):
    """Room for the neighbours of the node that is being eliminated."""

    nodes: np.ndarray
    weights: np.ndarray
    tails: np.ndarray  # the sum of the weights from each on
    places: np.ndarray  # of every node among `nodes`, or -1
    halves: np.ndarray  # by node, the half that leads to it


class Triangle(NamedTuple):
    """L·D·Lᵀ. Each column of L has 1 on the diagonal, and minus its `shares` below."""

    order: np.ndarray  # the node of each column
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


@routine
def _close(star: Star, size: int) -> None:
    _sort_by_weight(star, size)
    total = 0.0
    for k in range(size - 1, -1, -1):
        total += star.weights[k]
        star.tails[k], star.places[star.nodes[k]] = total, -1


@helper
def _tree_edge(star: Star, size: int, k: int, seed: int) -> tuple[int, float]:
    """A heavier neighbour than the kth, chosen in proportion to its weight, and their edge's."""
    drawn = star.tails[k + 1] * (scrambled(seed * 0x10001 + k) * 2.0**-32)
    chosen, span = k + 1, size - k - 1
    while span > 1:
        half = span // 2
        chosen += half * (star.tails[chosen + half] > drawn)
        span -= half
    return star.nodes[chosen], star.weights[k] * (star.tails[k + 1] / star.tails[0])


@helper
def _push(graph: Graph, half: int, owner: int, other: int, weight: float) -> None:
    heads, halves, degrees = graph
    halves[half].next, halves[half].node, halves[half].weight = heads[owner], other, weight
    heads[owner] = half
    degrees[owner] += 1


@helper
def _join(graph: Graph, known: np.ndarray, one: int, other: int, weight: float, free: int) -> int:
    """Add an edge, to one of the same nodes if `known` has it. Returns the next free half."""
    for probe in range(_PROBES):
        slot = (other + probe) & (KNOWN_EDGES - 1)
        met = known[np.uint32(one), slot]
        if met < 0:
            known[one, slot] = free
            break
        if graph.halves[np.uint32(met)].node == other:
            graph.halves[np.uint32(met)].weight += weight
            graph.halves[np.uint32(met ^ 1)].weight += weight
            return free
    _push(graph, free, one, other, weight)
    _push(graph, free + 1, other, one, weight)
    return free + 2


@kernel
def eliminate_groups(
    starts: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    is_kept: np.ndarray,
    known: np.ndarray,
    star: Star,
    graph: Graph,
) -> None:
    """Make the graph of one factor's levels, which the groups' cells link.

    Each group that `is_kept` is not eliminated yet, and is the next node after the levels.
    `known` starts as -1. For each level it is a small hash table of its edges to levels with
    higher `counts`, which keeps most parallel edges out of the lists.
    """
    free, node = 0, len(counts)
    for group in range(len(starts) - 1):
        size = 0
        for cell in range(starts[group], starts[group + 1]):
            weight = np.float64(value_or_one(weights, cell))
            if weight > 0.0:
                size = _add_neighbour(star, size, codes[cell], weight)
        _close(star, size)
        if is_kept[group]:
            for k in range(size):
                _push(graph, free, node, star.nodes[k], star.weights[k])
                _push(graph, free + 1, star.nodes[k], node, star.weights[k])
                free += 2
            node += 1
            continue
        for k in range(size - 1):
            one = star.nodes[k]
            other, weight = _tree_edge(star, size, k, -1 - group)
            if (counts[one], one) > (counts[other], other):
                one, other = other, one
            free = _join(graph, known, one, other, weight, free)


@helper
def _eliminate(node: int, star: Star, graph: Graph) -> int:
    """Returns the size of its star. Each edge of the tree reuses the halves of one of its own."""
    heads, halves, degrees = graph
    size, half = 0, heads[node]
    while half >= 0:
        neighbour, weight = halves[half].node, halves[half].weight
        if weight > 0.0:
            size = _add_neighbour(star, size, neighbour, weight)
            star.halves[neighbour], halves[half ^ 1].weight = half, 0.0
            degrees[neighbour] -= 1
        half = halves[half].next
    _close(star, size)
    for k in range(size - 1):
        one = star.nodes[k]
        other, weight = _tree_edge(star, size, k, node)
        half = star.halves[one]
        _push(graph, half, other, one, weight)
        halves[half ^ 1].node, halves[half ^ 1].weight = other, weight
        degrees[one] += 1
    return size


@kernel
def eliminate_nodes(done: int, star: Star, graph: Graph, out: Triangle) -> int:
    """Factorise the nodes after the first `done` of `out.order`, and put them in their order.

    Returns how many are then done, which is not all if `out` ran short.
    """
    order, most = out.order, 2
    while done < len(order):
        before = done
        for place in range(done, len(order)):
            node, start = order[place], out.starts[done]
            if graph.degrees[node] > most:
                continue
            if start + len(order) - done > len(out.nodes):
                return done
            size = _eliminate(node, star, graph)
            for k in range(size):
                out.nodes[start + k] = star.nodes[k]
                out.shares[start + k] = star.weights[k] / star.tails[0]
            order[place], order[done], out.starts[done + 1] = order[done], node, start + size
            out.inverse_pivots[done] = 1.0 / star.tails[0] if size else 0.0
            done += 1
        if done - before < _LEAST_SWEPT * (len(order) - before):
            most += most // 4 + 1
    return done


@kernel
def solve_triangles(triangle: Triangle, vector: np.ndarray) -> None:
    """Solve with L·D·Lᵀ in place, for a strip at each node."""
    order, starts, nodes, shares, inverse_pivots = triangle
    for column in range(len(order)):
        own = load_strip(vector, order[column])
        for k in range(starts[column], starts[column + 1]):
            place = nodes[np.uint64(k)]
            store_strip(vector, place, load_strip(vector, place) + own * shares[np.uint64(k)])
    for column in range(len(order) - 1, -1, -1):
        own = load_strip(vector, order[column]) * inverse_pivots[column]
        for k in range(starts[column], starts[column + 1]):
            own = own + load_strip(vector, nodes[np.uint64(k)]) * shares[np.uint64(k)]
        store_strip(vector, order[column], own)
