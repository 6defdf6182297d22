"""The marks that stand for a missing value."""

from collections.abc import Collection

import polars as pl

from truefit.sources.labels import PADDING, WHOLE_WITH_POINT, key_of
from truefit.tables.columns.dates import parse_iso
from truefit.tables.columns.values import Values, as_series, kind_of, plain

_SPREADSHEET_ERRORS = (
    "#N/A #DIV/0! #VALUE! #REF! #NAME? #NUM! #NULL! #SPILL! #CALC! #ERROR! "
    "#NV #WERT! #BEZUG! #ZAHL! #VALEUR! #¡VALOR! #¡DIV/0! #N/D"
)
# Among words, "None", "Na" and "-" may well be levels. Among numbers they cannot be.
MISSING_TEXT = {"", *f"? NA N/A n/a NaN nan NULL null <NA> \\N {_SPREADSHEET_ERRORS}".split()}
_MISSING_VALUE = {mark.lower() for mark in MISSING_TEXT}
_MISSING_VALUE |= {"none", "nat", "-nan", "n.a.", ".", "..", "-", "--", "\u2013", "\u2014"}

Marks = Collection[str] | None  # None for the usual ones


def is_missing(cell: str, marks: Marks = None) -> bool:
    """Of a stripped cell among numbers, dates or truth values."""
    return cell.lower() in _MISSING_VALUE if marks is None else not cell or cell in marks


def are_missing(cells: pl.Series, marks: Marks = None) -> pl.Series:
    if marks is None:
        return cells.str.to_lowercase().is_in(list(_MISSING_VALUE)).fill_null(True)
    return cells.is_in(["", *marks]).fill_null(True)


def without_missing(cells: pl.Series, marks: Marks, levels: Collection[str]) -> pl.Series:
    """Stripped labels with null for each mark, unless it is one of the `levels`."""
    is_mark = are_missing(cells, marks)
    if levels:
        is_mark &= ~cells.is_in(list(levels)).fill_null(False)
    return cells.set(is_mark, None)


def without_blanks(labels: pl.Series) -> Values:
    """Text or categories, with null for any that is empty."""
    texts, dtype = labels, labels.dtype
    if isinstance(dtype, pl.Enum):
        texts = dtype.categories
    elif isinstance(dtype, pl.Categorical):
        texts = dtype.categories.to_series()
    return without_marks(labels, ()) if str(texts.min()) < "!" else labels


def without_marks(values: Values, marks: Collection[str]) -> Values:
    """With null for each mark. A number or a date is a mark if it has the value of one."""
    series, written = as_series(values).alias(""), pl.Series(list(marks), dtype=pl.String)
    kind = kind_of(series.dtype)
    if kind == "text":
        cells = series.cast(pl.String).str.strip_chars(PADDING)
        is_mark = are_missing(
            cells.str.replace(WHOLE_WITH_POINT, "${1}${2}"), list(map(key_of, marks))
        )
    elif kind == "number":
        own = (written if series.dtype.is_float() else written.str.replace(r"\.0*$", "")).cast(
            series.dtype, strict=False
        )
        is_mark = series.is_in(own.drop_nulls().implode())
    elif kind == "date":
        is_mark = series.cast(pl.Datetime("us")).is_in(
            parse_iso(written).drop_nulls().cast(pl.Datetime("us")).implode()
        )
    else:
        return values
    if not is_mark.any():
        return values
    return plain(pl.select(pl.when(~is_mark).then(series)).to_series())
