"""The exact tier's moments for many fits, and adding rows and other moments to them.

Each has scales and shifts of its own, which follow its rows, so that neither units nor offsets nor
another fit's outliers cost it any digits.
"""

import math
from typing import NamedTuple

import numpy as np

from truefit.kernels.columns import FIRST_DATA, read_value
from truefit.kernels.compiled import helper, kernel
from truefit.kernels.extended import Pair, add_product, pair_product, tidy, two_sum
from truefit.kernels.lanes import LANES, load
from truefit.kernels.scaling import GREATEST_EXPONENT, LEAST_EXPONENT, exponent_of, rounded_mean
from truefit.kernels.triangle import SLACK, add_rescaled, entries, put_entries, row_start

_HEADROOM = 60  # powers of two by which a row may pass the scales before they are changed
_NEGLIGIBLE = 2.0**-700  # below which a pair's low part nears underflow

# Places in a stack. A kernel that is called with a literal is compiled again for it.
FIRST, SECOND = np.int64(0), np.int64(1)


class Stack(NamedTuple):
    """Moments of [1, predictors, response], with the fit on each array's first axis."""

    grams: np.ndarray  # see kernels.triangle
    exponents: np.ndarray  # as in `Scaling`, except that the first is the weights'
    shifts: np.ndarray


def new_stack(count: int, width: int) -> Stack:
    shape = count, width
    grams = np.zeros((count, 3, row_start(width) + SLACK))
    return Stack(grams, np.zeros(shape, np.int64), np.zeros(shape))


class Work(NamedTuple):
    """Room for moments that are being moved to other scales and shifts, and for one row."""

    is_shifted: bool  # False without an intercept, when all sums are about zero
    gram: np.ndarray
    exponents: np.ndarray
    shifts: np.ndarray
    scratch: np.ndarray  # for `add_rescaled`
    values: np.ndarray  # a row, as pairs
    factors: np.ndarray  # for each entry of the triangle, a triple and a pair


def new_work(width: int, is_shifted: bool) -> Work:
    gram, exponents, shifts = (each[0] for each in new_stack(1, width))
    rest = np.zeros((7, width + SLACK)), np.zeros((2, width)), np.zeros((5, gram.shape[1]))
    return Work(is_shifted, gram, exponents, shifts, *rest)


@helper
def power_of_two(exponent: int) -> float:
    """Zero if it is too small for a normal float."""
    return np.int64(min(max(exponent + 1023, 0), 2046) << 52).view(np.float64)


@helper
def shifted(value: Pair, exponent: int, shift: float) -> Pair:
    scale = power_of_two(-exponent)
    high, low = two_sum(value[0] * scale, -shift)
    return two_sum(high, low + value[1] * scale)


@helper
def value_at(table: np.ndarray, column: int, row: int) -> Pair:
    return read_value(table[column].address + row * table[column].stride, table[column].kind)


@helper
def clear(gram: np.ndarray) -> None:
    for part in range(gram.shape[0]):
        for at in range(gram.shape[1]):
            gram[part, at] = 0.0


@kernel
def add_moved(stack: Stack, fit: int, work: Work) -> None:
    """Add a fit's moments to those in `work`, on its scales and shifts."""
    gram, scratch = stack.grams[fit], work.scratch
    weight_scale = power_of_two(stack.exponents[fit, 0] - work.exponents[0])
    if weight_scale * gram[0, 0] < _NEGLIGIBLE:
        return
    clear(scratch)
    ratios = scratch[6]
    ratios[0] = 1.0
    for j in range(1, len(work.shifts)):
        # Under a half-life, a column that has long been zero fades past every scale.
        if stack.shifts[fit, j] or gram[0, row_start(j) + j] >= _NEGLIGIBLE:
            ratios[j] = power_of_two(stack.exponents[fit, j] - work.exponents[j])
    shifts = stack.shifts[fit], work.shifts
    add_rescaled(
        work.gram, gram, weight_scale, ratios, *shifts, scratch[:3], scratch[3:5], scratch[5]
    )


@kernel
def put(work: Work, stack: Stack, fit: int) -> None:
    """Move the moments in `work` to a fit's place."""
    for part in range(3):
        for at in range(work.gram.shape[1]):
            stack.grams[fit, part, at], work.gram[part, at] = work.gram[part, at], 0.0
    for j in range(len(work.shifts)):
        stack.exponents[fit, j], stack.shifts[fit, j] = work.exponents[j], work.shifts[j]


@helper
def copy(stack: Stack, fit: int, out: Stack, to: int) -> None:
    for part in range(3):
        for at in range(stack.grams.shape[2]):
            out.grams[to, part, at] = stack.grams[fit, part, at]
    for j in range(stack.shifts.shape[1]):
        out.exponents[to, j], out.shifts[to, j] = stack.exponents[fit, j], stack.shifts[fit, j]


