"""What a fit remembers about its columns, so that it can read further data the same way."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from truefit.base.rows import Rows
from truefit.moments.precedence import Term


class Design(Protocol):
    @property
    def intercept(self) -> bool: ...

    @property
    def formula(self) -> str | None:
        """The formula with any `.` written out, or None for a fit on arrays."""

    @property
    def response(self) -> str: ...

    @property
    def predictors(self) -> Sequence[str]: ...

    @property
    def is_named(self) -> bool:
        """Whether the predictors' names came with the data, so that they identify columns."""

    @property
    def terms(self) -> Mapping[str, Sequence[int]]:
        """Each term's positions among the predictors, in order."""

    def containing(self, term: str) -> Sequence[str]:
        """The interactions that contain a term."""

    def precedence(self) -> Sequence[Term]:
        """The terms in the order of their claim to stay when collinear, if it is not their own."""

    @property
    def variables(self) -> Sequence[str]:
        """The columns from which a formula computes its predictors and offsets."""

    @property
    def date_columns(self) -> Sequence[str]:
        """The columns of dates that a formula counts from 1970."""

    @property
    def has_categories(self) -> bool:
        """Whether any predictor is a level's column."""

    @property
    def baselines(self) -> Sequence[str]:
        """The levels with which the others are contrasted, named as their columns would be."""

    @property
    def absorbed_factors(self) -> Sequence[str]:
        """Those whose effects `read` takes off every column. They stand for the intercept too."""

    @property
    def has_offset(self) -> bool: ...

    @property
    def has_lags(self) -> bool:
        """Whether a prediction needs other rows than its own."""

    @property
    def weights_column(self) -> str | None:
        """The column from which a formula reads the weights."""

    @property
    def weighting_columns(self) -> Sequence[str]:
        """That column and the one of frequencies, so far as there are any."""

    @property
    def needs(self) -> Sequence[str]:
        """Which of "weights" and "frequencies" must be given to `read` with the fit's rows."""

    @property
    def notes(self) -> Sequence[str]:
        """Sentences for the summary: what was left out, the units of dates, and the like."""

    def read(self, data: Sequence[Any], *, observed: bool, **options: Any) -> Iterator[Rows]:
        """Blocks of `data`: the predictors, and if `observed` the response and weights too."""

    def held_out(self, data: Sequence[Any], **options: Any) -> Iterator[Rows]:
        """Observed blocks, whether or not in the fit's subset, with any weights that they have."""

    def read_with(
        self,
        data: Sequence[Any],
        column: str,
        *,
        observed: bool,
        optional: bool = False,
        **options: Any,
    ) -> Iterator[tuple[Rows, np.ndarray | None]]:
        """As `read`, with each block's values of a column of numbers, or of `date_columns`.

        They are None if the data lacks an `optional` column.
        """
