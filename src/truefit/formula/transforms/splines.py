"""bs and ns: R's B-splines and natural cubic splines."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from truefit.base.errors import DataError, ExtrapolationWarning, warn
from truefit.formula.calls import flag
from truefit.formula.syntax import Node
from truefit.formula.transforms.bases import Basis, b_splines, natural_splines
from truefit.formula.transforms.positions import (
    Position,
    PositionLearner,
    given_settings,
    read_positions,
    whole_number,
)
from truefit.formula.transforms.protocol import Transform
from truefit.formula.transforms.quantiles import Quantiles, origin_of
from truefit.formula.transforms.recurrence import is_number, shifted

MAX_DEGREE = 30


class Knots(NamedTuple):
    origin: float  # near the data, so that an offset costs no digits
    knots: tuple[float, ...]  # less the origin, and rising: the first and last are the boundary

    def to_json(self) -> dict[str, Any]:
        return {"origin": self.origin, "knots": list(self.knots)}

    def shown(self, knots: tuple[float, ...]) -> str:
        return ", ".join(_shown(self.origin + knot) for knot in knots)


class Spline(Transform[PositionLearner, Knots]):
    degree = 3
    plain_columns: int  # how many there are with no inner knots and no intercept

    def __init__(self, call: Node, settings: Mapping[str, Node]) -> None:
        super().__init__(call, settings)
        settings = given_settings(settings)
        self.has_intercept = flag(settings.get("intercept"), False)
        self.boundary: list[Position] = []  # unless it is the range of the data
        if "Boundary.knots" in settings:
            self.boundary = _finite_positions(settings["Boundary.knots"], settings["x"])
            if len(self.boundary) != 2:
                raise settings["Boundary.knots"].error("Boundary.knots are two values.")
        least = self.plain_columns + self.has_intercept
        df = whole_number(settings["df"], "df", least) if "df" in settings else least
        self._is_spaced = "knots" not in settings
        if self._is_spaced:
            shares = (Fraction(k + 1, df - least + 1) for k in range(df - least))
            self._inner = [Position("", probability=share) for share in shares]
        else:
            self._inner = _finite_positions(settings["knots"], settings["x"])
        if "df" in settings and df != least + len(self._inner):
            raise settings["df"].error("df and knots disagree. Give only one of them.")
        self.suffixes = tuple(f"[{k + 1}]" for k in range(least + len(self._inner)))

    @abstractmethod
    def basis(self, state: Knots) -> Basis: ...

    def learner(self, date_unit: str) -> PositionLearner:
        is_confined = self._is_spaced and self.boundary
        return PositionLearner(self.boundary + ([] if is_confined else self._inner), date_unit)

    def finish(self, learner: PositionLearner) -> Knots | PositionLearner:
        learner.require_values(self.call)
        if not isinstance(found := learner.finish(), Quantiles):
            return found
        ends = learner.within or sorted(learner.value(each, found) for each in self.boundary)
        lower, upper = ends or (found.least, found.greatest)
        if self.boundary and self._is_spaced and self._inner and not learner.within:
            return PositionLearner(self._inner, learner.date_unit, (float(lower), float(upper)))
        inner = [(learner.value(each, found), each) for each in self._inner]
        for value, position in inner:
            self._require_inside(value, position, found.least, found.greatest, "the rows used")
            self._require_inside(value, position, lower, upper, "the boundary knots")
        origin = origin_of(found.least, found.greatest)

        def from_origin(value: Fraction | float) -> float:
            return float(Fraction(value) - Fraction(origin))

        lower, upper = from_origin(lower), from_origin(upper)
        if lower == upper:
            raise DataError(f"{self.call.text!r} needs 2 or more different values to lie between.")
        # Quantiles tie by accident, but a knot is written twice to allow a corner there.
        written = Counter(from_origin(value) for value, each in inner if each.probability is None)
        kept = [
            knot
            for knot in {from_origin(value) for value, _ in inner}
            if lower < knot < upper
            for _ in range(min(written[knot] or 1, self.degree + 1))
        ]
        return Knots(origin, (lower, *sorted(kept), upper))

    def restore(self, record: Mapping[str, Any]) -> Knots:
        match record:
            case {"origin": origin, "knots": [*saved]} if all(map(is_number, (origin, *saved))):
                knots = sorted(map(float, saved))
                are_sorted = knots == saved and 0 <= len(knots) - 2 <= len(self._inner)
                if are_sorted and knots[0] < knots[1] and knots[-2] < knots[-1]:
                    return Knots(origin, tuple(knots))
        raise ValueError("They are no knots.")

    def suffixes_given(self, state: Knots) -> tuple[str, ...]:
        return self.suffixes[: self.plain_columns + self.has_intercept + len(state.knots) - 2]

    def notes(self, state: Knots) -> Iterator[str]:
        if (width := len(self.suffixes_given(state))) < len(self.suffixes):
            yield (
                f"Tied knots of {self.call.text!r} were merged, which leaves {width} of its "
                f"{len(self.suffixes)} columns. The knots are {state.shown(state.knots)}."
            )

    def _slopes(self, z: np.ndarray, state: Knots) -> list[np.ndarray]:
        slope = self.basis(state).derivative()
        if max(Counter(state.knots).values()) < self.degree:
            return list(slope.at(z))
        return list((slope.at(z) + slope.at(np.nextafter(z, -np.inf))) / 2)

    def _require_inside(
        self, value: Fraction | float, position: Position, lower: Any, upper: Any, what: str
    ) -> None:
        if position.probability is None and not lower <= value <= upper:
            knot = position.text if position.date is not None else _shown(value)
            raise DataError(
                f"The knot {knot} of {self.call.text!r} lies outside {what}, which run from "
                f"{_shown(lower)} to {_shown(upper)}."
            )


class BSpline(Spline):
    signature = "x df? knots? degree? intercept? Boundary.knots? warn.outside?"

    def __init__(self, call: Node, settings: Mapping[str, Node]) -> None:
        if "degree" in settings:
            self.degree = whole_number(settings["degree"], "The degree", 1, MAX_DEGREE)
        self.plain_columns, self._warns = self.degree, flag(settings.get("warn.outside"), True)
        super().__init__(call, settings)

    def basis(self, state: Knots) -> Basis:
        return b_splines(state.knots, self.degree, self.has_intercept)

    def apply(self, x: np.ndarray, state: Knots) -> list[np.ndarray]:
        return list(self.basis(state).at(self._from_origin(x, state)))

    def derivative(self, x: np.ndarray, state: Knots) -> list[np.ndarray]:
        return self._slopes(self._from_origin(x, state), state)

    def _from_origin(self, x: np.ndarray, state: Knots) -> np.ndarray:
        """With a warning of any values beyond the boundary."""
        z = shifted(x, state.origin)
        if self._warns and _is_outside(z, state):
            ends = state.shown((state.knots[0], state.knots[-1]))
            warn(
                ExtrapolationWarning(
                    f"Some rows lie beyond the boundary knots of {self.call.text!r} ({ends}). Its "
                    "end pieces are continued there, and may stray far. ns continues as a line."
                )
            )
        return z


class NaturalSpline(Spline):
    signature = "x df? knots? intercept? Boundary.knots?"
    plain_columns = 1

    def basis(self, state: Knots) -> Basis:
        return natural_splines(state.knots, self.has_intercept)

    def apply(self, x: np.ndarray, state: Knots) -> list[np.ndarray]:
        z, basis = shifted(x, state.origin), self.basis(state)
        if not _is_outside(z, state):
            return list(basis.at(z))
        inside = z.clip(state.knots[0], state.knots[-1])
        columns, rows = basis.at(inside), np.flatnonzero(z != inside)
        columns[:, rows] += (z[rows] - inside[rows]) * basis.derivative().at(inside[rows])
        return list(columns)

    def derivative(self, x: np.ndarray, state: Knots) -> list[np.ndarray]:
        return self._slopes(shifted(x, state.origin).clip(state.knots[0], state.knots[-1]), state)


def _finite_positions(node: Node, x: Node) -> list[Position]:
    positions = read_positions(node, x)
    if any(each.number in (np.inf, -np.inf) for each in positions):
        raise node.error("Knots must be finite.")
    return positions


def _is_outside(z: np.ndarray, state: Knots) -> bool:
    return bool(len(z) and (z.min() < state.knots[0] or z.max() > state.knots[-1]))


def _shown(value: Fraction | float) -> str:
    return f"{float(value):.12g}"
