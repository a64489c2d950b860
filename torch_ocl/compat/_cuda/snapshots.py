"""The native functions beneath `torch.cuda.memory`'s snapshots, over the device's allocator."""

from collections.abc import Sequence
from typing import Any, TypeVar

import torch

from ... import _C
from .patches import Patches

Choice = TypeVar("Choice")

_CONTEXTS = (None, "state", "alloc", "all")  # in the order of MemoryHistory::Stacks
_ACTIONS = (
    "alloc",
    "free_requested",
    "free_completed",
    "segment_alloc",
    "segment_free",
    "segment_map",
    "segment_unmap",
    "oom",
    "snapshot",
)


def _devices() -> range:
    return range(_C.listed_device_count() if _C.started() else 0)


def _check(name: str, value: Choice, choices: Sequence[Choice]) -> None:
    if value not in choices:
        raise ValueError(f"Expected {name} to be one of {choices}, but got {value!r}")


def _record(
    enabled: str | None,
    context: str | None,
    stacks: str,
    max_entries: int,
    clear_history: bool = False,
    _compile_context: bool = False,
    _annotations: bool = False,
    skip_actions: Sequence[str] = (),
    of_pinned_memory: bool = False,
    of_devices: bool = True,
) -> None:
    if enabled and of_pinned_memory:
        raise NotImplementedError("torch-ocl keeps no history of pinned host memory")
    enabled = enabled if of_devices else None
    _check("enabled", enabled, (None, "state", "all"))
    _check("context", context, _CONTEXTS)
    _check("stacks", stacks, ("python", "all"))
    for action in skip_actions:
        _check("each of skip_actions", action, _ACTIONS)
    if max_entries < 0:
        raise ValueError(f"max_entries cannot be negative, but got {max_entries}")
    _C.record_memory_history(
        max_entries if enabled == "all" else 0,
        _CONTEXTS.index(context if enabled else None),
        stacks == "all",
        set(skip_actions),
    )
    if clear_history or not enabled:
        for device in _devices():
            _C.clear_memory_history(device)


def _record_by_switches(
    enabled: bool, of_blocks: bool, max_entries: int, of_events: bool, cpp: bool, *others: Any
) -> None:
    context = "alloc" if of_events else "state" if of_blocks else None
    _record("all" if enabled else None, context, "all" if cpp else "python", max_entries, *others)


def _snapshot(request: tuple[int, ...] | None = None) -> dict[str, Any]:
    """A request is a pool's two numbers, zeros for all pools, and then whether to give events."""
    pool, with_events = (request or (0, 0))[:2], all((request or ())[2:])
    taken = [_C.memory_snapshot(device, with_events) for device in _devices()]
    segments = [segment for of_device, _ in taken for segment in of_device]
    return {
        "segments": [s for s in segments if pool in ((0, 0), s["segment_pool_id"])],
        "device_traces": [events for _, events in taken],
        "allocator_settings": {},
        "external_annotations": [],
    }


def install(patches: Patches) -> None:
    patches.set(torch._C, "_cuda_record_memory_history", _record)
    patches.set(torch._C, "_cuda_record_memory_history_legacy", _record_by_switches)
    patches.set(torch._C, "_cuda_memorySnapshot", _snapshot)
