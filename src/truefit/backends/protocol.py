"""What the public calls ask of the place where the rows live."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from truefit.model.design import Design
from truefit.model.solution import Solution
from truefit.model.source import Source
from truefit.moments import Moments
from truefit.sources.arrays import ArrayDesign
from truefit.sources.memory import Arrays

if TYPE_CHECKING:
    from truefit.formula.compiled import Roles


class BatchMoments(NamedTuple):
    """Rows that will not be read again, as moments that are fit to be merged with any others."""

    design: ArrayDesign
    responses: tuple[str, ...]
    moments: Moments


class Backend(Protocol):
    def array_sources(self, arrays: Arrays, many: bool) -> Iterator[Source]:
        """A source for each group of responses. Unless there may be `many`, `y` must be one."""

    def table_source(
        self, formula: str | None, data: Any, roles: "Roles", reading: Mapping[str, Any]
    ) -> Source:
        """`reading` holds the reader's options."""

    def batch(self, arrays: Arrays, design: ArrayDesign | None) -> BatchMoments:
        """With its columns matched to those of the batches before it, if there were any."""

    def predict(
        self, design: Design, solution: Solution, data: Any, reading: Mapping[str, Any]
    ) -> Any:
        """Fitted values, in the same library and place as `data`."""
