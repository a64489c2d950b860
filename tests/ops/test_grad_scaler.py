import math

import torch
from helpers import run_code


def test_the_scaler_skips_backs_off_and_grows_without_fp64():
    code = """
        weights = [torch.ones(n, device="ocl", requires_grad=True) for n in (3, 5000)]
        optimizer = torch.optim.SGD(weights, 0.25)
        scaler = torch.amp.GradScaler("ocl", init_scale=48, growth_interval=2)
        for last in (1, torch.inf, 1, 1):
            optimizer.zero_grad()
            scaler.scale(weights[0].sum() + weights[1][-1] * last).backward()
            scaler.step(optimizer)
            scaler.update()
            print(scaler.get_scale(), weights[0][0].item(), end="; ")
        x = torch.randint(-2**63, 2**63 - 1, (9999,)).view(torch.float64).nan_to_num(0)
        print(x.to("ocl").reciprocal().cpu().equal(x.reciprocal()))
    """
    assert (
        run_code(code, TORCH_OCL_DISABLE="fp64")
        == "48.0 0.75; 24.0 0.75; 24.0 0.5; 48.0 0.25; True\n"
    )


def test_only_what_is_not_finite_counts_as_an_overflow():
    for value, found in ((3e38, 0), (math.nan, 1)):
        grads, flag = (
            [torch.full((99,), value, device="ocl")[::2], torch.full((9,), value, device="ocl")],
            torch.zeros(1, device="ocl"),
        )
        for grad in grads:
            torch._amp_foreach_non_finite_check_and_unscale_([grad], flag.zero_(), flag + 0.5)
            assert flag.item() == found
