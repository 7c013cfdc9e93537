"""Four-wide arithmetic, which numba does not find by itself."""

from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic, models, register_model

LANES = 4
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _Lanes(numba.types.Type):
    """Four float32 in one register."""


_LANES = _Lanes("liftline_lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    start = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(builder.bitcast(start, _VECTOR.as_pointer()), [arguments[1]])


@intrinsic
def load(_: Any, array: Any, cell: Any) -> Any:
    """The `cell`-th four numbers of a contiguous float32 array."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _LANES(array, numba.intp), emit


@intrinsic
def add(_: Any, array: Any, cell: Any, lanes: Any) -> Any:
    """Add `lanes` to the `cell`-th four numbers of an array, and return the sums."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        sums = builder.fadd(builder.load(address, align=4), arguments[2])
        builder.store(sums, address, align=4)
        return sums

    return _LANES(array, numba.intp, _LANES), emit
