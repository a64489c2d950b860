"""Operators that PyTorch offers to every device, but which read their tensors on the host."""

import functools
from typing import NoReturn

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


def _refuse(name: str, *_arguments: object, **_named: object) -> NoReturn:
    raise NotImplementedError(f"PyTorch's aten::{name} takes only CPU tensors. Call .cpu() first.")


for _name in NAMES:
    if _packet := getattr(torch.ops.aten, _name, None):  # later releases drop some
        for _overload in _packet.overloads():
            LIBRARY.impl(getattr(_packet, _overload), functools.partial(_refuse, _name))
