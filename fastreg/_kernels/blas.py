"""SciPy's BLAS and LAPACK, callable from kernels.

Routines are linked by name, not by address, so that their callers can be cached.
They see a C-ordered matrix as its transpose. An argument (array, i, j) is the address of that
entry, which compiles much faster than a slice.
"""

from typing import Any

from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import get_cython_function_address, intrinsic

_ROUTINES = {
    "cython_blas": "daxpy dcopy ddot dgemm dgemv drot dswap dsymv dsyrk dtrmm dtrsm dtrsv",
    "cython_lapack": "dpotrf dtrtri",
}
for _module, _names in _ROUTINES.items():
    for _name in _names.split():
        _address = get_cython_function_address(f"scipy.linalg.{_module}", _name)
        binding.add_symbol(f"fastreg_{_name}", _address)


def _by_reference(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.BaseTuple):
        array, *indices = cgutils.unpack_tuple(builder, value)
        whole, *kinds = kind.types  # type: ignore[attr-defined]
        array = context.make_array(whole)(context, builder, array)
        indices = [context.cast(builder, k, kinds[at], types.intp) for at, k in enumerate(indices)]
        return cgutils.get_item_pointer(context, builder, whole, array, indices)
    if isinstance(kind, types.Array):
        return context.make_array(kind)(context, builder, value).data
    target = types.int32 if isinstance(kind, types.Integer) else types.float64
    return cgutils.alloca_once_value(builder, context.cast(builder, value, kind, target))


def _fortran(typing_context: Any, routine: Any, arguments: Any) -> Any:
    """Call `"name FLAGS"` with a tuple of arguments; return ddot's value or LAPACK's `info`."""
    if not isinstance(routine, types.StringLiteral):
        return None
    name, _, flags = routine.literal_value.partition(" ")

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers = [cgutils.alloca_once_value(builder, ir.IntType(8)(ord(c))) for c in flags]
        for kind, value in zip(arguments, cgutils.unpack_tuple(builder, values[1]), strict=True):
            pointers.append(_by_reference(context, builder, kind, value))
        result = ir.DoubleType() if name == "ddot" else ir.VoidType()
        prototype = ir.FunctionType(result, [cgutils.voidptr_t] * len(pointers))
        function = cgutils.get_or_insert_function(builder.module, prototype, f"fastreg_{name}")
        answer = builder.call(function, [builder.bitcast(p, cgutils.voidptr_t) for p in pointers])
        if name in _ROUTINES["cython_lapack"]:
            return builder.sitofp(builder.load(pointers[-1]), ir.DoubleType())
        return answer if name == "ddot" else ir.DoubleType()(0.0)

    return types.float64(routine, arguments), generate


fortran: Any = intrinsic(prefer_literal=True)(_fortran)
