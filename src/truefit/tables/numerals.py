"""Numbers as people write them."""

import math
import re
from collections.abc import Callable, Collection
from itertools import compress, filterfalse

import polars as pl

from truefit.tables.options import spelt
from truefit.tables.table import StrayValue

_SIGN = "[-+\u2212]?"
_SPACERS = " \u00a0\u202f\u2009'\u2019"
EXACT_IN_FLOAT = 2**53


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
_AMOUNT = "[0-9][0-9., ]*"
# Not read, since the unit may vary, but a column of them is no set of categories either.
is_amount = re.compile(
    rf"-?[$€£¥₹] ?-?{_AMOUNT}|-?{_AMOUNT}\s?[$€£¥₹%]|\([$€£]?{_AMOUNT}\)|{_AMOUNT}-"
).fullmatch


def others_than(is_numeral: Callable[[str], object], cells: Collection[str]) -> list[str]:
    """The cells that one of the patterns above does not match.

    What matches with zeros for its digits matches with any, and a column has few such shapes.
    """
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
    at_stake = sum(thousands in value for value in with_point & with_comma)
    # One slip such as 1,5 must not turn a whole column like 12.345 into thousands.
    is_shown = 10 * len(only[decimal]) > at_stake or any(thousands in v for v in only[decimal])
    return decimal if is_shown else None


def respell(cells: pl.Series, decimal: str) -> pl.Series:
    """Numbers with a decimal point and no thousands marks, and null for anything else."""
    marks = dict.fromkeys(_SPACERS + ".,", "") | {decimal: ".", "\u2212": "-"}
    marks |= {"D": "e", "d": "e"}  # Fortran's exponents
    cell = pl.first()
    respelt = cell.str.replace_many(marks)
    valid = cell.str.contains(f"^(?:{_PATTERNS[decimal]})$")
    return cells.to_frame().select(pl.when(valid).then(respelt)).to_series()


def refuse_ambiguous(cells: pl.Series, marks: str) -> None:
    """Stop at a value such as 1,234, where nothing has shown which mark is the decimal one."""
    doubtful = cells.str.contains(f"^{_SIGN}[1-9][0-9]{{0,2}}[{marks}][0-9]{{3}}$").arg_true()
    if len(doubtful):
        raise StrayValue(
            doubtful[0],
            cells[doubtful[0]],
            "is ambiguous, as its mark may stand before decimals or between thousands. "
            f"Give {spelt('decimal', ',')} or {spelt('decimal', '.')}.",
        )


def may_be_rounded(floats: pl.Series) -> bool:
    ends = (floats.min(), floats.max())
    return any(isinstance(end, float) and abs(end) >= EXACT_IN_FLOAT for end in ends)


def to_numbers(respelt: pl.Series) -> pl.Series:
    """Floats, unless they would round whole numbers that fit in 64 bits."""
    floats = respelt.cast(pl.Float64, strict=False)
    if math.isnan(floats.sum()):  # which is far quicker than any expression
        floats = floats.fill_nan(None)
    if may_be_rounded(floats):
        whole = respelt.str.replace(r"\.0*$", "").cast(pl.Int64, strict=False)
        if whole.null_count() == floats.null_count():
            return whole
    return floats
