"""torch.compile with the rest of the device. tests/ops/test_compile.py checks its kernels."""

import copy

import pytest
import torch
import torch.nn.functional as F
from helpers import assert_matches, python, random, run_code
from torch._inductor.utils import run_and_get_code

from examples import mnist
from tools.bench import models
from torch_ocl._codegen import arithmetic

pytestmark = pytest.mark.filterwarnings("error:torch.compile cannot generate")


@pytest.fixture(autouse=True)
def _fresh():
    torch.compiler.reset()


def assert_trains_alike(model, x, tolerance=1e-3, context=torch.enable_grad):
    results = []
    for compiler in (lambda net: net, torch.compile):
        net = copy.deepcopy(model).to("ocl")
        for module in net.modules():
            if isinstance(module, torch.nn.Dropout):
                module.p = 0
        with context():
            out = compiler(net)(x.to("ocl"))
            out = getattr(out, "logits", out).flatten(0, -2)
            F.cross_entropy(out, torch.arange(len(out), device="ocl") % 10).backward()
        gradients = torch.cat([p.grad.flatten() for p in net.parameters()])
        results.append([out, gradients, *net.buffers()])
    for got, want in zip(*results, strict=True):
        assert got.dtype == want.dtype
        assert (got.float() - want.float()).norm() <= tolerance * want.float().norm()


def tokens():
    return torch.randint(50, (2, 24))


def _convolutions():
    layers = (
        torch.nn.Conv2d(8, 72, 3, padding=1),
        torch.nn.GroupNorm(2, 72),
        torch.nn.SiLU(),
        torch.nn.Conv2d(72, 72, 1),
    )
    return torch.nn.Sequential(*layers, torch.nn.Tanh())


@pytest.mark.sample(2)
def test_channels_last_convolutions_are_not_copied():
    model = _convolutions().to(memory_format=torch.channels_last)
    x = torch.randn(2, 8, 6, 10)
    want = model(x)
    function = torch.compile(model.to("ocl"))
    function(x := x.to("ocl")).sum().backward()
    with torch.profiler.profile() as profile:
        (got := function(x)).sum().backward()
    assert_matches(got, want)
    assert "aten::set_" not in {event.name for event in profile.events()}  # as in launch.conform


@pytest.mark.sample(2)
@pytest.mark.parametrize("recipe, rows", [("portable", 40), ("wmma12", 40), ("wmma12", 4)])
def test_only_large_images_on_tensor_cores_get_their_channels_last(recipe, rows, monkeypatch):
    monkeypatch.setenv("TORCH_OCL_EMULATE_MATRIX", recipe)
    model, x = _convolutions().half(), torch.randn(2, 8, rows, 56).half()
    _, (code, *_) = run_and_get_code(assert_trains_alike, model, x, 0.01)
    has_them = recipe != "portable" and torch.ocl.get_device_properties().schedule == "gpu"
    assert (", 1, 4032, 72)" in code) == (has_them and rows == 40)


@pytest.mark.sample(2)
def test_a_transformer():
    assert_trains_alike(models.gpt(50, 64, 1), tokens())


@pytest.mark.slow
@pytest.mark.parametrize(
    "make, x",
    [
        (mnist.make_model, lambda: random(8, 1, 28, 28)),
        (models.resnet18, lambda: random(4, 3, 64, 64)),
        (models.gpt, tokens),
        (models.gpt2, tokens),
    ],
    ids=["mnist", "resnet", "gpt", "gpt2"],
)
def test_the_benchmarks_models(make, x):
    # A ReLU that rounding flips changes a gradient by far more than the rounding.
    assert_trains_alike(make(), x(), 2e-2 if make is models.resnet18 else 1e-3)


@pytest.mark.slow
def test_gpt2_of_transformers():
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained("openai-community/gpt2", use_cache=False)
    assert_trains_alike(model.train(), tokens())


def test_autocast():
    net = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.GELU(), torch.nn.Linear(32, 10))
    assert_trains_alike(net, random(8, 16), 2e-2, lambda: torch.autocast("ocl", torch.bfloat16))


def test_cpu_numbers_complex_values_and_special_functions(second_device):
    def function(x, scale):
        return torch.fft.rfft(scale * x).abs().erfinv().nan_to_num() + torch.special.i0(x)[:5]

    x, scale = random(8) / 99, torch.tensor(0.5)
    got = torch.compile(function)(x.to(second_device), scale)
    assert got.device == torch.device(second_device)
    assert_matches(got, function(x, scale))


def test_our_operators():
    def function(x, low, adapters, picks):
        return torch.ops.ocl.bgmv_expand(low * 2, adapters, picks, x.sin(), 0, 8).cos()

    inputs = [
        t.to("ocl") for t in (random(3, 8), random(3, 4), random(2, 8, 4), torch.tensor([1, 0, 1]))
    ]
    assert_matches(torch.compile(function, fullgraph=True)(*inputs), function(*inputs).cpu())


def test_an_operators_unexpected_layout_is_mended():
    @torch.library.custom_op("test::by_columns", mutates_args=())
    def by_columns(x: torch.Tensor) -> torch.Tensor:
        return x.T.contiguous().T

    by_columns.register_fake(torch.empty_like)
    x = random(3, 5)
    assert_matches(torch.compile(lambda x: by_columns(x) + 1)(x.to("ocl")), x + 1)


