"""The most that a mix of instructions allows, if every latency is hidden and no bank conflicts.

A turn of a loop takes at least as many cycles as its busiest resource needs. It is a bound on what
a card can do with this code, and not a prediction of what it will.
"""

from collections.abc import Sequence

from tools.gpu_report.assembly import Instruction
from tools.gpu_report.targets import Machine

VECTOR = ("dot2", "fma", "vector")


def busy_cycles(code: Sequence[Instruction], machine: Machine) -> dict[str, float]:
    """For each resource, as one wave runs the code once."""

    def cycles(*kinds: str) -> float:
        return sum(i.cycles for i in code if i.kind in kinds)

    def count(*kinds: str) -> int:
        return sum(i.kind in kinds for i in code)

    local = sum(i.size for i in code if i.kind == "local") / machine.local_rate
    cache = sum(i.size for i in code if i.kind in ("load", "store")) / machine.global_rate
    if machine.pipes == "xe":
        # Three pipes work side by side, and one port serves both memories.
        integer = sum(i.cycles for i in code if i.is_integer)
        return {
            "matrix": cycles("matrix"),
            "vector": cycles(*VECTOR) - integer,
            "integer": integer + count("special"),
            "special": cycles("special"),
            "memory port": local + cache,
        }
    memories = {"local memory": local, "cache": cache}
    if machine.pipes == "rdna":
        # WMMA runs on the vector unit. A special function takes that for one cycle in its four.
        shared = cycles("matrix", *VECTOR) + cycles("special") / 4
        return {
            "vector": shared,
            "special": cycles("special"),
            "scalar": count("scalar"),
            **memories,
        }
    # MFMA has a unit of its own, and holds up the vector unit only for its first four cycles.
    return {
        "matrix": cycles("matrix"),
        "vector": cycles(*VECTOR, "special") + 4 * count("matrix"),
        "scalar": 4 * count("scalar"),
        **memories,
    }


def ceiling(
    code: Sequence[Instruction], machine: Machine, peak: int, is_alone: bool = False
) -> tuple[float, str]:
    """The share of `peak` multiply-adds a cycle, and the resource that limits it.

    Beside matrix instructions, the multiply-adds of ordinary ones are overhead. A work-group that
    `is_alone` on its core has nothing to run while it stores a slice between its barriers.
    """
    busy = busy_cycles(code, machine)
    limit = max(busy, key=busy.__getitem__)
    if is_alone and any(i.kind == "barrier" for i in code):
        busy[limit] += sum(i.size for i in code if i.is_local_store) / machine.local_rate
    by_kind = (sum(i.multiply_adds for i in code if i.kind == k) for k in ("matrix", "dot2", "fma"))
    done = next(filter(None, by_kind), 0)
    return (done / peak / busy[limit] if done else 0), limit
