"""What a column of text cells holds, and its conversion to that."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import filterfalse
from unicodedata import is_normalized

import polars as pl

from truefit.tables import numerals
from truefit.tables.dates import DateStyle, date_style, is_date
from truefit.tables.options import Options, spelt
from truefit.tables.table import Kind, StrayValue

_SPREADSHEET_ERRORS = (
    "#N/A #DIV/0! #VALUE! #REF! #NAME? #NUM! #NULL! #SPILL! #CALC! #ERROR! "
    "#NV #WERT! #BEZUG! #ZAHL! #VALEUR! #¡VALOR! #¡DIV/0! #N/D"
)
# Among words, "None", "Na" and "-" may well be levels. Among numbers they cannot be.
MISSING_TEXT = {"", *f"? NA N/A n/a NaN nan NULL null <NA> \\N {_SPREADSHEET_ERRORS}".split()}
MISSING_VALUE = {mark.lower() for mark in MISSING_TEXT}
MISSING_VALUE |= {"none", "nat", "-nan", "n.a.", ".", "..", "-", "--", "\u2013", "\u2014"}
_BOOLEANS = {"true": True, "false": False}
_PADDING = " \t\n\r\0\u00a0\u2007\u202f\u3000\u200b\ufeff"


def strip(cell: str) -> str:
    return cell.strip(_PADDING)


def stripped(cells: pl.Series) -> list[str]:
    texts = cells.to_list()
    texts = [text or "" for text in texts] if cells.has_nulls() else texts
    joined = "".join(texts)
    return list(map(strip, texts)) if any(map(joined.__contains__, _PADDING)) else texts


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING_VALUE


def is_value(cell: str) -> bool:
    """Whether a stripped cell is a number, a date or a truth value, as opposed to a word."""
    if numerals.is_number(cell):
        return not cell.isalpha()  # "inf" is as likely to be a column's name
    return bool(cell.lower() in _BOOLEANS or is_date(cell) or numerals.is_amount(cell))


def count_values(cells: Collection[str]) -> tuple[int, int]:
    """How many stripped cells are values, and how many are not missing."""
    others = numerals.others_than(numerals.is_plain_number, cells)
    present = list(filterfalse(is_missing, others))
    plain = len(cells) - len(others)
    return plain + sum(map(is_value, present)), plain + len(present)


@dataclass
class CellReader:
    """Converts the cells of one column."""

    kind: Kind
    decimal: str | None = None  # None until some value shows it
    doubtful_marks: str = ","  # those that cannot be read in 1,234 or 1.234 without `decimal`
    dates: DateStyle | None = None
    is_empty: bool = False
    is_guessed: bool = False  # the decimal mark, from values such as 1.234 alone
    is_plain: bool = False  # Polars' own parser of floats suits the values seen
    missing_marks: set[str] = field(default_factory=set)

    @property
    def is_settled(self) -> bool:
        """Whether more rows could not tell more."""
        return not (self.is_empty or (self.dates and self.dates.rival))

    def read(self, raw: pl.Series, label: bool = False, lenient: bool = False) -> pl.Series:
        """The cells' values. A stray one is null if `lenient`, and otherwise raises."""
        if label or self.kind == "text":
            return raw if self._is_tidy(raw) else self._labels(raw)
        if self.kind == "number" and (numbers := self._plain_numbers(raw)) is not None:
            return numbers
        cells = raw.str.strip_chars(_PADDING)
        if self.dates:
            if not lenient:
                self.dates.refuse_ambiguous(cells)
            values = self.dates.parse(cells)
        elif self.kind == "number":
            decimal = self._decimal_for(cells)
            if decimal is None and not lenient:
                numerals.refuse_ambiguous(cells, self.doubtful_marks)
            values = numerals.to_numbers(numerals.respell(cells, decimal or "."))
        else:
            values = cells.str.to_lowercase().replace_strict(
                _BOOLEANS, default=None, return_dtype=pl.Boolean
            )
        if not lenient and values.null_count() > cells.null_count():
            self._refuse_strays(cells, values.is_null().arg_true())
        return values

    @property
    def has_point(self) -> bool:
        return self.decimal == "." or (self.decimal is None and "." not in self.doubtful_marks)

    def _decimal_for(self, cells: pl.Series) -> str | None:
        if self.decimal:
            return self.decimal
        marked = cells.filter(cells.str.contains("[.,]"))
        return numerals.decimal_shown_by(marked.head(10_000).to_list())

    def _plain_numbers(self, raw: pl.Series) -> pl.Series | None:
        """The numbers, if a cast is all that they need."""
        if not self.has_point and raw.str.contains(".", literal=True).any():
            return None
        respelt = raw.str.replace(",", ".", literal=True) if self.decimal == "," else raw
        numbers = numerals.to_numbers(respelt)
        if numbers.null_count() > raw.null_count():
            unread = set(raw.filter(numbers.is_null()).to_list()) - {None}
            if not all(map(is_missing, unread)):
                return None
            self.missing_marks = self.missing_marks | unread  # for Polars to expect from now on
        return numbers

    def _is_tidy(self, raw: pl.Series) -> bool:
        """Whether labels need no change. Most repeat a few values, which are quick to check."""
        if len(raw) > 10_000:
            return self._labels(distinct := raw.unique()).equals(distinct)
        return self.kind == "text" and all(
            is_normalized("NFC", text) and text == strip(text) and text not in MISSING_TEXT
            for text in set(raw.to_list()) - {None}
        )

    def _labels(self, raw: pl.Series) -> pl.Series:
        # With accents composed, text that looks the same is the same.
        cells = raw.str.strip_chars(_PADDING).str.normalize("NFC")
        if self.kind == "text" or self.is_empty:
            return cells.set(cells.is_in(list(MISSING_TEXT)).fill_null(True), None)
        cells = cells.set(are_missing(cells), None)
        if self.kind == "number" and (decimal := self._decimal_for(cells)):
            return numerals.respell(cells, decimal).fill_null(cells)
        return cells

    def _refuse_strays(self, cells: pl.Series, unread: pl.Series) -> None:
        strays = unread.filter(~are_missing(cells.gather(unread)))
        if strays.is_empty():
            return
        value, advice = cells[strays[0]], ""
        if self.kind == "number" and numerals.is_number(value):
            advice = f"give {spelt('decimal', numerals.decimal_shown_by([value]) or '.')}, "
        elif self.kind == "date":
            advice = "give its format as date_format (--date-format), "
        raise StrayValue.of_kind(strays[0], value, self.kind, advice)


