"""What differs between releases of PyTorch, from 2.11 on."""

from typing import Any

import sympy
import torch
from torch._inductor import custom_graph_pass, decomposition, lowering
from torch._inductor.scheduler import SchedulerNode
from torch._inductor.virtualized import V
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

_UNKNOWN_SIZE = 8192
# The checks that generated code calls, and what stands for each in launch.py.
CHECKS = {
    "assert_size_stride": "conform",
    "assert_tensor_metadata": "conform_with_dtype",  # from 2.14 on
    "assert_alignment": "any_alignment",
}
CAN_REINDEX = hasattr(SchedulerNode, "apply_loop_reindexing")
SchedulerPass: Any = getattr(custom_graph_pass, "CustomSchedulerPass", object)


def hint(size: sympy.Expr) -> int:
    """A typical value. It may guide speed but not results, as no guard holds it."""
    sizes = V.graph.sizevars
    estimate = getattr(sizes, "optimization_hint", None) or sizes.size_hint
    return int(estimate(size, fallback=_UNKNOWN_SIZE))


def stays_within(size: sympy.Expr, limit: int) -> bool:
    """Whether it does so now. If so, a guard compiles the graph again for sizes that pass it."""
    if size.is_number:
        return bool(size <= limit)
    if free_unbacked_symbols(size) or hint(size) > limit:
        return False
    V.graph.sizevars.check_leq(size, limit)
    return True


def allow_eager(operator: object) -> None:
    """Before 2.13, Inductor refuses to call an operator that it would have taken apart."""
    is_refused = operator in decomposition.decompositions and operator not in lowering.lowerings
    if is_refused and torch.__version__ < "2.13":
        lowering.make_fallback(operator, warn=False, override_decomp=True)
