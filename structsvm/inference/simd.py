"""One operation that numba cannot vectorise by itself, as infinities keep their meaning here."""

from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic

LANES = 8


def _max_of_sums(typing_context: Any, a: Any, i: Any, b: Any, j: Any, c: Any, k: Any) -> Any:
    """Return the most of `a[i + n] + b[j + n] + c[k + n]` over n below `LANES`, at flat positions of float64 arrays."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, loaded = ir.VectorType(ir.DoubleType(), LANES), []
        for kind, array, position in zip(signature.args[::2], arguments[::2], arguments[1::2]):
            address = builder.gep(context.make_array(kind)(context, builder, array).data, [position])
            loaded.append(builder.load(builder.bitcast(address, vector.as_pointer()), align=8))
        sums, width = builder.fadd(builder.fadd(loaded[0], loaded[1]), loaded[2]), LANES
        while width > 1:
            width //= 2
            kind = ir.VectorType(ir.IntType(32), width)
            low, high = (builder.shuffle_vector(sums, sums, kind(list(range(n, n + width)))) for n in (0, width))
            sums = builder.select(builder.fcmp_ordered(">", low, high), low, high)
        return builder.extract_element(sums, ir.IntType(32)(0))

    return numba.float64(a, numba.int64, b, numba.int64, c, numba.int64), generate


max_of_sums: Any = intrinsic(_max_of_sums)
