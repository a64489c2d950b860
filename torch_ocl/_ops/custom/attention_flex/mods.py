"""flex_attention's `score_mod` and `mask_mod`: what their graphs reveal, and their values."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch._dynamo._trace_wrapped_higher_order_op import TransformGetItemToIndex
from torch.fx import GraphModule, Node
from torch.nn.attention.flex_attention import _vmap_for_bhqkv
from torch.utils._pytree import tree_leaves

Positions = Sequence[Tensor]  # the indices of a tile's batches, heads, queries and keys

_KEYS_OF_VMAP = (
    "FuncTorchBatched",
    "FuncTorchVmapMode",
    "FuncTorchDynamicLayerFrontMode",
    "FuncTorchDynamicLayerBackMode",
)


def name_of(node: Node) -> str:
    """The same for Python's operator, a tensor's method and ATen's overload."""
    return str(getattr(node.target, "__name__", node.target)).partition(".")[0]


def _compact(x: Tensor) -> Tensor:
    """vmap expands a result along the indices that it does not depend on."""
    return x[tuple(slice(None) if stride else slice(1) for stride in x.stride())]


@contextlib.contextmanager
def _allowing_vmap() -> Iterator[None]:
    """An operator that a dispatch mode calls has it turned off."""
    with contextlib.ExitStack() as stack:
        for name in _KEYS_OF_VMAP:
            key = torch._C._dispatch_key_parse(name)
            stack.enter_context(torch._C._SetExcludeDispatchKeyGuard(key, False))
        yield


@dataclass
class Mod:
    """A function of one score's position. Only if it is a graph is anything known about it."""

    function: Callable[..., Any]
    captured: Sequence[Any]

    def _ends(self) -> tuple[list[Node], list[Any]]:
        if not isinstance(self.function, GraphModule):
            return [], []
        graph = self.function.graph
        return graph.find_nodes(op="placeholder"), tree_leaves(graph.output_node().args)

    def is_causal(self) -> bool:
        inputs, results = self._ends()
        if not inputs or not isinstance(results[0], Node):
            return False
        query, key = inputs[2:4]
        return (name_of(results[0]), results[0].args) in (
            ("ge", (query, key)),
            ("le", (key, query)),
        )

    def gradient_places(self) -> list[int]:
        """For a joint graph: the captured values that it gives gradients for."""
        results = self._ends()[1][5:]
        return [place for place, result in enumerate(results) if isinstance(result, Node)]

    def mask(self, positions: Positions) -> Tensor:
        return _compact(self._mapped(self.function, [], positions, []))

    def scores(self, scores: Tensor, positions: Positions) -> Tensor:
        return _compact(self._mapped(self.function, [scores], positions, []))

    def gradients(self, scores: Tensor, positions: Positions, grad: Tensor) -> list[Tensor]:
        """For a joint graph: those of the scores, and of the captured values that have one."""
        places = self.gradient_places()

        def present(*arguments: Any) -> tuple[Tensor, ...]:
            results = self.function(*arguments)
            of_score = torch.zeros_like(arguments[0]) if results[0] is None else results[0]
            return of_score, *(results[5 + place] for place in places)

        # The gradient of a tensor that is indexed arrives summed. That of a number does so only
        # from torch 2.14 on, and is then expanded.
        dims = (0, *(None if self.captured[place].dim() else 0 for place in places))
        of_scores, *others = self._mapped(present, [scores], positions, [grad], dims)
        summed = (
            x if dim is None else _compact(x).sum() for x, dim in zip(others, dims[1:], strict=True)
        )
        return [of_scores, *summed]

    def _mapped(
        self,
        function: Callable[..., Any],
        before: list[Tensor],
        positions: Positions,
        after: list[Tensor],
        out_dims: Any = 0,
    ) -> Any:
        prefix = (0,) * len(before)
        suffix = (0,) * len(after) + (None,) * len(self.captured)
        mapped = _vmap_for_bhqkv(function, prefix, suffix, out_dims)
        with _allowing_vmap(), TransformGetItemToIndex():
            return mapped(*before, *positions, *after, *self.captured)
