"""Loading a vector of floats that lie side by side at a raw address, each of 4 or 8 bytes."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from truefit.kernels.compiled import helper
from truefit.kernels.lanes import LANES, Vectors, intrinsic, zeros


@intrinsic
def _masked(_: Any, test: Any, address: Any, dtype: Any) -> Any:
    bits = dtype.instance_type.bitwidth

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (test,) = cgutils.unpack_tuple(builder, values[0])
        vector = ir.VectorType(context.get_value_type(dtype.instance_type), LANES)
        arguments = [
            builder.inttoptr(values[1], vector.as_pointer()),
            ir.IntType(32)(1),
            builder.fcmp_ordered(">", test, test.type(None)),
            vector(None),
        ]
        shape = ir.FunctionType(vector, [argument.type for argument in arguments])
        name = f"llvm.masked.load.v{LANES}f{bits}.p0"
        value = builder.call(cgutils.get_or_insert_function(builder.module, shape, name), arguments)
        return cgutils.pack_array(
            builder, [builder.fpext(value, test.type) if bits < 64 else value]
        )

    return Vectors(1)(test, types.intp, dtype), generate


@helper
def load_where(test: Any, address: int, size: int) -> Any:
    """The floats in the lanes where `test` is above zero. Other lanes read nothing."""
    return _masked(test, address, np.float64) if size == 8 else _masked(test, address, np.float32)


@helper
def load_floats(address: int, size: int) -> Any:
    return load_where(zeros(1) + 1.0, address, size)  # a full mask compiles to a plain load
