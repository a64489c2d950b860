"""The newer form of the scaled product, whose caller names the kind of each scale."""

import torch
from torch import Tensor
from torch.nn.functional import ScalingType

from ._engines import check


def _scale(
    side: str, scales: list[Tensor], recipes: list[int], swizzles: list[int], shape: list[int]
) -> Tensor:
    """`shape` is that of a scale for each row of the left matrix, or each column of the right."""
    check(
        len(scales) == len(recipes) > 0,
        f"scaled_mm: scale_{side} needs one recipe for each scale, but has {len(recipes)} for "
        f"{len(scales)}",
        ValueError,
    )
    kinds = [ScalingType(recipe).name for recipe in recipes]
    check(
        kinds in (["TensorWise"], ["RowWise"]) and not any(swizzles),
        f"scaled_mm: ocl devices take one TensorWise or RowWise scale for a matrix, with no "
        f"swizzle, but scale_{side} is {'swizzled ' * any(swizzles)}{' and '.join(kinds)}",
        NotImplementedError,
    )
    [scale], [kind] = scales, kinds
    if kind == "TensorWise":
        shape = [1, 1]
    check(
        scale.numel() == shape[0] * shape[1] and scale.dtype == torch.float32,
        f"scaled_mm: a {kind} scale_{side} must have {shape[0] * shape[1]} Float element(s), but "
        f"has {scale.numel()} of {scale.dtype}",
        ValueError,
    )
    return scale.reshape(shape)


def _scaled_mm_v2(
    a: Tensor,
    b: Tensor,
    scales_a: list[Tensor],
    recipes_a: list[int],
    swizzles_a: list[int],
    scales_b: list[Tensor],
    recipes_b: list[int],
    swizzles_b: list[int],
    bias: Tensor | None,
    dtype: torch.dtype | None,
    summed: list[int],
    _fast: bool,
    out: Tensor | None = None,
) -> Tensor:
    check(
        a.dim() == b.dim() == 2,
        f"scaled_mm: expected two matrices, but got {a.dim()} and {b.dim()} dimensions",
        ValueError,
    )
    check(
        not summed or (len(summed) == 2 and summed[0] in (1, -1) and summed[1] in (0, -2)),
        f"scaled_mm: ocl devices take only the contraction_dim (1, 0), not {tuple(summed)}. "
        "Transpose the matrices instead.",
        NotImplementedError,
    )
    check(
        a.size(1) == b.size(0),
        f"scaled_mm: mat_a and mat_b shapes cannot be multiplied ({a.size(0)}x{a.size(1)} and "
        f"{b.size(0)}x{b.size(1)})",
        ValueError,
    )
    left = _scale("a", scales_a, recipes_a, swizzles_a, [a.size(0), 1])
    right = _scale("b", scales_b, recipes_b, swizzles_b, [1, b.size(1)])
    if dtype is None and out is not None:
        dtype = out.dtype
    return torch._scaled_mm(a, b, left, right, bias, None, dtype)
