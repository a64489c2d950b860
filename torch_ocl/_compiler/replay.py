"""`mode="reduce-overhead"`: compiled code is captured as a graph on its second call, and replayed.

A graph always uses the same memory. An input that stays where it is, such as a parameter, is read
there, and any other is copied in. A forward pass's results are copied out. Saved activations and
gradients are lent instead, and a graph that has lent something is not replayed until it is free.
Where no graph can serve a call, the code simply runs.
"""

import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, UntypedStorage
from torch.multiprocessing.reductions import StorageWeakRef

from .. import _C, _ocl

_MOST_GRAPHS = 8  # for one piece of code, as each keeps its memory
_MOST_REMEMBERED = 64  # shapes that have been seen once

# What graphs lend stays in place too, so a backward pass reads it there.
_LENT: weakref.WeakValueDictionary[int, UntypedStorage] = weakref.WeakValueDictionary()
# A device has one capture at a time. A call that meets another's just runs, and tries again later.
_CAPTURING = threading.Lock()
_ALL: "weakref.WeakSet[Replayed]" = weakref.WeakSet()


@dataclass
class Code:
    run: Callable[[list[Any]], Sequence[Any]]
    changed: Sequence[int]  # the inputs that it writes
    returned: Sequence[int] | None  # the results that the user gets; None for a backward pass


@dataclass
class _View:
    source: int  # one of the graph's storages, or below zero the complement of an input's index
    dtype: torch.dtype
    layout: tuple[int, tuple[int, ...], tuple[int, ...]]


def _span(x: Tensor) -> Tensor:
    """The memory from its first element to its last."""
    last = sum((size - 1) * stride for size, stride in zip(x.shape, x.stride(), strict=True))
    return x.as_strided([last + 1 if x.numel() else 0], [1])


def _identity(x: Tensor) -> int:
    return x.untyped_storage()._cdata


class _UnfitError(Exception):
    """No graph can stand for this code."""


class _Capture:
    def __init__(self, code: Code, inputs: list[Any], fixed: set[int], graph: _ocl.Graph) -> None:
        self.addresses = {i: inputs[i].data_ptr() for i in fixed}
        self.copies = {
            i: torch.empty_like(_span(x))
            for i, x in enumerate(inputs)
            if isinstance(x, Tensor) and i not in fixed
        }
        given = list(inputs)
        for i, copy in self.copies.items():
            given[i] = copy.as_strided(inputs[i].shape, inputs[i].stride())
        self.graph = graph
        with _ocl.graph(graph):
            results = code.run(given)
        self.storages: list[UntypedStorage] = []
        self.private: set[int] = set()  # the storages that are copied out
        places = {
            _identity(inputs[i]): (i, inputs[i].storage_offset(), inputs[i].dtype) for i in fixed
        }
        self.results = [
            self._describe(x, places, code.returned, i) if isinstance(x, Tensor) else x
            for i, x in enumerate(results)
        ]
        self.idle_counts: list[int] = []

    def _describe(
        self,
        x: Tensor,
        places: dict[int, tuple[int, int, torch.dtype]],
        returned: Sequence[int] | None,
        index: int,
    ) -> _View:
        storage, layout = x.untyped_storage(), (int(x.storage_offset()), x.shape, x.stride())
        is_input, is_returned = storage._cdata in places, index in (returned or ())
        if is_returned and any(_identity(c) == storage._cdata for c in self.copies.values()):
            raise _UnfitError("a result is a view of an input that moves")
        if is_input and returned is not None:
            place, start, dtype = places[storage._cdata]
            if dtype != x.dtype:
                raise _UnfitError("a result is an input seen as another dtype")
            return _View(~place, dtype, (layout[0] - start, *layout[1:]))
        known = [other._cdata for other in self.storages]
        if storage._cdata not in known:
            self.storages.append(storage)
        source = [*known, storage._cdata].index(storage._cdata)
        # A gradient may have been written over an activation, which its own graph wants back.
        if is_input or is_returned:
            self.private.add(source)
        else:
            _LENT[storage._cdata] = storage
        return _View(source, x.dtype, layout)

    def use_counts(self) -> list[int]:
        lent = (s for i, s in enumerate(self.storages) if i not in self.private)
        return [torch._C._storage_Use_Count(storage._cdata) for storage in lent]

    def serves(self, inputs: list[Any]) -> bool:
        in_place = all(inputs[i].data_ptr() == address for i, address in self.addresses.items())
        return in_place and self.use_counts() == self.idle_counts

    def replay(self, inputs: list[Any]) -> list[Any]:
        for i, copy in self.copies.items():
            copy.copy_(_span(inputs[i]))
        self.graph.replay()
        storages = [s.clone() if i in self.private else s for i, s in enumerate(self.storages)]

        def build(view: _View) -> Tensor:
            offset, shape, strides = view.layout
            if view.source < 0:
                base = inputs[~view.source]
                return base.as_strided(shape, strides, base.storage_offset() + offset)
            storage = storages[view.source]
            return torch.empty(0, dtype=view.dtype, device=storage.device).set_(
                storage, *view.layout
            )

        return [build(x) if isinstance(x, _View) else x for x in self.results]


