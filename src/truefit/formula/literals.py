"""Values written in a formula, and what they mean beside a column of each kind."""

from typing import Any

import polars as pl

from truefit.formula.syntax import Node
from truefit.tables.columns.dates import parse_iso
from truefit.tables.columns.numerals import is_plain_number

_TRUTHS = {"true": True, "t": True, "false": False, "f": False}


def literal(node: Node) -> Any:
    """The text, number or truth value that a node spells, or None if it is anything else."""
    node = node.ungrouped()
    if node.form == "unary" and node.value == "-" and node.parts[0].text[0].isdigit():
        value = literal(node.parts[0])
        return None if value is None else -value
    return node.value if node.form == "constant" else None


def is_truth_word(node: Node) -> bool:
    """Whether a bare name is R's T or F, or true or false as a file spells them."""
    return node.form == "name" and node.value in ("T", "F", "true", "false")


def as_truth(node: Node) -> bool:
    word = node.ungrouped().value.strip().lower()
    if word not in _TRUTHS:
        raise node.error(f"A Boolean is compared with TRUE or FALSE, not with {node.text}.")
    return _TRUTHS[word]


def as_number(node: Node) -> float:
    text = literal(node).strip()
    if text.removeprefix("-").isdecimal() and len(text) < 21 and abs(int(text)) < 2**63:
        return int(text)
    if not is_plain_number(text):
        raise node.error(f"{node.text!r} is text, but a number is needed here.")
    return float(text)


def as_date(node: Node) -> pl.Series:
    text = literal(node)
    if not isinstance(text, str) or (date := parse_iso(pl.Series([text]))).has_nulls():
        raise node.error(
            f'{node.text!r} is not a date. Write one in quotes, as in "2024-01-31" '
            'or "2024-01-31 14:30".'
        )
    return date
