"""Turns a group of fused nodes into one OpenCL kernel."""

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

from .. import _ocl
from .axes import Space
from .code import SHORT_NAMES, CannotGenerateError, Code, braced
from .indices import IndexPrinter, Variable
from .loops import RESULT_DEPTH, Loops
from .reductions import Reductions

NAME = "fused"  # in place of the kernel's own, until it is known to differ from the others


def _mentions_float64(node: SchedulerNode) -> bool:
    for name in node.used_buffer_names():
        buffer = V.graph.try_get_buffer(name)
        is_ours = buffer and buffer.has_tensor_output() and buffer.get_device().type == "ocl"
        if is_ours and buffer.get_dtype() == torch.float64:
            return True
    blocks = (node._body.root_block, *node._body.subblocks.values())
    steps = (step for block in blocks for step in block.graph.nodes)
    return any(argument is torch.float64 for step in steps for argument in step.args)


class FusedKernel(Kernel):
    def __init__(self, features: SIMDKernelFeatures) -> None:
        super().__init__()
        self._schedule = features.node_schedule
        self.nodes: list[SchedulerNode] = list(features.scheduler_nodes())
        self.device = self.nodes[0].get_device()
        properties = _ocl.get_device_properties(self.device)
        self.on_cpu = properties.schedule == "cpu"
        self.doubles = properties.has_fp64 and any(map(_mentions_float64, self.nodes))
        self.is_long = features.select_index_dtype() == torch.int64
        self.read_buffers: set[str] = set()  # from memory
        self._numbers: dict[str, tuple[str, str]] = {}  # the host's expression: type and name
        self._scratch: dict[str, str] = {}
        self._reports_faults = False
        self._stores: dict[int, list[tuple[str, str]]] = {}

        self.space = space = Space(features.numel, features.reduction_numel)
        # Across a barrier, Intel's CPU runtime gives every work-item the same copy of a value that
        # was computed from a negated float.
        loses_values = space.reduces and not self.on_cpu and properties.type == "cpu"
        self.code = Code(volatile_depth=RESULT_DEPTH if loses_values else -1)
        space.choose_vectors(self._accesses(), self.on_cpu)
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

    def _replaces_input(self) -> bool:
        replaced = set(self.inplace_update_buffers.values())
        mutates = any(map(self.mutated_by, self.store_buffer_names))
        return mutates or not self.read_buffers.isdisjoint(replaced)

    def generate(self) -> str:
        code, ops = self.code, Reductions(self)
        loops = Loops(self.space, self.on_cpu, "long" if self.is_long else "int", self.text)
        marked: list[tuple[str, str]] = []

        def stores(depth: int) -> list[str]:
            """Marked with their buffers, as only the whole kernel shows which are needed."""
            found = self._stores.pop(depth, [])
            marked.extend(found)
            return [f"{line}//{buffer}" for buffer, line in found]

        def end_loop() -> None:
            if code.depth > RESULT_DEPTH:
                code.write(*stores(code.depth))
                per_slot, per_row = code.close(), code.close()
                code.write(*loops.over_r(per_row, per_slot))
                ops.end_loop(RESULT_DEPTH)

        code.open(2)
        in_loop = self.space.reduces
        with V.set_kernel_handler(self), V.set_ops_handler(ops):
            for node in self.nodes:
                node.decide_inplace_update()
            for step, indices in self._steps():
                if not isinstance(step, SchedulerNode):
                    end_loop()
                    in_loop = step is EnableReduction
                    continue
                if in_loop and code.depth == RESULT_DEPTH:
                    code.open(2)
                ops.mask = None
                step._body(*indices)
            end_loop()
            self.remove_kernel_local_buffers()
        per_slot, per_row = code.close(), code.close()
        lines = loops.over_x(per_row, per_slot, stores(RESULT_DEPTH), self._replaces_input())
        unneeded = self.removed_buffers | self.inplaced_to_remove
        buffers = {buffer for buffer, _ in marked}
        body = []
        for line in lines:
            statement, _, buffer = line.rpartition("//")
            if buffer not in unneeded:
                body.append(statement if buffer in buffers else line)
        return self._function(body)

    def _buffers(self) -> list[tuple[str, str]]:
        """The kernel's name and the host's for each tensor."""
        inner, outer, *_ = self.args.python_argdefs()
        return [(argument.name, name) for argument, name in zip(inner, outer, strict=True)]

    def _function(self, body: list[str]) -> str:
        buffers = self._buffers()
        parameters = ["long share"]
        for inner, outer in buffers:
            role = "OUT" if "out_ptr" in inner else "IN"
            parameters.append(f"{role}({SHORT_NAMES[V.graph.get_dtype(outer)]}, {inner})")
        parameters += [" ".join(number) for number in self._numbers.values()]
        parameters += ["OUT(i64, fault)"] * self._reports_faults
        opened = " ".join(f"OPEN({inner});" for inner, _ in buffers)
        head = f"ENTRY {NAME}(\n    " + ",\n    ".join(parameters) + ")"
        return "\n".join(braced(head, [*self._scratch.values(), opened, *body]))

    def traits(self) -> dict[str, object]:
        """What launch.Launcher needs besides the source."""
        return {
            "device": self.device.index,
            "doubles": self.doubles,
            "lanes": self.space.along.lanes,
            "reduces": self.space.reduces and ("rows", "columns")[self.space.along is self.space.x],
            "operations": self.code.operations,
        }

    def arguments(self) -> list[str]:
        printed = V.graph.wrapper_code.codegen_python_sizevar
        slots = [printed(axis.slots) for axis in (self.space.x, self.space.r)]
        tensors = [outer for _, outer in self._buffers()]
        return [*slots, *tensors, *self._numbers, *["ocl.FAULTS"] * self._reports_faults]
