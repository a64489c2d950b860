"""Keeps the device's fused operators out of exported graphs, so that they run anywhere."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ._patch import patch

aten = torch.ops.aten


def _composed_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_bias: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    return_debug_mask: bool = False,
    *,
    scale: float | None = None,
) -> tuple[Any, ...]:
    """The other results serve only the fused backward pass."""
    out, _ = aten._scaled_dot_product_attention_math(
        query, key, value, attn_bias, dropout_p, is_causal, scale=scale, enable_gqa=True
    )
    # Views that follow were traced for a result that lies in the query's order.
    order = [*sorted(range(3), key=query.stride, reverse=True), 3]
    if query.stride(3) == 1:
        out = out.permute(order).contiguous().permute([order.index(d) for d in range(4)])
    return out, None, None, None, query.size(2), key.size(2), None, None, None


@patch("torch.export.exported_program:ExportedProgram.run_decompositions")
def _add_decomposition(decompose: Callable[..., Any]) -> Callable[..., Any]:
    """An exported program with the device's fused attention would run nowhere else. The default
    table cannot take it apart, as Inductor reads that too.
    """
    fused = aten._scaled_dot_product_fused_attention_overrideable.default

    @functools.wraps(decompose)
    def with_attention(self: Any, decomp_table: Any = None, *others: Any, **named: Any) -> Any:
        table = torch.export.default_decompositions() if decomp_table is None else decomp_table
        if isinstance(table, torch.export.CustomDecompTable):
            table = {fused: _composed_attention} | table.materialize()
        return decompose(self, table, *others, **named)

    return with_attention


@patch("torch._decomp.decompositions")
def _trace_layers_as_elsewhere(_module: object) -> None:
    """Tracing would prefer the device's recurrent layers to PyTorch's decompositions of them."""
    keys = torch._C.DispatchKey

    def as_elsewhere(op: Any, *arguments: Any) -> Any:
        result = op.py_kernels[keys.CompositeImplicitAutograd](*arguments)
        # Export keeps an operator whole by changing these two kernels for a while.
        return op.py_kernels[keys.AutogradCPU](*arguments) if result is NotImplemented else result

    for op in (aten.gru.input, aten.lstm.input, aten.rnn_relu.input, aten.rnn_tanh.input):
        op.py_impl(keys.AutogradPrivateUse1)(functools.partial(as_elsewhere, op))
