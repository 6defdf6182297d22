"""Decimal numerals to the nearest float."""

import numpy as np

from truefit.kernels.compiled import helper, routine
from truefit.kernels.extended import pair_product
from truefit.kernels.text_bytes import Text, byte_at, trailing_zeros, word_at

EXACT_IN_FLOAT = 2**53
_PLUS, _MINUS, _EXPONENT = b"+-e"
_MOST_DIGITS = 19  # that 64 bits hold
_LEAST_POWER, _MOST_POWER = -270, 15  # within which no product underflows or overflows


def _power_of_ten(power: int) -> tuple[float, float]:
    top, bottom = 10 ** max(power, 0), 10 ** max(-power, 0)
    numerator, denominator = (top / bottom).as_integer_ratio()
    return top / bottom, (top * denominator - numerator * bottom) / (bottom * denominator)


_PAIRS = np.array([_power_of_ten(power) for power in range(_LEAST_POWER, _MOST_POWER + 1)])
_WHOLE_POWERS = 10 ** np.arange(9, dtype=np.uint64)
_EXACT_POWERS = np.array([float(10**power) for power in range(23)])


@helper
def _digits(text: Text, at: int, number: np.uint64) -> tuple[int, np.uint64]:
    """Where a run of digits ends, and `number` with them appended, modulo 2**64."""
    while True:
        word = word_at(text, at) ^ np.uint64(0x3030303030303030)
        others = (word + np.uint64(0x7676767676767676) | word) & np.uint64(0x8080808080808080)
        count = trailing_zeros(others) >> np.uint64(3)
        spare = np.uint64(32) - np.uint64(4) * count
        word = word << spare << spare
        # Neighbours are joined into two digits, then four, then eight.
        word = word * np.uint64(10 << 8 | 1) >> np.uint64(8) & np.uint64(0x00FF00FF00FF00FF)
        word = word * np.uint64(100 << 16 | 1) >> np.uint64(16) & np.uint64(0x0000FFFF0000FFFF)
        word = word * np.uint64(10_000 << 32 | 1) >> np.uint64(32)
        number = number * _WHOLE_POWERS[count] + word
        at += np.intp(count)
        if others:
            return at, number


@routine
def _nearest(number: np.uint64, power: int) -> float:
    """number·10**power, or NaN if it is out of range or too near a tie for a pair to round it."""
    if not _LEAST_POWER <= power <= _MOST_POWER:
        return np.nan
    high = np.float64(number)
    whole, ten = (
        (high, np.float64(np.int64(number - np.uint64(high)))),
        _PAIRS[power - _LEAST_POWER],
    )
    high, low = pair_product(whole, (ten[0], ten[1]))
    value, doubt = high + low, high * 2.0**-98
    is_sure = high + (low - doubt) == high + (low + doubt)
    return value if is_sure and value < EXACT_IN_FLOAT else np.nan


@helper
def read_number(text: Text, start: int, stop: int, decimal: int) -> float:
    """The value of a field such as -1.5e3. The text must end with a line feed.

    It is NaN for anything else, and for the few numerals that need a slower method: those of
    over 19 digits, at a tie, very small, or so large that only an integer may hold them exactly.
    """
    sign = byte_at(text, start)
    first = start + ((sign == _MINUS) | (sign == _PLUS))
    at, number = _digits(text, first, np.uint64(0))
    count, power = at - first, 0
    if byte_at(text, at) == decimal and at < stop:
        point = at + 1
        at, number = _digits(text, point, number)
        count, power = count + at - point, point - at
    while count > _MOST_DIGITS and byte_at(text, first) in (ord("0"), decimal):
        count, first = count - (byte_at(text, first) != decimal), first + 1
    if at < stop and byte_at(text, at) | 0x20 == _EXPONENT:
        own = byte_at(text, at + 1)
        first = at + 1 + ((own == _MINUS) | (own == _PLUS))
        at, exponent = _digits(text, first, np.uint64(0))
        if not 0 < at - first < 5:
            return np.nan
        power += np.intp(exponent) * (1 - 2 * (own == _MINUS))
    while at < stop and byte_at(text, at) == ord(" "):
        at += 1
    if at != stop or not 0 < count <= _MOST_DIGITS:
        return np.nan
    if number < np.uint64(EXACT_IN_FLOAT) and -len(_EXACT_POWERS) < power <= 0:
        size = np.float64(np.int64(number)) / _EXACT_POWERS[np.uint64(-power)]  # one rounding
    else:
        size = _nearest(number, power)
    return size * (1 - 2 * (sign == _MINUS))
