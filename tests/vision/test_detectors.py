"""torchvision's own models with random weights, against the CPU."""

import copy

import torch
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
    model = copy.deepcopy(model).to(device)
    optimizer = torch.optim.SGD(model.parameters(), 1)
    scaler = torch.amp.GradScaler(device, 256, enabled=dtype == torch.float16)
    with torch.autocast(device, dtype, enabled=bool(dtype)):
        losses = model(*batch_on(device))
    scaler.scale(sum(losses.values())).backward()
    scaler.step(optimizer)
    return losses, model.cpu()
