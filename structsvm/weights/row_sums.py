"""Summing rows of a table of weights in vector registers, which numba would not keep the sums in."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from structsvm.arrays import Array, Floats
from structsvm.compiled import inlined


def _summing(width: int) -> Any:
    """Return a function that sets `out[at + c] = sum_k table[indices[k] * stride + at + c]`, for c below `width`."""

    def typed(typing_context: Any, table: Any, indices: Any, stride: Any, at: Any, out: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            weights, rows, sums = (
                context.make_array(signature.args[k])(context, builder, arguments[k]) for k in (0, 1, 4)
            )
            stride, at = arguments[2:4]
            stored, summed = (
                ir.VectorType(context.get_data_type(table.dtype), width),
                ir.VectorType(ir.DoubleType(), width),
            )
            total = cgutils.alloca_once_value(builder, ir.Constant(summed, None))
            with cgutils.for_range(builder, rows.nitems) as loop:
                row = builder.zext(builder.load(builder.gep(rows.data, [loop.index])), stride.type)
                address = builder.gep(weights.data, [builder.add(builder.mul(row, stride), at)])
                values = builder.load(builder.bitcast(address, stored.as_pointer()), align=4)
                values = values if stored == summed else builder.fpext(values, summed)
                builder.store(builder.fadd(builder.load(total), values), total)
            builder.store(
                builder.load(total), builder.bitcast(builder.gep(sums.data, [at]), summed.as_pointer()), align=8
            )

        return numba.void(table, indices, numba.int64, numba.int64, out), generate

    return intrinsic(typed)


_sum_32, _sum_16, _sum_8, _sum_4 = map(_summing, (32, 16, 8, 4))


@inlined
def sum_rows(table: Array, indices: Array, stride: int, out: Floats) -> None:
    """Set `out[c] = sum_k table[indices[k] * stride + c]`, in float64. The last vector may overlap the one before."""
    size, at = len(out), 0
    while at + 32 <= size:
        _sum_32(table, indices, stride, at, out)
        at += 32
    if at + 16 <= size:
        _sum_16(table, indices, stride, at, out)
        at += 16
    if at + 8 <= size:
        _sum_8(table, indices, stride, at, out)
        at += 8
    if size < 4:
        for column in range(size):
            total = 0.0
            for k in range(len(indices)):
                total += table[indices[k] * np.uint64(stride) + np.uint64(column)]
            out[column] = total
        return
    if at + 4 < size < 8:
        _sum_4(table, indices, stride, at, out)
        at += 4
    if at + 4 < size:
        _sum_8(table, indices, stride, size - 8, out)
    elif at < size:
        _sum_4(table, indices, stride, size - 4, out)
