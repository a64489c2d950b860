"""Turns a group of fused nodes into one OpenCL kernel."""

from torch._inductor.codegen.simd_kernel_features import (
    EnableReduction,
)
from torch._inductor.scheduler import SchedulerNode
from torch._inductor.virtualized import V

from .._codegen.code import FLOAT8S, SHORT_NAMES, braced
from .loops import RESULT_DEPTH, Loops
from .reductions import Reductions
from .scope import Scope

NAME = "fused"  # in place of the kernel's own, until it is known to differ from the others


class FusedKernel(Scope):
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
        parameters = ["long share"]
        for inner, outer in self._buffers():
            role = "OUT" if "out_ptr" in inner else "IN"
            parameters.append(f"{role}({SHORT_NAMES[V.graph.get_dtype(outer)]}, {inner})")
        parameters += [" ".join(number) for number in self._numbers.values()]
        parameters += ["OUT(i64, fault)"] * self._reports_faults
        head = f"ENTRY {NAME}(\n    " + ",\n    ".join(parameters) + ")"
        return "\n".join(braced(head, [*self._scratch.values(), *body]))

    def traits(self) -> dict[str, object]:
        """What launch.Launcher needs besides the source."""
        dtypes = self.code.dtypes | {V.graph.get_dtype(outer) for _, outer in self._buffers()}
        return {
            "device": self.device.index,
            "doubles": self.doubles,
            "lanes": self.space.along.lanes,
            "reduces": self.space.reduces and ("rows", "columns")[self.space.along is self.space.x],
            "aligned": [i for i, (name, _) in enumerate(self._buffers()) if name in self.aligned],
            "operations": self.code.operations,
            "float8s": [dtype for dtype in FLOAT8S if dtype in dtypes],
        }

    def arguments(self) -> list[str]:
        printed = V.graph.wrapper_code.codegen_python_sizevar
        slots = [printed(axis.slots) for axis in (self.space.x, self.space.r)]
        tensors = [outer for _, outer in self._buffers()]
        return [*slots, *tensors, *self._numbers, *["ocl.FAULTS"] * self._reports_faults]
