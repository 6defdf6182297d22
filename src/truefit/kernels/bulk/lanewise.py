"""Further operations on vectors, for work in which each lane is a fit or a row of its own."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from truefit.kernels.lanes import (
    _ONE,
    LANES,
    _define_operator,
    _lanewise,
    _shuffle,
    _widest,
    intrinsic,
)

_define_operator(operator.truediv, ir.IRBuilder.fdiv)


@intrinsic
def where_at_most(_: Any, value: Any, limit: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where value ≤ limit, and `otherwise` in the rest, and for NaN."""

    def emit(builder: Any, value: Any, limit: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<=", value, limit), then, otherwise)

    operands = value, limit, then, otherwise
    return _widest(*operands)(*operands), _lanewise(emit)


@intrinsic
def local_floats(_: Any) -> Any:
    """A pointer to 512 floats on the stack. The compiler knows that no store to an array can
    change them, so it may keep them in registers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.alloca_once(builder, ir.DoubleType(), 512)

    return types.CPointer(types.float64)(), generate


def _running_sums(direction: int) -> Any:
    def emit(builder: Any, vector: Any, fill: Any) -> Any:
        for step in (1, 2, 4)[: LANES.bit_length() - 1]:
            lanes = [(lane - direction * step) % (2 * LANES) for lane in range(LANES)]
            vector = builder.fadd(vector, _shuffle(builder, vector, fill, lanes))
        return vector

    return intrinsic(lambda _, vector, fill: (_ONE(_ONE, _ONE), _lanewise(emit)))


def _repeater(lane: int) -> Any:
    def emit(builder: Any, vector: Any) -> Any:
        return _shuffle(builder, vector, vector, [lane] * LANES)

    return intrinsic(lambda _, vector: (_ONE(_ONE), _lanewise(emit)))


# Each lane plus all those before it, or after it. The second argument is zeros from memory: if
# LLVM knew them to be zeros, it would pick an instruction that is several times slower.
prefix_sums, suffix_sums = _running_sums(1), _running_sums(-1)
# One lane's value in all of them.
first_lane, last_lane = _repeater(0), _repeater(LANES - 1)
