"""Text is compared whatever its padding and accents, however it is stored."""

import unicodedata

import polars as pl
import pytest
from formula.designs import columns_of

WORDS = [
    "a",
    "b",
    "ab",
    "K",
    "\u212a",
    " a",
    "a\t",
    "a\u00a0",
    "\ufeffa",
    "caf\u00e9",
    "cafe\u0301",
]


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["z", *WORDS])])
@pytest.mark.parametrize("other", WORDS)
@pytest.mark.parametrize("wanted", ["a", "K", "caf\u00e9"])
def test_each_spelling_is_found_beside_plain_text(dtype, other, wanted):
    words = ["z", other, wanted, "z"]
    data = pl.DataFrame({"y": range(4), "g": pl.Series(words, dtype=dtype)})
    expected = [unicodedata.normalize("NFC", x.strip(" \t\u00a0\ufeff")) == wanted for x in words]
    (column,) = columns_of(f'y ~ I(g == "{wanted}")', data).values()
    assert column == expected


def test_categories_of_different_dtypes_are_compared_by_their_text():
    g = pl.Series(["a", "b", "b "], dtype=pl.Enum(["b ", "b", "a"]))
    data = pl.DataFrame({"y": range(3), "g": g, "h": pl.Series(list("aab"), dtype=pl.Categorical)})
    assert list(columns_of("y ~ I(g == h)", data).values()) == [[1, 0, 1]]


def test_a_category_inside_i_is_plain_text_with_sorted_levels():
    data = pl.DataFrame({"y": range(3), "g": pl.Series(list("abc"), dtype=pl.Enum(list("cba")))})
    assert list(columns_of("y ~ I(g)", data)) == ["I(g)[b]", "I(g)[c]"]
