"""What a fit remembers about its columns, so that it can read further data the same way."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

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
    def terms(self) -> Mapping[str, Sequence[int]]:
        """Each term's positions among the predictors, in order."""

    def precedence(self) -> Sequence[Term]:
        """The terms in the order of their claim to stay when collinear, if it is not their own."""

    @property
    def notes(self) -> Sequence[str]:
        """Sentences for the summary: what was left out, the units of dates, and the like."""

    def read(self, data: Sequence[Any], *, observed: bool, **options: Any) -> Iterator[Rows]:
        """Blocks of `data`: the predictors, and if `observed` the response and weights too."""

    def to_json(self) -> dict[str, Any]: ...
