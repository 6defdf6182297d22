"""Numbers as people write them."""

import math
import re
from collections.abc import Callable, Collection, Iterator
from itertools import compress, filterfalse

import numpy as np
import polars as pl

from truefit.kernels.numerals import EXACT_IN_FLOAT
from truefit.tables.failures import StrayValue
from truefit.tables.options import spelt

_SIGN = "[-+\u2212]?"
_SPACERS = " \u00a0\u202f\u2009'\u2019"


def _pattern(decimal: str, thousands: str) -> str:
    """These patterns are run by both Python and Polars."""
    grouped = f"[1-9][0-9]{{0,2}}(?:[{thousands}{_SPACERS}][0-9]{{3}})+"
    if thousands == ",":
        grouped += "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"  # lakhs and crores
    fraction = f"[{decimal}][0-9]+"
    bare_point = "|[.]" if decimal == "." else ""
    digits = f"(?:[0-9]+|{grouped})(?:{fraction}{bare_point})?|{fraction}"
    return f"{_SIGN}(?:(?:{digits})(?:[eEdD][-+][0-9]+|[eE][0-9]+)?|(?i:inf|infinity))"


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_has_point = re.compile(_PATTERNS["."]).fullmatch
_has_comma = re.compile(_PATTERNS[","]).fullmatch
is_number = re.compile("|".join(_PATTERNS.values())).fullmatch
is_plain_number = re.compile(
    r"[-+]?(?:[0-9]{1,15}(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
).fullmatch
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"000000000")
has_leading_zero = re.compile("(?m)^0[0-9]").search  # in any of some lines
is_decimal_numeral = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)").fullmatch

# The zeros of full-width, Arabic, Persian, Devanagari, Bengali and Thai digits.
_ZEROS = "\uff10\u0660\u06f0\u0966\u09e6\u0e50"
_IN_ASCII = {chr(ord(zero) + digit): str(digit) for zero in _ZEROS for digit in range(10)}
_IN_ASCII |= {chr(ord(mark) + 0xFEE0): mark for mark in ".,+-%$()"}
_IN_ASCII |= {"\uffe1": "£", "\uffe5": "¥", "\u066a": "%", "\u066b": ".", "\u066c": "'"}
_TO_ASCII = str.maketrans(_IN_ASCII)
_GAP, _CURRENCY = "[ \u00a0\u202f]*", "[A-Z]{0,3}[$£¥\u0e3f\u20a0-\u20c0]"
_SYMBOL = f"{_CURRENCY}|%"
_DIGITS = f"[.,]?[0-9](?:[0-9.,{_SPACERS}]*[0-9])?"
_BEFORE, _AFTER = f"(?:{_CURRENCY}){_GAP}", f"{_GAP}(?:{_SYMBOL})"
# A number with a symbol, or made negative by brackets or a last minus, as in accounts.
_AMOUNT = "|".join(
    [
        f"{_SIGN}{_BEFORE}{_SIGN}{_DIGITS}-?",
        f"{_SIGN}{_DIGITS}-?{_AFTER}",
        f"{_DIGITS}-",
        rf"(?:{_BEFORE})?\({_DIGITS}\)(?:{_AFTER})?",
        rf"\((?:{_BEFORE}{_DIGITS}|{_DIGITS}{_AFTER})\)",
    ]
)
is_amount = re.compile(_AMOUNT).fullmatch
is_grade = re.compile("[0-9][-+]?").fullmatch
NEGATIVE_NOTES = {
    ")": "Numbers in brackets in {} were read as negative.",
    "-": "Numbers that end in a minus in {} were read as negative.",
}
_AMBIGUOUS = (
    "is ambiguous, as its mark may stand before decimals or between thousands. "
    f"Give {spelt('decimal', ',')} or {spelt('decimal', '.')}."
)


def in_ascii(cell: str) -> str:
    """With ASCII for the digits and signs of other scripts."""
    return cell if cell.isascii() else cell.translate(_TO_ASCII)


def all_in_ascii(cells: pl.Series) -> pl.Series:
    return cells.str.replace_many(_IN_ASCII)


def is_written_number(cell: str) -> bool:
    return bool(is_amount(cell := in_ascii(cell)) or is_number(cell))


