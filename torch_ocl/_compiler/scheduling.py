"""Decides what fuses, as Inductor does for GPUs, and writes the Python that calls the kernels."""

from typing import Any

import torch
from torch._inductor import config
from torch._inductor.codegen.common import BackendFeature, DeviceOpOverrides
from torch._inductor.codegen.simd import SIMDScheduling
from torch._inductor.codegen.simd_kernel_features import SIMDKernelFeatures
from torch._inductor.codegen.wrapper import PythonWrapperCodegen, SubgraphPythonWrapperCodegen
from torch._inductor.dependencies import MemoryDep
from torch._inductor.scheduler import BaseSchedulerNode
from torch._inductor.utils import IndentedBuffer, get_fused_kernel_name, get_kernel_metadata
from torch._inductor.virtualized import V
from torch.utils._ordered_set import OrderedSet

from . import versions
from .kernel import NAME, FusedKernel

_MOST_BUFFERS = 48  # OpenCL promises only 1,024 bytes of arguments
_LONGEST_NAME = 60  # drivers make file names of it


class Scheduling(SIMDScheduling):
    @classmethod
    def get_backend_features(cls, device: torch.device) -> OrderedSet[BackendFeature]:
        return OrderedSet([BackendFeature.INPLACE_BUFFERS, BackendFeature.TUPLE_REDUCTION])

    def can_fuse(self, node1: BaseSchedulerNode, node2: BaseSchedulerNode) -> bool:
        if node1.is_reduction() and node2.is_reduction() and node1.group != node2.group:
            return False
        if self._would_race(node1, node2) or self._would_race(node2, node1):
            return False
        buffers = node1.used_buffer_names() | node2.used_buffer_names()
        return len(buffers) <= _MOST_BUFFERS and super().can_fuse(node1, node2)

    can_fuse_vertical = can_fuse_horizontal = can_fuse

    def _would_race(self, reader: BaseSchedulerNode, writer: BaseSchedulerNode) -> bool:
        """Whether one work-item would read an element that another changes.

        Inductor looks for this too, but misses a tensor that has been changed once before.
        """
        real_names = self.scheduler.mutation_real_name
        return any(
            isinstance(read, MemoryDep)
            and read.name != write.name
            and real_names.get(read.name, read.name) == real_names[write.name]
            and not (
                isinstance(write, MemoryDep)
                and (read.index, read.size) == (write.index, write.size)
            )
            for write in writer.read_writes.writes
            if write.name in real_names
            for read in reader.read_writes.reads
        )

    def codegen_node_schedule(self, kernel_features: SIMDKernelFeatures) -> None:
        kernel = FusedKernel(kernel_features)
        name = self._defined(kernel.generate(), kernel)
        with V.set_kernel_handler(kernel):
            for node in kernel.nodes:
                node.mark_run()
        V.graph.wrapper_code.writeline(f"{name}({', '.join(kernel.arguments())})")
        V.graph.removed_buffers |= kernel.removed_buffers
        V.graph.inplaced_to_remove |= kernel.inplaced_to_remove
        self.scheduler.free_buffers()

    def _defined(self, source: str, kernel: FusedKernel) -> str:
        """The variable that holds the kernel. Its OpenCL name is alike in every graph."""
        wrapper = V.graph.wrapper_code
        traits = ", ".join(f"{name}={value!r}" for name, value in kernel.traits().items())
        if source + traits not in wrapper.src_to_kernel:
            name = get_fused_kernel_name(kernel.nodes, "original_aten")[:_LONGEST_NAME]
            variable = f"{name}_{wrapper.next_kernel_suffix()}"
            named = source.replace(NAME, name, 1)
            definition = f"ocl.Launcher({name!r}, '''\n{named}\n''', {traits})"
            origins, _ = get_kernel_metadata(kernel.nodes, wrapper)
            wrapper.define_kernel(variable, definition, origins, gpu=False)
            wrapper.src_to_kernel[source + traits] = variable
        return wrapper.src_to_kernel[source + traits]

    def codegen_sync(self) -> None:
        V.graph.wrapper_code.writeline(DeviceCode().synchronize())


class Wrapper(PythonWrapperCodegen):
    @staticmethod
    def create(is_subgraph: bool, *arguments: Any, **named: Any) -> PythonWrapperCodegen:
        return SubgraphWrapper(*arguments, **named) if is_subgraph else Wrapper()

    def write_header(self) -> None:
        super().write_header()
        self.header.writeline("from torch_ocl._compiler import launch as ocl")
        for theirs, ours in versions.CHECKS.items():
            self.header.writeline(f"{theirs} = ocl.{ours}")

    def generate_after_suffix(self, result: IndentedBuffer) -> None:
        super().generate_after_suffix(result)
        graph = V.graph
        # A replay would repeat neither the CPU's work nor another device's.
        on_one_device = set(graph.device_types) == {"ocl"} and len(graph.device_idxs) == 1
        if not (config.triton.cudagraphs and on_one_device):
            return
        marked = graph.graph.output_node().meta.get("user_visible_output_idxs")
        returned = list(range(len(graph.graph_outputs)) if marked is None else marked)
        code = f"call, {list(graph.mutated_input_idxs)}, {None if graph.is_backward else returned}"
        result.writeline("from torch_ocl._compiler import replay")
        result.writeline(f"call = replay.Replayed(replay.Code({code}), {min(graph.device_idxs)})")

    def make_allocation(
        self, name: str, device: torch.device, dtype: torch.dtype, *layout: Any, **named: Any
    ) -> str:
        line = super().make_allocation(name, device, dtype, *layout, **named)
        ours = f"device='ocl', dtype={dtype}"
        if ours not in line:
            return line
        line = line.replace(" = empty_strided(", " = ocl.empty_strided(")
        return line.replace(ours, f"{dtype}, {device.index}")


class SubgraphWrapper(SubgraphPythonWrapperCodegen, Wrapper):
    pass


class DeviceCode(DeviceOpOverrides):
    def set_device(self, device_idx: int) -> str:
        return f"torch.ocl.set_device({device_idx})"

    def device_guard(self, device_idx: int) -> str:
        return f"torch.ocl.device({device_idx})"

    def current_stream(self) -> str:
        return "torch.ocl.current_stream()"

    def synchronize(self) -> str:
        return "torch.ocl.synchronize()"
