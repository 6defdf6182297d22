"""Text to values: the cells of a file, and the text columns of a frame."""

from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import filterfalse
from typing import Literal

import polars as pl

from truefit.base.errors import listed
from truefit.sources.labels import PADDING, are_keys
from truefit.tables.columns import affixes, numerals
from truefit.tables.columns.dates import DateStyle, is_date
from truefit.tables.columns.marks import MISSING_TEXT, are_missing, is_missing, without_missing
from truefit.tables.columns.notation import PLAIN, Notation
from truefit.tables.failures import StrayValue
from truefit.tables.options import spelt
from truefit.tables.table import Kind

BOOLEANS = {"true": True, "false": False}
NA_NOTE = "'NA' in {} was read as missing. If it is a code, give missing=[]."
ZEROS_NOTE = "Numbers in {} start with zeros. If they are codes, name them in text=."
CODES_NOTE = "The formula computes with {}, so the codes were used in place of their labels."


def strip(cell: str) -> str:
    return cell.strip(PADDING)


def stripped(cells: pl.Series) -> list[str]:
    texts = cells.to_list()
    texts = [text or "" for text in texts] if cells.has_nulls() else texts
    joined = "".join(texts)
    return list(map(strip, texts)) if any(map(joined.__contains__, PADDING)) else texts


