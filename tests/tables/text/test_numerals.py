"""The compiled parser of floats, against Python's, which rounds correctly."""

import itertools
import math
from decimal import Decimal

import numpy as np
import pytest

from truefit.tables.grid.layout import GridLayout
from truefit.tables.text.lines import Chunk
from truefit.tables.text.records import RecordSplitter


def parsed(cells, decimal=".", marks=()):
    """Each cell in a column of its own: a float, None, or text if it is left for a slower way."""
    places = range(len(cells) + 1)
    layout = GridLayout({}, len(places), len(places), 1)
    splitter = RecordSplitter(";", layout, "", places, dict.fromkeys(places, decimal), marks)
    fields = splitter.split_quickly(Chunk(";".join(["0", *cells]).encode() + b"\n", 1, 1)).fields
    return [fields[place][0] for place in places[1:]]


@pytest.mark.parametrize("form", ["", ".6f", ".17g", ".18e", ".12E", "+.19f"])
def test_usual_numerals_give_the_nearest_float(form):
    random = np.random.default_rng(0)
    powers = random.integers(-240, 12, 3000) if "f" not in form else random.integers(-9, 0, 3000)
    cells = [format(x, form) for x in (random.uniform(-1, 1, 3000) * 10.0**powers).tolist()]
    assert parsed(cells) == list(map(float, cells))


def test_numerals_near_a_tie_are_never_rounded_the_wrong_way():
    random = np.random.default_rng(1)
    floats = (random.uniform(1, 2, 2000) * 2.0 ** random.integers(-60, 54, 2000)).tolist()
    ties = [Decimal(x) + Decimal(math.ulp(x)) / 2 for x in floats]
    cells = [f"{tie:.{digits}e}" for tie in ties for digits in (16, 18, 25)]
    cells += [
        "9007199254740993",
        "18446744073709551617",
        "1e-320",
        "1e400",
        "1e18446744073709551616",
    ]
    for cell, found in zip(cells, parsed(cells), strict=True):
        assert found in (cell, float(cell))
        assert found == cell or abs(found) < 2**53


def test_nothing_else_is_taken_for_a_number():
    cells = ["".join(x) for n in range(1, 6) for x in itertools.product("05.-e /:", repeat=n)][::3]
    for cell, found in zip(cells, parsed(cells), strict=True):
        if found is None:
            assert not cell.strip()
        elif isinstance(found, float):
            assert repr(found) == repr(float(cell))


def test_marks_and_decimal_commas():
    cells = ["1,5", '"-,25"', "1.234", "NA", "", "NAN", "#DIV/0!x", "#DIV/0!xy"]
    expected = [1.5, -0.25, "1.234", None, None, "NAN", None, "#DIV/0!xy"]
    assert parsed(cells, ",", ["NA", "#DIV/0!x"]) == expected
