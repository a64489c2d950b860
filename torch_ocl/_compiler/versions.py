"""What differs between releases of PyTorch, from 2.11 on."""

import sympy
from torch._inductor.virtualized import V

_UNKNOWN_SIZE = 8192


def hint(size: sympy.Expr) -> int:
    """A typical value. It may guide speed but not results, as no guard holds it."""
    sizes = V.graph.sizevars
    estimate = getattr(sizes, "optimization_hint", None) or sizes.size_hint
    return int(estimate(size, fallback=_UNKNOWN_SIZE))
