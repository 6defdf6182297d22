"""center, scale and poly: all three are read off the orthogonal polynomials of a variable."""

import math
from collections.abc import Mapping
from itertools import accumulate
from typing import Any

import numpy as np

from truefit.base.errors import DataError
from truefit.formula.arithmetic import as_float
from truefit.formula.calls import flag
from truefit.formula.syntax import Node
from truefit.formula.transforms.protocol import Transform
from truefit.formula.transforms.recurrence import Recurrence, RecurrenceLearner

MAX_DEGREE = 30


class _FromRecurrence(Transform[RecurrenceLearner, Recurrence]):
    degree = 0

    def learner(self, date_unit: str) -> RecurrenceLearner:
        return RecurrenceLearner(self.degree)

    def finish(self, learner: RecurrenceLearner) -> Recurrence:
        if not learner.recurrence.reaches(self.degree):
            raise DataError(
                f"{self.call.text!r} needs {self.degree + 1} or more different values among the "
                "rows used, within the range of floating point."
            )
        return learner.recurrence

    def restore(self, record: Mapping[str, Any]) -> Recurrence:
        recurrence = Recurrence.from_json(record)
        if not recurrence.reaches(self.degree):
            raise ValueError(f"It does not reach degree {self.degree}.")
        return recurrence


class Center(_FromRecurrence):
    def apply(self, x: np.ndarray, state: Recurrence) -> np.ndarray:
        return state.centred(x)

    def derivative(self, x: np.ndarray, state: Recurrence) -> float:
        return 1.0


class Scale(_FromRecurrence):
    """As R's, which divides an uncentred variable by its root mean square."""

    signature = "x center? scale?"

    def __init__(self, call: Node, settings: Mapping[str, Node]) -> None:
        super().__init__(call, settings)
        self._centres = flag(settings.get("center"), True)
        self._scales = flag(settings.get("scale"), True)
        self.degree, self.learns = int(self._scales), self._centres or self._scales

    def apply(self, x: np.ndarray, state: Recurrence) -> np.ndarray:
        if not self._scales:
            return state.centred(x) if self._centres else x
        return (state.centred(x) if self._centres else as_float(x)) / self._divisor(state)

    def derivative(self, x: np.ndarray, state: Recurrence) -> float:
        return 1 / self._divisor(state) if self._scales else 1.0

    def _divisor(self, state: Recurrence) -> float:
        mean = 0.0 if self._centres else state.origin + state.centres[0]
        return math.hypot(mean, state.spreads[0]) * math.sqrt(state.nobs / (state.nobs - 1))


class Poly(_FromRecurrence):
    signature = "x degree? raw?"

    def __init__(self, call: Node, settings: Mapping[str, Node]) -> None:
        super().__init__(call, settings)
        self.degree = settings["degree"].value if "degree" in settings else 1
        if type(self.degree) is not int or not 1 <= self.degree <= MAX_DEGREE:
            raise settings["degree"].error(f"The degree must be a whole number, 1 to {MAX_DEGREE}.")
        self.suffixes = tuple(f"[{k + 1}]" for k in range(self.degree))
        self.learns = not flag(settings.get("raw"), False)

    def apply(self, x: np.ndarray, state: Recurrence) -> list[np.ndarray]:
        if self.learns:
            return state.polynomials(x)
        return list(accumulate([as_float(x)] * (self.degree - 1), np.multiply, initial=x))

    def derivative(self, x: np.ndarray, state: Recurrence) -> list[np.ndarray]:
        if self.learns:
            return state.derivatives(x)
        return [(k + 1) * as_float(x) ** k for k in range(self.degree)]
