"""Devices without float64, and tensors too large for 32-bit indices."""

import pytest
import torch
from helpers import run_code


def test_float64_is_stored_and_cast_without_fp64():
    code = """
        def same(got, want):
            got = got.cpu()
            assert got.dtype == want.dtype and ((got == want) | (want != want) & (got != got)).all()

        bits = torch.randint(-2**63, 2**63 - 1, (20_000,))
        singles = bits.view(torch.float32)
        halfway = singles.double() / 2 + singles.nextafter(singles * 2).double() / 2
        edges = torch.tensor([0, -0.0, 1e-45, 7e-46, 3.4028235677973366e38, torch.inf]).double()
        x = torch.cat([bits.view(torch.float64), halfway, edges])
        for dtype in (torch.float32, torch.bfloat16, torch.bool):
            same(x.to("ocl").to(dtype), x.to(dtype))
        small = x[x.abs() < 2**62]
        same(small.to("ocl").long(), small.long())
        for source in (singles, bits, bits >> 20, bits.int(), bits.view(torch.uint64), singles.half()):
            same(source.to("ocl").double(), source.double())
        z = torch.view_as_complex(halfway.view(-1, 2))
        same(z.to("ocl")[::3].cfloat(), z[::3].cfloat())
        same(x.to("ocl").flip(0)[torch.tensor([5, 1])], x.flip(0)[[5, 1]])
        print(torch.ocl.get_device_properties().has_fp64, torch.ones(2, device="ocl") / 4)
    """
    printed = run_code(code, TORCH_OCL_DISABLE="fp64")
    assert printed == "False tensor([0.2500, 0.2500], device='ocl:0')\n"


@pytest.mark.slow
def test_more_than_two_to_the_31_elements():
    count = 2**31 + 1000
    if torch.ocl.get_device_properties().max_buffer_size < count:
        pytest.skip("the device has no buffer this large")
    x = torch.zeros(count, dtype=torch.uint8, device="ocl")
    far = torch.tensor([3, count - 2], device="ocl")
    x[far] = 5
    x.index_add_(0, far, x[far]).add_(1)
    assert x[-3:].tolist() == [1, 11, 1]
    assert x.flip(0)[:3].tolist() == [1, 11, 1]
    assert x[4:].argmax().item() == count - 6
    assert x.view(-1, 8).amax(0).tolist() == [1, 1, 1, 11, 1, 1, 11, 1]
    assert x.cumsum(0, dtype=torch.uint8)[-1].item() == (count + 20) % 256
    assert (x > 1).nonzero().flatten().equal(far)
    assert torch.cat([x, x[:4]])[-1].item() == 11
    del x
    torch.ocl.empty_cache()


def test_bytes_are_resized_exactly_without_fp64():
    code = """
        x = torch.randint(256, (1, 3, 48, 60), dtype=torch.uint8)
        for size in (96, 15), (101, 37):
            got, want = (torch.nn.functional.interpolate(t, size, mode="bicubic") for t in (x.to("ocl"), x))
            print(got.cpu().equal(want), len(torch.ocl.fallback_counts()))
    """
    assert (
        run_code(code, TORCH_OCL_DISABLE="fp64", TORCH_OCL_FALLBACK="allow") == "True 0\nTrue 1\n"
    )


def test_float64_arithmetic_without_fp64():
    """The basic operations round exactly, and the functions are within a place of the CPU's."""
    code = """
        def places(function, *inputs):
            got, want = function(*(x.to("ocl") for x in inputs)).cpu(), function(*inputs)
            assert got.dtype == want.dtype and got.isnan().equal(want.isnan())
            bits = [x[~want.isnan()].view(torch.long) for x in (got, want)]
            assert bits[0].sign().equal(bits[1].sign())
            return (bits[0] - bits[1]).abs().max().item()

        edges = [0, 5e-324, 1e-310, 0.5, 1, 1 + 2**-52, 2, 3, 2**53, 1.7e308, torch.inf, torch.nan]
        edges = torch.tensor(edges, dtype=torch.float64)
        pairs = torch.cartesian_prod(*[torch.cat([edges, -edges])] * 2).T
        wild = torch.randint(-2**63, 2**63 - 1, (2, 20_000)).view(torch.float64)
        tame = torch.randn(2, 20_000, dtype=torch.float64) * 5
        close = torch.stack([tame[0], -tame[0] * (1 + tame[1] * 1e-9)])
        a, b = torch.cat([pairs, wild, tame, close], 1)
        print([places(f, a, b) for f in (torch.add, torch.sub, torch.mul, torch.div)], places(torch.reciprocal, a))
        functions = [places(f, a) for f in (torch.exp, torch.log, torch.sin, torch.cos)]
        print(max(*functions, places(torch.pow, *torch.cat([pairs, tame], 1))) <= 1)
    """
    assert run_code(code, TORCH_OCL_DISABLE="fp64") == "[0, 0, 0, 0] 0\nTrue\n"


def test_rotary_embeddings_without_fp64():
    code = """
        def embeddings(device):
            wide = dict(dtype=torch.float64, device=device)
            rates = 1.0 / 10000 ** (torch.arange(0, 56, 2, **wide) / 56)
            angles = torch.outer(torch.arange(64.0, device=device) * 1000, rates)
            spaced = torch.linspace(0, 0.9, 7, **wide)
            turns = torch.polar(torch.ones_like(angles), angles)
            return torch.stack([angles.cos(), -angles.sin()]), spaced**2, turns * torch.cat([turns[1:], turns[:1, :1].expand(1, 28)]), angles.float().mul_(rates)

        for got, want in zip(embeddings("ocl"), embeddings("cpu")):
            torch.testing.assert_close(got.cpu(), want, rtol=1e-7 if got.itemsize == 4 else 1e-15, atol=1e-10)
        print(torch.ocl.fallback_counts())
    """
    assert run_code(code, TORCH_OCL_DISABLE="fp64") == "{}\n"
