"""What a column of text holds: the one decision, for the cells of files and the text of frames."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from decimal import Decimal
from itertools import filterfalse

import polars as pl

from truefit.sources.labels import key_of
from truefit.tables.columns import affixes, numerals
from truefit.tables.columns.cells import (
    BOOLEANS,
    NA_NOTE,
    ZEROS_NOTE,
    CellReader,
    has_letters,
    is_value,
)
from truefit.tables.columns.dates import date_style
from truefit.tables.columns.marks import MISSING_TEXT, is_missing
from truefit.tables.columns.notation import Notation
from truefit.tables.options import ReadOptions

MOST_STEPS = 10  # more different numbers than this are no scale such as 1, 2, "3+"
MOST_MARKS = 3  # more different words than this are no marks for missing values
_ROWS_FOR_ZEROS = 100
_MAY_START_VALUE = re.compile(
    rf"(?im)^\W*(?:\d|true|false|(?:[a-z]{{1,3}}[^\w\s]|{affixes.CURRENCIES})\s*\d|[a-z]+ \d+,? \d)"
)
is_two_capitals = re.compile("[A-Z]{2}").fullmatch  # as NA is, for Namibia or North America
_CHOICES = re.compile("([1-9][0-9]?),([1-9][0-9]?)")
# Codes, sections and days are written 10.11 too, but with no sign, lone 0 or further marks.
_NO_CODE = re.compile(r"(?m)^[-+\u2212]|^0?\.|\.[0-9]{4}|[0-9][,'eE][-+0-9]|[$£%]")
# Ordinals, decades, and days or years with a month look like numbers with a unit.
_is_name = re.compile(
    r"(?i)[0-9]+(?:st|nd|rd|th)\b.*|(?:1[5-9]|20)[0-9]0'?s|[0-9]+ ?(?:jan(?:uary)?|feb(?:ruary)?"
    r"|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    r"|(?:nov|dec)(?:ember)?)"
).fullmatch
_MARK_NOTES = (
    (",", ",", "Commas in {} were read as decimal marks."),
    (",", ".", "Commas in {} were read as thousands marks."),
    (".", ",", "Points in {} were read as thousands marks."),
)


def choose_readers(
    columns: Mapping[str, Sequence[str]], options: ReadOptions, separator: str | None
) -> dict[str, CellReader]:
    """For a file's columns of stripped cells. `separator` is None for a spreadsheet."""
    stated = Notation.of(options)
    verbatim = Notation(stated.missing, is_verbatim=True)
    if stated.affixes:
        columns = {name: _without_affixes(cells, stated) for name, cells in columns.items()}
    readers = {
        name: _choose(cells, verbatim if name in (options.text or ()) else stated)
        for name, cells in columns.items()
    }
    # A spreadsheet's true numbers say nothing of how its text spells numbers, nor the reverse.
    showing = {
        name: reader.decimal
        for name, reader in readers.items()
        if separator and reader.decimal and not _are_choices(columns[name], reader, separator)
    }
    shown = set(showing.values())
    # Semicolons separate fields mostly where a comma is the decimal mark.
    points_are_doubtful = separator == ";" or "," in shown
    shared = next(iter(shown)) if len(shown) == 1 else None
    if shared == "." and all(_may_be_codes(columns[name], separator) for name in showing):
        shared = None
    for name, reader in readers.items():
        if reader.kind == "number":
            cells = columns[name]
            if separator is None and not options.decimal and any(map(_is_plain_fraction, cells)):
                reader.decimal = "."  # it may be a true number, which must not become thousands
            if reader.decimal is None and shared and not _is_unsuited(cells, shared, separator):
                reader.decimal = shared
            _settle_decimal(reader, cells, points_are_doubtful, separator)
            if separator == ",":  # where points between thousands are too odd to watch for
                reader.may_reach_thousands = False
            elif reader.is_guessed:
                reader.is_plain = False  # only text can show a later 920 to have no point
    return readers


def may_hold_values(texts: Iterable[str], stated: Notation) -> bool:
    """A quick test of a column's different texts, which most categories fail."""
    return bool(stated.date_format or stated.affixes or _MAY_START_VALUE.search("\n".join(texts)))


def choose_reader(cells: Sequence[str], stated: Notation, needs_numbers: bool) -> CellReader:
    """For a frame's column of text.

    It is read as a file's is, unless it holds what any program would have loaded as numbers had
    the user not wanted categories: whole numbers, codes, or a few numbers again and again.
    """
    if stated.affixes and (bare := _without_affixes(cells, stated)) != list(cells):
        cells, needs_numbers = bare, True
    reader = _choose(cells, stated, needs_numbers)
    if reader.is_empty:
        return CellReader("text", stated)
    if reader.kind == "number":
        if not needs_numbers and _are_categories(cells, reader):
            numbers = "Column {} holds numbers as text, so it counts as categories."
            return CellReader("text", stated, remarks={numbers: None})
        _settle_decimal(reader, cells)
        reader.remarks["The text in {} was read as numbers. To keep it as text, give text=."] = None
    return reader if reader.kind != "text" else CellReader("text", stated)


