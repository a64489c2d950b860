"""What is known of a kernel while it is being written: its loops, variables and parameters."""

from collections.abc import Iterator, Sequence
from typing import Any

import sympy
import torch
from torch._inductor.codegen.common import Kernel
from torch._inductor.codegen.simd import SIMDKernel
from torch._inductor.codegen.simd_kernel_features import (
    DisableReduction,
    EnableReduction,
    SIMDKernelFeatures,
)
from torch._inductor.scheduler import SchedulerNode
from torch._inductor.virtualized import V

from .. import _C, _ocl
from .._codegen.code import CannotGenerateError, Code
from .axes import Space
from .indices import IndexPrinter, Variable
from .loops import RESULT_DEPTH


def _mentions_float64(node: SchedulerNode) -> bool:
    for name in node.used_buffer_names():
        buffer = V.graph.try_get_buffer(name)
        is_ours = buffer and buffer.has_tensor_output() and buffer.get_device().type == "ocl"
        if is_ours and buffer.get_dtype() == torch.float64:
            return True
    blocks = (node._body.root_block, *node._body.subblocks.values())
    steps = (step for block in blocks for step in block.graph.nodes)
    return any(argument is torch.float64 for step in steps for argument in step.args)


def _sums_floats(node: SchedulerNode) -> bool:
    buffer: Any = node.node
    kind = buffer.get_reduction_type()
    return buffer.get_dtype().is_floating_point and kind.startswith(("sum", "welford"))


class Scope(Kernel):
    def __init__(self, features: SIMDKernelFeatures) -> None:
        super().__init__()
        self._schedule = features.node_schedule
        self.nodes: list[SchedulerNode] = list(features.scheduler_nodes())
        self.device = self.nodes[0].get_device()
        properties = _ocl.get_device_properties(self.device)
        self.on_cpu = properties.schedule == "cpu"
        self.doubles = any(map(_mentions_float64, self.nodes)) and _C.has_fp64(self.device.index)
        self.is_long = features.select_index_dtype() == torch.int64
        self.read_buffers: set[str] = set()  # from memory
        self.aligned: set[str] = set()  # the parameters that are accessed in whole vectors
        self._numbers: dict[str, tuple[str, str]] = {}  # the host's expression: type and name
        self._scratch: dict[str, str] = {}
        self._reports_faults = False
        self._stores: dict[int, list[tuple[str, str]]] = {}

        self.space = space = Space(features.numel, features.reduction_numel)
        # Across a barrier, Intel's CPU runtime gives every work-item the same copy of a value that
        # was computed from a negated float.
        loses_values = space.reduces and not self.on_cpu and properties.type == "cpu"
        self.code = Code(volatile_depth=RESULT_DEPTH if loses_values else -1)
        is_light = not self.doubles and all(map(_sums_floats, features.reduction_nodes()))
        space.choose_vectors(self._accesses(), self.on_cpu, is_light)
        along = space.along
        self.vector_depth = RESULT_DEPTH if along is space.x else RESULT_DEPTH + 2
        self.count = "1" if along.lanes == 1 else "count" if along.has_tail else "LANES"
        lanes = f"{along.inner}_lanes" if along.lanes > 1 else None
        self.variables = {
            space.x.outer: Variable(str(space.x.outer), None, self.is_long, 0),
            space.r.outer: Variable(str(space.r.outer), None, self.is_long, RESULT_DEPTH + 1),
            along.inner: Variable(str(along.inner), lanes, self.is_long, self.vector_depth),
        }

    def _steps(self) -> Iterator[tuple[Any, list[list[sympy.Expr]]]]:
        """Each entry of the schedule, and for a node the indices of its loops."""
        x, r = self.space.x, self.space.r
        reduced = r.length
        for step in self._schedule:
            if step in (DisableReduction, EnableReduction):
                reduced = r.length if step is EnableReduction else sympy.S.One
                yield step, []
                continue
            groups = [x.length, reduced]
            sizes = SIMDKernel.prepare_split_iteration_lengths(groups, step.get_ranges(), reduced)
            yield (
                step,
                SIMDKernel.map_kernel_groups_to_node_sizes(
                    groups, sizes, lambda xs, rs: [x.unflattened(xs), r.unflattened(rs)]
                ),
            )

    def _accesses(self) -> Iterator[sympy.Expr]:
        for node, indices in self._steps():
            if isinstance(node, SchedulerNode):
                yield from node._body.indexing_from_args(indices).values()

    def number(self, expression: sympy.Expr | str, is_floating: bool) -> str:
        """A parameter for a number that the host computes."""
        if not isinstance(expression, str):
            expression = V.graph.wrapper_code.codegen_python_sizevar(expression)
        expression = f"{'float' if is_floating else 'int'}({expression})"
        new = ("scalar" if is_floating else "long", f"n{len(self._numbers)}")
        return self._numbers.setdefault(expression, new)[1]

    def size(self, expression: sympy.Expr) -> str:
        return self.number(expression, is_floating=False)

    def host_number(self, buffer: str) -> str:
        """A CPU tensor of one element, which operators take beside a device's."""
        if V.graph.get_numel(buffer) != 1:
            raise CannotGenerateError("a read of a CPU tensor")
        name = V.graph.scheduler.mutation_real_name.get(buffer, buffer)
        return self.number(name, V.graph.get_dtype(buffer).is_floating_point)

    def text(self, index: sympy.Expr) -> str:
        return IndexPrinter(self.variables, self.size, self.is_long, all_lanes=False)(index)

    def faults(self) -> str:
        self._reports_faults = True
        return "fault"

    def scratch(self, element: str, place: int) -> str:
        name = f"shared_{element}{place}"
        self._scratch[name] = f"local {element} {name}[GROUP];"
        return name

    def mutated_by(self, buffer: str) -> Sequence[str]:
        return V.graph.scheduler.name_to_buf[buffer].get_mutations()

    def defer_store(self, buffer: str, line: str, depth: int) -> None:
        """Inductor counts on a loop's loads coming before its stores."""
        self._stores.setdefault(depth, []).append((buffer, line))
