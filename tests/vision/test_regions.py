from functools import partial

import pytest
import torch
from helpers import FLOATS, assert_matches, check, in_both_formats, message_of, random
from torchvision import ops

POOLS = {
    "align": partial(ops.roi_align, sampling_ratio=2),
    "align, three samples": partial(ops.roi_align, sampling_ratio=3, aligned=True),
    "align, adaptive": ops.roi_align,
    "align, adaptive and shifted": partial(ops.roi_align, aligned=True),
    "pool": ops.roi_pool,
    "sensitive align": partial(ops.ps_roi_align, sampling_ratio=2),
    "sensitive align, adaptive": ops.ps_roi_align,
    "sensitive pool": ops.ps_roi_pool,
}
each_pool = pytest.mark.parametrize("pool", POOLS.values(), ids=POOLS)


def regions(count, images, size):
    """From under a pixel to most of the image, some outside it. They are exact in float16."""
    corners = torch.randint(-size, 4 * size, (count, 2)) / 4
    sizes = (torch.rand(count, 2) ** 2 * 4 * size).ceil() / 4
    return torch.cat([torch.randint(images, (count, 1)), corners, corners + sizes], 1)


def against_the_cpu(pool, x, rois, *arguments):
    """The CPU computes in float32 too, as the last bit of a coordinate decides its bin."""
    wide, results = torch.promote_types(x.dtype, torch.float32), []
    for image in (x.to("ocl"), x.to(wide, copy=True)):
        out = pool(image.requires_grad_(), rois.to(x.dtype).to(image), *arguments)
        weights = torch.arange(out.numel()).sin().mul(8).round().view(out.shape).to(out)
        results.append([out, *torch.autograd.grad(out, image, weights)])
    for got, want in zip(*results, strict=True):
        assert_matches(got, want, x.dtype)


@each_pool
@pytest.mark.parametrize("channels, size", [(6, (2, 3)), (54, (3, 2)), (98, 7), (1, 1)])
def test_results_and_gradients(pool, channels, size):
    for x in in_both_formats(random(3, channels, 21, 35)):
        against_the_cpu(pool, x, regions(70, 3, 60), size, 0.5)


@each_pool
@pytest.mark.parametrize("dtype", FLOATS[1:], ids=str)
def test_other_dtypes(pool, dtype):
    against_the_cpu(pool, random(2, 12, 17, 19, dtype=dtype), regions(40, 2, 16), 2)


@each_pool
def test_a_scale_that_is_not_exact(pool):
    rois = regions(200, 2, 90) + torch.rand(200, 5) * torch.tensor([0, 0.1, 0.1, 0.1, 0.1])
    against_the_cpu(pool, random(2, 9, 25, 30), rois, 3, 0.3)


@each_pool
def test_more_regions_than_one_pass_takes(pool):
    against_the_cpu(pool, random(2, 4, 30, 30), regions(4200, 2, 30), 2)


@each_pool
def test_a_bin_that_is_shared_between_work_items(pool):
    rois = torch.tensor([[0, 2, 3, 290, 280], [0, -50, 100, 400, 320], [0, 5, 5, 6, 7]])
    against_the_cpu(pool, random(1, 2, 300, 300), rois, 1)


@each_pool
def test_regions_that_are_empty_reversed_or_far_away(pool):
    rois = [[0, 4, 4, 4, 4], [0, 9, 8, 2, 1], [0, 90, 90, 99, 99]]
    rois += [[0, -40, -40, -20, -20], [0, -200, -200, 200, 200], [0, 0, 0, 11, 11]]
    against_the_cpu(pool, random(1, 4, 12, 12), torch.tensor(rois), 2)


@each_pool
def test_a_region_that_is_reversed_along_one_axis(pool):
    x, rois = random(1, 4, 12, 12), torch.tensor([[0.0, 9, 1, 2, 8]])
    if pool is POOLS["align, adaptive and shifted"]:  # it has no samples, and the CPU raises
        assert_matches(pool(x.to("ocl"), rois.to("ocl"), 2), torch.zeros(1, 4, 2, 2))
    else:
        against_the_cpu(pool, x, rois, 2)


