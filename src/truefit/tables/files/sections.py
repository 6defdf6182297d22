"""Cutting a large file into sections that can be read apart, each with its own place in it."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from truefit.base.errors import DataError
from truefit.tables.failures import reading
from truefit.tables.files.input_file import InputFile
from truefit.tables.text.lines import LONGEST_LINE, Lines, count_byte

Span = tuple[int, int]

_LEAST_SPAN_ROWS = 2**16  # each read parses the footer again
_SCAN_BYTES = 2**22


class TextSection(NamedTuple):
    span: Span  # of bytes
    first_line: int
    encoding: str | None


class Scan(NamedTuple):
    """What a span of text must tell before those after it can be read."""

    lines: int
    quotes: int
    is_blank: bool
    encoding: str | None
    notes: list[str]


def row_group_sections(file: InputFile, size: int) -> list[list[Span]]:
    """Spans of a Parquet file's rows that end with row groups, in sections of `size` bytes."""
    import pyarrow
    from pyarrow.parquet import read_metadata

    with reading(file.name, pyarrow.ArrowException):
        footer = read_metadata(file.path)
    section_rows = footer.num_rows / max(file.size // size, 1)
    sections: list[list[Span]] = [[]]
    start = stop = 0
    for group in range(footer.num_row_groups):
        stop += footer.row_group(group).num_rows
        if stop > start and stop >= min(
            start + min(_LEAST_SPAN_ROWS, section_rows), footer.num_rows
        ):
            if start >= len(sections) * section_rows:
                sections.append([])
            sections[-1].append((start, stop))
            start = stop
    return sections


def line_spans(file: InputFile, size: int, encoding: str | None) -> list[Span]:
    """Spans of about `size` bytes that end with lines, or none if the text cannot be cut."""
    count = file.size // size
    if count < 2 or not file.is_stored_plainly() or not _has_plain_line_ends(encoding):
        return []
    cuts = {0, file.size}
    with file.open() as (stream, _):
        for section in range(1, count):
            stream.seek(file.size * section // count)
            if not stream.readline(LONGEST_LINE).endswith(b"\n"):
                break
            cuts.add(stream.tell())
    return list(pairwise(sorted(cuts)))


def scan(file: InputFile, span: Span, encoding: str | None) -> Scan | None:
    """None if the span cannot be read. A pass over the whole file then says where and why."""
    notes: list[str] = []
    text, lines, quotes, is_blank = Lines(file.section(*span), encoding, notes), 0, 0, True
    try:
        for chunk in text.chunks(_SCAN_BYTES):
            lines, quotes = lines + chunk.line_count, quotes + count_byte(chunk.text, '"')
            is_blank = is_blank and not chunk.text.strip(b" \t\n,;|")
    except DataError:
        return None
    return Scan(lines, quotes, is_blank, text.encoding, notes)


def text_sections(
    spans: Sequence[Span], scans: Sequence[Scan | None], notes: list[str]
) -> list[TextSection]:
    """The spans, joined where a quoted field runs across. None if the file must be read whole.

    A stray quote can hide such a field. The section before the cut then ends in an open quote,
    which is an error.
    """
    known = [each for each in scans if each]
    if len(known) < len(scans):
        return []
    decided = next((each for each in known if each.encoding), None)
    encoding = decided.encoding if decided else None
    if not _has_plain_line_ends(encoding):
        return []
    notes += decided.notes if decided else []
    sections: list[TextSection] = []
    line, quotes = 1, 0
    for span, each in zip(spans, known, strict=True):
        # Only the last section looks for totals and blank rows at the end, so it must hold rows.
        if sections and (quotes % 2 or each.is_blank):
            sections[-1] = sections[-1]._replace(span=(sections[-1].span[0], span[1]))
        else:
            sections.append(TextSection(span, line, encoding))
        line, quotes = line + each.lines, quotes + each.quotes
    return sections


def _has_plain_line_ends(encoding: str | None) -> bool:
    return encoding is None or "\n".encode(encoding) == b"\n"
