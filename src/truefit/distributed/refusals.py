"""What cannot be done on Dask, and how an error says where it arose."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from truefit.errors import DataError, Error
from truefit.options import Options


def refuse_row_by_row(options: Options) -> None:
    solver: Any = options.solver
    if solver in ("sgd", "minibatch") or getattr(solver, "batch_size", None):
        raise Error(
            "Stochastic and mini-batch descent take their rows in turn, which Dask's workers "
            "cannot share, and truefit never gathers the rows. Use solver='auto' for the exact "
            "answer, 'bgd' for batch descent, or 'iterative' for very many columns."
        )


@contextmanager
def within_partition(number: int) -> Iterator[None]:
    """Name the partition in errors from code that knows only its own rows."""
    try:
        yield
    except DataError as error:
        raise DataError(f"In partition {number}: {error}") from None


def place(number: int, start: int | None, row: int) -> str:
    own = f"row {row} of partition {number}"
    return own if start is None else f"row {start + row} ({own})"
