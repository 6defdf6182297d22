"""The operators and functions of formulas, on arrays of any real dtype."""

from collections.abc import Callable
from typing import Any

import numpy as np

Operation = Callable[..., np.ndarray]


def as_float(values: Any) -> np.ndarray:
    return np.asarray(values, dtype=np.float64)


def is_narrow(dtype: np.dtype) -> bool:
    """Whether it is float32 or float16."""
    return dtype.kind == "f" and dtype.itemsize < 8


def as_stored(written: np.ndarray, values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """A written number, to compare with values that come from columns of a narrow `dtype`.

    A float32 column holds 0.3 as 0.30000001, so that value is equal to it, as in NumPy.
    """
    stored = as_float(written.astype(dtype))
    return np.where(values == stored, stored, written)


def _in_floats(operation: Operation) -> Operation:
    return lambda *operands: operation(*map(as_float, operands))


def _are_integers(*operands: np.ndarray) -> bool:
    return all(operand.dtype.kind in "iub" for operand in operands)


def _exact_on_integers(operation: Operation) -> Operation:
    """Integer results keep every digit where they fit 64 bits, and are rounded where not."""

    def apply(*operands: np.ndarray) -> np.ndarray:
        rounded = operation(*map(as_float, operands))
        if not _are_integers(*operands):
            return rounded
        wrapped = operation(*(operand.astype(np.int64, copy=False) for operand in operands))
        fits = np.abs(rounded) < 0.999 * 2.0**63
        return wrapped if fits.all() else np.where(fits, wrapped, rounded)

    return apply


def _dividing(operation: Operation) -> Operation:
    """The remainder of a large integer depends on the digits that a float would lose."""

    def apply(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        if np.can_cast(left.dtype, np.int64) and right.dtype.kind == "i" and (right > 0).all():
            return operation(left.astype(np.int64, copy=False), right)
        return operation(as_float(left), as_float(right))

    return apply


def _log(x: np.ndarray, base: np.ndarray | None = None) -> np.ndarray:
    if base is None:
        return np.log(x)
    return np.where(base > 0, np.log2(x) / np.log2(base), np.nan)


subtract = _exact_on_integers(np.subtract)
negate = _exact_on_integers(np.negative)

ARITHMETIC: dict[str, Operation] = {
    "+": _exact_on_integers(np.add),
    "-": subtract,
    "*": _exact_on_integers(np.multiply),
    "/": _in_floats(np.divide),
    "^": _in_floats(np.power),
    "%%": _dividing(np.mod),
    "%/%": _dividing(np.floor_divide),
}
COMPARISONS: dict[str, Operation] = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}

_OF_ONE_NUMBER = (
    "log2 log10 log1p exp exp2 expm1 sqrt cbrt square abs sign floor ceil trunc "
    "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
)
# Each with its parameters, of which those ending in "?" are optional.
FUNCTIONS: dict[str, tuple[Operation, str]] = {
    **{name: (_in_floats(getattr(np, name)), "x") for name in _OF_ONE_NUMBER.split()},
    "log": (_in_floats(_log), "x base?"),
    "round": (_in_floats(np.rint), "x"),
    "power": (ARITHMETIC["^"], "x y"),
    "pmin": (_in_floats(np.minimum), "x y"),
    "pmax": (_in_floats(np.maximum), "x y"),
    "as.numeric": (_exact_on_integers(np.positive), "x"),
}
