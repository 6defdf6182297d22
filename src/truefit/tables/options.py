"""The reader's overrides."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, cast

from truefit.base.errors import DataError, KeywordError

WHITESPACE = " "
FOR_ANY_TABLE = "missing", "text", "strip", "decimal", "date_format"  # these need no file
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": WHITESPACE, "whitespace": WHITESPACE}


@dataclass
class ReadOptions:
    """What the user has settled about a file. None leaves a choice to the reader."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    sheet: str | int | None = None
    date_format: str | None = None
    missing: tuple[str, ...] | None = None
    skip: int | Sequence[int] | None = None
    rows: int | None = None
    text: tuple[str, ...] | None = None
    strip: tuple[str, ...] | None = None
    are_shared = False  # by several files, so that `rows` cannot be the length of each

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "ReadOptions":
        """From the keywords that a call has left over."""
        known = [field.name for field in fields(cls)] if given else []
        if unknown := next((name for name in given if name not in known), None):
            raise KeywordError(
                f"There is no option {unknown!r}. Those for reading data are {', '.join(known)}."
            )
        return cls(**given)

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
        self._require("rows", _is_count(self.rows, 1), "a count of 1 or more")
        if _is_count(self.skip, 0):
            self.skip = int(cast(int, self.skip))
        else:
            lines = _members(self.skip)
            are_lines = all(_is_count(line, 1) for line in lines)
            self._require("skip", are_lines, "a count of lines, or a list of line numbers from 1")
            self.skip = None if self.skip is None else tuple(sorted(set(map(int, lines))))
        self.missing = self._as_texts("missing", "a list of marks, such as [':', -999]")
        self.text = self._as_texts("text", "a list of columns' names")
        self.strip = self._as_texts("strip", "a list of units or flags, such as ['kg']")

    def _as_texts(self, option: str, wanted: str) -> tuple[str, ...] | None:
        if (value := getattr(self, option)) is None:
            return None
        members = _members(value)
        valid = all(isinstance(x, str | Real) and not isinstance(x, bool) for x in members)
        self._require(option, valid, wanted)
        return tuple(str(member).strip() for member in members)

    @property
    def skipped(self) -> Sequence[int]:
        """The numbers of the lines to leave out, in order."""
        return self.skip or () if not isinstance(self.skip, int) else range(1, self.skip + 1)

    def _require(self, option: str, valid: bool, wanted: str) -> None:
        value = getattr(self, option)
        if value is not None and not valid:
            raise DataError(f"{option} must be {wanted}, not {value!r}.")

    def allow_only(self, *allowed: str, data: str) -> None:
        """Refuse the options that mean nothing for `data`."""
        for option in (field.name for field in fields(self)):
            if option not in allowed and getattr(self, option) is not None:
                raise DataError(f"The option {option} does not apply to {data}.")


def spelt(option: str, value: str | int) -> str:
    """An option as it is written in Python and on the command line."""
    shown = f'"{value}"' if isinstance(value, str) else value
    return f"{option}={shown} (--{option.replace('_', '-')} {shlex.quote(str(value))})"


def spelt_skip(lines: Iterable[int], options: ReadOptions) -> str:
    """The option that leaves out these lines, as well as those that are skipped already."""
    added = sorted(map(int, lines))
    if len(options.skipped) > 20:
        return f"{added} in skip= (--skip) as well"
    every = sorted({*options.skipped, *added})
    return f"skip={every} (--skip {','.join(map(str, every))}{',' * (len(every) == 1)})"


def _members(value: Any) -> list[Any]:
    """One value stands for a list of one."""
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _is_count(value: object, least: int) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least


def _is_separator(mark: object) -> bool:
    return isinstance(mark, str) and len(mark) == 1 and mark not in '"\r\n'


def _is_encoding(name: str | None) -> bool:
    try:
        "a".encode(name or "")
    except (LookupError, TypeError, ValueError):
        return False
    return True
