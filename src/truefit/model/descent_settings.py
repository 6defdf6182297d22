"""`GradientDescent`: what kind of descent to run."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from truefit.base.arguments import check_flag, real_number, whole_number
from truefit.base.errors import Error
from truefit.model.start import EarlierFit, read_vector
from truefit.schedules import Schedule

_MINIBATCH = 32


@dataclass(frozen=True, repr=False)
class GradientDescent:
    """A solver for `fit`, `lm` and `compare`.

    Args:
        batch_size: Rows in each step. None is all of them, and 1 is stochastic descent. "auto"
            is 32, or a quarter of a small table.
        learning_rate: "auto" centres and scales the columns and takes its step from their
            curvature. A number gives the textbook method, `params -= rate * gradient` on the
            columns as given, with nothing added unless it is asked for.
        schedule: A function from the step's number, from 0, to a multiple of the rate. See
            `truefit.schedules`.
        epochs: The most passes over the rows. None runs until converged, up to a cap of 100,000
            that falls to 1,000 as an epoch gets dearer.
        tol: Stop once the loss exceeds the least possible by no more than this share of it.
            0 runs every epoch, and never warns.
        start: Parameters lined up with `Fit.params`, a `Fit`, or "random". By default the slopes
            start at 0, and the intercept at 0 (textbook) or the response's mean (automatic).
        seed: For the order of the rows and a random start.
        momentum: The share of each move that is carried into the next, from 0 to below 1.
        nesterov: Use Nesterov's form of that momentum.
        adam: Use Adam, with decays of `momentum` (0.9 if that is 0) and 0.999, and epsilon 1e-8.
        average: Report the mean of the positions after every step, not the last.
        shuffle: Visit the rows in a new random order in each epoch, not in their own.
        replace: Draw each row at random, with replacement.
        max_steps: The most steps, which may end the run within an epoch.
        callback: Called after each epoch with its number (from 1), the parameters and the loss.
            Returning True stops the run.
        verbose: Print the loss on standard error after each epoch, or after every so many.
        keep_path: Keep the parameters at the start and after each epoch, or with "steps" after
            each step, as `Fit.path`.
        keep_step_losses: Keep the loss on all rows after each step, as `Fit.step_losses`.

    Raises:
        Error: For a setting out of its range, or two that do not go together.

    Examples:
        >>> solver = truefit.GradientDescent(learning_rate=0.01, epochs=50, tol=0)
        >>> run = truefit.fit([1, 2, 3, 4, 5, 6], [2, 4, 7, 9, 10, 11], solver=solver)
        >>> len(run.history), run.params.round(2).tolist()
        (50, [0.47, 1.9])
    """

    batch_size: int | Literal["auto"] | None = None
    learning_rate: float | Literal["auto"] = "auto"
    schedule: Schedule | None = None
    epochs: int | None = None
    tol: float = 1e-3
    start: ArrayLike | EarlierFit | Literal["random"] | None = None
    seed: int = 0
    momentum: float = 0.0
    nesterov: bool = False
    adam: bool = False
    average: bool = False
    shuffle: bool = True
    replace: bool = False
    max_steps: int | None = None
    callback: Callable[[int, np.ndarray, float], Any] | None = None
    verbose: bool | int = False
    keep_path: bool | Literal["steps"] = False
    keep_step_losses: bool = False

    def __post_init__(self) -> None:
        checked = vars(self)  # the way past being frozen
        if isinstance(self.batch_size, float) and 0 < self.batch_size < 1:
            raise Error(
                f"The first argument is batch_size, a whole number, not {self.batch_size!r}. For "
                f"a rate, write GradientDescent(learning_rate={self.batch_size!r})."
            )
        for name in "batch_size", "epochs", "max_steps":
            if checked[name] is not None and (name, str(checked[name])) != ("batch_size", "auto"):
                checked[name] = whole_number(name, checked[name], 1)
        checked["seed"] = whole_number("seed", self.seed, 0)
        if not isinstance(self.verbose, bool | np.bool_):
            checked["verbose"] = whole_number("verbose", self.verbose, 0)
        if not (isinstance(self.learning_rate, str) and self.learning_rate == "auto"):
            wanted = "'auto' or a finite number above 0"
            checked["learning_rate"] = real_number(
                "learning_rate", self.learning_rate, wanted, 5e-324
            )
        checked["tol"] = real_number("tol", self.tol, "a finite number that is not negative", 0)
        checked["momentum"] = real_number("momentum", self.momentum, "from 0 to below 1", 0, 1)
        checked["start"] = _start(self.start)
        for name in "nesterov", "adam", "average", "shuffle", "replace", "keep_step_losses":
            check_flag(name, checked[name])
        if not isinstance(self.keep_path, bool | np.bool_) and str(self.keep_path) != "steps":
            raise Error(f"keep_path must be True, False or 'steps', not {self.keep_path!r}.")
        for name in "schedule", "callback":
            if checked[name] is not None and not callable(checked[name]):
                hint = ", such as truefit.schedules.inverse_time(0.01)" * (name == "schedule")
                raise Error(f"{name} must be a function{hint}, not {checked[name]!r}.")
        self._check_combination()

    def _check_combination(self) -> None:
        if self.nesterov and self.adam:
            raise Error("nesterov and adam are different rules: choose one.")
        if self.nesterov and not self.momentum:
            raise Error("nesterov needs a momentum above 0, such as momentum=0.9.")
        if self.replace and not self.shuffle:
            raise Error("replace=True draws rows at random, so it cannot go with shuffle=False.")
        if self.replace and self.batch_size is None:
            raise Error("replace=True needs a batch_size: batch descent uses every row once.")

    def __repr__(self) -> str:
        given = [(field, getattr(self, field.name)) for field in fields(self)]
        shown = [f"{field.name}={value!r}" for field, value in given if value != field.default]
        return f"GradientDescent({', '.join(shown)})"

    @property
    def method(self) -> str:
        """The name in `Fit.solver`."""
        return "bgd" if self.batch_size is None else "sgd" if self.batch_size == 1 else "minibatch"

    @property
    def is_automatic(self) -> bool:
        """Whether the rate is left to truefit, rather than given as in a textbook."""
        return self.learning_rate == "auto"

    @property
    def is_accelerated(self) -> bool:
        """Whether the rule for a step is left to truefit, as well as the rate."""
        return self.is_automatic and not (self.momentum or self.adam or self.average)

    def rows_in_batch(self, rows: int) -> int:
        """The size of a full batch, on a table of so many `rows`.

        Examples:
            >>> truefit.GradientDescent(batch_size=32).rows_in_batch(20)
            20
        """
        if self.batch_size == "auto":
            return min(_MINIBATCH, max(rows // 4, 2), rows)
        return min(self.batch_size or rows, rows)

    def steps_in_epoch(self, rows: int) -> int:
        """How many steps of a schedule an epoch takes, on a table of so many `rows`.

        Examples:
            >>> truefit.GradientDescent(batch_size=32).steps_in_epoch(100)
            4
        """
        return -(-rows // self.rows_in_batch(rows))

    def sampling_variance(self, rows: int) -> float:
        """Of a batch's mean, as a share of one row's, on a table of so many `rows`.

        Examples:
            >>> truefit.GradientDescent(batch_size=32).sampling_variance(33)
            0.0009765625
        """
        batch = self.rows_in_batch(rows)
        return (1.0 if self.replace else (rows - batch) / max(rows - 1, 1)) / batch


def _start(start: Any) -> Any:
    if (
        start is None
        or isinstance(start, EarlierFit)
        or (isinstance(start, str) and start == "random")
    ):
        return start
    return tuple(read_vector("start", start, ", a Fit or 'random'").tolist())


SHORTHANDS = {
    "bgd": GradientDescent(),
    "sgd": GradientDescent(batch_size=1),
    "minibatch": GradientDescent(batch_size="auto"),
}
