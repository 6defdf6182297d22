"""How an error says where on Dask it arose."""

from collections.abc import Iterator
from contextlib import contextmanager

from truefit.base.errors import DataError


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
