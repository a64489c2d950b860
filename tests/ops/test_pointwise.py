import pytest
import torch
from expecttest import assert_expected_inline
from helpers import DTYPES, check, laid_out, message_of, random, shapes
from hypothesis import given
from hypothesis import strategies as st


@given(st.data(), shapes())
def test_any_layout_and_broadcast(data, shape):
    narrower = [data.draw(st.sampled_from([size, 1])) for size in shape]
    a, b, out = (data.draw(laid_out(s)) for s in (shape, narrower, shape))
    check(lambda a, b, out: torch.sub(a, b, alpha=3, out=out), a, b, out)


def test_more_dimensions_than_a_kernel_takes():
    x = random(*[2] * 18)
    check(lambda x: x + x.permute(*reversed(range(18))), x)


def test_output_with_gaps_leaves_them_alone():
    def update(base):
        base[1::2, 3:40:3].t().mul_(2)
        return base

    check(update, random(50, 70))


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype(dtype):
    a, b = random(3, 1001, dtype=dtype), random(1001, dtype=dtype)
    check(lambda a, b: (a + b, a < b), a, b, exact=True)


@pytest.mark.parametrize(
    "left, right",
    [
        (torch.int64, torch.float16),
        (torch.uint8, torch.int8),
        (torch.bool, torch.float32),
        (torch.bfloat16, torch.float16),
    ],
)
def test_type_promotion(left, right):
    check(torch.mul, random(99, dtype=left), random(99, dtype=right), exact=True)


def test_operands_are_rounded_to_the_common_dtype():
    check(torch.eq, torch.tensor([2049, 3]), torch.tensor([2048, 3]).half(), exact=True)
    check(lambda x: x == 0.1, torch.tensor([0.1, 0.2]).half(), exact=True)


def test_numbers_on_either_side():
    def forms(t):
        return 1.0 - t, t - 2, 3 / t, 2**t, torch.rsub(t, 1, alpha=2), torch.tensor(3) * t, 5 % t

    check(forms, random(77).abs() + 0.5, exact=True)


def test_a_number_keeps_its_precision_beside_half():
    check(lambda t: t * 65536.0, torch.tensor([2.0**-10]).half(), exact=True)


def test_errors_name_their_cause():
    x = torch.ones(3, device="ocl")
    assert_expected_inline(
        message_of(RuntimeError, torch.add, x, x[:2]),
        """The size of tensor a (3) must match the size of tensor b (2) at non-singleton dimension 0""",
    )
    assert_expected_inline(
        message_of(RuntimeError, torch.add, x, torch.ones(3)),
        """Expected all tensors to be on the same device, but found at least two devices, ocl:0 and cpu!""",
    )
    assert_expected_inline(
        message_of(RuntimeError, x.long().add_, x),
        """result type Float can't be cast to the desired output type Long""",
    )
    assert_expected_inline(
        message_of(RuntimeError, x[:1].expand(3).add_, x),
        """unsupported operation: more than one element of the written-to tensor refers to a single memory location. Please clone() the tensor before performing the operation.""",
    )
    assert_expected_inline(
        message_of(RuntimeError, torch.bitwise_and, x, x),
        """aten::bitwise_and.Tensor has no OpenCL kernel for float32, and TORCH_OCL_FALLBACK=error forbids running it on the CPU""",
    )
