"""Which of some joined files may mean something else when read alone.

Each function gives a truth value for each file. To flag one in vain costs only time.
"""

from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from truefit.tables.columns.cells import (
    NA_NOTE,
    ZEROS_NOTE,
    CellReader,
    is_value,
    spellings,
    stripped,
)
from truefit.tables.columns.kinds import choose_readers, is_two_capitals, may_hold_values
from truefit.tables.columns.notation import Notation
from truefit.tables.text.joined import JoinedFiles
from truefit.tables.totals.excerpt import Excerpt
from truefit.tables.totals.screening import may_hold_totals
from truefit.tables.totals.search import find_totals

_EDGE_ROWS = 8
_DOUBTFUL = r"^[^0-9.,]*[1-9][0-9]{0,2}[.,][0-9]{3}[^0-9.,]*$"


def have_other_rows(joined: JoinedFiles, summed: Sequence[str]) -> np.ndarray:
    """Rows that are no observations, as the columns that are `summed` for totals show."""
    numbers = np.array([joined.values[name].to_numpy() for name in summed], float)
    found = _have_comments_or_gaps(joined) | _have_titles(joined, np.isnan(numbers))
    if len(summed) > 1:
        positions = np.array([joined.model.layout.positions[name] for name in summed])
        found |= _are_headers(numbers[:, joined.bounds[:-1]].T, positions)
    fields = [joined.records.fields[i] for i in joined.model.label_positions]
    for file in np.flatnonzero(may_hold_totals(numbers, joined.bounds, fields) & ~found).tolist():
        rows = joined.rows_of(file)
        labels = [field[rows].cast(pl.String) for field in fields]
        excerpt = Excerpt.of(range(rows.start, rows.stop), list(numbers[:, rows]), labels)
        found[file] = bool(find_totals(excerpt))
    return found


def _have_comments_or_gaps(joined: JoinedFiles) -> np.ndarray:
    # A search for one byte is the only quick kind, so the others are made only where need be.
    signs = [b"\n#"] if b"#" in joined.chunk.text else []
    signs += [b"\n\n"] if len(joined.records.lines) < joined.chunk.line_count else []
    return np.array([any(sign in b"\n" + body.text for sign in signs) for body in joined.bodies])


def _have_titles(joined: JoinedFiles, is_blank: np.ndarray) -> np.ndarray:
    """Rows with no numbers. In a narrow table one alone, away from the ends, is ordinary."""
    starts, lasts = joined.bounds[:-1], joined.bounds[1:] - 1
    is_bare: np.ndarray = np.logical_and.reduce(is_blank)
    found = is_bare[starts] | is_bare[lasts]
    found |= joined.any(is_bare if len(is_blank) > 2 else is_bare & np.roll(is_bare, 1))
    if len(is_blank) < list(joined.model.kinds.values()).count("number"):
        # Totals that leave these columns blank may fill others.
        edges = [starts, *(np.maximum(lasts - up, starts) for up in range(_EDGE_ROWS))]
        found |= (is_blank[:, edges].mean(axis=0) > 0.5).any(axis=0)
    return found