def symbol_of(cell: str) -> str:
    return found[0] if (found := re.search(_SYMBOL, in_ascii(cell))) else ""


def digits_of(cell: str) -> str:
    return found[0] if (found := re.search(_DIGITS, in_ascii(cell))) else ""


def notes_on_amounts(amounts: Collection[str], symbol: str) -> Iterator[str]:
    if symbol == "%":
        yield "Percentages in {} were read as fractions, so 5% is 0.05."
    elif symbol:
        yield f"Amounts in {{}} were read without their {symbol!r}."
    if any("(" in in_ascii(amount) for amount in amounts):
        yield NEGATIVE_NOTES[")"]
    if any(re.search("[0-9]-", amount) for amount in amounts):
        yield NEGATIVE_NOTES["-"]


def bare(cells: pl.Series, symbol: str) -> pl.Series:
    """Amounts as signed numbers. One with another symbol, or without it and not 0, is null."""
    cells = cells.alias("")  # Polars takes names such as "*" for patterns
    if not (symbol or cells.str.contains("[()]|-$|[^\\x00-\\x7f]").any()):
        return cells
    cells = all_in_ascii(cells)
    is_amount = cells.str.contains(f"^(?:{_AMOUNT})$")
    signed = cells.str.replace(f"{_GAP}(?:{_SYMBOL}){_GAP}", "").str.replace(
        r"^(?:\((.*)\)|(.*)-)$", "-${1}${2}"
    )
    has_symbol = cells.str.extract(f"({_SYMBOL})").fill_null("") == symbol
    is_sound = has_symbol | cells.str.contains("^0[.,]?0*$")
    return pl.select(
        pl.when(is_amount & has_symbol).then(signed).when(is_sound).then(cells)
    ).to_series()


def has_thousands_commas(symbol: str, numbers: Collection[str]) -> bool:
    """Where these currencies are written so, $1,500 is never one and a half."""
    return symbol in ("$", "US$", "£", "¥", "₹") and "," in "".join(numbers)


def points_may_group(text: str, separator: str | None) -> bool:
    """Of lines whose points all stand before three digits: whether others are like 920.

    Beside 1.060, whole numbers would be written 920.000 if the point were a decimal one.
    """
    if "." not in text or not re.search(r"[0-9]\.[0-9]{3}", text):
        return False
    wholes = re.findall(r"(?m)^[^0-9\n]*([1-9][0-9]*)[^0-9.,\n]*$", text)
    if not wholes or max(map(len, wholes)) > 3:
        return False
    if re.search(r"\.[0-9]{2}0", text):
        return True
    if separator != ",":
        return max(map(len, wholes)) > 1
    # Beside commas as separators it takes more: whole numbers that would dwarf the rest.
    return max(map(int, wholes)) > 50 * max(map(int, re.findall(r"([0-9]+)\.", text)))


def are_hundreds(text: str) -> bool:
    """Whether the longest run of digits has three."""
    zeros = text.encode().translate(_DIGITS_TO_ZERO)
    return b"000" in zeros and b"0000" not in zeros


def refuse_late_wholes(cells: pl.Series) -> None:
    """Stop at 920 in a column that began with numbers like 1.060, unless others show the point."""
    if cells.str.contains(".", literal=True).all():
        return
    rows = cells.str.contains("^-?[1-9][0-9]{1,2}$").arg_true()
    if len(rows) and not cells.str.contains(r"[0-9]{4}|\.[0-9]{1,2}$|^-?0?\.").any():
        raise StrayValue(rows[0], cells[rows[0]], f"has no point, so the column {_AMBIGUOUS}")


def refuse_late_points(numbers: pl.Series) -> None:
    """Stop at 1.060 in a column that began with numbers like 920, unless others show the point."""
    values = numbers.to_numpy()
    with np.errstate(invalid="ignore"):
        rows = np.flatnonzero(values > np.floor(values))
        sizes = np.abs(values[rows])
    if not len(rows) or sizes.min() < 1 or sizes.max() >= 1000:
        return
    if (np.round(sizes, 3) == sizes).all() and (np.round(sizes, 2) != sizes).any():
        raise StrayValue(int(rows[0]), f"{values[rows[0]]:.3f}", _AMBIGUOUS)


