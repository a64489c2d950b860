"""PyTorch's tables that list its own fused attention operators, but not the device's."""

from types import ModuleType
from typing import Any

import torch

from ._patch import patch

aten = torch.ops.aten


@patch("torch.utils.flop_counter")
def _count_attention(counter: ModuleType) -> None:
    """`FlopCounterMode` would count no operations for the device's attention."""
    from .._ops.attention_flash import Call

    def of_flash(*arguments: Any, **_: Any) -> int:
        """As PyTorch counts, masks save nothing."""
        call = Call(*arguments)
        lengths = [
            [x.size(1)] * len(x) if offsets is None else counter._offsets_to_lengths(offsets, most)
            for x, offsets, most in (
                (call.query, call.query_offsets, call.most_queries),
                (call.key, call.key_offsets, call.most_keys),
            )
        ]
        if call.pages is not None and call.key_offsets is None:
            lengths[1] = [call.key.size(1) * call.pages.size(1)] * len(call.pages)
        scores = call.query.size(-2) * sum(a * b for a, b in zip(*lengths, strict=True))
        return 2 * scores * (call.query.size(-1) + call.value.size(-1))

    def of_flash_gradients(*arguments: Any, **_: Any) -> int:
        widths = arguments[4].size(-1), arguments[6].size(-1)
        return of_flash(*arguments[4:]) // sum(widths) * (3 * widths[0] + 2 * widths[1])

    registry = counter.flop_registry
    for ours, formula in {
        aten._scaled_dot_product_fused_attention_overrideable: registry[
            aten._scaled_dot_product_flash_attention
        ],
        aten._scaled_dot_product_fused_attention_overrideable_backward: registry[
            aten._scaled_dot_product_flash_attention_backward
        ],
        torch.ops.ocl._flash_attention: of_flash,
        torch.ops.ocl._flash_attention_gradients: of_flash_gradients,
    }.items():
        registry.setdefault(ours, formula)


@patch("torch.distributed.tensor")
def _shard_attention(tensors: ModuleType) -> None:
    """DTensor has no rule for the device's attention, whose batches and heads may be split."""
    from torch.distributed.tensor.experimental import register_sharding

    whole = tensors.Replicate()

    def choices(operands: tuple[Any, ...]) -> list[Any]:
        """A key's head must stay with its queries."""
        ranks = operands[0].mesh.size()
        is_even = operands[0].shape[1] == operands[1].shape[1] or operands[1].shape[1] % ranks == 0
        return [whole, tensors.Shard(0), *[tensors.Shard(1)] * is_even]

    def of_bias(bias: Any, split: Any) -> Any:
        if not hasattr(bias, "shape"):
            return None
        dim = getattr(split, "dim", -9) - 4 + len(bias.shape)
        return tensors.Shard(dim) if dim >= 0 and bias.shape[dim] > 1 else whole

    def only_tensors(arguments: tuple[Any, ...], placement: Any) -> list[Any]:
        return [placement if hasattr(x, "mesh") else None for x in arguments]

    @register_sharding(aten._scaled_dot_product_fused_attention_overrideable.default)
    def forward(*arguments: Any, **_: Any) -> list[Any]:
        return [
            (
                [split, split, None, None, None, None, whole, whole, None],
                [split] * 3
                + [of_bias(bias, split) for bias in arguments[3:4]]
                + only_tensors(arguments[4:], whole),
            )
            for split in choices(arguments)
        ]

    @register_sharding(aten._scaled_dot_product_fused_attention_overrideable_backward.default)
    def backward(*arguments: Any, **_: Any) -> list[Any]:
        return [
            (
                [split, split, split, None],
                [split] * 4
                + [of_bias(arguments[4], split), None, split, split]
                + only_tensors(arguments[8:], whole),
            )
            for split in choices(arguments[1:])
        ]
