"""How a level is written, so that it matches however it is stored."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from truefit.base.errors import listed
from truefit.sources.labels import PADDING, first_rows, tidy
from truefit.tables.columns.numerals import has_leading_zero
from truefit.tables.table import Kind

_TRUTHS = {"true": "True", "1": "True", "false": "False", "0": "False"}


def spell(values: pl.Series, kind: Kind) -> pl.Series:
    """One spelling for each value of `kind`, however it is stored. Other text stays as it is."""
    values = values.alias("")  # Polars takes names such as "*" for patterns
    if kind == "duration" and values.dtype == pl.Duration:
        return spell(values.dt.total_seconds(fractional=True), "number") + "s"
    if kind == "date":
        return _spell_dates(values)
    text = values.cast(pl.String)
    if kind == "boolean":
        if values.dtype == pl.Boolean:  # only distinct values come this way
            return pl.Series([str(value) for value in values.to_list()], dtype=pl.String)
        return text.str.to_lowercase().replace_strict(_TRUTHS, default=text)
    if kind != "number" or values.dtype.is_integer():
        return text
    stripped = pl.first().str.strip_chars()
    number = stripped.cast(pl.Float64, strict=False)
    whole = pl.when(number == number.floor()).then(number.cast(pl.Int128, strict=False))
    choices = [stripped.cast(pl.Int128, strict=False), whole, number, pl.first()]
    return text.to_frame().select(pl.coalesce(c.cast(pl.String) for c in choices)).to_series()


def spell_constant(value: Any, kind: Kind) -> str:
    """A level as a formula names it."""
    return str(value) if kind == "text" else spell(pl.Series([str(value)]), kind)[0]


def are_same_text(first: pl.Series | str, second: pl.Series | str) -> np.ndarray:
    """Whatever their padding, and however their accents are composed."""
    if isinstance(first, str):
        if isinstance(second, str):
            return np.asarray(tidy(first) == tidy(second))
        first, second = second, first
    if not isinstance(second, str):
        return np.asarray(_tidied(first) == _tidied(second))
    text, wanted = first.alias(""), tidy(second)
    if not len(text):
        return np.zeros(0, bool)
    if text.dtype != pl.String:  # categories
        rows, slots = first_rows(text.to_physical().to_numpy())
        is_same = np.zeros(slots[rows].max() + 1, bool)
        is_same[slots[rows]] = _tidied(text.gather(rows)) == wanted
        return is_same.take(slots)
    # Other spellings of ASCII are longer, so only longer text need be tidied, and each once.
    is_longer = text.str.len_bytes() > (len(wanted) if wanted.isascii() else 0)
    same, others = text == wanted, text.filter(is_longer).unique()
    others = others.filter((_tidied(others) == wanted) & (others != wanted))
    return np.asarray(same | text.is_in(others.implode()) if len(others) else same)


def is_among(text: pl.Series, wanted: Sequence[str]) -> np.ndarray:
    """As `are_same_text`, with any of several."""
    distinct = text.alias("").unique()
    found = distinct.filter(_tidied(distinct).is_in(list(map(tidy, wanted))))
    return np.asarray(text.is_in(found.implode()))


def _tidied(text: pl.Series) -> pl.Series:
    return text.alias("").cast(pl.String).str.strip_chars(PADDING).str.normalize("NFC")


def as_numbers_or_codes(labels: list[str]) -> list[str]:
    """Written numbers in their shortest spelling, unless their zeros show them to be codes."""
    numbers = spell(pl.Series(labels, dtype=pl.String), "number")
    are_codes = has_leading_zero("\n".join(labels)) or numbers.is_duplicated().any()
    return labels if are_codes else numbers.to_list()


def near_duplicates(name: str, levels: Sequence[str], kind: Kind) -> list[str]:
    keys = ["".join(level.split()).casefold() for level in levels]
    difference = "case or spacing"
    if kind == "number" and any(len(x) > 1 and (x[0] == "0" or "." in x) for x in levels):
        keys = spell(pl.Series(keys), kind).to_list()
        difference = "zeros, and were kept apart as codes (as.numeric merges them)"
    if len(set(keys)) == len(keys):
        return []
    groups: dict[str, list[str]] = {}
    for key, level in zip(keys, levels, strict=True):
        groups.setdefault(key, []).append(level)
    alike = [level for group in groups.values() if len(group) > 1 for level in group]
    return [f"Levels of {name!r} differ only in {difference}: {listed(alike)}."]


def _spell_dates(values: pl.Series) -> pl.Series:
    if isinstance(values.dtype, pl.Datetime) and values.dtype.time_zone:
        values = values.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    return (
        values.cast(pl.String)
        .str.replace(r"^(\d{4}-\d\d-\d\d)T", "${1} ")
        .str.replace(r"(:\d\d)\.0+$|(:\d\d\.\d*[1-9])0+$", "${1}${2}")
        .str.strip_suffix(" 00:00:00")
    )
