"""Queues and launches under the stand-ins for GPUs' drivers; see tests/stand_ins."""

import re
import textwrap

import pytest
from expecttest import assert_expected_inline
from helpers import ROOT

from tools.stand_ins import WORKING


@pytest.mark.sample(10)
@pytest.mark.parametrize("stand_in", WORKING)
def test_a_training_step(under, stand_in):
    code = """
    def step(device):
        torch.manual_seed(0)
        filters, weight = (torch.randn(s).to(device).requires_grad_() for s in [(8, 3, 3, 3), (5, 8)])
        images = torch.randn(4, 3, 8, 8).pin_memory().to(device, non_blocking=True)
        tokens = F.conv2d(images, filters).relu().flatten(2).mT[:, None] / 8
        mixed = F.scaled_dot_product_attention(tokens, tokens, tokens).mean((1, 2))
        F.cross_entropy(F.linear(mixed, weight), torch.arange(4).to(device)).backward()
        torch.optim.SGD([filters, weight], 1.0).step()
        return [t.cpu() for t in (filters, weight, filters.grad, weight.grad)]

    torch.testing.assert_close(step("ocl"), step("cpu"), rtol=1e-4, atol=1e-6)
    device = torch.ocl.get_device_properties()
    print(device.type, device.schedule, take_count("profiled launches"), take_count("spilled bytes"))
    """
    assert under(stand_in, code, WITH_SELF_TEST=1) == "gpu gpu 0 0\n"


def test_only_a_profile_has_profiling_on(under):
    code = """
    import time
    x = torch.zeros(1 << 22, device="ocl")
    start, end = (torch.ocl.Event(enable_timing=True) for _ in range(2))
    x.add_(1), torch.ocl.synchronize()
    begin = time.perf_counter()
    start.record()
    for _ in range(20):
        x.add_(1)
    end.record(), end.synchronize()
    print(0 < start.elapsed_time(end) < 1e3 * (time.perf_counter() - begin))
    print(take_count("profiled launches"))
    activities = [torch.profiler.ProfilerActivity.CPU, torch.profiler.ProfilerActivity.PrivateUse1]
    with torch.profiler.profile(activities=activities) as profile:
        x.mul_(2), torch.ocl.synchronize()
    print(take_count("profiled launches"), any(e.device_time_total > 0 for e in profile.events()))
    print(x.add_(1)[-1].item(), take_count("profiled launches"))
    """
    assert under("rusticl", code) == "True\n0\n1 True\n43.0 0\n"


def test_rocm_is_not_flushed_and_amds_windows_driver_is(under):
    code = """
    for device in ("ocl:0", "ocl:1"):
        x = torch.zeros(1024, device=device).add_(1)
        torch.ocl.synchronize(device), take_count("flushes"), take_count("longest unflushed run")
        for _ in range(200):
            x.add_(1)
        print(take_count("flushes"), take_count("longest unflushed run"), x[0].item())
    """
    assert under("rocm amd-windows", code) == "0 200 201.0\n13 16 201.0\n"


def test_arguments_are_set_again_only_if_they_may_have_changed(under):
    code = """
    x = torch.zeros(1024, device="ocl").add_(1)
    take_count("arguments set")
    x.add_(1)
    print(take_count("arguments set"))
    x.add_(5)
    print(take_count("arguments set"))
    other = torch.empty(1 << 22, device="ocl")  # a new buffer, whose handle may be an old one
    x.add_(5)
    print(take_count("arguments set"), x[0].item())
    """
    assert under("rocm", code) == "0\n1\n4 12.0\n"


HEAVY = """
from torch_ocl._cli.check import CASES, find_fault
for name in {}:
    assert not (fault := find_fault(CASES[name], torch.float32)), fault
"""


def test_a_kernel_that_is_allowed_fewer_work_items_takes_fewer(under):
    names = ["pointwise", "reductions", "transposition", "matrix product", "attention", "softmax"]
    under("mali:kernel_items=64", HEAVY.format(names))


