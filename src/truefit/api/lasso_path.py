"""The lasso at many penalties, with its error on rows that are held out."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from truefit.api.folds import check_folds, formula_source, read_folds
from truefit.api.options import read_arrays, read_options
from truefit.backends.selection import backend_for
from truefit.base.arguments import check_choice, real_number, whole_number
from truefit.base.errors import ConvergenceWarning, Error, listed, warn
from truefit.base.forks import fork_safe
from truefit.inference.fitted import FittedModel, read_only
from truefit.model.keywords import explains_keywords
from truefit.model.source import Source
from truefit.result import Fit
from truefit.solvers.lasso.engine import FOLDS, PENALTIES, explained, form_of
from truefit.solvers.lasso.paths import TracedPath, trace
from truefit.solvers.lasso.problem import spread
from truefit.solvers.lasso.validation import Validation
from truefit.views.text import counted, number

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class LassoPath:
    """The optimum and the held-out error at each penalty, from `lasso_path`. It holds no rows.

    Attributes:
        best: The `Fit` at the penalty with the least `cv_error`.
        one_se: The `Fit` at the largest penalty whose `cv_error` is within one `cv_se` of that.
        record: What truefit's own layers work with. It may change in any release.
    """

    best: Fit
    one_se: Fit
    record: TracedPath

    def __repr__(self) -> str:
        best, simple = self.penalties[[self.record.best, self.record.one_se]]
        return (
            f"<LassoPath of {self.best.design.response!r}: {len(self.penalties):,} "
            f"penalt{'y' if len(self.penalties) == 1 else 'ies'}, "
            f"{counted(self.record.folds, 'fold')}, best {number(best, 4)}, "
            f"one_se {number(simple, 4)}>"
        )

    @property
    def penalties(self) -> np.ndarray:
        """As they were given, or else falling. All the other arrays follow their order."""
        return read_only(self.record.penalties)

    @property
    def names(self) -> list[str]:
        """The name of each column of `params`."""
        return self.best.names

    @cached_property
    def params(self) -> np.ndarray:
        """For each penalty a row like `Fit.params`, fitted on all the rows."""
        params = spread(self.record.columns, self.record.params, len(self.best.slopes))
        return read_only(params if self.best.design.intercept else params[:, 1:])

    @property
    def cv_error(self) -> np.ndarray:
        """The weighted mean of the held-out rows' squared residuals, at each penalty."""
        return read_only(self.record.cv_error)

    @property
    def cv_se(self) -> np.ndarray:
        """The standard error of each `cv_error`, from the spread between folds."""
        return read_only(self.record.cv_se)

    def table(self) -> "pl.DataFrame":
        """The path as a Polars frame.

        Returns:
            A row for each penalty, with `penalty`, `nonzero` (the count of such slopes),
            `cv_error`, `cv_se` and `digits`, which is as in `Fit`.

        Examples:
            >>> path = truefit.lasso_path("price ~ .", "examples/houses.csv", penalties=[200, 20])
            >>> path.table().select("penalty", "nonzero").rows()
            [(200.0, 0), (20.0, 2)]
        """
        import polars as pl

        columns = {"penalty": self.penalties, "nonzero": self.record.nonzero}
        errors = {"cv_error": self.cv_error, "cv_se": self.cv_se, "digits": self.record.digits}
        return pl.DataFrame(columns | errors)

    @explains_keywords
    def plot(
        self, kind: Literal["auto", "path", "error"] = "auto", *, ax: "Axes | None" = None
    ) -> "Figure":
        """Draw the slopes and the held-out error against the penalty.

        Args:
            kind: "path" for the slopes, "error" for the held-out error, or "auto" for both.
            ax: Matplotlib axes to draw one of those in.

        Returns:
            A Matplotlib figure, made without pyplot. A notebook shows it.

        Raises:
            Error: For an unknown kind, or for both in one `ax`.

        Examples:
            >>> truefit.lasso_path("price ~ .", "examples/houses.csv").plot().savefig("path.png")
        """
        from truefit.views.plots.lasso import draw_path

        check_choice("kind", kind, ("auto", "path", "error"))
        return draw_path(self.record, self.best.design, kind, ax)