@kernel
def add_row(
    stack: Stack, fit: int, table: np.ndarray, row: int, factor: float, exponent: int, work: Work
) -> None:
    """With its weight, which must be positive, times factor·2**exponent."""
    gram, exponents, shifts = stack.grams[fit], stack.exponents[fit], stack.shifts[fit]
    width, values, factors = len(shifts), work.values, work.factors
    given = value_at(table, 0, row)[0]
    own = exponent_of(given) if given != 1.0 else 0
    weight = pair_product((given * power_of_two(-own) * factor, 0.0), value_at(table, 1, row))
    exponent += own
    is_empty = gram[0, 0] == 0.0
    # It is always the lighter side that moves to other shifts.
    is_heavier = is_empty or weight[0] * power_of_two(exponent - exponents[0]) > gram[0, 0]
    must_move = is_heavier
    for j in range(1, width):
        values[0, j], values[1, j] = value_at(table, FIRST_DATA + j - 1, row)
        must_move |= abs(values[0, j]) * power_of_two(-exponents[j]) > 2.0**_HEADROOM
    if must_move:
        work.exponents[0] = exponent if is_empty else max(exponent, exponents[0])
        for j in range(1, width):
            new = max(exponent_of(abs(values[0, j])), LEAST_EXPONENT if is_empty else exponents[j])
            work.exponents[j], work.shifts[j] = new, shifts[j] * power_of_two(exponents[j] - new)
            if is_heavier:
                work.shifts[j] = values[0, j] * power_of_two(-new) * work.is_shifted
        add_moved(stack, fit, work)
        put(work, stack, fit)
    scale, at = power_of_two(exponent - exponents[0]), 0
    values[0, 0], values[1, 0] = 1.0, 0.0
    for i in range(width):
        if i:
            values[0, i], values[1, i] = shifted(
                (values[0, i], values[1, i]), exponents[i], shifts[i]
            )
        left = values[0, i] * scale, values[1, i] * scale, 0.0
        if weight[0] != 1.0:
            left = tidy(add_product((0.0, 0.0, 0.0), left, weight))
        for j in range(i + 1):
            factors[0, at], factors[1, at], factors[2, at] = left
            factors[3, at], factors[4, at] = values[0, j], values[1, j]
            at += 1
    size = factors.shape[1]
    for at in range(0, row_start(width), LANES):
        right = load(factors, 3 * size + at), load(factors, 4 * size + at)
        put_entries(gram, at, tidy(add_product(entries(gram, at), entries(factors, at), right)))


@helper
def _size_exponent(stack: Stack, fit: int, j: int) -> int:
    """That of a column's root mean square, or for column 0 of the total weight."""
    gram = stack.grams[fit]
    if gram[0, 0] == 0.0:
        return -(2**62) if j == 0 else LEAST_EXPONENT
    if j == 0:
        return stack.exponents[fit, 0] + exponent_of(gram[0, 0])
    size = abs(stack.shifts[fit, j]) + math.sqrt(abs(gram[0, row_start(j) + j]) / gram[0, 0])
    exponent = stack.exponents[fit, j] + exponent_of(size) if size else LEAST_EXPONENT
    return min(max(exponent, LEAST_EXPONENT), GREATEST_EXPONENT)


@helper
def _summary(stack: Stack, fit: int, j: int, work: Work) -> tuple[float, float, float, float]:
    """The weight, and a column's shift, mean and variance about it, on the scales of `work`."""
    gram = stack.grams[fit]
    weight = gram[0, 0] * power_of_two(stack.exponents[fit, 0] - work.exponents[0])
    if weight < _NEGLIGIBLE:
        return 0.0, 0.0, 0.0, 0.0
    ratio = power_of_two(stack.exponents[fit, j] - work.exponents[j])
    mean = gram[0, row_start(j)] / gram[0, 0] * ratio
    variance = gram[0, row_start(j) + j] / gram[0, 0] * ratio * ratio - mean * mean
    return weight, stack.shifts[fit, j] * ratio, mean, max(variance, 0.0)


@helper
def centre_of(first: tuple[float, ...], second: tuple[float, ...]) -> float:
    """A shift near the mean of two sets of rows. A constant column gets its very value."""
    heavy, light = (first, second) if first[0] >= second[0] else (second, first)
    share, gap = light[0] / (heavy[0] + light[0]), (light[1] - heavy[1]) + (light[2] - heavy[2])
    variance = (1 - share) * (heavy[3] + share * gap * gap) + share * light[3]
    return rounded_mean(heavy[1] + (heavy[2] + share * gap), variance)


@kernel
def merge(stack: Stack, fit: int, other: Stack, theirs: int, work: Work) -> None:
    """Add another's moments to a fit's, and centre and rescale the sum. Either may be empty."""
    if stack.grams[fit, 0, 0] == other.grams[theirs, 0, 0] == 0.0:
        return
    for j in range(len(work.shifts)):
        work.exponents[j] = max(_size_exponent(stack, fit, j), _size_exponent(other, theirs, j))
        if j and work.is_shifted:
            work.shifts[j] = centre_of(
                _summary(stack, fit, j, work), _summary(other, theirs, j, work)
            )
    add_moved(stack, fit, work)
    add_moved(other, theirs, work)
    put(work, stack, fit)


@kernel
def merge_each(
    stack: Stack, fits: np.ndarray, other: Stack, theirs: np.ndarray, work: Work
) -> None:
    for k in range(len(fits)):
        merge(stack, fits[k], other, theirs[k], work)
