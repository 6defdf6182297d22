"""The structure of a design of factors: its cells, singletons and connected components.

A *cell* is a combination of levels that occurs. `codes` is a tuple with an array for each factor,
which gives each cell's level. The cells of level g of one factor run from `starts[g]` to
`starts[g + 1]`. An empty array of weights or counts stands for ones.
"""

from typing import Any

import numpy as np

from truefit.kernels.compiled import helper, kernel
from truefit.kernels.numbering import scrambled

Codes = tuple[np.ndarray, ...]
UNSEEN, SEVERAL = -1, -2  # in place of a level's cluster


@helper
def value_or_one(values: np.ndarray, cell: Any) -> Any:
    return values[np.uint64(cell)] if len(values) else 1


@kernel
def add_by_level(codes: np.ndarray, values: np.ndarray, totals: np.ndarray) -> bool:
    """Add each value to its level's total. Returns whether the codes are sorted."""
    is_sorted, last = True, 0
    for cell in range(len(codes)):
        totals[np.uint32(codes[cell])] += value_or_one(values, cell)
        is_sorted &= codes[cell] >= last
        last = codes[cell]
    return is_sorted


@kernel
def place_cells(
    keys: np.ndarray,
    cursors: np.ndarray,
    codes: Codes,
    weights: np.ndarray,
    counts: np.ndarray,
    out_codes: Codes,
    out_weights: np.ndarray,
    out_counts: np.ndarray,
) -> None:
    """A counting sort's step: copy each cell to the cursor of its key, which then moves on."""
    for cell in range(len(keys)):
        key = np.uint32(keys[cell])
        place = np.uint64(cursors[key])
        cursors[key] += 1
        for factor in range(len(codes)):
            out_codes[factor][place] = codes[factor][cell]
        if len(out_weights):
            out_weights[place] = value_or_one(weights, cell)
        if len(out_counts):
            out_counts[place] = value_or_one(counts, cell)


@kernel
def merge_cells(
    starts: np.ndarray,
    codes: Codes,
    weights: np.ndarray,
    counts: np.ndarray,
    slots: np.ndarray,
    out_starts: np.ndarray,
    out_codes: Codes,
    out_weights: np.ndarray,
    out_counts: np.ndarray,
) -> int:
    """Make one cell of equal ones, perhaps in place, and return how many there then are.

    Counts stop at 2. `slots` starts as -1, and has a power of two of entries, at least twice as
    many as any level has cells. It is a hash table in which earlier levels' entries count as free.
    """
    mask, done = np.uint64(len(slots) - 1), 0
    for level in range(len(starts) - 1):
        first = done
        for cell in range(starts[level], starts[level + 1]):
            key = 0
            for factor in range(len(codes)):
                key = key * 0x100000001B3 + codes[factor][np.uint64(cell)]
            slot, is_equal = scrambled(key) & mask, False
            while slots[slot] >= first:
                is_equal = True
                for factor in range(len(codes)):
                    met = out_codes[factor][np.uint64(slots[slot])]
                    is_equal &= met == codes[factor][np.uint64(cell)]
                if is_equal:
                    break
                slot = slot + np.uint64(1) & mask
            if is_equal:
                out_weights[np.uint64(slots[slot])] += value_or_one(weights, cell)
                out_counts[np.uint64(slots[slot])] = 2
                continue
            for factor in range(len(codes)):
                out_codes[factor][np.uint64(done)] = codes[factor][np.uint64(cell)]
            out_weights[np.uint64(done)] = value_or_one(weights, cell)
            out_counts[np.uint64(done)] = value_or_one(counts, cell)
            slots[slot] = done
            done += 1
        out_starts[level + 1] = done
    return done


@kernel
def peel_singletons(
    codes: Codes,
    offsets: np.ndarray,
    totals: np.ndarray,
    cell_sums: np.ndarray,
    stack: np.ndarray,
    is_kept: np.ndarray,
) -> None:
    """Remove the cell of each level that has one observation, until no level has.

    `totals` has the observations of every factor's levels, from that factor's offset. The sum of
    the positions of a level's cells, in `cell_sums`, names its last one.
    """
    for factor in range(len(codes)):
        for cell in range(len(is_kept)):
            cell_sums[np.uint64(offsets[factor] + codes[factor][cell])] += cell
    height = 0
    for level in range(len(totals)):
        if totals[level] == 1:
            stack[height] = level
            height += 1
    while height:
        height -= 1
        if totals[stack[height]] != 1:
            continue
        cell = cell_sums[stack[height]]
        is_kept[cell] = False
        for factor in range(len(codes)):
            level = offsets[factor] + codes[factor][cell]
            totals[level] -= 1
            cell_sums[level] -= cell
            if totals[level] == 1:
                stack[height] = level
                height += 1


