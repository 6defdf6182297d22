"""cut: R's category of the intervals between breaks."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from truefit.base.errors import DataError
from truefit.formula.arithmetic import is_narrow
from truefit.formula.calls import flag
from truefit.formula.literals import elements, literal
from truefit.formula.syntax import Node
from truefit.formula.transforms.positions import (
    PositionLearner,
    given_settings,
    read_positions,
    whole_number,
)
from truefit.formula.transforms.protocol import Transform
from truefit.formula.transforms.quantiles import Quantiles
from truefit.formula.transforms.recurrence import is_number
from truefit.tables.table import Kind


class Breaks(NamedTuple):
    breaks: tuple[float, ...]  # rising

    def to_json(self) -> dict[str, Any]:
        return {"breaks": [x if np.isfinite(x) else str(x) for x in self.breaks]}


class Cut(Transform[PositionLearner, Breaks]):
    signature = "x breaks labels? include.lowest? right? dig.lab?"
    kind: Kind = "text"
    is_partial = True

    def __init__(self, call: Node, settings: Mapping[str, Node]) -> None:
        super().__init__(call, settings)
        settings, breaks = given_settings(settings), settings["breaks"]
        self.closes_right = flag(settings.get("right"), True)
        self._closes_both_ends = flag(settings.get("include.lowest"), False)
        digits = settings.get("dig.lab")
        self._digits = whole_number(digits, "dig.lab", 1, 17) if digits else 3
        self._positions = read_positions(breaks, settings["x"])
        self._count = len(self._positions) - 1  # of intervals
        if self._count < 1:
            self._positions, self._count = [], whole_number(breaks, "The number of intervals", 2)
        if any(each.date is not None for each in self._positions):
            raise breaks.error("Breaks are numbers.")
        numbers = [each.number for each in self._positions if each.number is not None]
        if len(set(numbers)) < len(numbers):
            raise breaks.error("The breaks must all differ.")
        self.learns = len(numbers) <= self._count
        self._written = Breaks(tuple(sorted(map(float, numbers))))
        labels = settings.get("labels")
        if labels and labels.text in ("FALSE", "False", "F"):
            self.kind = "number"
        self._labels = self._read_labels(labels) if labels and self.kind == "text" else None

    def check_operand(self, kind: Kind) -> None:
        if kind in ("date", "duration"):
            raise self.call.error(
                "'cut' takes numbers. For periods, compare dates with text inside ifelse."
            )

    def learner(self, date_unit: str) -> PositionLearner:
        return PositionLearner(self._positions, date_unit)

    def finish(self, learner: PositionLearner) -> Breaks | PositionLearner:
        learner.require_values(self.call)
        if not isinstance(found := learner.finish(), Quantiles):
            return found
        if self._positions:
            breaks = [float(learner.value(each, found)) for each in self._positions]
        else:
            breaks = np.linspace(
                float(found.least), float(found.greatest), self._count + 1
            ).tolist()
            margin = (breaks[-1] - breaks[0]) / 1000
            breaks[0], breaks[-1] = breaks[0] - margin, breaks[-1] + margin
        if len(set(breaks)) < len(breaks):
            tied = next(low for low, high in pairwise(sorted(breaks)) if low == high)
            raise DataError(f"The breaks of {self.call.text!r} tie at {tied:g}. Ask for fewer.")
        return Breaks(tuple(sorted(breaks)))

    def restore(self, record: Mapping[str, Any]) -> Breaks:
        match record:
            case {"breaks": [*saved]} if all(is_number(x) or x in ("inf", "-inf") for x in saved):
                breaks = [float(x) for x in saved]
                if len(breaks) == self._count + 1 and breaks == sorted(set(breaks)):
                    return Breaks(tuple(breaks))
        raise ValueError("They are no breaks.")

    def breaks(self, state: Breaks | None) -> tuple[float, ...]:
        return (state or self._written).breaks

    def is_defined(self, x: np.ndarray, state: Breaks | None) -> np.ndarray:
        lowest, *_, highest = self._beside(x, state)
        above = x >= lowest if self._closes_both_ends or not self.closes_right else x > lowest
        return above & (
            x <= highest if self._closes_both_ends or self.closes_right else x < highest
        )

    def apply(self, x: np.ndarray, state: Breaks | None) -> Any:
        codes = self._beside(x, state)[1:-1].searchsorted(
            x, "left" if self.closes_right else "right"
        )
        if self.kind == "number":
            return codes + 1
        labels = self.labels(state)
        return pl.Series(labels, dtype=pl.Enum(list(dict.fromkeys(labels)))).gather(codes)

    def labels(self, state: Breaks | None) -> list[str]:
        return self._labels or list(self._intervals(self.breaks(state)))

    def _beside(self, x: np.ndarray, state: Breaks | None) -> np.ndarray:
        """The breaks, of which a written 0.3 equals the 0.3 that a float32 column holds."""
        breaks = np.array(self.breaks(state))
        is_rounded = is_narrow(x.dtype) & np.isin(breaks, self._written.breaks)
        return np.where(is_rounded, breaks.astype(x.dtype), breaks) if is_rounded.any() else breaks

    def _intervals(self, breaks: tuple[float, ...]) -> Iterator[str]:
        """R's names: with the fewest digits, from `dig.lab`, that tell the breaks apart."""
        for digits in range(self._digits, max(self._digits, 12) + 1):
            texts = [f"{x + 0.0:.{digits}g}".replace("inf", "Inf") for x in breaks]
            if len(set(texts)) == len(texts):
                break
        else:
            yield from (f"Range_{k + 1}" for k in range(self._count))
            return
        if (texts[0], texts[-1]) == ("-Inf", "Inf"):
            texts[-1] = " Inf"  # R pads the two to one width
        for k, (low, high) in enumerate(pairwise(texts)):
            has_low = not self.closes_right or (self._closes_both_ends and k == 0)
            has_high = self.closes_right or (self._closes_both_ends and k == self._count - 1)
            yield f"{'[' if has_low else '('}{low},{high}{']' if has_high else ')'}"

    def _read_labels(self, node: Node) -> list[str]:
        labels = [literal(part) for part in elements(node)]
        if len(labels) != self._count or None in labels:
            raise node.error(f'The labels are FALSE, or {self._count} names as in c("a", "b").')
        return list(map(str, labels))