@fork_safe(lambda X: X is None or isinstance(X, str))
@explains_keywords
def lasso_path(
    X: Any,
    y: Any,
    *,
    penalties: int | Sequence[float] | np.ndarray = PENALTIES,
    l1_ratio: float = 1.0,
    folds: Any = FOLDS,
    seed: int = 0,
    standardize: bool | None = None,
    positive: bool = False,
    intercept: bool = True,
    weights: Any = None,
    frequencies: Any = None,
    subset: str | None = None,
    time: str | None = None,
    unit: str | None = None,
    client: Any = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: Any = None,
    sheet: str | int | None = None,
    date_format: str | None = None,
    missing: Sequence[str | float] | None = None,
    skip: int | Sequence[int] | None = None,
    rows: int | None = None,
    text: Sequence[str] | None = None,
    strip: Sequence[str] | None = None,
) -> LassoPath:
    """Fit the lasso or the elastic net at many penalties, and choose one by cross-validation.

    A penalty λ adds λ·(l1_ratio·‖slopes‖₁ + (1 − l1_ratio)·‖slopes‖²/2) to the loss.

    Args:
        X: The predictors as in `fit`, or a formula as in `lm`.
        y: The response, or with a formula the data.
        penalties: A list of them, or a count. So many then fall evenly on a log scale, from the
            least that leaves no slope to 1e-4 of that, or 1e-2 with no more rows than columns.
            With a ridge they go on until it is that share of the columns' greatest variance.
        l1_ratio: The lasso's share of each penalty, from 0 to 1. The rest is a ridge.
        folds: A count, a label for each row, or the name of a column of labels.
        seed: Chooses the folds, if they are a count.
        standardize: As in `fit`. Each training set is standardised by its own rows.
        positive, intercept, weights, frequencies: As in `fit`, or with a formula as in `lm`.
        subset, time, unit, client: With a formula, as in `lm`.
        separator, decimal, encoding, header, sheet, date_format, missing, skip, rows, text, strip:
            For a file, as in `lm`.

    Returns:
        The slopes and the held-out error at each penalty, and two of the fits.

    Raises:
        DataError: As in `fit` and `lm`, or for more folds than observations.
        Error: For a negative penalty, or another option that is invalid.

    Warns:
        CollinearityWarning: If `best` or `one_se` is one of many optima.

    Examples:
        >>> path = truefit.lasso_path("price ~ .", "examples/houses.csv")
        >>> path.params.shape
        (100, 6)
        >>> path.one_se.lasso > path.best.lasso
        True
    """
    read_options(positive=positive, standardize=standardize)
    ratio = real_number("l1_ratio", l1_ratio, "a number from 0 to 1", 0, np.nextafter(1, 2))
    wanted = _read_penalties(penalties)
    check_folds(folds, seed)
    on_tables = {"subset": subset, "time": time, "unit": unit}
    reading = {
        "separator": separator,
        "decimal": decimal,
        "encoding": encoding,
        "header": header,
        "sheet": sheet,
        "date_format": date_format,
        "missing": missing,
        "skip": skip,
        "rows": rows,
        "text": text,
        "strip": strip,
    }
    counts = {"weights": weights, "frequencies": frequencies}
    is_formula = X is None or isinstance(X, str)
    if is_formula:
        if intercept is not True:
            raise Error("With a formula, leave out the intercept by writing '- 1' in it.")
        source = formula_source(X, y, folds, counts | on_tables, client, reading)
    else:
        others = on_tables | reading | {"client": client}
        if given := [name for name, value in others.items() if value is not None]:
            raise Error(f"{listed(given)} can only go with a formula, not with arrays.")
        arrays = read_arrays(X, y, intercept=intercept, **counts)
        (source,) = backend_for(X).array_sources(arrays, many=False)
    form = form_of(source.designs[0], standardize, positive)
    study = Validation(source, form, read_folds(folds, seed, source, y if is_formula else X))
    return _result(source, study, wanted, ratio)


def _read_penalties(penalties: Any) -> int | np.ndarray:
    if isinstance(penalties, numbers.Integral):
        return whole_number("penalties", penalties, 1)
    if np.ndim(penalties) != 1 or not len(penalties):
        raise Error(f"penalties must be a count, or a list such as [0.1, 0.01], not {penalties!r}.")
    wanted = "a finite number that is not negative"
    return np.array([real_number("Each penalty", each, wanted, 0) for each in penalties])


def _result(source: Source, study: Validation, wanted: int | np.ndarray, ratio: float) -> LassoPath:
    record, solutions = trace(study, wanted, ratio)
    design, fits = source.designs[0], {}
    for at, solution in solutions.items():
        fits[at] = Fit(FittedModel(design, explained(solution, design), None, source.dropped))
    for warning in {str(x): x for each in solutions.values() for x in each.warnings}.values():
        warn(warning)
    if unsure := np.count_nonzero(np.isinf(record.errors)):
        warn(
            ConvergenceWarning(
                f"At {unsure:,} of the penalties the optimum could not be confirmed, as they "
                "barely determine the slopes. There table() gives 0 digits."
            )
        )
    return LassoPath(fits[record.best], fits[record.one_se], record)
