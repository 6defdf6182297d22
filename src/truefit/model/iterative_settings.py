"""`Iterative`: how far the iterative solver goes, and from where."""

from dataclasses import dataclass
from typing import Any

from truefit.base.arguments import real_number, whole_number
from truefit.model.start import EarlierFit, read_vector


@dataclass(frozen=True)
class Iterative:
    """Preconditioned conjugate gradients, as a solver for `fit` and `lm`.

    Args:
        tol: Stop once the loss is within this share of the least, and the gradient, on
            standardised columns, is this share of the one at zero slopes. None is 1e-8, and goes
            on toward 1e-14 where that costs little.
        max_iterations: The most for the fit, and for each solve that prepares it.
        start: Parameters lined up with `Fit.params`, or a `Fit`. By default the slopes start at 0.

    Raises:
        Error: For a setting out of its range.

    Examples:
        >>> solver = truefit.Iterative(tol=1e-6, max_iterations=100)
        >>> truefit.fit([1, 2, 3, 4], [2, 4, 7, 9], solver=solver).slopes.round(3)
        array([2.4])
    """

    tol: float | None = None
    max_iterations: int = 10_000
    start: Any = None

    def __post_init__(self) -> None:
        if self.tol is not None:
            real_number("tol", self.tol, "a number from 0 to below 1", 0, 1)
        whole_number("max_iterations", self.max_iterations, 1)
        if self.start is not None and not isinstance(self.start, EarlierFit):
            vars(self)["start"] = tuple(read_vector("start", self.start, " or a Fit").tolist())

    @property
    def method(self) -> str:
        """The name in `Fit.solver`."""
        return "iterative"
