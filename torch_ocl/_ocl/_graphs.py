"""Capturing a stream's work once, and replaying it without Python or the dispatcher."""

import contextlib
import functools
from collections.abc import Iterator
from types import FunctionType, SimpleNamespace
from typing import Any

import torch

from .. import _C
from ._devices import current_device, synchronize
from ._streams import Stream, current_stream
from ._streams import stream as stream_context

Pool = tuple[int, int]

_GRAPHED_FOR_CUDA = torch.cuda.make_graphed_callables  # before the shim replaces it


class Graph:
    """Launches and copies that read and write the same memory at each replay."""

    def __init__(self) -> None:
        self._graph = _C.Graph()

    def capture_begin(self, pool: Pool | None = None, capture_error_mode: str = "global") -> None:
        """From here on, the current stream's work is recorded and not run."""
        self._graph.capture_begin(pool or (0, 0))

    def capture_end(self) -> None:
        """Ends the capture. The graph can then be replayed."""
        self._graph.capture_end()

    def replay(self) -> None:
        """Queues the work on the current stream."""
        self._graph.replay()

    def reset(self) -> None:
        """Frees the capture and its memory."""
        self._graph.reset()

    def pool(self) -> Pool:
        """The graph's memory pool. Another capture may share it, if they never replay at once."""
        return self._graph.pool()

    def debug_dump(self, debug_path: str) -> None:
        """Writes how the graph is replayed, and a line for each launch and copy."""
        self._graph.debug_dump(str(debug_path))


@functools.cache
def _capture_stream(device: int) -> Stream:
    """Not the default stream, which other threads go on using."""
    return Stream(device)


@contextlib.contextmanager
def graph(
    graph: Graph,
    pool: Pool | None = None,
    stream: torch.Stream | None = None,
    capture_error_mode: str = "global",
    enable_annotations: bool = False,
) -> Iterator[None]:
    """Captures the work of a `with` block, on a side stream unless it is given one.

    If the block raises, the graph is left empty.
    """
    stream = stream or _capture_stream(current_device())
    synchronize(current_stream().device)
    with stream_context(stream):
        graph.capture_begin(pool)
        try:
            yield
        except BaseException:
            graph.reset()
            raise
        graph.capture_end()


def graph_pool_handle() -> Pool:
    """A new memory pool, for graphs that never replay at the same time to share."""
    return _C.new_graph_pool()


def is_current_stream_capturing() -> bool:
    """Whether the current stream's work is being recorded into a graph."""
    return _C.is_capturing()


def make_graphed_callables(callables: Any, sample_args: Any, *others: Any, **named: Any) -> Any:
    """As `torch.cuda.make_graphed_callables`: forward and backward passes that replay graphs."""
    # It is PyTorch's own function, which is shown this module in the place of `torch.cuda`.
    ours = {
        "cuda": SimpleNamespace(**vars(torch.get_device_module("ocl")), CUDAGraph=Graph),
        "is_autocast_enabled": functools.partial(torch.is_autocast_enabled, "ocl"),
    }
    names = {"torch": SimpleNamespace(**vars(torch) | ours), "graph_pool_handle": graph_pool_handle}
    theirs = _GRAPHED_FOR_CUDA
    make = FunctionType(theirs.__code__, theirs.__globals__ | names, None, theirs.__defaults__)
    make.__kwdefaults__ = theirs.__kwdefaults__
    return make(callables, sample_args, *others, **named)