def test_a_kernel_that_needs_more_local_memory_than_planned_is_not_lost(under, tmp_path):
    """A launch that waits for its program cannot be planned again, so the next run does that."""
    code = 'torch.ones(1, device="ocl").neg().cpu()'  # the first program never waits
    code += HEAVY.format(["large matrix product", "attention", "sort"])
    settings = {"TORCH_OCL_COMPILERS": 2, "TORCH_OCL_CACHE_DIR": tmp_path}
    under("rocm:local_factor=6", code, status=1, **settings)
    under("rocm:local_factor=6", code, **settings)


def test_a_users_kernel_with_too_much_local_memory_is_refused(under):
    code = """
    source = '''kernel void k(global float* x) {
      local float all[20000];
      for (int i = 0; i < 20000; ++i) all[i] = x[i % 2];
      barrier(CLK_LOCAL_MEM_FENCE);
      x[0] = all[(int)x[1]];
    }'''
    try:
        torch_ocl.Kernel(source, "k")(torch.ones(2, device="ocl"), global_size=1)
    except RuntimeError as error:
        print(error)
    """
    assert_expected_inline(
        under("rocm", code),
        """\
The kernel k cannot run on ocl:0 (gfx1100): it needs 80000 bytes of local memory, and the device has 65536.
""",
    )


def test_mali_starts_with_few_sums_for_each_work_item(under):
    code = """
    import re
    x = torch.ones(512, 512, device="ocl")
    assert (x @ x).cpu().eq(512).all()
    source = [text for name, text in torch_ocl._C.used_sources() if name == "gemm"][-1]
    m, n, group = (int(re.search(rf"#define {m} (\\d+)", source)[1]) for m in ("TILE_M", "TILE_N", "GROUP"))
    print(m * n // group)
    """
    assert int(under("mali", code)) <= 16 < int(under("rocm:units=2", code))


def test_a_pragma_names_its_extension_itself():
    """A compiler does not expand macros there."""
    sources = "".join(path.read_text() for path in (ROOT / "kernels").rglob("*.cl"))
    names = set(re.findall(r"OPENCL EXTENSION (\w+)", sources))
    assert {"cl_khr_subgroups", "cl_intel_subgroups"} <= names
    assert all(name.startswith("cl_") for name in names)


def test_no_work_group_factors_a_large_matrix_in_one_launch(under):
    code = """
    from torch import linalg

    def launches(function, *inputs):
        before = torch_ocl._C.activity()["launches"]
        return function(*inputs), torch_ocl._C.activity()["launches"] - before

    a = torch.randn(400, 400, dtype=torch.float64)
    a = (a + a.T).to("ocl")
    factors, count = launches(linalg.ldl_factor, a)
    assert count >= 400 and factors[1].min() < 0
    x, count = launches(linalg.ldl_solve, *factors, a[:, :3])
    assert count > 1
    torch.testing.assert_close(x.cpu(), torch.eye(400, 3).double())

    tall = torch.randn(200_000, 32, dtype=torch.float64)
    for factor in (linalg.lu_factor, torch.geqrf):
        got, count = launches(factor, tall.to("ocl"))
        assert count > launches(factor, tall[:2000].to("ocl"))[1]
        torch.testing.assert_close([t.cpu() for t in got], list(factor(tall)))
    """
    under("rocm:units=2", code)


def test_replays_leak_no_memory(under):
    """The driver below the stand-ins is Intel's, where it is installed."""
    code = """
    x, graph, pages = torch.zeros(8, device="ocl"), torch.ocl.Graph(), []
    with torch.ocl.graph(graph):
        x.add_(1), x.add_(1)
    for step in range(1, 10_001):
        graph.replay()
        if step % 50 == 0:
            assert x[0].item() == 2 * step
            pages.append(int(open("/proc/self/statm").read().split()[1]))
    print((pages[-1] - pages[40]) * os.sysconf("SC_PAGE_SIZE") // MIB)
    """
    assert int(under("cpu", code, TORCH_OCL_REPLAY="buffer")) < 8


def test_the_host_stays_a_few_long_launches_ahead(under):
    """Or else Ctrl-C would wait for thousands of them. Tiny ones must not make it bolder."""
    code = """
    x = torch.zeros(8, device="ocl")
    for _ in range(20_000):
        x.add_(1)
    a, events, most = torch.ones(1024, 1024, device="ocl"), [], 0
    for _ in range(60):
        a @ a
        events.append(torch.ocl.current_stream().record_event())
        most = max(most, sum(not event.query() for event in events))
    print(most)
    """
    assert int(under("rocm:units=2", code)) < 30