def choose_readers(
    columns: Iterable[Sequence[str]], options: Options, separator: str | None
) -> list[CellReader]:
    """A reader for each column of stripped cells. `separator` is None for a spreadsheet."""
    columns = list(columns)
    readers = [_choose_reader(cells, options.date_format) for cells in columns]
    shown = {reader.decimal for reader in readers} - {None}
    # A spreadsheet's true numbers say nothing of how its text spells numbers, nor the reverse.
    shared = shown.pop() if len(shown) == 1 and separator else None
    # Semicolons separate fields mostly where a comma is the decimal mark.
    points_are_doubtful = separator == ";" or (separator is not None and "," in shown)
    for reader, cells in zip(readers, columns, strict=True):
        if reader.kind == "number":
            if separator is None and any("." in c and numerals.is_plain_number(c) for c in cells):
                reader.decimal = "."  # it may be a true number, which must not become thousands
            reader.decimal = options.decimal or reader.decimal or shared
            if points_are_doubtful:
                reader.doubtful_marks = ".,"
            elif reader.decimal is None and _has_only_doubtful_points("\n".join(cells)):
                reader.decimal, reader.is_guessed = ".", True
    return readers


def _has_only_doubtful_points(text: str) -> bool:
    return "." in text and not re.search(",[0-9]{3}", text)


def _choose_reader(cells: Sequence[str], date_format: str | None) -> CellReader:
    unusual = set(numerals.others_than(numerals.is_plain_number, cells))
    marks = set(filter(is_missing, unusual))
    values, unusual = [c for c in cells if c not in marks] if marks else cells, unusual - marks
    if not values:
        return CellReader("number", is_empty=True, is_plain=True, missing_marks=marks)
    unnumbered = numerals.others_than(numerals.is_number, unusual)
    if (unnumbered or date_format) and (dates := date_style(set(values), date_format)):
        return CellReader("date", dates=dates)
    words = set(filterfalse(numerals.is_amount, unnumbered))
    if not words or 2 * sum(value in words for value in values) <= len(values):
        decimal = numerals.decimal_shown_by(set(values) - words if words else values)
        respelt = [cell.replace(",", ".") for cell in unusual] if decimal == "," else unusual
        is_plain = not numerals.others_than(numerals.is_plain_number, respelt)
        return CellReader("number", decimal, is_plain=is_plain, missing_marks=marks)
    return CellReader("boolean" if all(v.lower() in _BOOLEANS for v in values) else "text")


def are_missing(cells: pl.Series) -> pl.Series:
    return cells.str.to_lowercase().is_in(list(MISSING_VALUE)).fill_null(True)