def spread(cells: pl.Series) -> list[str]:
    """Some of the different cells, from all along a column."""
    distinct = cells.drop_nulls().unique(maintain_order=True)
    return stripped(distinct.gather_every(len(distinct) // 500 + 1))


def spellings(texts: pl.Series) -> pl.Series:
    """Every value of a field at least once, and for a Categorical in the order of its codes."""
    return texts.dtype.categories.to_series() if isinstance(texts.dtype, pl.Categorical) else texts


def is_value(cell: str) -> bool:
    """Whether a stripped cell is a number, a date or a truth value, as opposed to a word."""
    if numerals.is_plain_number(cell):
        return True
    cell = numerals.in_ascii(cell)
    if numerals.is_number(cell):
        return not cell.isalpha()  # "inf" is as likely to be a column's name
    return bool(cell.lower() in BOOLEANS or is_date(cell) or numerals.is_amount(cell))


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
    stated: Notation = PLAIN  # by the user or by a fit
    decimal: str | None = None  # None until some value shows it
    doubtful_marks: str = ","  # those that cannot be read in 1,234 or 1.234 without `decimal`
    symbol: str = ""
    dates: DateStyle | None = None
    is_empty: bool = False
    is_guessed: bool = False  # the decimal mark, from values such as 1.234 alone
    is_plain: bool = False  # the values seen are bare numerals, which can be parsed while splitting
    may_reach_thousands: bool = False  # all are like 920 or like 1.060, so the other is in doubt
    marks_met: set[str] = field(default_factory=set)
    remarks: dict[str, None] = field(default_factory=dict)  # notes, with {} for the column

    @classmethod
    def of(cls, kind: Kind, notation: Notation) -> "CellReader":
        """For text that is known to be of a kind."""
        style = DateStyle.of(notation.date_format, notation.years)
        dates = style._replace(alternatives=notation.other_formats) if kind == "date" else None
        doubtful = ".," if notation.doubts_points else ","
        return cls(kind, notation, notation.decimal, doubtful, "".join(notation.symbols), dates)

    @property
    def notation(self) -> Notation:
        if self.dates:
            format, is_inferred = self.dates.own_format, self.dates.is_inferred
            return self.stated._replace(
                date_format=format,
                other_formats=self.dates.alternatives,
                is_inferred=bool(format) and is_inferred,
                years=self.dates.years,
            )
        if self.kind != "number":
            return self.stated
        is_usual = self.is_plain and self.decimal != ","
        decimal = self.stated.decimal or (None if is_usual or self.is_guessed else self.decimal)
        sign: Literal["hundreds", "points"] = "points" if self.is_guessed else "hundreds"
        return self.stated._replace(
            decimal=decimal,
            thousands_sign=sign if self.may_reach_thousands else None,
            doubts_points=not self.decimal and "." in self.doubtful_marks,
            symbols=(self.symbol,) if self.symbol else (),
            is_inferred=decimal != self.stated.decimal,
            is_empty=self.is_empty,
        )

    def follow(self, learnt: Notation) -> None:
        """Read as a fit or other files did, wherever the user and these cells leave room."""
        decimal = self.stated.decimal or (None if learnt.is_inferred else learnt.decimal)
        self.stated = learnt.overridden(self.stated)._replace(decimal=decimal)
        self.marks_met = {mark for mark in self.marks_met if is_missing(mark, self.stated.missing)}
        if "NA" not in self.label_marks:
            self.remarks.pop(NA_NOTE, None)
        if learnt.is_verbatim:
            self.kind, self.dates, self.is_plain = "text", None, False
        if learnt.decimal and (self.is_guessed or self.decimal is None):
            if not learnt.is_inferred:
                self._reset_decimal(learnt.decimal)
            elif learnt.decimal == ",":
                self._reset_decimal(None)
        if self.may_reach_thousands and learnt.thousands_sign == "points":
            self.decimal, self.is_guessed, self.is_plain = ".", True, False
        elif self.may_reach_thousands and learnt.thousands_sign and self.is_guessed:
            self._reset_decimal(None)
        if self.kind == "number" and len(learnt.symbols) < 2:
            self.symbol = "".join(learnt.symbols)
            self.is_plain &= not self.symbol
        if self.dates:
            was_doubtful = self.dates.alternatives
            self.dates = self.dates.following(learnt.shown_format, learnt.years)
            if was_doubtful and not self.dates.alternatives and learnt.is_inferred:
                note = f"Dates in {{}} were read as {self.dates.format!r}, as other files show."
                self.remarks[note] = None

    def _reset_decimal(self, decimal: str | None) -> None:
        self.decimal, self.doubtful_marks = decimal, ".,"
        self.is_guessed = self.may_reach_thousands = False

    @property
    def is_settled(self) -> bool:
        """Whether more rows could not tell more."""
        return not self.is_empty and (self.dates is None or self.dates.is_settled)

    @property
    def has_point(self) -> bool:
        return self.decimal == "." or (self.decimal is None and "." not in self.doubtful_marks)

    @property
    def label_marks(self) -> set[str]:
        """The cells that are missing even among words."""
        marks = MISSING_TEXT if self.stated.missing is None else {"", *self.stated.missing}
        return marks.difference(self.stated.levels)

    def read(self, raw: pl.Series, label: bool = False, lenient: bool = False) -> pl.Series:
        """The cells' values. A stray one is null if `lenient`, and otherwise raises."""
        if isinstance(raw.dtype, pl.Categorical) and self.kind != "text":
            with suppress(StrayValue):  # whose row is found below
                return self.read(spellings(raw), label, lenient).gather(raw.to_physical())
            raw = raw.cast(pl.String)
        if raw.dtype != pl.String:  # parsed already, as the reader is plain or the labels few
            return self._checked(raw, lenient) if raw.dtype.is_float() else raw
        if label or self.kind == "text":
            self.remarks.pop(ZEROS_NOTE, None)  # labels keep their zeros
            return raw if self._is_tidy(raw) else self._labels(raw)
        if self.kind == "number" and (numbers := self._plain_numbers(raw)) is not None:
            if self.may_reach_thousands and self.is_guessed and not lenient:
                numerals.refuse_late_wholes(raw)
            return self._checked(numbers, lenient)
        cells = affixes.without(raw.str.strip_chars(PADDING), self.stated.affixes)
        if self.stated.missing:
            cells = cells.set(are_missing(cells, self.stated.missing), None)
        if self.dates:
            values = self.dates.parse(cells)
            if not lenient:
                self.dates.refuse_ambiguous(cells, values)
        elif self.kind == "number":
            values = self._numbers(cells, lenient)
        else:
            values = cells.str.to_lowercase().replace_strict(
                BOOLEANS, default=None, return_dtype=pl.Boolean
            )
        if not lenient and values.null_count() > cells.null_count():
            self._refuse_strays(cells, values.is_null().arg_true())
        return values

    def _checked(self, numbers: pl.Series, lenient: bool) -> pl.Series:
        if self.may_reach_thousands and not (self.is_guessed or lenient):
            numerals.refuse_late_points(numbers)
        return numbers

    def _numbers(self, cells: pl.Series, lenient: bool) -> pl.Series:
        bare = numerals.bare(cells, self.symbol)
        decimal = self._decimal_for(bare)
        if not lenient:
            numerals.refuse_grades(cells)
            if decimal is None:
                numerals.refuse_ambiguous(bare, self.doubtful_marks)
        numbers = numerals.to_numbers(numerals.respell(bare, decimal or "."), self.symbol == "%")
        for end, note in numerals.NEGATIVE_NOTES.items():
            if (cells.str.ends_with(end) & numbers.is_not_null()).any():
                self.remarks[note] = None
        return numbers

    def _decimal_for(self, cells: pl.Series) -> str | None:
        if self.decimal:
            return self.decimal
        marked = cells.filter(cells.str.contains("[.,]"))
        return numerals.decimal_shown_by(marked.head(10_000).to_list())

    def _plain_numbers(self, raw: pl.Series) -> pl.Series | None:
        """The numbers, if a cast is all that they need."""
        if self.symbol or not self.has_point and raw.str.contains(".", literal=True).any():
            return None
        respelt = raw.str.replace(",", ".", literal=True) if self.decimal == "," else raw
        numbers = numerals.to_numbers(respelt)
        if numbers.null_count() > raw.null_count():
            unread = set(raw.filter(numbers.is_null()).to_list()) - {None}
            if not all(is_missing(cell, self.stated.missing) for cell in unread):
                return None
            self.marks_met = self.marks_met | unread  # for the splitter to expect from now on
        return numbers

    def _is_tidy(self, raw: pl.Series) -> bool:
        """Whether labels need no change. Most repeat a few values, which are quick to check."""
        if len(raw) > 10_000:
            return self._labels(distinct := raw.unique()).equals(distinct)
        if self.kind != "text":
            return False
        texts = set(raw.to_list()) - {None}
        return texts.isdisjoint(self.label_marks) and are_keys(list(texts))

    def _labels(self, raw: pl.Series) -> pl.Series:
        cells = raw.str.strip_chars(PADDING).str.normalize("NFC")
        if self.kind == "text" or self.is_empty:
            return cells.set(are_missing(cells, self.label_marks), None)
        cells = without_missing(cells, self.stated.missing, self.stated.levels)
        if self.kind != "number" or self.symbol:
            return cells
        if decimal := self._decimal_for(cells):
            return numerals.respell(cells, decimal).fill_null(cells)
        return cells

    def _refuse_strays(self, cells: pl.Series, unread: pl.Series) -> None:
        strays = unread.filter(~are_missing(cells.gather(unread), self.stated.missing))
        if not strays.is_empty():
            cell, *others = cells.gather(strays.head(100)).to_list()
            is_data = bool(affixes.split([cell]) and affixes.split(others))
            raise StrayValue(strays[0], cell, self._complaint(cell, cells), is_data)

    def _complaint(self, cell: str, cells: pl.Series) -> str:
        if self.kind == "number" and is_value(cell) and not is_date(cell) and not cell.isalpha():
            if (symbol := numerals.symbol_of(cell)) != self.symbol:
                own, usual = (repr(each) if each else "no symbol" for each in (symbol, self.symbol))
                return f"has {own}, where the column has {usual}. Convert them all to one unit."
            if decimal := numerals.decimal_shown_by([numerals.digits_of(cell)]):
                option = spelt("decimal", decimal)
                return f"is not a number like the others. Correct it, or give {option}."
        counts = Counter(cells.drop_nulls().to_list())
        if self.kind == "number" and affixes.split([cell]):
            return self._affix_complaint(counts)
        met = {x for x in counts if x and is_missing(x, self.stated.missing)}
        marks = [*sorted(met.union(self.stated.missing or ())), cell[:40]]
        wanted = "true or false" if self.kind == "boolean" else f"a {self.kind}"
        advice = f"If it marks a missing value, give missing={marks} (--missing)."
        if self.kind == "date":
            advice += " If it is a date, give its format as date_format (--date-format)."
        elif _may_be_level(cell, counts):
            advice += " If the column holds categories, use factor(...)."
        return f"is not {wanted}. {advice}"

    def _affix_complaint(self, cells: Collection[str]) -> str:
        found = Counter(affix for _, affix in affixes.split(cells))
        named = sorted({*self.stated.affixes, *dict(found.most_common(20))})
        return (
            f"is not a number. If the text only flags the numbers, or they all have one unit, give "
            f"strip={named} (--strip). If the column holds categories, use factor(...)."
        )


def _may_be_level(word: str, counts: Counter[str]) -> bool:
    """Whether a word among numbers is more like a level than a mark, a heading or a footnote."""
    if not has_letters(word):
        return False
    words = sum(not is_value(cell) for cell in counts)
    if numerals.has_leading_zero("\n".join(counts)) or words > max(10, len(counts) // 10):
        return True
    is_step = counts[word] > 1 or len(word) <= 5 and any(map(str.isdigit, word))
    return is_step and len(counts) <= min(30, counts.total() // 2 + 1)


def has_letters(cell: str) -> bool:
    """Or digits. A cell of punctuation alone, such as : or ***, is no name for a level."""
    return any(map(str.isalnum, cell))


def notes_on(readers: Mapping[str, CellReader]) -> list[str]:
    """Each remark once, with the columns that it concerns."""
    columns: dict[str, list[str]] = {}
    for name, reader in readers.items():
        for remark in reader.remarks:
            columns.setdefault(remark, []).append(name)
    return [remark.replace("{}", listed(names), 1) for remark, names in columns.items()]
