"""Times that are spelt as text, and calendar codes that would pass for whole numbers."""

import numpy as np
import polars as pl

from truefit.base.errors import DataError, listed

_NAMES = "JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER"
_MONTHS = {
    spelling: month
    for month, word in enumerate(_NAMES.split(), 1)
    for spelling in (f"{month}", f"{month:02}", f"M{month}", f"M{month:02}", word[:3], word)
}
_QUARTERS = {f"Q{quarter}": 3 * quarter - 2 for quarter in range(1, 5)}
_FIRST_MONTHS = _MONTHS | _QUARTERS
_YEAR_FIRST = r"^(?<year>[0-9]{4})[-/: ]?(?<part>.+)$"
_YEAR_LAST = r"^(?<part>.+?)[-/ ]?(?<year>[0-9]{4})$"
_BARE_QUARTER = r"^\s*([0-9]{4})[-/: ]?[1-4]\s*$"

_YEARS = range(1800, 2200)
_DAY, _CLOCK = (range(1, 13), range(1, 32)), (range(25), range(60), range(60))
_AS_TEXT = "Give text=[{name!r}] to read them so"
# What a code may mean, the values of each field after its year, and the remedy.
_CODES = (
    ("quarters", (range(1, 5),), "Write them as '2024Q1', or as 4*year + quarter"),
    ("months", _DAY[:1], _AS_TEXT),
    ("weeks", (range(1, 54),), "Make a date of each week's first day"),
    ("days of the year", (range(1, 367),), "Make dates of them"),
    ("dates", _DAY, _AS_TEXT),
    *(("dates and times", _DAY + _CLOCK[:count], "Make dates of them") for count in (1, 2, 3)),
)


def read_times(text: pl.Series, name: str) -> pl.Series:
    """Dates or whole numbers, with nulls for nulls. A month or a quarter is its first day."""
    text = text.alias("").cast(pl.String)
    spellings = text.unique(maintain_order=True).drop_nulls()
    words = spellings.str.strip_chars().str.to_uppercase()
    for times in (
        _first_days(words, _YEAR_FIRST),
        _first_days(words, _YEAR_LAST),
        words.str.extract("^([0-9]{8})$").str.to_date("%Y%m%d", strict=False),
        words.str.to_integer(strict=False),
    ):
        if not times.has_nulls():
            return text.replace_strict(spellings, times, default=None, return_dtype=times.dtype)
    raise DataError(
        "Times are whole numbers, dates, or months or quarters such as '2024-01' and '2024Q1', "
        f"but {name!r} holds {listed(spellings.to_list())}. For dates, give date_format."
    )


def refuse_bare_quarters(text: pl.Series, name: str) -> None:
    """Read as months, '2024:4' and '2025:1' would be nine periods apart."""
    spellings = text.unique().drop_nulls().cast(pl.String).sort()
    years = spellings.str.extract(_BARE_QUARTER)
    if not years.has_nulls() and 1 < years.n_unique() < len(years):
        raise DataError(
            f"The times in {name!r}, such as {spellings[0]!r}, could be quarters or months. Write "
            "quarters as '2024Q1', and months as '2024-01'."
        )


def refuse_calendar_codes(times: np.ndarray, step: int, name: str) -> None:
    """Among distinct whole numbers in order, where their common `step` would leave false gaps."""
    if not len(times) or times[-1] - times[0] == step * (len(times) - 1):
        return
    for meaning, fields, remedy in _CODES:
        if (row := _first_carry(times, step, fields)) is not None:
            before, after = times[row : row + 2].tolist()
            raise DataError(
                f"The times in {name!r} look like {meaning}, but as whole numbers {before} and "
                f"{after} are {(after - before) // step:,} periods apart. "
                f"{remedy.format(name=name)}. If they are plain counts, subtract {times[0]}."
            )


def _first_carry(times: np.ndarray, step: int, fields: tuple[range, ...]) -> int | None:
    """If the times are codes with these fields, the first after which a field starts again."""
    bases = [10 ** len(str(field[-1])) for field in fields]
    if any(int(end) // int(np.prod(bases)) not in _YEARS for end in times[[0, -1]]):
        return None
    carries, size = list[int](), 1
    for field, base in zip(fields[::-1], bases[::-1], strict=True):
        (times, values), size = np.divmod(times, base), size * base
        if values.min() < field.start or values.max() >= field.stop:
            return None
        if step % size:  # or else every time has the same value in this field
            carries += np.flatnonzero(np.diff(times))[:1].tolist()
    return min(carries, default=None)


def _first_days(words: pl.Series, pattern: str) -> pl.Series:
    years, parts = (words.str.extract_groups(pattern).struct[key] for key in ("year", "part"))
    months = parts.replace_strict(_FIRST_MONTHS, default=None, return_dtype=pl.Int64)
    return pl.select(pl.date(pl.lit(years).cast(pl.Int64), pl.lit(months), 1)).to_series()