@helper
def _root(parents: np.ndarray, node: Any) -> Any:
    node = np.int32(node)
    while parents[np.uint32(node)] != node:
        parents[np.uint32(node)] = parents[np.uint32(parents[np.uint32(node)])]
        node = parents[np.uint32(node)]
    return node


@kernel
def flatten(parents: np.ndarray) -> None:
    """Point each node at its root. No parent is greater than its child."""
    for node in range(len(parents)):
        parents[node] = parents[parents[node]]


@kernel
def connect(
    first: np.ndarray, second: np.ndarray, count: int, partners: np.ndarray, parents: np.ndarray
) -> int:
    """Join the second factor's levels, of which `count` occur, that share one of the first's.

    `partners` starts as -1 for each level of the first. `parents` starts as each level of the
    second, and ends as trees of the components. Returns the number of components.
    """
    for cell in range(len(first)):
        if count == 1:
            break
        partner = partners[np.uint32(first[cell])]
        if partner < 0:
            partners[np.uint32(first[cell])] = second[cell]
        elif parents[np.uint32(partner)] != parents[np.uint32(second[cell])]:
            one, other = _root(parents, partner), _root(parents, second[cell])
            parents[max(one, other)] = min(one, other)
            count -= one != other
    return count


@kernel
def note_clusters(codes: np.ndarray, clusters: np.ndarray, cluster_of: np.ndarray) -> bool:
    """Record each level's cluster. Returns False as soon as a level is found in two."""
    for row in range(len(codes)):
        level = np.uint32(codes[row])
        if cluster_of[level] == UNSEEN:
            cluster_of[level] = clusters[row]
        elif cluster_of[level] != clusters[row]:
            cluster_of[level] = SEVERAL
            return False
    return True


@kernel
def join_equal_levels(
    starts: np.ndarray, codes: Codes, offsets: np.ndarray, classes: int, parents: np.ndarray
) -> tuple[int, int]:
    """Join levels whose effects must be equal, if those on each group's cells are to cancel.

    They are where neighbouring cells differ in the class of just one factor. Of the `classes` in
    `parents`, it returns how many are left, and how many neighbours differed in several.
    """
    unsettled = 0
    for group in range(len(starts) - 1):
        if classes == len(codes):
            return classes, 0
        for cell in range(starts[group] + 1, starts[group + 1]):
            differing, one, other = 0, 0, 0
            for factor in range(len(codes)):
                own = _root(parents, offsets[factor] + codes[factor][cell])
                earlier = _root(parents, offsets[factor] + codes[factor][cell - 1])
                if own != earlier:
                    differing, one, other = differing + 1, own, earlier
            if differing == 1:
                parents[max(one, other)] = min(one, other)
                classes -= 1
            unsettled += differing > 1
    return classes, unsettled


@kernel
def add_contrasts(starts: np.ndarray, codes: Codes, gram: np.ndarray) -> None:
    """Add the outer product of the difference of each cell's dummies from its level's first's.

    All the factors' levels are numbered in one run.
    """
    for level in range(len(starts) - 1):
        first = starts[level]
        for cell in range(first + 1, starts[level + 1]):
            for left in range(len(codes)):
                plus, minus = codes[left][cell], codes[left][first]
                for right in range(len(codes)):
                    own, base = codes[right][cell], codes[right][first]
                    gram[plus, own] += 1
                    gram[plus, base] -= 1
                    gram[minus, own] -= 1
                    gram[minus, base] += 1


@kernel
def modular_rank(gram: np.ndarray, prime: int, inverses: np.ndarray, work: np.ndarray) -> int:
    """The rank of a positive semidefinite matrix of integers, from its residues, by L·D·Lᵀ.

    It is -1 if the prime happens to divide a pivot. The matrix is overwritten. Sums of products
    must fit in 63 bits.
    """
    rank = 0
    for row in range(len(gram)):
        for column in range(row + 1):
            lower, total = gram[column], np.uint64(0)
            for k in range(column):
                total += np.uint64(work[k]) * np.uint64(lower[k])
            value = (np.int64(gram[row, column]) - np.int64(total)) % prime
            if column < row:
                if value and not inverses[column]:
                    return -1
                work[column], gram[row, column] = value, value * inverses[column] % prime
            else:
                inverses[row] = _power(value, prime - 2, prime)
                rank += value != 0
    return rank


@helper
def _power(base: int, exponent: int, prime: int) -> int:
    result = 1
    while exponent:
        if exponent & 1:
            result = result * base % prime
        base, exponent = base * base % prime, exponent >> 1
    return result