def test_transforms_fit_little_local_memory(under):
    code = """
    for dtype in (torch.complex64, torch.complex128):
        z = torch.randn(122, 1024, dtype=dtype)
        got, want = torch.fft.fft2(z.to("ocl"), norm="ortho"), torch.fft.fft2(z, norm="ortho")
        torch.testing.assert_close(got.cpu(), want)
    """
    under("rocm:local=16384", code)


QUOTIENTS = """
def same(function, *inputs, compiled=False):
    got = (torch.compile(function) if compiled else function)(*(x.to("ocl") for x in inputs))
    torch.testing.assert_close(got.cpu(), function(*inputs), rtol=0, atol=0, equal_nan=True)

n = torch.arange(1.0, 301)
a, b = (n[:, None] * n).flatten(), n.repeat(300)
"""


def test_quotients_are_exact_where_the_driver_multiplies_by_the_reciprocal(under):
    code = """
    x = a.to("ocl")
    source = "kernel void k(global float* a, global float* b) { int i = get_global_id(0); a[i] = a[i] / b[i]; }"
    torch_ocl.Kernel(source, "k")(x, b.to("ocl"), global_size=len(a))
    assert (x.cpu().trunc() != a / b).sum() > 1000  # the stand-in does its part

    for mode in (None, "trunc", "floor"):
        same(lambda a, b: a.div(b, rounding_mode=mode), a, b)
    same(lambda a: a.div(41, rounding_mode="trunc"), a)
    same(lambda a, b: torch._foreach_div([a], [b])[0], a, b)
    same(lambda a, b: (a / b).long() + (b * b).sqrt(), a, b, compiled=True)
    same(lambda b: (b * b).sqrt() + (b * b) ** 0.5, b)
    same(torch.div, *(torch.randn(2, 100_000) * 10.0 ** torch.randint(-12, 12, (2, 100_000))))
    edges = torch.tensor([0, -0.0, 1, 2.0**-120, 2.0**127, torch.inf, -torch.inf, torch.nan])
    same(torch.div, edges[:, None], edges)
    same(lambda x: x.round(decimals=1), n / 20)
    same(lambda x: x.histc(41, 0, 41), torch.arange(41.0))
    ones = torch.ones(2, 41, 41)
    same(lambda x: x.mean(1), ones)
    same(lambda x: F.avg_pool2d(x, (1, 41)), ones)
    same(lambda x: F.adaptive_avg_pool2d(x, 1), ones)
    same(lambda x: F.layer_norm(x, [41]), ones)
    same(lambda x: F.mse_loss(x[0, 0], 2 * x[0, 0]), ones)
    """
    under("apu", textwrap.indent(QUOTIENTS, "    ") + code)


def test_intels_gpus_are_not_made_to_divide_in_software(under):
    code = QUOTIENTS + "same(torch.div, a, b); print(take_count('rounding programs'))"
    assert under("arc", code) == "0\n"
    assert under("rocm", code) == "1\n"


def test_no_kernel_has_what_some_compilers_refuse_or_do_in_software():
    sources = {path: path.read_text() for path in (ROOT / "kernels").rglob("*.cl")}
    assert not [
        path for path, text in sources.items() if re.search(r"#define \w+\([^)]*\.\.\.", text)
    ]
    assert not [
        path for path, text in sources.items() if "attention" in path.parts and "fma(" in text
    ]


def test_mesa_25_is_flushed_seldom_but_before_a_batch_grows_long(under):
    code = """
    x, a = torch.zeros(1024, device="ocl").add_(1), torch.ones(640, 640, device="ocl")
    for work, calls in [(lambda: x.add_(1), 150), (lambda: a @ a, 12)]:
        torch.ocl.synchronize(), take_count("longest unflushed run")
        for _ in range(calls):
            work()
        print(take_count("longest unflushed run"))
    """
    assert under("apu", code, TORCH_OCL_COMPILERS=0, TORCH_OCL_TUNE=0) == "128\n2\n"
