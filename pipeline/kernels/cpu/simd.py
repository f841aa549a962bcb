"""A vector of LANES floats that numba keeps in registers.

Left to itself, the compiler writes a running row sum back to memory after every term. These
operations are plain LLVM vector instructions, which it lowers to AVX-512, AVX2 or NEON.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model


def _has_avx512() -> bool:
    features = numba.config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    return "+avx512f" in features


# Six vectors of this width fit the register file, which is what a matrix tile needs.
LANES = 64 if _has_avx512() else 16

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INT = ir.IntType(32)
_INTS = ir.VectorType(_INT, LANES)


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Vector")


_VECTOR = _Vector()


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


def _instruction(result: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make a numba function from `emit(context, builder, types, *values)`."""

    def wrap(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return emit(context, builder, signature.args, *values)

        typers: dict[int, Callable[..., Any]] = {
            1: lambda _, a: (result(a), generate),
            2: lambda _, a, b: (result(a, b), generate),
            3: lambda _, a, b, c: (result(a, b, c), generate),
            4: lambda _, a, b, c, d: (result(a, b, c, d), generate),
        }
        typer = typers[emit.__code__.co_argcount - 3]
        typer.__name__ = emit.__name__
        return intrinsic(typer)

    return wrap


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, values, fastmath=("reassoc",) if "reduce.fadd" in name else ())


def _broadcast(builder: Any, value: Any, kind: Any) -> Any:
    first = builder.insert_element(kind(ir.Undefined), value, _INT(0))
    return builder.shuffle_vector(first, first, _INTS([0] * LANES))


def _locate(context: Any, builder: Any, kinds: Any, *place: Any) -> tuple[Any, Any, Any]:
    """The address of matrix[row, column], whether a whole vector fits there, and which lanes do."""
    if kinds[0].layout != "C" or kinds[0].dtype != types.float32:
        raise TypeError("SIMD kernels take contiguous float32 matrices")
    matrix = context.make_array(kinds[0])(context, builder, place[0])
    row, column = (context.cast(builder, place[i], kinds[i], types.intp) for i in (1, 2))
    width = builder.extract_value(matrix.shape, 1)
    address = builder.gep(matrix.data, [builder.add(builder.mul(row, width), column)])
    left = builder.trunc(builder.sub(width, column), _INT)
    inside = builder.icmp_signed("<", _INTS(list(range(LANES))), _broadcast(builder, left, _INTS))
    whole = builder.icmp_signed(">=", left, _INT(LANES))
    return builder.bitcast(address, _FLOATS.as_pointer()), whole, inside


@_instruction(_VECTOR)
def load(context: Any, builder: Any, kinds: Any, matrix: Any, row: Any, column: Any) -> Any:
    """matrix[row, column : column + LANES], with zeros past the row's end."""
    address, whole, inside = _locate(context, builder, kinds, matrix, row, column)
    result = cgutils.alloca_once(builder, _FLOATS)
    with builder.if_else(whole, likely=True) as (plain, masked):
        with plain:
            builder.store(builder.load(address, align=4), result)
        with masked:
            name = f"llvm.masked.load.v{LANES}f32.p0"
            value = _call(builder, name, _FLOATS, address, _INT(4), inside, _FLOATS(None))
            builder.store(value, result)
    return builder.load(result)


@_instruction(types.void)
def store(
    context: Any, builder: Any, kinds: Any, matrix: Any, row: Any, column: Any, vector: Any
) -> Any:
    """Write to matrix[row, column : column + LANES], stopping at the row's end."""
    address, whole, inside = _locate(context, builder, kinds, matrix, row, column)
    with builder.if_else(whole, likely=True) as (plain, masked):
        with plain:
            builder.store(vector, address, align=4)
        with masked:
            name = f"llvm.masked.store.v{LANES}f32.p0"
            _call(builder, name, ir.VoidType(), vector, address, _INT(4), inside)
    return context.get_dummy_value()


@_instruction(_VECTOR)
def splat(context: Any, builder: Any, kinds: Any, number: Any) -> Any:
    """The number in every lane."""
    return _broadcast(builder, context.cast(builder, number, kinds[0], types.float32), _FLOATS)


@_instruction(_VECTOR)
def multiply(context: Any, builder: Any, kinds: Any, a: Any, b: Any) -> Any:
    return builder.fmul(a, b)


@_instruction(_VECTOR)
def add(context: Any, builder: Any, kinds: Any, a: Any, b: Any) -> Any:
    return builder.fadd(a, b)


@_instruction(_VECTOR)
def divide(context: Any, builder: Any, kinds: Any, a: Any, b: Any) -> Any:
    return builder.fdiv(a, b)


@_instruction(_VECTOR)
def root(context: Any, builder: Any, kinds: Any, a: Any) -> Any:
    return _call(builder, f"llvm.sqrt.v{LANES}f32", _FLOATS, a)


@_instruction(_VECTOR)
def multiply_add(context: Any, builder: Any, kinds: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c."""
    return _call(builder, f"llvm.fmuladd.v{LANES}f32", _FLOATS, a, b, c)


@_instruction(types.float32)
def total(context: Any, builder: Any, kinds: Any, vector: Any) -> Any:
    """The sum of the lanes."""
    zero = ir.FloatType()(0.0)
    return _call(builder, f"llvm.vector.reduce.fadd.v{LANES}f32", zero.type, zero, vector)


@_instruction(types.uint64)
def lanes_above(context: Any, builder: Any, kinds: Any, vector: Any, bound: Any) -> Any:
    """A bit for each lane that exceeds the bound's."""
    bits = builder.bitcast(builder.fcmp_ordered(">", vector, bound), ir.IntType(LANES))
    return builder.zext(bits, ir.IntType(64))


@_instruction(_VECTOR)
def exp(context: Any, builder: Any, kinds: Any, x: Any) -> Any:
    """e^x for x from -87 to 88, to float32 accuracy."""

    def constant(number: float) -> Any:
        return _FLOATS([number] * LANES)

    def fused(a: Any, b: Any, c: Any) -> Any:
        return _call(builder, f"llvm.fmuladd.v{LANES}f32", _FLOATS, a, b, c)

    # e^x = 2^n e^r. Adding 1.5 * 2^23 rounds x / ln 2 and leaves n in the lowest bits.
    shifted = fused(x, constant(1.4426950408889634), constant(12582912.0))
    power = builder.shl(builder.bitcast(shifted, _INTS), _INTS([23] * LANES))
    n = builder.sitofp(builder.ashr(power, _INTS([23] * LANES)), _FLOATS)
    r = fused(n, constant(-0.6931471805599453), x)
    series = constant(1 / 720)
    for coefficient in (1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        series = fused(series, r, constant(coefficient))
    return builder.bitcast(builder.add(builder.bitcast(series, _INTS), power), _FLOATS)


@_instruction(types.void)
def prefetch(context: Any, builder: Any, kinds: Any, flat: Any, index: Any) -> Any:
    """Ask for flat[index] to be brought into the L2 cache. An index past the end does no harm."""
    address = builder.gep(context.make_array(kinds[0])(context, builder, flat).data, [index])
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT(0), _INT(2), _INT(1))
    return context.get_dummy_value()
