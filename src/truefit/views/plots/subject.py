"""What a picture is of: one fit or several on the same problem, and the data if there are any."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from truefit.base.errors import warn
from truefit.base.rows import Rows
from truefit.inference.estimability import Estimability, determined
from truefit.inference.fitted import FittedModel
from truefit.inference.influence import require_weighting
from truefit.model.solution import Solution
from truefit.solvers.descent.traces import Trace
from truefit.views import slips
from truefit.views.comparison import ComparedModels
from truefit.views.plots.canvas import InAxes, Picture, line_style

if TYPE_CHECKING:
    from truefit.tables.table import Table

NOTHING_TO_DRAW = "There is nothing to draw: the data have no complete row with a weight."


@dataclass
class Subject:
    models: Mapping[str, FittedModel]
    data: tuple[Any, ...]
    options: dict[str, Any]  # for the reader
    is_comparison: bool = False
    failures: Mapping[str, str] = field(default_factory=dict)
    diverged: Mapping[str, Trace] = field(default_factory=dict)
    axes: Axes | None = None  # the user's, to draw in

    def __post_init__(self) -> None:
        slips.check_keywords("plot", self.options)
        if (
            len(self.data) == 1
            and isinstance(self.data[0], tuple)
            and not self.model.design.formula
        ):
            self.data = self.data[0]

    @classmethod
    def of(
        cls, record: FittedModel | ComparedModels, data: tuple[Any, ...], options: dict[str, Any]
    ) -> "Subject":
        if isinstance(record, FittedModel):
            label = record.solution.solver if len(record.solution.history) else "fitted"
            return cls({label: record}, data, options)
        models = record.models or {"exact": record.exact}
        return cls(models, data, options, True, record.failures, record.diverged)

    @property
    def model(self) -> FittedModel:
        """The only fit, or the first."""
        return next(iter(self.models.values()))

    @cached_property
    def table(self) -> "Table":
        """Of a formula's data. It is opened once, because a stream cannot be opened again."""
        from truefit.tables import open_table

        slips.check_data("plot", self.model.design, self.data)
        return open_table(self.data[0], **self.options)

    def picture(self, *size: float) -> Picture:
        """An empty one, for a single panel."""
        return Picture(*size) if self.axes is None else InAxes(self.axes)

    @property
    def has_path(self) -> bool:
        runs: list[Solution | Trace] = [model.solution for model in self.models.values()]
        return any(run.path is not None for run in [*runs, *self.diverged.values()])

    def blocks(self) -> Iterator[Rows]:
        if self.model.design.formula:
            return self.model.design.read((self.table,), observed=True)
        slips.check_data("plot", self.model.design, self.data)
        return self.model.design.read(self.data, observed=True, **self.options)

    def weighted_blocks(self) -> Iterator[Rows]:
        """For pictures that would be wrong without the fit's weights or frequencies."""
        for rows in self.blocks():
            require_weighting(self.model.design, rows, ("weights", "frequencies"))
            yield rows

    def fitted(self, model: FittedModel, rows: Rows) -> np.ndarray:
        """One of the fits' values, with NaN where the data do not determine them."""
        return self.determined(model, rows, model.solution.line.predict(rows))

    def determined(self, model: FittedModel, rows: Rows, values: np.ndarray) -> np.ndarray:
        return determined(self._checks[model], rows, values)

    @cached_property
    def _checks(self) -> dict[FittedModel, Estimability | None]:
        return {
            model: Estimability.of_predictions(model.solution) for model in self.models.values()
        }

    @property
    def predicts_everywhere(self) -> bool:
        return not any(self._checks.values())

    def report_undetermined(self) -> None:
        """One warning, if any value was left out of the picture."""
        if any(check and check.count for check in self._checks.values()):
            failed = next(check for check in self._checks.values() if check and check.count)
            warn(failed.warning("fitted value", counts_rows=False))

    def diverged_runs(self) -> Iterator[tuple[Trace, dict[str, Any]]]:
        """Each run that diverged, and its style, which no fit has."""
        for position, trace in enumerate(self.diverged.values(), len(self.models)):
            yield trace, line_style(position, linestyle="-", linewidth=1.3)

    def add_legend(self, picture: Picture, marks: Mapping[str, Artist]) -> None:
        """A legend, with the runs that gave no fit last."""
        failed = {
            f"{label} (diverged)": Line2D([], [], marker="X", ms=7, **style)
            for label, (_, style) in zip(self.diverged, self.diverged_runs(), strict=True)
        }
        for label in self.failures:
            if label not in self.diverged:
                failed[f"{label} (failed)"] = Line2D(
                    [], [], marker="x", linestyle="", color="black"
                )
        entries = {**marks, **failed}
        is_narrow = sum(sorted(map(len, entries))[-3:]) < 14 * picture.get_figwidth() - 29
        picture.add_legend(entries, min(len(entries), 3 if is_narrow else 2))