@each_pool
def test_no_regions(pool):
    x = random(1, 4, 5, 5).to("ocl").requires_grad_()
    out = pool(x, x.new_empty(0, 5), 2)
    assert out.shape == pool(x.cpu(), torch.empty(0, 5), 2).shape
    assert torch.autograd.grad(out.sum(), x)[0].cpu().equal(torch.zeros(x.shape))


@each_pool
def test_wild_coordinates_spoil_only_their_own_regions(pool):
    x, good = random(1, 4, 12, 12), torch.tensor([[0.0, 1, 2, 9, 8]])
    wild = [[0, -a, -a, a, a] for a in (1e9, 1e38, torch.inf, torch.nan)]
    image = x.to("ocl").requires_grad_()
    out = pool(image, torch.cat([good, torch.tensor(wild)]).to("ocl"), 2)
    assert_matches(out[:1], pool(x, good, 2))
    assert torch.autograd.grad(out.sum(), image)[0].cpu().shape == x.shape


@each_pool
def test_gradients_repeat_bit_for_bit(pool):
    x, rois = random(2, 8, 20, 20).to("ocl").requires_grad_(), regions(500, 2, 20).to("ocl")
    first, *others = (torch.autograd.grad(pool(x, rois, 2).sin().sum(), x)[0] for _ in range(4))
    assert all(map(first.equal, others))


@each_pool
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_autocast_computes_in_float32(pool, dtype):
    """No half type holds these coordinates."""
    x, rois = random(1, 4, 6, 3000, dtype=dtype), torch.tensor([[0, 2500.7, 1.3, 2507.1, 4.6]])
    image, wide = x.to("ocl").requires_grad_(), x.float().requires_grad_()
    with torch.autocast("ocl", dtype):
        got = pool(image, rois.to("ocl"), 2)
    want = pool(wide, rois, 2)
    assert_matches(got, want, dtype)
    got.sum().backward(), want.sum().backward()
    assert_matches(image.grad, wide.grad, dtype)


@each_pool
@pytest.mark.parametrize("image", [-1, 2, torch.nan])
def test_an_image_outside_the_batch_is_reported(pool, image):
    x, rois = torch.ones(2, 4, 5, 5, device="ocl"), torch.tensor([[image, 0.0, 0, 3, 3]])
    with pytest.raises(RuntimeError, match="outside the batch"):
        pool(x, rois.to("ocl"), 2).cpu()


def test_bad_arguments_are_named():
    x, rois = torch.ones(1, 6, 5, 5, device="ocl"), torch.zeros(1, 5, device="ocl")
    for words, pool, *arguments in (
        ("Tensor[N, C, H, W]", ops.roi_align, x[0], rois, 2),
        ("same type", ops.roi_align, x.half(), rois, 2),
        ("same device", ops.roi_pool, x, rois.cpu(), 2),
        ("floating-point", ops.roi_pool, x.int(), rois.int(), 2),
        ("output size", ops.roi_align, x, rois, -1),
        ("input is empty", ops.roi_align, x[:, :, :0], rois, 2),
        ("multiple of", ops.ps_roi_align, x, rois, 2),
    ):
        assert words in message_of(RuntimeError, pool, *arguments)


def test_a_huge_sampling_ratio_takes_the_counted_fallback(allow_fallback):
    rois = torch.tensor([[0, 1, 1, 3, 3]])
    check(
        lambda x: ops.roi_align(x, rois.to(x), 1, sampling_ratio=257),
        random(1, 1, 5, 5),
        exact=True,
    )
    assert list(torch.ocl.fallback_counts()) == ["torchvision::roi_align"]


def test_compiled():
    rois = regions(9, 1, 12)

    def pool(x):
        return ops.roi_align(x.sin(), rois.to(x), 2, sampling_ratio=2).relu()

    for x in in_both_formats(random(1, 4, 12, 12)):
        check(
            lambda x: (pool if x.is_cpu else torch.compile(pool, fullgraph=True))(x), x, grad=True
        )
