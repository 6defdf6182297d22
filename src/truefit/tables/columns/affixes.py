"""Units and flags written beside numbers, as in 51 kg, USD 51 and 7.0 p."""

import re
from collections.abc import Collection, Sequence

import polars as pl

# Any other word before a number is more likely to make a name, such as Store 51.
CURRENCIES = "USD|EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD|NZD|INR|SEK|NOK|DKK|PLN|CZK|BRL|MXN|ZAR|Rs|kr"
_GAP = "[ \u00a0\u202f]*"
_NUMBER = "[-+\u2212]?[$£€]?[0-9](?:[0-9.,' \u00a0\u202f]*[0-9])?%?"
_PREFIXED = re.compile(rf"(?m)^((?:{CURRENCIES})\.?){_GAP}({_NUMBER})$")
_SUFFIX = r"(?:[^\W\d_]|[°*†(\[])[^\n0-9]{0,14}(?:(?<=m)[23])?"
_SUFFIXED = re.compile(f"(?m)^({_NUMBER}){_GAP}({_SUFFIX})$")


def split(words: Collection[str]) -> list[tuple[str, str]]:
    """The number and the affix of each word that has both."""
    text = "\n".join(words)
    prefixed = [(number, prefix) for prefix, number in _PREFIXED.findall(text)]
    return prefixed + _SUFFIXED.findall(text)


def without(cells: pl.Series, affixes: Sequence[str]) -> pl.Series:
    """Stripped cells, less any of the affixes that stands beside a number."""
    if not affixes:
        return cells
    either = "|".join(map(pl.escape_regex, affixes))
    cells = cells.str.replace(f"^(?:{either}){_GAP}([-+\u2212]?[0-9])", "${1}")
    return cells.str.replace(f"([0-9%]){_GAP}(?:{either})$", "${1}")
