"""Memory under the stand-ins for GPUs' drivers, whose sizes are made small; see tests/stand_ins."""

from expecttest import assert_expected_inline

MIB = 2**20
CAP = f"buffer={8 * MIB}"


def test_nothing_spills_while_other_programs_hold_memory(under):
    code = """
    print(*(size // MIB for size in torch.ocl.mem_get_info()))
    for size in range(200, 300, 10):
        torch.empty(size * MIB, dtype=torch.uint8, device="ocl")
    try:
        torch.empty(500 * MIB, dtype=torch.uint8, device="ocl")
    except torch.OutOfMemoryError as error:
        print(str(error).partition("process. ")[2])
    print(take_count("spilled bytes"))
    """
    assert_expected_inline(
        under(f"rocm:memory={1000 * MIB}:held_by_others={600 * MIB}", code),
        """\
400 1000
With what other programs hold, 400.00 MiB is free.
0
""",
    )


def test_an_integrated_gpu_leaves_the_machine_half_its_memory(under):
    code = """
    for size in range(300, 400, 10):
        torch.empty(size * MIB, dtype=torch.uint8, device="ocl")
    print(torch.ocl.max_memory_reserved() // MIB)
    """
    assert int(under(f"intel-integrated:memory={1000 * MIB}", code)) <= 500


def test_pinned_memory_may_be_rounded_up_beyond_the_cap(under):
    code = """
    x = torch.randn(5 * MIB // 4)
    pinned = x.pin_memory()
    back = pinned.to("ocl", non_blocking=True).to("cpu", non_blocking=True)
    torch.ocl.synchronize()
    print(pinned.is_pinned(), back.is_pinned(), back.equal(x))
    """
    assert under(f"rusticl:buffer={8 * MIB - 1}", code) == "True True True\n"


def test_arc_gives_no_video_memory_to_the_host_and_stages_no_whole_buffer(under):
    code = """
    torch.ones(4 * MIB).pin_memory()
    print(take_count("video memory"))
    x = torch.randn(16 * MIB)
    there = x.to("ocl:0")
    for part in (slice(5, 9), slice(3, 3 * MIB)):
        assert there[part].to("ocl:1").cpu().equal(x[part])
    print(take_count("staged bytes"))
    """
    assert under("arc arc:bus=6", code) == "0\n0\n"


def test_intels_driver_takes_tensors_above_its_cap(under):
    code = """
    small = torch.ones(4, device="ocl")
    before = (small + small).sum().item()
    large = torch.ones(3 * MIB, device="ocl")
    print(before, (large + large).sum().item() / MIB, (small + large[-4:]).tolist())
    """
    assert under(f"arc:{CAP}", code) == "8.0 6.0 [2.0, 2.0, 2.0, 2.0]\n"


def test_no_workspace_is_above_the_cap(under):
    code = """
    def compare(function, *inputs, tolerance=0):
        got = function(*(x.to("ocl") for x in inputs)).cpu()
        torch.testing.assert_close(got, function(*inputs), rtol=tolerance, atol=tolerance)

    scores = torch.randn(4 * MIB).bfloat16()
    compare(lambda x: x.topk(5).values, scores)
    compare(lambda x: x[x.topk(100).indices], scores)
    compare(lambda x: x.view(8, -1).topk(100).values, scores)

    images, filters = torch.randn(1, 256, 16, 16), torch.randn(256, 256, 3, 3) / 48
    torch_ocl._C.take_choices()
    compare(F.conv2d, images, filters[:32], tolerance=1e-3)
    keys = [key for key, options in torch_ocl._C.take_choices().items() if "winograd" in options]
    torch_ocl._C.set_tuning(dict.fromkeys(keys, "winograd"))
    compare(F.conv2d, images, filters, tolerance=1e-3)
    compare(F.conv2d, torch.randn(8, 16, 128, 128), filters[:16, :16], tolerance=1e-3)

    wide = scores.double()
    assert wide.to("ocl", torch.bfloat16).cpu().equal(scores)
    assert torch.empty_like(wide).copy_(scores.to("ocl")).equal(wide)
    there = torch.empty(2, 2 * MIB, dtype=torch.bfloat16, device="ocl")
    assert there.copy_(wide[: 2 * MIB]).cpu().equal(scores[: 2 * MIB].expand(2, -1))

    compare(F.mse_loss, scores, scores.flip(0), tolerance=1e-2)

    def table_gradient(table, tokens):
        rows = F.embedding(tokens, table.requires_grad_())
        return torch.autograd.grad(rows, table, torch.ones_like(rows))[0]

    compare(table_gradient, scores.view(-1, 64).half(), torch.randint(2**16, (999,)) // 7)
    """
    under(f"rusticl:{CAP}", code)


def test_an_operator_that_cannot_work_in_parts_takes_the_fallback(under):
    code = """
    x = torch.randn(2 * MIB).round()
    for function in (
        torch.median,
        torch.unique,
        torch.histc,
        lambda x: x.view(2048, -1).mode().values,
        lambda x: x.masked_scatter(x > 1, x),
        lambda x: torch.fft.rfft(x.view(2048, -1)[:, :999] / 1000),
        lambda x: (x > 9).half().repeat(2).bernoulli(),
    ):
        torch.ocl.reset_fallback_counts()
        torch.testing.assert_close(function(x.to("ocl")).cpu(), function(x))
        assert sum(torch.ocl.fallback_counts().values()) == 1
    """
    under(f"rusticl:{CAP}", code, TORCH_OCL_FALLBACK="allow")


def test_an_apu_is_not_held_to_what_its_firmware_sets_aside(under, machine):
    code = """
    large = torch.empty(700 * MIB, dtype=torch.uint8, device="ocl")
    print(large[-9:].fill_(1).sum().item(), torch.ocl.mem_get_info()[1] // MIB)
    """
    assert under("apu", code) == under("apu:name=unheard-of", code) == "9 8192\n"
    sizes = {"vram_total": 512 * MIB, "gtt_total": 16000 * MIB}
    files = {f"sys/bus/pci/devices/0000:0c:00.0/mem_info_{k}": v for k, v in sizes.items()}
    on_rocm = f"rocm:name=gfx1103:bus=12:memory={512 * MIB}:buffer={800 * MIB}"
    assert under("apu", code, **machine(files)) == "9 16512\n"
    assert under(on_rocm, code, **machine(files)) == "9 16512\n"


def test_a_small_card_on_mesa_is_no_apu(under):
    code = "print(torch.ocl.mem_get_info())"
    assert under(f"rusticl:memory={2048 * MIB}:buffer={512 * MIB}", code) == f"{(2**31, 2**31)}\n"
