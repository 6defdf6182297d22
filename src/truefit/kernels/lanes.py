"""SIMD registers as a Numba type, so that kernels say exactly what is vectorised.

A value is a short run of vectors of LANES floats each. `+`, `-` and `*` work lane by lane and
round as IEEE 754 says, which the error-free sums rely on. A plain float is spread over all lanes.
Nothing here checks bounds.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from truefit.kernels.internals import processor

intrinsic: Any = extending.intrinsic  # its stubs do not know that callers skip the first argument

_ARCHITECTURE, _FEATURES = processor()
# PANEL² running sums and their operands must fit in the registers: 32 with AVX-512, else 16.
LANES, PANEL = (8, 4) if "+avx512f" in _FEATURES else (4, 3)
# Every 64-bit Arm processor has it, though LLVM reports no features on Apple's.
HAS_FMA = "+fma" in _FEATURES or _ARCHITECTURE in ("aarch64", "arm64")

_FLOAT, _INDEX = ir.DoubleType(), ir.IntType(32)
_VECTOR = ir.VectorType(_FLOAT, LANES)
_ZERO = ir.Constant(_VECTOR, [0.0] * LANES)


class Vectors(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Vectors({count})")


@register_model(Vectors)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, vectors: Vectors) -> None:
        super().__init__(manager, vectors, ir.ArrayType(_VECTOR, vectors.count))


_ONE = Vectors(1)


def _join(builder: Any, vectors: list[Any]) -> Any:
    return cgutils.pack_array(builder, vectors)


def _shuffle(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(
        first, second, ir.Constant(ir.VectorType(_INDEX, len(lanes)), list(lanes))
    )


def _split(builder: Any, value: Any, count: int) -> list[Any]:
    """`count` vectors from a value that has as many, or from one vector or float repeated."""
    if value.type == _FLOAT:
        single = builder.insert_element(_ZERO, value, _INDEX(0))
        return [_shuffle(builder, single, single, [0] * LANES)] * count
    return cgutils.unpack_tuple(builder, value) * (count // value.type.count)


def _widest(*operands: Any) -> Any:
    return max(operands, key=lambda operand: getattr(operand, "count", 0))


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if signature.return_type == types.float64:
            return emit(builder, *values)
        operands = [_split(builder, value, signature.return_type.count) for value in values]
        return _join(builder, [emit(builder, *each) for each in zip(*operands, strict=True)])

    return generate


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *values: Any) -> Any:
        kind = values[0].type
        suffix = "f64" if kind == _FLOAT else f"v{LANES}f64"
        shape = ir.FunctionType(kind, [kind] * len(values))
        function = cgutils.get_or_insert_function(builder.module, shape, f"llvm.{name}.{suffix}")
        return builder.call(function, values)

    return emit


def _define_operator(symbol: Any, emit: Callable[..., Any]) -> None:
    def typer(a: Any, b: Any) -> Any:
        fitting = all(isinstance(each, Vectors) or each == types.float64 for each in (a, b))
        return _widest(a, b) if fitting and Vectors in (type(a), type(b)) else None

    type_callable(symbol)(lambda context: typer)
    for pair in (Vectors, Vectors), (Vectors, types.float64), (types.float64, Vectors):
        lower_builtin(symbol, *pair)(_lanewise(emit))


_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)


@intrinsic
def fused(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c with one rounding, in software where the processor has no such instruction."""
    return _widest(a, b, c)(a, b, c), _lanewise(_llvm("fma"))


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, by whatever is quickest."""
    return _widest(a, b, c)(a, b, c), _lanewise(_llvm("fmuladd"))


@intrinsic
def square_root(_: Any, value: Any) -> Any:
    return value(value), _lanewise(_llvm("sqrt"))


@intrinsic
def larger_size(_: Any, size: Any, value: Any) -> Any:
    """max(size, |value|)"""

    def emit(builder: Any, size: Any, value: Any) -> Any:
        value = _llvm("fabs")(builder, value)
        return builder.select(builder.fcmp_ordered(">", value, size), value, size)

    return _ONE(size, value), _lanewise(emit)


@intrinsic
def where_positive(_: Any, test: Any, value: Any) -> Any:
    """`value` in the lanes where `test` is above zero, and zero in the others."""

    def emit(builder: Any, test: Any, value: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", test, _ZERO), value, _ZERO)

    return _widest(test, value)(test, value), _lanewise(emit)


@intrinsic(prefer_literal=True)
def zeros(_: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _join(builder, [_ZERO] * count.literal_value)

    return Vectors(count.literal_value)(count), generate


@intrinsic
def spread(_: Any, floats: Any) -> Any:
    """A vector for each float of a tuple."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        each = cgutils.unpack_tuple(builder, values[0])
        return _join(builder, [_split(builder, value, 1)[0] for value in each])

    return Vectors(floats.count)(floats), generate


