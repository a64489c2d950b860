import itertools
import math

import pytest
import torch
from expecttest import assert_expected_inline
from helpers import DTYPES, check, count_launches, laid_out, message_of, random, shapes, to_device
from hypothesis import given
from hypothesis import strategies as st


@given(st.data(), shapes(), st.sampled_from(["up", "down", "within"]), st.booleans())
def test_between_any_layouts(data, shape, direction, non_blocking):
    narrower = [data.draw(st.sampled_from([size, size, 1])) for size in shape]
    source = data.draw(laid_out(narrower, data.draw(st.sampled_from([torch.int16, torch.float32]))))
    target = data.draw(laid_out(shape))
    want = target.clone().copy_(source)
    target = target if direction == "down" else to_device(target)
    target.copy_(source if direction == "up" else to_device(source), non_blocking)
    torch.ocl.synchronize()
    assert target.cpu().equal(want)


@pytest.mark.parametrize(
    "source, target", [*itertools.pairwise(DTYPES), *itertools.pairwise(DTYPES[::-2])]
)
def test_casts(source, target):
    x = (random(1003, dtype=source) * (source.is_floating_point * 20 + 1)).to(source)
    random(0, dtype=target)
    assert x.to("ocl").to(target).cpu().equal(x.to(target))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_types_convert_exactly(dtype):
    every = torch.arange(-(2**15), 2**15).short().view(dtype)
    between = torch.cat(
        [torch.randn(99_999) * 10 ** torch.randint(-9, 9, (99_999,)).float(), every.float()]
    )
    for x, target in ((every, torch.float32), (between, dtype)):
        torch.testing.assert_close(
            x.to("ocl").to(target).cpu(), x.to(target), rtol=0, atol=0, equal_nan=True
        )


@pytest.mark.parametrize(
    "dtype", [torch.complex64, torch.complex128, torch.float8_e5m2, torch.uint32, torch.bool]
)
def test_any_dtype_is_moved_and_filled(dtype):
    x = torch.randint(0, 2, (70, 90)).to(dtype)
    moved = x.to("ocl").t().contiguous()
    moved[3].fill_(1)
    want = x.t().contiguous()
    want[3].fill_(1)
    assert moved.cpu().view(torch.uint8).equal(want.view(torch.uint8))


def test_lazy_conjugates_and_negatives():
    z = random(5, 4, dtype=torch.complex64)
    assert z.conj().to("ocl").cpu().equal(z.conj())
    assert z.to("ocl").conj().resolve_conj().cpu().equal(z.conj())
    assert z.to("ocl").conj().imag.cpu().equal(-z.imag)
    assert z.real.to("ocl").to(torch.complex64).cpu().equal(z.real + 0j)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_tiled_transposes(dtype):
    x = random(3, 131, 5, 77, dtype=dtype)
    check(
        lambda x: [x.permute(p).contiguous() for p in [(0, 2, 3, 1), (3, 2, 1, 0), (2, 3, 0, 1)]], x
    )


def test_odd_byte_offsets():
    def shuffle(x):
        x[3:20].copy_(x[41:58])
        x[21:24].fill_(7)
        return x

    check(shuffle, random(67, dtype=torch.uint8))


def test_cat_promotes_and_skips_empty_tensors():
    parts = [random(3, 4), torch.zeros(0), random(3, 50, dtype=torch.int32), random(2, 3).t()]
    check(lambda parts: torch.cat(parts, -1), parts, exact=True)


def test_non_blocking_upload_outlives_its_source():
    uploads = []
    for step in range(30):
        source = torch.full((50_000,), float(step), pin_memory=step % 2 == 0)
        uploads.append(source.to("ocl", non_blocking=True))
        del source
        torch.full((50_000,), math.nan, pin_memory=step % 2 == 0)
    assert torch.stack(uploads).cpu().equal(torch.arange(30.0)[:, None].expand(-1, 50_000))


def test_between_devices(second_device):
    x = random(30, 40)
    moved = x.to("ocl:0")[:, ::2].t().to(second_device, torch.int32)
    assert moved.device == torch.device(second_device)
    assert moved.cpu().equal(x[:, ::2].t().int())


def test_resize_keeps_the_leading_values():
    x = torch.arange(30.0, device="ocl").resize_(500_000)
    assert x[:30].tolist() == list(range(30))


def test_errors_name_their_cause():
    x = torch.ones(6, device="ocl")
    assert_expected_inline(
        message_of(RuntimeError, x.copy_, torch.ones(4)),
        """copy_: a source of shape [4] does not broadcast to the shape [6]""",
    )
    assert_expected_inline(
        message_of(RuntimeError, x[1:].copy_, x[:-1]),
        """unsupported operation: some elements of the input tensor and the written-to tensor refer to a single memory location. Please clone() the tensor before performing the operation.""",
    )


@pytest.mark.parametrize("join", [torch.cat, torch.stack, torch.hstack, torch.dstack])
def test_forward_mode_through_a_join_with_a_constant(join):
    check(lambda x, t, c: torch.func.jvp(lambda x: join([x, c]), (x,), (t,)), *random(3, 2, 4))


@given(st.data(), st.sampled_from([torch.uint8, torch.float16, torch.float32, torch.int64]))
def test_joining_any_layouts(data, dtype):
    shape = data.draw(shapes(20_000).filter(len))
    dim = data.draw(st.integers(0, len(shape) - 1))
    parts = [
        data.draw(laid_out([*shape[:dim], size, *shape[dim + 1 :]], dtype))
        for size in data.draw(st.lists(st.integers(0, 9), min_size=1, max_size=4))
    ]
    check(lambda *parts: torch.cat([*parts, *parts[0].split(2, dim)], dim), *parts, exact=True)


@pytest.mark.parametrize("dtype", [torch.bool, torch.float32, torch.complex128])
def test_joining_many_takes_few_launches(dtype):
    parts = [random(2, 3, 4, 5, dtype=dtype).movedim(-1, 1) for _ in range(150)]
    for dim in range(4):
        check(lambda *parts, dim=dim: torch.cat(parts, dim), *parts, exact=True)
    moved = [part.to("ocl") for part in parts]
    assert count_launches(lambda: torch.cat(moved, 1)) <= 8


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32, torch.int64])
def test_flipping_rows_and_stacking_columns(dtype):
    check(lambda x: (x.flip(1), torch.stack([x, x + 1], 2)), random(9, 37, dtype=dtype), exact=True)


def test_large_inputs_join_in_wide_units():
    past, new = random(2, 3, 700, 64, dtype=torch.half), random(2, 1, 3, 64, dtype=torch.half)
    check(lambda past, new: torch.cat([past, new.transpose(1, 2)], 2), past, new, exact=True)
    check(lambda past: torch.cat([past[..., 1:], past[..., :3]], 3), past, exact=True)
