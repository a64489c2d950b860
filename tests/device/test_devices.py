import pytest
import torch
from expecttest import assert_expected_inline
from helpers import message_of, python, run_code


def test_import_and_seeding_leave_opencl_alone():
    code = """
        torch.manual_seed(3)
        print("OpenCL" in open("/proc/self/maps").read(), torch.ocl.is_initialized())
        print(torch.ocl.initial_seed(), torch.ocl.is_initialized())
        torch.empty(1, device="ocl")
        print(torch.ocl.initial_seed(), torch.ocl.is_initialized())
    """
    assert run_code(code) == "False False\n3 False\n3 True\n"


def test_without_a_driver(tmp_path):
    code = """
        print(torch.ocl.is_available(), torch.ocl.device_count(), torch.accelerator.is_available())
        torch.ones(2, requires_grad=True).sum().backward()
        try:
            torch.ones(1).to("ocl:0")
        except RuntimeError as error:
            print(error)
    """
    counts, error = run_code(code, OCL_ICD_VENDORS=tmp_path, OCL_ICD_FILENAMES=None).splitlines()
    assert counts == "False 0 False"
    # The packages' names depend on the distribution; see test_discovery.py.
    assert error.startswith("No OpenCL device: no OpenCL driver is installed.") and "pocl" in error


def test_devices_setting_picks_and_orders():
    count = torch.ocl.device_count()
    names = [torch.ocl.get_device_name(i) for i in range(count)]
    code = "print([torch.ocl.get_device_name(i) for i in range(torch.ocl.device_count())])"
    assert run_code(code, TORCH_OCL_DEVICES=f" {count - 1} ") == f"{names[-1:]}\n"
    wanted = f"{count - 1},{names[0].upper()},cpu" if count > 1 else names[0].upper()
    assert run_code(code, TORCH_OCL_DEVICES=wanted).startswith(f"[{names[-1]!r}")


@pytest.mark.parametrize(
    "variable, hint",
    [
        ("DEVICES", "matches no device"),
        ("SCHEDULE", "valid values are: auto, cpu, gpu"),
        ("FALLBACK", "valid values are: warn, allow, error"),
        ("DISABLE", "valid values are: fp16, fp64, subgroups, matrix"),
        ("ALLOCATOR", "valid values are: "),
        ("REPLAY", "valid values are: auto, list, buffer"),
        ("CACHE_SIZE", "valid values are whole numbers of MiB"),
        ("LOADER", "names a library that does not open"),
    ],
)
def test_a_mistyped_setting_is_explained(variable, hint):
    code = """
        try:
            x = torch.ones(2, 2).to("ocl")
            with torch.ocl.graph(torch.ocl.Graph()):
                pass
            torch.ops.aten._test_optional_floatlist(x[0], [1, 2])
        except Exception as error:
            print(error)
    """
    text = run_code(code, **{f"TORCH_OCL_{variable}": "nonsense"})
    assert f"TORCH_OCL_{variable}" in text
    assert hint in text


@pytest.mark.parametrize(
    "use",
    [
        lambda: torch.ones(1).to("ocl:9"),
        lambda: torch.empty(0, device="ocl:9"),
        lambda: torch.ocl.set_device(9),
        lambda: torch.ocl.Stream(9),
        lambda: torch.Generator("ocl:9"),
        lambda: torch.ocl.get_device_name("ocl:9"),
    ],
)
def test_a_missing_index_is_named(use):
    with pytest.raises(
        RuntimeError, match=r"ocl:9 does not exist: there (is|are) \d OpenCL device"
    ):
        use()
    assert torch.ocl.current_device() == 0


def test_current_device(second_device):
    with torch.ocl.device(second_device):
        assert torch.accelerator.current_device_index() == 1
        assert torch.ones(1, device="ocl").device == torch.device(second_device)
        assert (torch.ones(1, device="ocl:0") * 2).device == torch.device("ocl:0")
    assert torch.ocl.current_device() == 0


def test_two_devices_in_one_operator(second_device, allow_fallback):
    a, b = torch.ones(2, 2, device="ocl:0"), torch.ones(2, 2, device=second_device)
    assert_expected_inline(
        message_of(RuntimeError, torch.add, a, b),
        """Expected all tensors to be on the same device, but found at least two devices, ocl:0 and ocl:1!""",
    )
    assert_expected_inline(
        message_of(RuntimeError, torch.mm, a, b),
        """Expected all tensors to be on the same device, but mm got self on ocl:0 and mat2 on ocl:1""",
    )
    for use in (
        lambda: torch.cat([a, b]),
        lambda: torch.sum(a, 0, out=b[0]),
        lambda: torch.where(a > 0, a, b),
        lambda: torch.cholesky_solve(a, b),
        lambda: torch.cholesky_solve(a, b.cpu()),
        lambda: torch.layer_norm(a, [2], b[0]),
    ):
        with pytest.raises(RuntimeError, match=r"ocl:0.*(ocl:1|cpu)|ocl:1.*ocl:0"):
            use()


def test_properties():
    properties = torch.ocl.get_device_properties(0)
    assert properties.name == torch.ocl.get_device_name()
    assert 0 < properties.max_buffer_size <= properties.total_memory
    assert torch.accelerator.current_accelerator() == torch.device("ocl")
    assert torch.accelerator.device_count() == torch.ocl.device_count()
    assert_expected_inline(
        message_of(ValueError, torch.ocl.synchronize, "cpu"),
        """Expected an ocl device, but got: cpu""",
    )


def test_a_forked_child_gets_an_error_and_not_a_hang():
    code = """
        import os
        x = torch.ones(3).to("ocl")
        if os.fork() == 0:
            try:
                x.cpu()
            except RuntimeError as error:
                print(error, flush=True)
            del x
            os._exit(0)
        os.wait()
        print(x.tolist())
    """
    assert_expected_inline(
        run_code(code),
        """\
Cannot use OpenCL in a process forked after its parent started it. Use the 'spawn' start method of multiprocessing.
[1.0, 1.0, 1.0]
""",
    )


def test_a_mistyped_setting_does_not_hide_the_device_in_silence():
    done = python("-c", "import torch; print(torch.ocl.is_available())", TORCH_OCL_CACHE_SIZE="1G")
    assert done.stdout == "False\n" and "TORCH_OCL_CACHE_SIZE is '1G'" in done.stderr


def test_a_tilde_is_home_and_a_tuning_file_may_have_a_byte_order_mark(tmp_path):
    code = """
        import pathlib
        path = pathlib.Path(torch_ocl._C.tuning_path())
        path.parent.mkdir(exist_ok=True)
        path.write_text("torch-ocl tuning 1\\r\\nkey: value\\r\\n", "utf-8-sig")
        print(path.parent, torch_ocl._C.tuning())
    """
    printed = run_code(code, HOME=tmp_path, TORCH_OCL_CACHE_DIR="~/kernels")
    assert printed == f"{tmp_path}/kernels {{'key': 'value'}}\n"
