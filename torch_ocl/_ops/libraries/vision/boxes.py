"""Overlaps of boxes."""

from functools import partial

import torch
from torch import Tensor

from .... import _C
from ..._engines import check, launcher, math_type, widened
from .checks import check_dtypes, check_shape

# A box keeps one bit for each other box of its stripe, so memory is linear in the boxes.
_STRIPE = 2048


def _rounded_down(threshold: float, dtype: torch.dtype) -> float:
    """What a value of `dtype` exceeds just when it exceeds the threshold."""
    nearest = torch.tensor(threshold, dtype=dtype, device="cpu")
    if nearest.item() > threshold:
        nearest = nearest.nextafter(nearest.new_tensor(-torch.inf))
    return nearest.item()


def nms(boxes: Tensor, scores: Tensor, threshold: float, stripe: int = _STRIPE) -> Tensor:
    check(boxes.dim() == 2, f"boxes should be a 2d tensor, got {boxes.dim()}D")
    check(boxes.size(1) == 4, f"boxes should have 4 elements in dimension 1, got {boxes.size(1)}")
    check(scores.dim() == 1, f"scores should be a 1d tensor, got {scores.dim()}D")
    check(
        len(boxes) == len(scores),
        "boxes and scores should have same number of elements in dimension 0, got "
        f"{len(boxes)} and {len(scores)}",
    )
    if not (count := len(boxes)):
        return boxes.new_empty(0, dtype=torch.long)
    dtype = math_type(check_dtypes("nms", boxes=boxes))
    rows = -(-count // 32) * 32
    words = min(rows, stripe) // 32
    threshold = _rounded_down(threshold, dtype)
    order = scores.argsort(descending=True, stable=True)
    boxes = widened(boxes).index_select(0, order).contiguous()
    overlaps = boxes.new_empty(_C.to_int32(words * rows), dtype=torch.int32)
    dropped = boxes.new_zeros(rows // 32, dtype=torch.int32)
    kernel = partial(launcher, "vision/suppression.cl", STRIPE=stripe)
    find = kernel("find_overlaps", dtype, words * rows, loads=32 * words * rows)
    find(boxes=boxes, count=count, threshold=threshold, overlaps=overlaps, rows=rows, words=words)
    settle = kernel("settle_stripe", dtype, 1, group=64)
    for first in range(0, count, stripe):
        settle(overlaps=overlaps, rows=rows, first=first, dropped=dropped)
        if (later := count - first - stripe) > 0:
            drop = kernel("drop_later", dtype, words * later, loads=32 * words * later)
            drop(boxes=boxes, threshold=threshold, first=first, later=later, dropped=dropped)
    kept = boxes.new_empty(count, dtype=torch.bool)
    kernel("list_kept", dtype, count)(dropped=dropped, count=count, kept=kept)
    return order[kept]


def box_iou_rotated(first: Tensor, second: Tensor) -> Tensor:
    check_shape("box_iou_rotated", "boxes1", first, "N", 5)
    check_shape("box_iou_rotated", "boxes2", second, "M", 5)
    dtype = check_dtypes("box_iou_rotated", boxes1=first, boxes2=second)
    out = first.new_empty(len(first), len(second), dtype=torch.float32)
    run = launcher("vision/rotated.cl", "rotated_iou", dtype, _C.to_int32(out.numel()))
    run(a=first.contiguous(), b=second.contiguous(), rows=len(first), columns=len(second), out=out)
    return out
