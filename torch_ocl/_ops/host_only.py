"""Operators that PyTorch offers to every device, but which read tensors on the host."""

import functools
from typing import Any, NoReturn

import torch

from ._register import LIBRARY

NAMES = frozenset(
    (
        "_grid_sampler_2d_cpu_fallback",
        "_grid_sampler_2d_cpu_fallback_backward",
        "_rowwise_prune",
        "_saturate_weight_to_fp16",
        "_sobol_engine_draw",
        "_sobol_engine_ff_",
        "_sobol_engine_initialize_state_",
        "_sobol_engine_scramble_",
        "choose_qparams_optimized",
        "fbgemm_linear_fp16_weight",
        "fbgemm_linear_fp16_weight_fp32_activation",
        "fbgemm_linear_int8_weight",
        "fbgemm_linear_int8_weight_fp32_activation",
        "fbgemm_linear_quantize_weight",
        "fbgemm_pack_gemm_matrix_fp16",
        "fbgemm_pack_quantized_matrix",
    )
)
# These read only their second argument there, which holds sizes.
_WITH_SIZES = ("_reshape_from_tensor", "gru.data", "lstm.data", "rnn_relu.data", "rnn_tanh.data")
_AUTOGRAD = torch.library.Library("aten", "IMPL", "AutogradPrivateUse1")


def _refuse(name: str, *_arguments: object, **_named: object) -> NoReturn:
    raise NotImplementedError(f"PyTorch's aten::{name} takes only CPU tensors. Call .cpu() first.")


def _fetch_sizes(op: Any, data: torch.Tensor, sizes: torch.Tensor, *others: object) -> Any:
    return op._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, data, sizes.cpu(), *others)


for _name in _WITH_SIZES:
    _base, _, _overload = _name.partition(".")
    _op = getattr(getattr(torch.ops.aten, _base), _overload or "default")
    for _library in (LIBRARY, _AUTOGRAD):
        _library.impl(_op, functools.partial(_fetch_sizes, _op))

for _name in NAMES:
    if _packet := getattr(torch.ops.aten, _name, None):  # later releases drop some
        for _overload in _packet.overloads():
            LIBRARY.impl(getattr(_packet, _overload), functools.partial(_refuse, _name))
