"""Explicit SIMD for kernels: 64 bytes of floats as one value with +, −, × and ÷.

LLVM's own vectoriser spends most of a 20-element loop on overlap checks and remainders. Rows
padded to whole lanes need neither. LLVM splits a lane where the processor's registers are
narrower, so the code runs everywhere.
"""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from rlsvdpp.runtime.arrays import Array

LANE_BYTES = 64
WIDTH = LANE_BYTES // 8
"""The float64 values in a lane. A float32 lane holds twice as many."""
_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
SPLIT_LANES = "+avx512f" not in _FEATURES
"""Whether a lane takes several registers, and each operation on it several instructions."""


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float64) -> Array:
    """Zeros whose last axis is padded to whole lanes, with each lane on one cache line."""
    item_bytes = np.dtype(dtype).itemsize
    width = LANE_BYTES // item_bytes
    padded = (*shape[:-1], -(-shape[-1] // width) * width)
    flat = np.zeros(math.prod(padded) + width, dtype)
    skip = -flat.ctypes.data % LANE_BYTES // item_bytes
    return flat[skip : skip + math.prod(padded)].reshape(padded)


def aligned_copy(values: Array) -> Array:
    padded = aligned_zeros(values.shape, values.dtype)
    padded[..., : values.shape[-1]] = values
    return padded


class Lane(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.width = LANE_BYTES * 8 // dtype.bitwidth
        super().__init__(f"Lane({dtype})")


@register_model(Lane)
class _LaneModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lane: Lane) -> None:
        element = manager.lookup(lane.dtype).get_value_type()
        super().__init__(manager, lane, ir.VectorType(element, lane.width))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """The address of array[row, column], from a call's first three arguments."""
    array_type = signature.args[0]
    array = context.make_array(array_type)(context, builder, args[0])
    index = [context.cast(builder, args[k], signature.args[k], types.intp) for k in (1, 2)]
    return cgutils.get_item_pointer(context, builder, array_type, array, index)


def _shuffled(builder: Any, lane: Any, picks: Any) -> Any:
    order = ir.Constant(ir.VectorType(ir.IntType(32), len(picks)), list(picks))
    return builder.shuffle_vector(lane, lane, order)


@intrinsic
def load(typing: Any, array: Any, row: Any, column: Any) -> Any:
    """The lane that starts at array[row, column]."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer_type = context.get_value_type(signature.return_type).as_pointer()
        address = builder.bitcast(_address(context, builder, signature, args), pointer_type)
        return builder.load(address, align=4)

    return Lane(array.dtype)(array, row, column), emit


@intrinsic
def store(typing: Any, array: Any, row: Any, column: Any, lane: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args)
        builder.store(args[3], builder.bitcast(address, args[3].type.as_pointer()), align=4)

    return types.void(array, row, column, Lane(array.dtype)), emit


@intrinsic
def prefetch(typing: Any, array: Any, row: Any, column: Any) -> Any:
    """Start to bring array[row, column] into the cache."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, args), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, keep_close, data_cache = map(cgutils.int32_t, (0, 3, 1))
        builder.call(function, [address, for_reading, keep_close, data_cache])

    return types.void(array, row, column), emit


@intrinsic
def spread(typing: Any, value: Any) -> Any:
    """A lane with `value` in every place."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        empty = ir.Constant(context.get_value_type(signature.return_type), None)
        first = builder.insert_element(empty, args[0], cgutils.int32_t(0))
        return _shuffled(builder, first, [0] * signature.return_type.width)

    return Lane(value)(value), emit


@intrinsic
def total(typing: Any, lane: Any) -> Any:
    """The sum of a lane's values."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rest = args[0]
        while half := rest.type.count // 2:
            low, high = range(half), range(half, 2 * half)
            rest = builder.fadd(_shuffled(builder, rest, low), _shuffled(builder, rest, high))
        return builder.extract_element(rest, cgutils.int32_t(0))

    return lane.dtype(lane), emit


@intrinsic
def larger(typing: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args), *args)

    return left(left, right), emit


def _define(operation: Any, instruction: str) -> None:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*args, flags=["contract"])

    # Typing and lowering are registered directly: an @overload would compile a function for each.
    @type_callable(operation)
    def typer(context: Any) -> Any:
        return lambda left, right: left if isinstance(left, Lane) and left == right else None

    lower_builtin(operation, Lane, Lane)(emit)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
