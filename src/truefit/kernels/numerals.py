"""Decimal numerals to the nearest float, a tile of cells at a time.

One numeral's steps each wait on the last. So each step is a loop over the tile, and the longest
has no branch, which lets the compiler take several cells at once.
"""

import numpy as np

from truefit.kernels.compiled import helper, routine
from truefit.kernels.extended import pair_product
from truefit.kernels.lanes import prefetch
from truefit.kernels.text_bytes import Text, byte_at, ends_of, last_bytes, word_before

EXACT_IN_FLOAT = 2**53
TILE = 64
_SPACE, _PLUS, _MINUS, _ZERO, _EXPONENT = b" +-0e"
_ONES = np.uint64(0x0101010101010101)
_HIGH_BITS, _LOW_BITS = _ONES * np.uint64(0x80), _ONES * np.uint64(0x7F)
_FIRST, _MIDDLE, _LAST, _SIZE, _SIGN, _POWER, SCRATCH = range(0, 7 * TILE, TILE)
_LEAST_POWER, _MOST_POWER = -270, 15  # within which no product underflows or overflows


def _power_of_ten(power: int) -> tuple[float, float]:
    top, bottom = 10 ** max(power, 0), 10 ** max(-power, 0)
    numerator, denominator = (top / bottom).as_integer_ratio()
    return top / bottom, (top * denominator - numerator * bottom) / (bottom * denominator)


_PAIRS = np.array([_power_of_ten(power) for power in range(_LEAST_POWER, _MOST_POWER + 1)])
_EXACT_POWERS = np.array([float(10**power) for power in range(23)])


@helper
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


@routine
def _exponent(text: Text, start: int, stop: int) -> tuple[int, int]:
    """Where the digits before an exponent stop, and its value, or else `stop` and 0."""
    at, power, unit = stop - 1, 0, 1
    while at > max(start, stop - 5) and 0 <= byte_at(text, at) - _ZERO <= 9:
        at, power, unit = at - 1, power + unit * (byte_at(text, at) - _ZERO), 10 * unit
    sign = byte_at(text, at)
    at -= (sign == _MINUS) | (sign == _PLUS)
    if unit > 1 and at > start and byte_at(text, at) | 0x20 == _EXPONENT:
        return at, power * (1 - 2 * (sign == _MINUS))
    return stop, 0


@helper
def _digits(word: int, size: int, point: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The last `size` bytes as digits, and the high bit of any that is the decimal mark."""
    digits = (np.uint64(word) ^ _ONES * np.uint64(_ZERO)) & last_bytes(size)
    other = digits ^ point
    return digits, ~((other & _LOW_BITS) + _LOW_BITS | other) & _HIGH_BITS


@helper
def _down_to(point: np.uint64, later: np.uint64) -> np.uint64:
    """A mask for the bytes as far as the decimal mark, which may be in a `later` word."""
    own = np.uint64(0) if later else point << np.uint64(1)
    return own - np.uint64(point | later != 0)


@helper
def _closed_up(digits: np.uint64, earlier: np.uint64, moved: np.uint64) -> np.uint64:
    return digits & ~moved | (digits << np.uint64(8) | earlier >> np.uint64(56)) & moved


@helper
def _joined(word: np.uint64) -> np.uint64:
    """Neighbours are joined into two digits, then four, then eight."""
    word = word * np.uint64(10 << 8 | 1) >> np.uint64(8) & np.uint64(0x00FF00FF00FF00FF)
    word = word * np.uint64(100 << 16 | 1) >> np.uint64(16) & np.uint64(0x0000FFFF0000FFFF)
    return word * np.uint64(10_000 << 32 | 1) >> np.uint64(32)


@helper
def _join_digits(scratch: np.ndarray, decimal: int) -> None:
    """Each cell's digits as one number, in its last word. Its sign becomes 0 if it has no such."""
    point, none = _ONES * np.uint64(decimal ^ _ZERO), np.uint64(0)
    for k in range(TILE):
        size = scratch[_SIZE + k]
        a, point_a = _digits(scratch[_FIRST + k], size - 16, point)
        b, point_b = _digits(scratch[_MIDDLE + k], size - 8, point)
        c, point_c = _digits(scratch[_LAST + k], size, point)
        moved = (
            _down_to(point_a, point_b | point_c),
            _down_to(point_b, point_c),
            _down_to(point_c, none),
        )
        a, b, c = (
            _closed_up(a, none, moved[0]),
            _closed_up(b, a, moved[1]),
            _closed_up(c, b, moved[2]),
        )
        has_point = point_a | point_b | point_c != 0
        places = ((~moved[0] & _ONES) + (~moved[1] & _ONES) + (~moved[2] & _ONES)) * _ONES
        room = _ONES * np.uint64(0x7F - 9)
        others = (a + room | b + room | c + room | a | b | c) & _HIGH_BITS
        is_sound = (others | a << np.uint64(24) == 0) & (has_point < size) & (size <= 24)
        scratch[_LAST + k] = (_joined(a) * np.uint64(10**8) + _joined(b)) * np.uint64(
            10**8
        ) + _joined(c)
        scratch[_POWER + k] -= np.intp(places >> np.uint64(56)) if has_point else 0
        scratch[_SIGN + k] = scratch[_SIGN + k] if is_sound else 0


@helper
def read_numbers(
    text: Text, spans: np.ndarray, decimal: int, scratch: np.ndarray, out: np.ndarray
) -> None:
    """The values of up to TILE cells such as -1.5e3.

    It is NaN for anything else, and for the few numerals that need a slower method: those of
    over 19 digits, at a tie, very small, or so large that only an integer may hold them exactly.
    """
    for k in range(len(spans)):
        (start, stop), power = ends_of(spans[k]), 0
        while byte_at(text, max(stop - 1, 0)) == _SPACE and stop > start:
            stop -= 1
        if word_before(text, stop) & last_bytes(stop - start) & _ONES * np.uint64(0x40):  # a letter
            stop, power = _exponent(text, start, stop)
        sign = byte_at(text, start)
        prefetch(text[0] + stop + 128)  # long rows are too many streams for the processor to follow
        scratch[_FIRST + k] = word_before(text, stop - 16)
        scratch[_MIDDLE + k] = word_before(text, stop - 8)
        scratch[_LAST + k] = word_before(text, stop)
        scratch[_SIZE + k] = stop - start - ((sign == _MINUS) | (sign == _PLUS))
        scratch[_SIGN + k], scratch[_POWER + k] = 1 - 2 * (sign == _MINUS), power
    _join_digits(scratch, decimal)
    for k in range(len(spans)):
        number, sign, power = scratch[_LAST + k], scratch[_SIGN + k], scratch[_POWER + k]
        if not sign:
            out[k] = np.nan
        elif 0 <= number < EXACT_IN_FLOAT and -len(_EXACT_POWERS) < power <= 0:
            out[k] = np.float64(number) / _EXACT_POWERS[np.uint64(-power)] * sign  # one rounding
        else:
            out[k] = _nearest(np.uint64(number), power) * sign