def are_measurements(labels: Sequence[str]) -> bool:
    """Whether a category's labels are many numbers or dates, with a few marks or units."""
    if len(labels) <= MOST_STEPS:
        return False
    words = 0
    for label in labels:
        if (words := words + (not is_value(label))) > MOST_MARKS:
            return bool(affixes.split(labels)) and _are_affixed_numbers(
                set(labels), set(filterfalse(is_value, labels))
            )
    return len(labels) - words > MOST_STEPS


def _without_affixes(cells: Sequence[str], stated: Notation) -> list[str]:
    return affixes.without(pl.Series(cells, dtype=pl.String), stated.affixes).to_list()


def _are_affixed_numbers(values: set[str], words: set[str]) -> bool:
    """Whether the words are many numbers with a unit or flags, and not such as 1st, 12B or 9 AM."""
    if not (pairs := affixes.split(words)) or all(map(_is_name, words)):
        return False
    plain, units = values - words, {affix.removesuffix("s") for _, affix in pairs}
    numbers = plain.union(number for number, _ in pairs)
    if len(numbers) <= max(MOST_STEPS, 2 * (len(units) + len(words) - len(pairs))):
        return False
    return len(units) == 1 or len(plain) > MOST_STEPS or bool(re.search("[.,]", "".join(numbers)))


