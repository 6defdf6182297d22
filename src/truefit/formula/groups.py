"""Codes for the levels of absorbed factors and for clusters, of which there may be millions."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from truefit.formula.levels import LevelEncoder
from truefit.kernels.columns import WHOLE_LIMIT
from truefit.sources.labels import IntegerEncoder
from truefit.tables.columns.values import Values
from truefit.tables.table import Kind

Labels = np.ndarray | Sequence[str]  # whole numbers, or anything as it is spelt


class GroupEncoder:
    """A `LevelEncoder` that spells no label for as long as all are whole numbers."""

    def __init__(
        self,
        kind: Kind,
        known: Labels = (),
        arriving: Kind | None = None,
        is_verbatim: bool = False,
    ) -> None:
        self._kind, self._arriving, self._is_verbatim = kind, arriving, is_verbatim
        self._known = len(known)
        self._encoder: IntegerEncoder | LevelEncoder
        if isinstance(known, np.ndarray):
            self._encoder = IntegerEncoder(known)
        elif kind == "number" and not known:
            self._encoder = IntegerEncoder()
        else:
            self._encoder = LevelEncoder(kind, known, arriving, is_verbatim)

    @property
    def count(self) -> int:
        own = self._encoder
        return len(own) if isinstance(own, IntegerEncoder) else own.count

    def levels(self) -> Labels:
        own = self._encoder
        return own.labels() if isinstance(own, IntegerEncoder) else own.levels()

    def codes(self, values: Values) -> np.ndarray:
        if not len(values):
            return np.empty(0, np.int32)
        if isinstance(self._encoder, IntegerEncoder) and (keys := _whole(values)) is not None:
            return self._encoder.encode(keys)
        self._encoder = self._spelt()
        return self._encoder.codes(values)

    def merge(self, later: "GroupEncoder") -> tuple["GroupEncoder", np.ndarray]:
        """An encoder of both sets of labels that keeps these codes, and the later's in it."""
        both, mine, theirs = copy.copy(self), self._encoder, later._encoder
        if isinstance(mine, IntegerEncoder) and isinstance(theirs, IntegerEncoder):
            both._encoder = IntegerEncoder(mine.labels())
            return both, both._encoder.encode(theirs.labels())
        both._encoder, codes = self._spelt().merge(later._spelt())
        return both, codes

    def _spelt(self) -> LevelEncoder:
        if isinstance(self._encoder, LevelEncoder):
            return self._encoder
        labels = self._encoder.labels()
        known = spelt(labels[: self._known])
        encoder = LevelEncoder(self._kind, known, self._arriving, self._is_verbatim)
        encoder.codes(labels[self._known :])
        return encoder


def _whole(values: Values) -> np.ndarray | None:
    """The values as integers, if all are numbers that int64 holds exactly."""
    if not isinstance(values, np.ndarray) or values.dtype.kind == "b":
        return None
    if np.can_cast(values.dtype, np.int64):
        return values
    # A float32 past its whole numbers is spelt with fewer digits than its integer has.
    limit = 2.0**24 if values.dtype.itemsize < 8 else WHOLE_LIMIT
    if not -limit < values.min() <= values.max() < limit:
        return None
    keys = values.astype(np.int64)
    return keys if np.array_equal(keys, values) else None


def spelt(labels: Labels) -> Sequence[str]:
    return list(map(str, labels.tolist())) if isinstance(labels, np.ndarray) else labels


class FactorLevels(NamedTuple):
    """The levels of a factor that crosses one variable or several, in the order of their codes."""

    labels: Sequence[Labels]  # of each variable
    crossed: np.ndarray | None = None  # with several: for each, every level's code among its labels

    @property
    def size(self) -> int:
        return len(self.labels[0] if self.crossed is None else self.crossed[0])


class FactorEncoder:
    """Numbers the combinations of some variables' labels, by first appearance."""

    def __init__(self, variables: list[GroupEncoder], crossed: np.ndarray | None = None) -> None:
        """`crossed` is as in `FactorLevels`, for the combinations that are known."""
        self._variables, self._pairs = variables, [IntegerEncoder() for _ in variables[1:]]
        if crossed is not None:
            self._cross(list(crossed))

    @property
    def count(self) -> int:
        return len(self._pairs[-1]) if self._pairs else self._variables[0].count

    def levels(self) -> FactorLevels:
        return FactorLevels([each.levels() for each in self._variables], self._crossed())

    def codes(self, columns: Sequence[Values]) -> np.ndarray:
        return self._cross([x.codes(own) for x, own in zip(self._variables, columns, strict=True)])

    def merge(self, later: "FactorEncoder") -> tuple["FactorEncoder", np.ndarray]:
        """As `GroupEncoder.merge`."""
        merged = [x.merge(y) for x, y in zip(self._variables, later._variables, strict=True)]
        both = FactorEncoder([encoder for encoder, _ in merged], self._crossed())
        if (crossed := later._crossed()) is None:
            return both, merged[0][1]
        return both, both._cross([x[own] for (_, x), own in zip(merged, crossed, strict=True)])

    def _cross(self, columns: list[np.ndarray]) -> np.ndarray:
        codes = columns[0]
        for pairs, column in zip(self._pairs, columns[1:], strict=True):
            codes = pairs.encode(codes.astype(np.int64) << 32 | column)
        return codes

    def _crossed(self) -> np.ndarray | None:
        if not self._pairs:
            return None
        columns = [np.arange(self.count)]
        for pairs in reversed(self._pairs):
            columns[:1] = np.divmod(pairs.labels()[columns[0]], 1 << 32)
        return np.array(columns)
