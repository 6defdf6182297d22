"""A base for the classes that 0.1.0 named in a pickled `Accumulator`. They must not move."""

from dataclasses import fields
from typing import Any


class OnceNamedInPickles:
    """A base that lets such a dataclass change its fields.

    An old pickle's fields are only set aside, for `storage.format_1` to read.
    """

    __slots__ = ("pickled_fields",)

    def __reduce__(self: Any) -> tuple[Any, ...]:
        """Through the constructor, so that only old pickles reach `__setstate__`."""
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        self.pickled_fields = state[1]
