"""torchvision's own models with random weights, against the CPU."""

import copy
from collections import defaultdict

import pytest
import torch
from helpers import assert_matches
from torchvision.models import detection
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone

SIZE = 96


def batch_on(device):
    images = torch.rand(2, 3, SIZE, SIZE, generator=torch.Generator().manual_seed(1))
    boxes = torch.tensor([[[8, 10, 50, 44], [40, 30, 90, 88]], [[3, 50, 30, 80], [20, 5, 85, 60]]])
    masks = images[:, :2] > 0.3
    targets = [
        {"boxes": b.float(), "labels": torch.tensor([1, 2]), "masks": m.byte()}
        for b, m in zip(boxes, masks, strict=True)
    ]
    return [*images.to(device)], [{k: v.to(device) for k, v in t.items()} for t in targets]


def mask_rcnn(**options):
    """Its samples have room for every anchor and proposal, as devices draw different numbers."""
    backbone = resnet_fpn_backbone(
        backbone_name="resnet18", weights=None, norm_layer=torch.nn.BatchNorm2d, trainable_layers=5
    )
    sizes = {"min_size": SIZE, "max_size": SIZE, "rpn_batch_size_per_image": 10_000}
    return detection.MaskRCNN(backbone, 3, **sizes, **options)


def step(model, device, dtype=None):
    """The losses, and how far a step of SGD moves the weights of each of the model's parts."""
    trained = copy.deepcopy(model).to(device)
    optimizer = torch.optim.SGD(trained.parameters(), 1)
    scaler = torch.amp.GradScaler(device, 256, enabled=dtype == torch.float16)
    with torch.autocast(device, dtype, enabled=bool(dtype)):
        losses = trained(*batch_on(device))
    scaler.scale(sum(losses.values())).backward()
    scaler.step(optimizer)
    moves = defaultdict(list)
    for (name, before), after in zip(model.named_parameters(), trained.parameters(), strict=True):
        moves[".".join(name.split(".")[:2])].append((after.cpu() - before).detach().flatten())
    return torch.stack([*losses.values()]), {part: torch.cat(x) for part, x in moves.items()}


def gaps(moves, wanted):
    return {part: ((moves[part] - x).norm() / x.norm()).item() for part, x in wanted.items()}


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    return mask_rcnn(
        rpn_post_nms_top_n_train=40, rpn_post_nms_top_n_test=20, box_detections_per_img=3
    )


@pytest.fixture(scope="module")
def on_cpu(model):
    return step(model, "cpu")


def test_a_step(model, on_cpu):
    """A rounding error that crosses a ReLU's zero changes a whole term of a gradient."""
    losses, moves = step(model, "ocl")
    assert_matches(losses, on_cpu[0])
    assert all(gap < 5e-3 for gap in gaps(moves, on_cpu[1]).values())


def test_a_step_under_autocast(model, on_cpu):
    """It may be twice as far from the step in float32 as the CPU's own autocast is."""
    losses, moves = step(model, "ocl", torch.float16)
    assert_matches(losses.half(), on_cpu[0], torch.float16)
    allowed = gaps(step(model, "cpu", torch.float16)[1], on_cpu[1])
    for part, gap in gaps(moves, on_cpu[1]).items():
        assert gap < 2 * allowed[part] < 1, part


@torch.no_grad()
def test_detections(model):
    want, got = (copy.deepcopy(model).eval().to(d)(batch_on(d)[0]) for d in ("cpu", "ocl"))
    for found, wanted in zip(got, want, strict=True):
        assert len(wanted["labels"]) == 3
        for name in ("labels", "scores", "boxes"):
            assert_matches(found[name], wanted[name])
        torch.testing.assert_close(found["masks"].cpu(), wanted["masks"], rtol=0, atol=1e-3)
