"""`max` and `min` for kernels. Numba compiles its own a dozen times over, at 50 ms apiece."""

from typing import Any

from numba.extending import intrinsic


def _choice(comparison: str) -> Any:
    def choose(typing_context: Any, first: Any, second: Any) -> Any:
        kind = typing_context.unify_pairs(first, second)

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            a, b = values
            compare = builder.icmp_signed if hasattr(kind, "signed") else builder.fcmp_ordered
            return builder.select(compare(comparison, b, a), b, a)

        return kind(kind, kind), generate

    return intrinsic(choose)


larger, smaller = _choice(">"), _choice("<")
