"""The cases of float8 and quantized tensors."""

import warnings

import torch
from torch import Tensor

from ..workload import forward

_FORMATS = "e4m3fn e5m2 e4m3fnuz e5m2fnuz e8m0fnu"


def _casts(x: Tensor) -> Tensor:
    dtypes = [getattr(torch, f"float8_{name}") for name in _FORMATS.split()]
    return torch.stack([x.to(dtype).float() for dtype in dtypes])


def _scaled_product(a: Tensor, b: Tensor, scale: Tensor) -> Tensor:
    a, b = a.to(torch.float8_e4m3fn), b.to(torch.float8_e4m3fn).T
    return torch._scaled_mm(a, b, scale, scale, out_dtype=torch.float32)


def _quantized(x: Tensor) -> Tensor:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*deprecated")
        return torch.quantize_per_tensor(x, 0.125, 3, torch.qint8).dequantize()


SMALL = {
    "float8 casts": forward(_casts, (37,)),
    "float8 product": forward(_scaled_product, (1, 32), (16, 32), ()),
    "quantized tensor": forward(_quantized, (37,)),
}