def _addresses(context: Any, builder: Any, signature: Any, values: Any, count: int) -> list[Any]:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    first = builder.bitcast(builder.gep(data, [values[1]]), _VECTOR.as_pointer())
    return [builder.gep(first, [_INDEX(each)]) for each in range(count)]


def _loader(count: int) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        addresses = _addresses(context, builder, signature, values, count)
        return _join(builder, [builder.load(location, align=8) for location in addresses])

    return intrinsic(lambda _, array, index: (Vectors(count)(array, types.intp), generate))


# Each takes a contiguous array and an index into its flattened form.
load, load_panel, load_run = _loader(1), _loader(PANEL), _loader(4)


@intrinsic
def store(_: Any, array: Any, index: Any, vectors: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        addresses = _addresses(context, builder, signature, values, vectors.count)
        for location, vector in zip(
            addresses, _split(builder, values[2], vectors.count), strict=True
        ):
            builder.store(vector, location, align=8)

    return types.void(array, types.intp, vectors), generate


@intrinsic
def peek(_: Any, address: Any, dtype: Any) -> Any:
    """The number of a NumPy type at a raw address."""
    number = dtype.instance_type

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = builder.inttoptr(values[0], context.get_value_type(number).as_pointer())
        return builder.load(pointer, align=1)

    return number(types.intp, dtype), generate


def emit_gather(context: Any, builder: Any, address: Any, stride: Any, number: Any) -> Any:
    kind = ir.VectorType(context.get_value_type(number), LANES)
    first, vector = builder.inttoptr(address, ir.IntType(8).as_pointer()), kind(None)
    result = cgutils.alloca_once(builder, kind)
    are_adjacent = builder.icmp_signed("==", stride, stride.type(number.bitwidth // 8))
    with builder.if_else(are_adjacent) as (whole, singly):
        with whole:
            builder.store(builder.load(builder.bitcast(first, kind.as_pointer()), align=1), result)
        with singly:
            for lane in range(LANES):
                location = builder.gep(first, [builder.mul(stride, stride.type(lane))])
                value = builder.load(builder.bitcast(location, kind.element.as_pointer()), align=1)
                vector = builder.insert_element(vector, value, _INDEX(lane))
            builder.store(vector, result)
    if isinstance(number, types.Float):
        return builder.fpext(builder.load(result), _VECTOR)
    return (builder.sitofp if number.signed else builder.uitofp)(builder.load(result), _VECTOR)


@intrinsic
def gather(_: Any, address: Any, stride: Any, dtype: Any) -> Any:
    """LANES numbers of a NumPy type, `stride` bytes apart, as floats."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _join(
            builder, [emit_gather(context, builder, values[0], values[1], dtype.instance_type)]
        )

    return _ONE(types.intp, types.intp, dtype), generate


@intrinsic
def gather_neighbours(_: Any, address: Any, stride: Any) -> Any:
    """The same for two float64 columns that lie side by side, in half the loads."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first, step = builder.inttoptr(values[0], ir.IntType(8).as_pointer()), values[1]
        addresses = [
            builder.gep(first, [builder.mul(step, step.type(row))]) for row in range(LANES)
        ]
        pointer = ir.VectorType(_FLOAT, 2).as_pointer()
        rows = [builder.load(builder.bitcast(location, pointer), align=1) for location in addresses]
        rows = rows[::2] + rows[1::2]
        while len(rows) > 2:
            both = range(2 * rows[0].type.count)
            rows = [_shuffle(builder, rows[k], rows[k + 1], both) for k in range(0, len(rows), 2)]
        lanes = [row - row % 2 + row % 2 * LANES for row in range(LANES)]
        columns = [
            _shuffle(builder, rows[0], rows[1], [lane + j for lane in lanes]) for j in range(2)
        ]
        return _join(builder, [_join(builder, [column]) for column in columns])

    return types.UniTuple(_ONE, 2)(types.intp, types.intp), generate


@intrinsic
def gather_short(_: Any, address: Any, stride: Any, which: Any) -> Any:
    """The same for int32, uint32, int16, uint16, int8 or uint8, chosen by number at run time."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result, end = cgutils.alloca_once_value(builder, _ZERO), builder.append_basic_block()
        switch = builder.switch(values[2], end)
        for case, name in enumerate(["int32", "uint32", "int16", "uint16", "int8", "uint8"]):
            switch.add_case(case, block := builder.append_basic_block())
            builder.position_at_end(block)
            builder.store(
                emit_gather(context, builder, values[0], values[1], getattr(types, name)), result
            )
            builder.branch(end)
        builder.position_at_end(end)
        return _join(builder, [builder.load(result)])

    return _ONE(types.intp, types.intp, types.intp), generate


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Start fetching an address into the cache. Any address is safe."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = builder.inttoptr(values[0], ir.IntType(8).as_pointer())
        shape = ir.FunctionType(ir.VoidType(), [pointer.type, _INDEX, _INDEX, _INDEX])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(function, [pointer, _INDEX(0), _INDEX(2), _INDEX(1)])

    return types.void(types.intp), generate


def _product_adder(is_triangle: bool, lefts: int = PANEL) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums, left, right = (list(cgutils.unpack_tuple(builder, value)) for value in values)
        for i in range(lefts):
            for j in range(i + 1 if is_triangle else PANEL):
                at = i * PANEL + j
                sums[at] = _llvm("fmuladd")(builder, left[i], right[j], sums[at])
        return _join(builder, sums)

    return intrinsic(lambda _, sums, left, right: (sums(sums, left, right), generate))


# Add each vector of a left panel times each of a right one to PANEL² running sums, or only the
# products on and below the diagonal, or only those of the left panel's first half.
add_products, add_lower_products = _product_adder(False), _product_adder(True)
add_half_products = _product_adder(False, PANEL // 2)


@intrinsic
def add_outer_products(_: Any, sums: Any, array: Any, index: Any, vectors: Any) -> Any:
    """Add each of a tuple's vectors times each of LANES floats of an array to running sums. The
    floats are taken in turn, so that they need only one register."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums, rights = (list(cgutils.unpack_tuple(builder, values[each])) for each in (0, 3))
        data = context.make_array(array)(context, builder, values[1]).data
        first = builder.gep(data, [values[2]])
        for lane in range(LANES):
            (left,) = _split(builder, builder.load(builder.gep(first, [_INDEX(lane)])), 1)
            for at, right in zip(range(lane, len(sums), LANES), rights, strict=True):
                sums[at] = _llvm("fmuladd")(builder, left, *_split(builder, right, 1), sums[at])
        return _join(builder, sums)

    return sums(sums, array, types.intp, vectors), generate


@intrinsic
def totals(_: Any, vectors: Any) -> Any:
    """For each panel of vectors, one vector: the sum of the first's lanes, the second's, ..."""

    def two_lanes(builder: Any, vector: Any) -> Any:
        while (count := vector.type.count) > 2:
            halves = range(count // 2), range(count // 2, count)
            vector = builder.fadd(*(_shuffle(builder, vector, vector, half) for half in halves))
        return vector

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        each, results = cgutils.unpack_tuple(builder, values[0]), []
        for start in range(0, vectors.count, PANEL):
            panel = [two_lanes(builder, v) for v in [*each[start : start + PANEL], _ZERO][:4]]
            low, high = (
                builder.fadd(_shuffle(builder, a, b, (0, 2)), _shuffle(builder, a, b, (1, 3)))
                for a, b in (panel[:2], panel[2:])
            )
            four = _shuffle(builder, low, high, range(4))
            results.append(_shuffle(builder, four, ir.Constant(four.type, [0.0] * 4), range(LANES)))
        return _join(builder, results)

    return Vectors(vectors.count // PANEL)(vectors), generate


def _reducer(emit: Callable[..., Any]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (vector,) = cgutils.unpack_tuple(builder, values[0])
        lanes = [builder.extract_element(vector, _INDEX(lane)) for lane in range(LANES)]
        while len(lanes) > 1:
            lanes = [emit(builder, a, b) for a, b in zip(lanes[::2], lanes[1::2], strict=True)]
        return lanes[0]

    return intrinsic(lambda _, vector: (types.float64(_ONE), generate))


lane_sum, lane_max = _reducer(ir.IRBuilder.fadd), _reducer(_llvm("maxnum"))
