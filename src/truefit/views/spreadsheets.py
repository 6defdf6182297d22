"""Writing users' text to CSV so that a spreadsheet shows it and never runs it."""

import polars as pl

# What a spreadsheet takes for the start of a formula, also after blanks.
_FORMULA = r"^(\s*[-=+@－＝＋＠]|[\t\r\n])"


def as_text_cells(text: pl.Series) -> pl.Series:
    """With an apostrophe before each string that a spreadsheet would take for a formula."""
    return text.alias("").cast(pl.String).str.replace(_FORMULA, "'${1}").alias(text.name)


def as_text_cell(text: str) -> str:
    """The same for one string."""
    return as_text_cells(pl.Series([text])).item()