class Replayed:
    """Takes the place of a generated module's `call`."""

    def __init__(self, code: Code, device: int) -> None:
        self._code, self._device, self._lock = code, device, threading.Lock()
        self._captures: list[tuple[object, _Capture]] = []
        self._last_seen: dict[object, dict[int, tuple[StorageWeakRef, int]]] = {}
        self._room = _MOST_GRAPHS
        _ALL.add(self)

    def forget(self) -> None:
        with self._lock:
            self._captures, self._last_seen, self._room = [], {}, _MOST_GRAPHS

    def __call__(self, inputs: list[Any]) -> Sequence[Any]:
        with _ocl.device(self._device), self._lock, torch.no_grad():
            capture = None if _ocl.is_current_stream_capturing() else self._find(inputs)
            if capture:
                results = capture.replay(inputs)
                inputs.clear()
                return results
        return self._code.run(inputs)

    def _find(self, inputs: list[Any]) -> _Capture | None:
        # Sizes that vary are among the inputs.
        sizes = [x for x in inputs if not isinstance(x, Tensor)]
        if not all(isinstance(size, int) for size in sizes):
            return None
        key = *sizes, _ocl.current_stream().stream_id, torch.is_inference_mode_enabled()
        for other, capture in self._captures:
            if other == key and capture.serves(inputs):
                return capture
        return self._capture(key, inputs) if self._room else None

    def _capture(self, key: object, inputs: list[Any]) -> _Capture | None:
        seen = {
            i: (StorageWeakRef(x.untyped_storage()), x.data_ptr())
            for i, x in enumerate(inputs)
            if isinstance(x, Tensor)
        }
        before = self._last_seen.pop(key, None)
        if len(self._last_seen) == _MOST_REMEMBERED:
            self._last_seen.clear()
        self._last_seen[key] = seen
        if before is None:
            return None
        fixed = {i for i in seen if seen[i] == before[i] or _identity(inputs[i]) in _LENT}
        if not fixed.issuperset(self._code.changed):
            return None
        if not _CAPTURING.acquire(blocking=False):
            return None
        graph = _ocl.Graph()
        try:
            if _C.is_any_capturing():
                return None
            capture = _Capture(self._code, inputs, fixed, graph)
        except (_UnfitError, RuntimeError) as error:
            is_unfit = isinstance(error, (_UnfitError, torch.OutOfMemoryError))
            if not (is_unfit or graph._graph.was_refused()):  # such as a wait for the device
                raise
            self._room = 0
            return None
        finally:
            _CAPTURING.release()
        capture.idle_counts = capture.use_counts()
        self._captures.append((key, capture))
        self._room -= 1
        return capture


def forget_all() -> None:
    """Frees every graph. Inductor's caches keep the code that holds them."""
    for replayed in list(_ALL):
        replayed.forget()