def others_than(is_numeral: Callable[[str], object], cells: Collection[str]) -> list[str]:
    """The cells that one of the patterns above does not match.

    What matches with zeros for its digits matches with any, and a column has few such shapes.
    """
    if not cells:
        return []
    shapes = "\n".join(cells).encode().translate(_DIGITS_TO_ZERO).split(b"\n")
    if len(shapes) != len(cells):  # a cell has several lines
        return list(filterfalse(is_numeral, cells))
    if not (odd := {shape for shape in set(shapes) if not is_numeral(shape.decode())}):
        return []
    return list(filterfalse(is_numeral, compress(cells, map(odd.__contains__, shapes))))


def decimal_shown_by(values: Collection[str]) -> str | None:
    """The decimal mark of most of the values that can be read in one way only."""
    if "," not in (joined := "".join(values)):
        if "." not in joined:
            return None
        if any(is_plain_number(value) and not _has_comma(value) for value in values):
            return "."
    elif not ("." in joined or others_than(_has_comma, values) or all(map(_has_point, values))):
        return ","
    with_point, with_comma = set(filter(_has_point, values)), set(filter(_has_comma, values))
    only = {".": with_point - with_comma, ",": with_comma - with_point}
    decimal = max(only, key=lambda mark: len(only[mark]))
    thousands = "," if decimal == "." else "."
    ambiguous = sum(thousands in value for value in with_point & with_comma)
    # One slip such as 1,5 must not turn a whole column like 12.345 into thousands.
    is_shown = 10 * len(only[decimal]) > ambiguous or any(thousands in v for v in only[decimal])
    return decimal if is_shown else None


def respell(cells: pl.Series, decimal: str) -> pl.Series:
    """Numbers with a decimal point and no thousands marks, and null for anything else."""
    marks = dict.fromkeys(_SPACERS + ".,", "") | {decimal: ".", "\u2212": "-"}
    marks |= {"D": "e", "d": "e"}  # Fortran's exponents
    cell = pl.first()
    respelt = cell.str.replace_many(marks)
    valid = cell.str.contains(f"^(?:{_PATTERNS[decimal]})$")
    return cells.to_frame().select(pl.when(valid).then(respelt)).to_series()


def refuse_grades(cells: pl.Series) -> None:
    """Stop at 2- among single digits, which is more often a school's grade than a debit."""
    rows = cells.str.ends_with("-").arg_true()
    if len(rows) and not cells.str.contains("[0-9].*[0-9]").any():
        for row in rows.filter(cells.gather(rows).str.contains("^[0-9]-$")).head(1):
            advice = "For grades, use factor(...). For negative numbers, put the minus first."
            raise StrayValue(row, cells[row], f"may be a grade or a negative number. {advice}")


def refuse_ambiguous(cells: pl.Series, marks: str) -> None:
    """Stop at a value such as 1,234, where nothing has shown which mark is the decimal one."""
    doubtful = cells.str.contains(f"^{_SIGN}[1-9][0-9]{{0,2}}[{marks}][0-9]{{3}}$").arg_true()
    if len(doubtful):
        raise StrayValue(doubtful[0], cells[doubtful[0]], _AMBIGUOUS)


def may_be_rounded(floats: pl.Series) -> bool:
    ends = (floats.min(), floats.max())
    return any(isinstance(end, float) and abs(end) >= EXACT_IN_FLOAT for end in ends)


def to_numbers(respelt: pl.Series, are_percentages: bool = False) -> pl.Series:
    """Floats, unless they would round whole numbers that fit in 64 bits."""
    if are_percentages:  # dividing would round a second time
        respelt += "e-2"
    floats = respelt.cast(pl.Float64, strict=False)
    if math.isnan(floats.sum()):  # which is far quicker than any expression
        floats = floats.fill_nan(None)
    if may_be_rounded(floats):
        digits = respelt.str.replace(r"\.0*$", "")
        for dtype in pl.Int64, pl.UInt64:
            if (whole := digits.cast(dtype, strict=False)).null_count() == floats.null_count():
                return whole
    return floats
