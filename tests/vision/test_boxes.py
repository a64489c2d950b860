import pytest
import torch
from helpers import FLOATS, assert_matches, message_of, need
from torchvision import ops


def boxes_within(count, size):
    corners = torch.rand(count, 2) * size
    return torch.cat([corners, corners + 1 + torch.rand(count, 2) * 40], 1)


def same_boxes(boxes, scores, threshold):
    got = ops.nms(boxes.to("ocl"), scores.to("ocl"), threshold)
    wide = torch.promote_types(boxes.dtype, torch.float32)
    assert_matches(got, ops.nms(boxes.to(wide), scores.to(wide), threshold))


@pytest.mark.parametrize("count", [0, 1, 31, 33, 1000, 2048, 2049, 7000])
@pytest.mark.parametrize("threshold", [-1, 0, 0.3, 0.7, 1])
def test_suppression(count, threshold):
    same_boxes(boxes_within(count, 200), torch.rand(count), threshold)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_each_dtype(dtype):
    need(dtype)
    same_boxes(boxes_within(300, 60).to(dtype), torch.rand(300).to(dtype), 0.5)


@pytest.mark.parametrize("threshold", [0.1, 0.2, 0.25, 1 / 3, 0.4, 0.5, 0.6])
def test_overlaps_at_the_threshold_and_equal_scores(threshold):
    corners = torch.randint(40, (3000, 2))
    boxes = torch.cat([corners, corners + torch.randint(6, (3000, 2))], 1)
    same_boxes(boxes.float(), torch.randint(9, (3000,)).float(), threshold)


def test_a_chain_of_boxes_that_each_overlap_the_next():
    left = torch.arange(4200.0)[:, None]
    same_boxes(left * torch.tensor([1, 0, 1, 0]) + torch.tensor([0, 0, 2, 1]), -left[:, 0], 0.3)


def test_strided_boxes_and_classes():
    table = torch.cat([torch.rand(500, 1), boxes_within(500, 90), torch.randint(3, (500, 1))], 1)
    want, got = (
        ops.batched_nms(t[:, 1:5], t[:, 0], t[:, 5], 0.4) for t in (table, table.to("ocl"))
    )
    assert_matches(got, want)
    want, got = (ops.nms(t[::2, 1:5], t[::2, 0], 0.4) for t in (table, table.to("ocl")))
    assert_matches(got, want)


def test_autocast_takes_mixed_dtypes():
    boxes, scores = boxes_within(300, 60), torch.rand(300).half()
    with torch.autocast("ocl"):
        got = ops.nms(boxes.to("ocl"), scores.to("ocl"), 0.5)
    assert_matches(got, ops.nms(boxes, scores.float(), 0.5))


def test_rotated_boxes():
    boxes = torch.rand(60, 5) * torch.tensor([30, 30, 20, 20, 720]) + torch.tensor(
        [0, 0, 1, 1, -360]
    )
    want = ops.box_iou(boxes[:25].double(), boxes[25:].double(), fmt="cxcywhr")
    boxes = boxes.to("ocl")
    assert_matches(ops.box_iou(boxes[:25], boxes[25:], fmt="cxcywhr"), want, torch.float32)
    assert_matches(ops.box_iou(boxes, boxes, fmt="cxcywhr").diagonal(), torch.ones(60))
    assert ops.box_iou(boxes, boxes[:0], fmt="cxcywhr").shape == (60, 0)


def test_bad_arguments_are_named():
    boxes, scores = torch.ones(3, 4, device="ocl"), torch.ones(3, device="ocl")
    for words, *arguments in (
        ("2d tensor", boxes[0], scores),
        ("4 elements", boxes[:, :3], scores),
        ("1d tensor", boxes, boxes),
        ("same number", boxes, scores[:2]),
        ("same device", boxes, scores.cpu()),
        ("floating-point", boxes.long(), scores),
    ):
        assert words in message_of(RuntimeError, ops.nms, *arguments, 0.5)
