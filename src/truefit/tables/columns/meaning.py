"""A table's values as a model means them, where the table gave text or left marks in."""

import polars as pl

from truefit.sources.labels import PADDING
from truefit.tables.columns.cells import CellReader, strip
from truefit.tables.columns.dates import is_iso_date
from truefit.tables.columns.marks import without_blanks, without_marks, without_missing
from truefit.tables.columns.notation import Notation
from truefit.tables.columns.values import Values, kind_of, plain
from truefit.tables.table import Kind


def as_meant(values: Values, kind: Kind, notation: Notation, is_label: bool) -> Values:
    """Raises StrayValue for text that is not of the `kind`, unless it is only a label."""
    if isinstance(values, pl.Series) and kind_of(values.dtype) == "text":
        values = values.alias("")  # Polars takes names such as "*" for patterns
        if kind not in ("number", "boolean", "date"):
            values = values if "" in notation.levels else without_blanks(values)
        elif is_label:
            values = _without_words_for_missing(values.cast(pl.String), notation)
        else:
            values = plain(_parsed(values.cast(pl.String), kind, notation))
    return without_marks(values, notation.missing) if notation.missing else values


def _parsed(text: pl.Series, kind: Kind, notation: Notation) -> pl.Series:
    if notation.codes:
        marks = dict.fromkeys(notation.missing or ())
        text, notation = text.replace(dict(notation.codes) | marks), Notation(decimal=".")
    first = strip(str(text.first(ignore_nulls=True)))
    if is_iso_date(first) and not (notation.date_format or "").startswith("%Y-"):
        notation = Notation(notation.missing)  # new data need not be written as the fit's
    return CellReader.of(kind, notation).read(text)


def _without_words_for_missing(labels: pl.Series, notation: Notation) -> pl.Series:
    if labels.cast(pl.Int64, strict=False).null_count() == labels.null_count():
        return labels
    return without_missing(labels.str.strip_chars(PADDING), notation.missing, notation.levels)
