"""Designs as plain matrices, for comparing with outside answers."""

import numpy as np

from truefit.formula import learn
from truefit.tables import Batch, Table, open_table


class Rebatched(Table):
    """A table cut into smaller batches, which counts the passes over it."""

    def __init__(self, data, size=10**9):
        self._table, self._size, self.passes = open_table(data), size, 0
        self.kinds, self.notes = self._table.kinds, self._table.notes
        self.notations, self.follow = self._table.notations, self._table.follow

    def heads(self, names):
        return self._table.heads(names)

    def batches(self, columns, labels=()):
        self.passes += 1
        for frame, locate in self._table.batches(columns, labels):
            for start in range(0, frame.height, self._size):
                part = frame.slice(start, self._size)
                yield Batch(part, lambda row, start=start, locate=locate: locate(start + row))


def design_of(formula, data, **roles):
    return learn(formula, open_table(data), **roles).design


def as_matrix(rows):
    matrix = np.zeros((rows.count, len(rows.names)))
    if rows.dense:
        positions = slice(None) if rows.sparse is None else rows.positions
        matrix[:, positions] = np.column_stack(rows.dense)
    if rows.sparse is not None:
        starts, columns, values = rows.sparse
        matrix[np.repeat(np.arange(rows.count), np.diff(starts)), columns] = values
    return matrix


def predictors(design, data):
    return np.vstack([as_matrix(rows) for rows in design.read((data,), observed=False)])


def columns_of(formula, data, **roles):
    design = design_of(formula, data, **roles)
    return dict(zip(design.predictors, predictors(design, data).T.tolist(), strict=True))


def weighted_rows(design, data):
    """[1, predictors, response], each row times the root of its weight."""
    blocks = []
    for rows in design.read((data,), observed=True):
        block = np.column_stack([np.ones(rows.count), as_matrix(rows), *rows.responses])
        for weights in (rows.weights, rows.frequencies):
            block *= 1 if weights is None else np.sqrt(weights)[:, None]
        blocks.append(block)
    return np.vstack(blocks)


def cross_products(moments):
    scales = np.ldexp(1.0, moments.scaling.exponents)
    about_zero = moments.about_zero().matrix()
    return about_zero * np.outer(scales, scales) * 2.0**moments.weight_exponent


def assert_summarises(learnt, data):
    rows = weighted_rows(learnt.design, data)
    norms = np.linalg.norm(rows, axis=0)
    error = np.abs(cross_products(learnt.moments) - rows.T @ rows)
    assert (error <= 1e-12 * np.outer(norms, norms) + 1e-25).all()
