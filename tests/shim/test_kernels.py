"""Which kernel of a custom operator serves the device, when one is registered for "cuda"."""

import itertools
import uuid

import pytest
import torch
from torch.library import custom_op, register_kernel

NUMBERS = {"default": 1, "cuda": 2, "ocl": 3, "cpu": 4}


@pytest.fixture
def library():
    with torch.library._scoped_library(f"n{uuid.uuid4().hex}", "FRAGMENT") as scoped:
        scoped.define("which(Tensor x) -> Tensor")
        yield scoped


def giving(number):
    return lambda x: torch.full_like(x, number)


def chosen(library, device="cuda"):
    return getattr(torch.ops, library.ns).which(torch.zeros((), device=device)).item()


@pytest.mark.parametrize(
    "kinds, best",
    [
        (("cuda", "default"), "default"),
        (("cuda", "cpu"), "cuda"),
        (("cuda", "ocl"), "ocl"),
        (("cuda", "default", "ocl"), "ocl"),
    ],
)
def test_the_order_of_registration_does_not_matter(library, kinds, best):
    for order in itertools.permutations(kinds):
        with torch.library._scoped_library(library.ns, "FRAGMENT") as kernels:
            for kind in order:
                register_kernel(f"{library.ns}::which", kind, giving(NUMBERS[kind]), lib=kernels)
            assert chosen(library) == NUMBERS[best], order


def test_a_kernel_for_both_names_is_ours(library):
    register_kernel(f"{library.ns}::which", "default", giving(1), lib=library)
    register_kernel(f"{library.ns}::which", ["cuda", "ocl"], giving(3), lib=library)
    assert (chosen(library), chosen(library, "cpu")) == (3, 1)


def test_a_cuda_kernel_goes_with_its_library(library):
    name = f"{library.ns}::which"
    with torch.library._scoped_library(library.ns, "FRAGMENT") as kernels:
        register_kernel(name, "cuda", giving(2), lib=kernels)
        assert chosen(library) == 2
    assert not torch._C._dispatch_has_kernel_for_dispatch_key(name, "PrivateUse1")


@pytest.mark.parametrize("first_serves, best", [(None, 1), ("cpu", 2)])
def test_custom_op(library, first_serves, best):
    @custom_op(f"{library.ns}::other", mutates_args=(), device_types=first_serves)
    def other(x: torch.Tensor) -> torch.Tensor:
        return torch.full_like(x, 1)

    other.register_kernel("cuda", giving(2))
    assert other(torch.zeros((), device="cuda")).item() == best


def test_an_autocast_rule_for_cuda_still_applies(library):
    register_kernel(f"{library.ns}::which", "default", giving(1), lib=library)
    torch.library.register_autocast(f"{library.ns}::which", "cuda", torch.float16, lib=library)
    with torch.autocast("cuda"):
        result = getattr(torch.ops, library.ns).which(torch.zeros(1, device="cuda"))
    assert result.dtype == torch.float16
