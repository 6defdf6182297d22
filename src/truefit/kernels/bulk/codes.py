"""Finding and sorting rows by the codes of their groups."""

import numpy as np

from truefit.kernels.compiled import kernel


@kernel
def find_firsts(codes: np.ndarray, known: int, firsts: np.ndarray) -> None:
    """The first row of each code from `known` on, where codes are in order of appearance."""
    row = 0
    for k in range(len(firsts)):
        while codes[np.uint64(row)] != known + k:
            row += 1
        firsts[k] = row


@kernel
def sort_rows(codes: np.ndarray, edges: np.ndarray, order: np.ndarray) -> None:
    """A stable counting sort, which leaves out the rows of code -1.

    `edges` starts as zeros, two more than the groups. Group g's rows are then those in
    order[edges[g]:edges[g + 1]].
    """
    for row in range(np.uint64(len(codes))):
        if codes[row] >= 0:
            edges[np.uint64(codes[row] + 2)] += 1
    for group in range(2, len(edges)):
        edges[group] += edges[group - 1]
    for row in range(np.uint64(len(codes))):
        if codes[row] >= 0:
            cursor = np.uint64(codes[row] + 1)
            order[np.uint64(edges[cursor])] = row
            edges[cursor] += 1