@torch._inductor.config.patch(force_disable_caches=True)
def test_what_cannot_be_generated_runs_eager(monkeypatch):
    monkeypatch.delitem(arithmetic.FLOATING, "atan")
    x = random(5)
    with pytest.warns(UserWarning, match="cannot generate OpenCL for the operation atan"):
        assert_matches(torch.compile(lambda x: x.atan() + 1)(x.to("ocl")), x.atan() + 1)


@pytest.mark.once
@pytest.mark.sample(2)
def test_the_shim_the_log_and_a_second_process(tmp_path):
    code = """
import torch, torch_ocl
x = torch.ones(3, 40, device="cuda")
@torch.compile(mode="reduce-overhead")
def function(x):
    with torch.autocast("cuda", torch.bfloat16):
        return (x @ x.T + torch.ones(3, device="cuda")).softmax(1).sum()
print(round(function(x).item()), torch.ocl.kernel_cache_stats()["builds"] > 0)
print(torch._dynamo.utils.counters["inductor"]["fxgraph_cache_hit"])
"""
    caches = dict.fromkeys(("TORCH_OCL_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"), tmp_path)
    caches["TORCHINDUCTOR_FX_GRAPH_CACHE"] = 1
    first = python("-c", code, TORCH_OCL_SHIM=1, TORCH_LOGS="output_code", **caches)
    assert first.stdout == "3 True\n0\n"
    assert "ENTRY fused_" in first.stderr
    assert python("-c", code, TORCH_OCL_SHIM=1, **caches).stdout == "3 False\n1\n"


@pytest.mark.once
def test_eager_operators_where_the_variable_ci_is_set(tmp_path):
    """There, Inductor holds graphs to a rule for PyTorch's own developers."""
    code = """
    rows = torch.nn.Embedding(3, 2).to("ocl")
    torch.compile(rows)(torch.tensor([2, 0, 2], device="ocl")).sum().backward()
    print(rows.weight.grad[:, 0].tolist())
    """
    assert run_code(code, CI="true", TORCHINDUCTOR_CACHE_DIR=tmp_path) == "[1.0, 0.0, 2.0]\n"


@pytest.mark.once
def test_compiling_for_the_cpu_loads_no_driver():
    code = """
    import torch._inductor.compile_fx
    print(torch.compile(lambda x: x @ x)(torch.ones(2, 2)).sum().item(), torch_ocl._C.started())
    """
    assert run_code(code) == "8.0 False\n"


CALLS = []


@torch.library.custom_op("tests::counted", mutates_args=())
def counted(x: torch.Tensor, waits: bool) -> torch.Tensor:
    CALLS.append(x.sum().item() if waits else None)
    return x.clone()


counted.register_fake(lambda x, waits: torch.empty_like(x))
counted.register_autograd(lambda context, grad: (counted(grad, False), None))


@pytest.mark.parametrize("accumulated", [1, 2])
def test_reduce_overhead_replays_a_training_step(accumulated):
    def train(wrap):
        torch.manual_seed(0)
        net = torch.nn.Sequential(torch.nn.Linear(5, 7), torch.nn.BatchNorm1d(7)).to("ocl")
        optimizer, kept = torch.optim.SGD(net.parameters(), 0.1), []
        forward = wrap(lambda x: counted(net(x), False).sin())
        for batches in random(8, accumulated, 2, 6, 5).to("ocl"):
            CALLS.clear()
            optimizer.zero_grad()
            for first, second in batches:
                kept += [forward(first), forward(second)]  # both await their backward pass
                (kept[-1] * kept[-2]).mean().backward()
            optimizer.step()
        return [*kept, net[0].weight, net[1].running_var]

    want = train(lambda function: function)
    got = train(torch.compile(mode="reduce-overhead"))
    assert not CALLS
    for mine, theirs in zip(got, want, strict=True):
        assert_matches(mine, theirs.cpu())


@pytest.mark.parametrize("waits", [False, True])
def test_reduce_overhead_with_sizes_and_inputs_that_change(waits):
    @torch.compile(mode="reduce-overhead", dynamic=True)
    def step(x, total):
        total += x.sum()
        return counted(x, waits) + total, torch.rand_like(x)

    totals, seen = torch.zeros(2, device="ocl").unbind(), []
    sums = [0.0, 0.0]
    for turn in range(24):
        CALLS.clear()
        x, which = random(3 + turn % 2), turn // 16
        sums[which] += x.sum().item()
        seen.append((*step(x.to("ocl"), totals[which]), x + sums[which]))
    assert len(CALLS) == waits
    assert len({draw[0].item() for _, draw, _ in seen}) == 24
    for got, _, want in seen:
        assert_matches(got, want)


def test_reduce_overhead_keeps_a_result_that_is_a_view_of_its_input():
    function = torch.compile(lambda x: (x[1:], x * 2), mode="reduce-overhead")
    for x in random(5, 4).to("ocl"):
        view, doubled = function(x)
        assert view.data_ptr() == x[1:].data_ptr() and doubled.equal(x * 2)


@pytest.mark.slow
def test_aot_inductor_says_what_does_work(tmp_path):
    layer, x = torch.nn.Linear(3, 2).to("ocl"), torch.ones(4, 3, device="ocl")
    program = torch.export.export(layer, (x,))
    with pytest.raises(Exception, match=r"do not serve the ocl device.*torch\.export\.save"):
        torch._inductor.aoti_compile_and_package(program, package_path=str(tmp_path / "a.pt2"))
    torch.export.save(program, tmp_path / "layer.pt2")
    assert torch.compile(torch.export.load(tmp_path / "layer.pt2").module())(x).equal(layer(x))
