"""The reader's overrides."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, fields

from truefit.errors import DataError

WHITESPACE = " "
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": WHITESPACE, "whitespace": WHITESPACE}


@dataclass
class Options:
    """What the user has settled about a file. None leaves a choice to the reader."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    sheet: str | int | None = None
    date_format: str | None = None
    missing: Sequence[str] | None = None
    skip: int | Sequence[int] | None = None
    rows: int | None = None
    text: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.separator, str):
            self.separator = _SEPARATOR_NAMES.get(self.separator, self.separator)
        self._require("separator", _is_separator(self.separator), "one character, such as ';'")
        self._require("decimal", self.decimal in (".", ","), "'.' or ','")
        self._require("encoding", _is_encoding(self.encoding), "a name such as 'cp1252'")
        self._require("header", isinstance(self.header, bool), "True or False")
        self._require("sheet", type(self.sheet) in (str, int), "a name, or a position from 0")
        is_format = isinstance(self.date_format, str) and "%" in self.date_format
        self._require("date_format", is_format, "a format such as '%d/%m/%Y'")

    def _require(self, option: str, valid: bool, wanted: str) -> None:
        value = getattr(self, option)
        if value is not None and not valid:
            raise DataError(f"{option} must be {wanted}, not {value!r}.")

    def allow_only(self, *allowed: str, data: str) -> None:
        """Refuse the options that mean nothing for `data`."""
        for option in (field.name for field in fields(self)):
            if option not in allowed and getattr(self, option) is not None:
                raise DataError(f"The option {option} does not apply to {data}.")


def spelt(option: str, value: str) -> str:
    """An option as it is written in Python and on the command line."""
    return f'{option}="{value}" (--{option.replace("_", "-")} {shlex.quote(value)})'


def _is_separator(mark: object) -> bool:
    return isinstance(mark, str) and len(mark) == 1 and mark not in '"\r\n'


def _is_encoding(name: str | None) -> bool:
    try:
        "a".encode(name or "")
    except (LookupError, TypeError, ValueError):
        return False
    return True