def _are_headers(first_rows: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Of years, or of the columns' numbers, which brackets make negative."""
    is_year = (first_rows >= 1900) & (first_rows < 2100) & (first_rows == first_rows.round())
    offsets = np.abs(first_rows) - positions
    is_count = (offsets == offsets[:, -1:]) & (offsets <= 1)
    is_blank = np.isnan(first_rows)
    return (is_year | is_blank).all(axis=1) | (is_count | is_blank).all(axis=1)


def are_written_otherwise(joined: JoinedFiles, columns: Collection[str]) -> np.ndarray:
    """Whether a column's own values may show another kind or notation, or leave it in doubt."""
    model, found, unclear = joined.model, np.zeros(len(joined.files), bool), []
    for name, values in joined.values.items():
        reader, field = model.readers[name], joined.field(name)
        if reader.kind == "number" and not field.dtype.is_float():
            found |= _have_other_numerals(joined, field, reader)
        elif name not in columns:
            continue
        elif reader.kind == "number" and not _show_decimal_mark(joined, values).all():
            unclear.append(name)
        elif reader.kind == "text":
            found |= _have_other_labels(joined, values, reader)
        elif reader.dates and reader.dates.needs_showing:
            found |= ~joined.any(values.dt.day() > 12)
    if not (unclear and _may_have_odd_numerals(joined, unclear)):
        return found
    if (records := model.split(joined.chunk, unclear, texts=unclear)) is None:
        return np.ones_like(found)
    for name in unclear:
        cells = records.fields[model.layout.positions[name]]
        found |= _have_other_numerals(joined, cells, model.readers[name])
    return found


def _show_decimal_mark(joined: JoinedFiles, floats: pl.Series) -> np.ndarray:
    """Whether one of the first numbers has a fraction that cannot be thousands."""
    starts, stops = joined.bounds[:-1, None], joined.bounds[1:, None]
    sizes = np.abs(floats.to_numpy()[np.minimum(starts + np.arange(_EDGE_ROWS), stops - 1)])
    with np.errstate(over="ignore"):
        is_clear = (sizes < 1) | (sizes >= 1000) | (sizes.round(3) != sizes)
    return (is_clear & (sizes > np.floor(sizes))).any(axis=1)


def _may_have_odd_numerals(joined: JoinedFiles, columns: Sequence[str]) -> bool:
    """A search of all the text, which is far quicker than to split it again."""
    marks = {joined.model.readers[name].decimal or "." for name in columns}
    starts = f'\n" \t\\x{ord(joined.model.separator):02x}'
    odd = f"(?:^|[{starts}])0[0-9]|[{''.join(marks)}][0-9]{{3}}[^0-9]"
    return pl.Series([joined.chunk.text]).cast(pl.String).str.contains(odd).item()


def _have_other_numerals(joined: JoinedFiles, cells: pl.Series, reader: CellReader) -> np.ndarray:
    """As codes, with another mark, or as 1.060 where nothing shows the decimal one."""
    decimal, found = reader.decimal or ".", np.zeros(len(joined.files), bool)
    if ZEROS_NOTE not in reader.remarks:
        found |= joined.any(cells.str.contains(r"^\s*0[0-9]"))
    if reader.stated.decimal:
        return found
    found |= joined.any(cells.str.contains("," if decimal == "." else ".", literal=True))
    if (has_mark := cells.str.contains(decimal, literal=True)).any():
        is_doubtful = cells.str.contains(_DOUBTFUL)
        in_doubt = joined.any(is_doubtful) & ~joined.any(has_mark & ~is_doubtful)
        # A guess would be made again, but for whole numbers among them.
        found |= in_doubt & joined.any(~has_mark) if reader.is_guessed else in_doubt
    return found


def _have_other_labels(joined: JoinedFiles, labels: pl.Series, reader: CellReader) -> np.ndarray:
    """Values rather than words, or codes among which NA may be one."""
    options, found = joined.model.options, np.zeros(len(joined.files), bool)
    words = spellings(labels).drop_nulls().unique().to_list()
    if not reader.stated.is_verbatim and may_hold_values(words, Notation.of(options)):
        texts = labels.cast(pl.String)
        for file in np.flatnonzero(joined.any(texts.is_in(list(filter(is_value, words))))).tolist():
            cells = {"": stripped(texts[joined.rows_of(file)])}
            found[file] = choose_readers(cells, options, None)[""].kind != "text"
    may_lack_note = labels.has_nulls() and options.missing is None and NA_NOTE not in reader.remarks
    if may_lack_note and (codes := list(filter(is_two_capitals, words))):
        found |= joined.any(labels.is_null()) & ~joined.any(~labels.cast(pl.String).is_in(codes))
    return found
