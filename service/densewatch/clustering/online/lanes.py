"""Distances from one point to a block of centres at once, as vector instructions.

Numba's own vectoriser gives up on loops this short. Each lane adds its axes in order, with no fused or
reordered arithmetic, so the result is the plain loop's on every processor.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

LANES = 16


@intrinsic  # type: ignore[untyped-decorator]
def closest_lanes(_context: Any, point: Any, centers: Any, axis_weights: Any, starts: Any) -> Any:
    """The least of `starts + sum(axis_weights * (centers - point)**2)`, and a bit for each lane that has it.

    `point` is (d,), `starts` is (LANES,), the others are (d, LANES), and `axis_weights` may be None.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.DoubleType(), LANES)

        def array(position: int) -> Any:
            return context.make_array(signature.args[position])(context, builder, arguments[position])

        def row(position: int, number: Any) -> Any:
            first = builder.gep(array(position).data, [builder.mul(number, number.type(LANES))])
            return builder.load(builder.bitcast(first, vector.as_pointer()), align=8, typ=vector)

        def broadcast(value: Any) -> Any:
            single = builder.insert_element(vector(ir.Undefined), value, ir.IntType(32)(0))
            return builder.shuffle_vector(single, single, ir.VectorType(ir.IntType(32), LANES)(None))

        total = cgutils.alloca_once_value(builder, row(3, cgutils.intp_t(0)))
        with cgutils.for_range(builder, array(0).nitems) as axis:
            coordinate = builder.load(builder.gep(array(0).data, [axis.index]))
            gap = builder.fsub(row(1, axis.index), broadcast(coordinate))
            square = builder.fmul(gap, gap)
            if axis_weights != types.none:
                square = builder.fmul(square, row(2, axis.index))
            builder.store(builder.fadd(builder.load(total), square), total)

        distances = builder.load(total)
        reduce_min = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(ir.DoubleType(), [vector]), f"llvm.vector.reduce.fmin.v{LANES}f64"
        )
        least = builder.call(reduce_min, [distances], fastmath=("nnan",))
        matches = builder.bitcast(builder.fcmp_ordered("==", distances, broadcast(least)), ir.IntType(LANES))
        return context.make_tuple(
            builder, signature.return_type, [least, builder.zext(matches, ir.IntType(64))]
        )

    return types.containers.Tuple([types.float64, types.int64])(
        point, centers, axis_weights, starts
    ), generate