def _are_categories(cells: Sequence[str], reader: CellReader) -> bool:
    distinct = set(cells) - {""}
    others = set(numerals.others_than(numerals.is_decimal_numeral, distinct))
    numbers, text = distinct - others, "\n".join(distinct)
    if others and all(map(numerals.is_grade, distinct)):
        return True
    if any(map(is_value, others)) or reader.stated.decimal == "," and "." in text:
        return False
    if _are_affixed_numbers(distinct, others):
        return False
    if numerals.has_leading_zero(text):
        return True
    # None may be the first step of a scale, since a frame has its own nulls.
    marks = {cell for cell in others if is_missing(cell) and cell.lower() != "none"}
    marks |= distinct.intersection(reader.stated.missing or ())
    if not all(map(has_letters, others - marks)) or marks and not others - marks:
        return False
    if not any("." in number for number in numbers):
        return not others or len(numbers) <= MOST_STEPS
    return len(numbers) <= min(MOST_STEPS, len(cells) // 2)


def _are_codes(values: Sequence[str]) -> bool:
    """Whether some start with zeros, and some would be equal as numbers, as 011 and 11 would."""
    if not numerals.has_leading_zero("\n".join(values[:_ROWS_FOR_ZEROS])):
        return False
    # Codes have no sign, and a format of fixed width rounds small numbers to both -0.0 and 00.0.
    unsigned = {value for value in values if not value.startswith("-")}
    codes = set(map(key_of, filter(numerals.is_decimal_numeral, unsigned)))
    return len(set(map(Decimal, codes))) < len(codes)


def _is_scale(values: set[str], words: set[str]) -> bool:
    """Such as None, 1, 2 and 3+, where None is a step and no mark."""
    return any(map(has_letters, words)) and len(values - words) <= MOST_STEPS


def _choose(cells: Sequence[str], stated: Notation, needs_numbers: bool = False) -> CellReader:
    kept = stated._replace(decimal=None, date_format=None)
    if stated.is_verbatim:
        return _text_reader(set(cells), kept)
    unusual = set(numerals.others_than(numerals.is_plain_number, cells))
    marks = {cell for cell in unusual if is_missing(cell, stated.missing)}
    left_out = marks.union(stated.missing or ())
    values = [cell for cell in cells if cell not in left_out] if left_out else cells
    if not values:
        return CellReader(
            "number", kept, stated.decimal, is_empty=True, is_plain=True, marks_met=marks
        )
    unusual -= marks
    unnumbered = numerals.others_than(numerals.is_number, unusual)
    if (unnumbered or stated.date_format) and (
        dates := date_style(set(values), stated.date_format)
    ):
        return CellReader("date", kept, dates=dates, marks_met=marks)
    words = set(filterfalse(numerals.is_written_number, unnumbered))
    if (
        not words
        or _are_numbers(values, words)
        or _are_affixed_numbers(set(values), words)
        or (needs_numbers and len(affixes.split(words)) == len(words))
    ):
        if not needs_numbers and _are_codes(values):
            codes = "Codes in {} differ only in their zeros, so they were kept as text."
            return CellReader("text", kept, remarks={codes: None})
        reader = _number_reader(values, unusual - words, words, stated.decimal)
        reader.stated, reader.marks_met = stated._replace(date_format=None), marks
        if stated.missing is None and words and _is_scale(set(values), words):
            reader.stated = reader.stated._replace(levels=tuple(sorted(marks - MISSING_TEXT)))
        return reader
    if all(value.lower() in BOOLEANS for value in values):
        return CellReader("boolean", kept, marks_met=marks)
    return _text_reader(words | marks, kept)


def _text_reader(words: set[str], stated: Notation) -> CellReader:
    reader = CellReader("text", stated)
    if "NA" in words and stated.missing is None:
        others = set(filterfalse(is_missing, words))
        if others and all(map(is_two_capitals, others)):
            reader.remarks[NA_NOTE] = None
    return reader


def _are_numbers(values: Sequence[str], words: set[str]) -> bool:
    """Most values are, or the words are a few marks, however many rows they fill."""
    if 2 * sum(value in words for value in values) <= len(values):
        return True
    numbers = set(values) - words
    if len(words) > MOST_MARKS or len(numbers) <= len(words):
        return False
    has_fractions = len(numbers) > 2 * len(words) and any("." in x or "," in x for x in numbers)
    return len(numbers) > MOST_STEPS or has_fractions or not any(map(has_letters, words))


def _number_reader(
    values: Sequence[str], unusual: set[str], words: set[str], decimal: str | None
) -> CellReader:
    """`unusual` are the numbers that Python could not read as they stand."""
    reader = CellReader("number")
    numbers: Collection[str] = set(values) - words if words or unusual else values
    if amounts := set(numerals.others_than(numerals.is_number, unusual)):
        symbols = Counter(numerals.symbol_of(value) for value in values if value not in words)
        reader.symbol = symbols.most_common(1)[0][0]
        numbers = [numerals.digits_of(x) if x in amounts else x for x in numbers]
        reader.remarks = dict.fromkeys(numerals.notes_on_amounts(amounts, reader.symbol))
    reader.decimal = decimal or numerals.decimal_shown_by(numbers)
    if reader.decimal is None and numerals.has_thousands_commas(reader.symbol, numbers):
        reader.decimal = "."
    respelt = [cell.replace(",", ".") for cell in unusual] if reader.decimal == "," else unusual
    reader.is_plain = not (words or numerals.others_than(numerals.is_plain_number, respelt))
    if numerals.has_leading_zero("\n".join(values[:_ROWS_FOR_ZEROS])):
        reader.remarks[ZEROS_NOTE] = None
    return reader


def _settle_decimal(
    reader: CellReader,
    cells: Sequence[str],
    points_are_doubtful: bool = False,
    separator: str | None = None,
) -> None:
    if reader.decimal == "." and reader.is_plain:
        return
    text = "\n".join(cells)
    if reader.decimal is None:
        if points_are_doubtful or numerals.points_may_group(text, separator):
            reader.doubtful_marks = ".,"
        elif "." in text and not re.search(",[0-9]{3}", text):
            reader.decimal, reader.is_guessed, reader.may_reach_thousands = ".", True, True
        else:
            reader.may_reach_thousands = "," not in text and numerals.are_hundreds(text)
    for mark, decimal, note in _MARK_NOTES:
        if reader.decimal == decimal != reader.stated.decimal and mark in text:
            reader.remarks[note] = None


def _is_unsuited(cells: Sequence[str], shared: str, separator: str | None) -> bool:
    """Whether the decimal mark of a file's other columns is unlikely in this one."""
    if "." not in (text := "\n".join(cells)):
        return False
    if shared == ",":
        return separator == ","
    return numerals.points_may_group(text, separator) and bool(re.search(r"\.[0-9]{2}0", text))


def _may_be_codes(cells: Sequence[str], separator: str | None) -> bool:
    """Whether points may separate the parts of a code, as in 10.11, and so show nothing."""
    if separator == ";":
        return not _NO_CODE.search("\n".join(cells))
    return bool(numerals.has_leading_zero("\n".join(cells[:_ROWS_FOR_ZEROS])))


def _is_plain_fraction(cell: str) -> bool:
    return "." in cell and bool(numerals.is_plain_number(cell))


def _are_choices(cells: Sequence[str], reader: CellReader, separator: str) -> bool:
    """Whether commas may separate the answers to a question, as in 1,3, and so show nothing."""
    if reader.decimal != ",":
        return False
    pairs = []
    for cell in {cell for cell in cells if "," in cell}:
        if cell.count(",") > 1:
            return True
        if not (pair := _CHOICES.fullmatch(cell)):
            return False
        pairs.append((int(pair[1]), int(pair[2])))
    if separator == ",":
        return all(max(pair) < 10 or pair[0] < pair[1] for pair in pairs)
    return separator != ";" and all(first < second for first, second in pairs)
