"""Which devices are counted, and in what order, on machines with several drivers."""

import pytest
from expecttest import assert_expected_inline
from helpers import python

LIST = """
def describe(index):
    device = torch.ocl.get_device_properties(index)
    return "cpu" if device.type == "cpu" else device.name.split(" (")[0]

count = torch.ocl.device_count()  # by a child process, as no driver has started
names = [describe(index) for index in range(torch_ocl._C.listed_device_count())]
assert count == torch.ocl.device_count() == torch.accelerator.device_count()
print(*names[:count], "|", *names[count:], sep=", ")
"""
MESA, ARC, IRIS = (
    "AMD Radeon RX 7900 GRE",
    "Intel(R) Arc(TM) A770 Graphics",
    "Intel(R) Iris(R) Xe Graphics",
)


@pytest.mark.parametrize(
    "stand_ins, setting, listing",
    [
        ("cpu rusticl rocm", None, f"gfx1100, |, {MESA}, cpu"),
        ("rusticl:bus=9 rocm", None, f"{MESA}, gfx1100, |"),
        ("intel-integrated rusticl:bus=5 arc", None, f"{ARC}, |, {IRIS}, {MESA}"),
        ("apu rusticl", None, f"{MESA}, |, AMD Radeon Graphics"),
        ("direct3d amd-windows", None, "gfx1030, |, AMD Radeon RX 6800"),
        ("direct3d cpu", None, "AMD Radeon RX 6800, |, cpu"),
        ("intel-integrated arc", "gpu", f"{ARC}, {IRIS}, |"),
        ("clover rusticl cpu", None, f"{MESA}, |, cpu"),
        # A number is the device's index without the setting.
        ("cpu clover rusticl rocm", "1", f"{MESA}, |"),
        ("cpu clover rusticl rocm", "2,0,1", f"cpu, gfx1100, {MESA}, |"),
        ("cpu rusticl rocm", "gpu", f"gfx1100, |, {MESA}"),
    ],
)
def test_each_card_counts_once(under, stand_ins, setting, listing):
    assert under(stand_ins, LIST, TORCH_OCL_DEVICES=setting) == listing + "\n"


def test_a_stored_count_follows_the_environment(under, tmp_path):
    code = "print(torch.ocl.device_count(), torch_ocl._C.started())"
    for flags, count in (("bus=3", 1), ("bus=9", 2), ("bus=9", 2)):
        assert (
            under(f"rocm rusticl:{flags}", code, TORCH_OCL_CACHE_DIR=tmp_path) == f"{count} False\n"
        )
    assert len(list(tmp_path.iterdir())) == 1


def test_a_device_that_is_not_counted_still_works(under):
    code = """
    import io
    torch.manual_seed(1)
    x = torch.ones(3, device="ocl:1", requires_grad=True)
    with torch.ocl.device(1), torch.ocl.stream(torch.ocl.Stream(1)):
        (x * x).sum().backward()
    torch.ocl.synchronize(1)
    torch.save(x.grad, file := io.BytesIO())
    file.seek(0)
    print(torch.ocl.device_count(), torch.load(file), x.grad.to("ocl:0"))
    print(torch.rand(2, device="ocl:0").tolist() == torch.rand(2, device="ocl:1").tolist())
    print(len(torch.ocl.get_rng_state_all()), torch.ocl.memory_allocated(1) > 0)
    """
    assert_expected_inline(
        under("rocm cpu", code),
        """\
1 tensor([2., 2., 2.], device='ocl:1') tensor([2., 2., 2.], device='ocl:0')
True
2 True
""",
    )


@pytest.mark.parametrize(
    "stand_in, flaw",
    [
        ("clover", "cannot compile OpenCL C 1.2"),
        ("rusticl:version=22.3.6", "compute wrong results"),
    ],
)
def test_a_driver_that_cannot_serve_is_passed_over_with_advice(
    under, stand_in_settings, machine, stand_in, flaw
):
    code = f"""
    import warnings
    warnings.simplefilter("error")
    try:
        torch.ones(1, device="ocl")
    except (RuntimeError, UserWarning) as error:
        print("{flaw}" in str(error), "mesa-opencl-icd from bookworm-backports" in str(error))
    """
    debian = machine({"etc/os-release": 'ID=debian\nVERSION_ID="12"'})
    assert under(stand_in, code, **debian) == "True True\n"
    assert under(f"{stand_in} cpu", code, **debian) == "True True\n"
    named = {"TORCH_OCL_DEVICES": stand_in.partition(":")[0]}
    assert under(f"{stand_in} rocm", code, **named | debian) == "True True\n"
    info = python("-m", "torch_ocl", "info", OCL_STAND_INS=f"{stand_in} cpu", **stand_in_settings)
    assert "Passed over: AMD" in info.stdout and "No GPU is listed" in info.stdout


def test_mesa_is_told_to_list_its_gpus_and_the_users_settings_stay(under):
    code = """
    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_char_p
    name = torch.ocl.get_device_name()
    print(name.rpartition(" ")[2] if "radeonsi" in name else "cpu", end=" ")
    print(*(getenv(name) for name in (b"RUSTICL_ENABLE", b"AMD_DEBUG")))
    """
    unset = {"RUSTICL_ENABLE": None, "AMD_DEBUG": None}
    assert under("apu cpu", code, **unset) == "ACO) None None\n"
    assert under("apu cpu", code, **unset | {"AMD_DEBUG": "nodcc"}) == "ACO) None b'nodcc'\n"
    assert under("apu cpu", code, **unset | {"AMD_DEBUG": "usellvm"}) == "LLVM) None b'usellvm'\n"
    assert under("apu cpu", code, **unset | {"RUSTICL_ENABLE": "iris"}) == "cpu b'iris' None\n"


def has_gpu(maker, release):
    return {
        "sys/class/drm/renderD129/device/vendor": maker,
        "dev/dri/renderD129": "",
        "etc/os-release": release,
    }


def test_a_run_on_the_cpu_beside_a_gpu_says_so_once(stand_in_settings, machine):
    settings = stand_in_settings | machine(has_gpu("0x8086", 'ID=debian\nVERSION_ID="13"'))
    code = "import torch; [torch.ones(2, device='ocl').cpu() for _ in range(2)]"
    warned = python("-Walways", "-c", code, **settings).stderr
    assert warned.count("is the CPU, and not your GPU") == 1
    assert "On Debian 13, install Intel's own compute-runtime packages (legacy1" in warned
    assert "GPU" not in python("-c", code, **settings | {"TORCH_OCL_DEVICES": "cpu"}).stderr
    assert "GPU" not in python("-c", code, **settings | {"OCL_STAND_INS": "arc cpu"}).stderr


def test_having_no_device_beside_a_gpu_is_not_silent(machine, tmp_path):
    code = "import torch; print(torch.ocl.is_available())"
    settings = {"OCL_ICD_VENDORS": tmp_path, "OCL_ICD_FILENAMES": None}
    done = python("-c", code, **settings, **machine({"etc/os-release": "ID=arch"}))
    assert (done.stdout, done.stderr) == ("False\n", "")
    done = python("-c", code, **settings, **machine(has_gpu("0x1002", "ID=arch")))
    assert done.stdout == "False\n" and "install rocm-opencl-runtime" in done.stderr


@pytest.mark.parametrize(
    "files, advice",
    [
        (has_gpu("0x1002", "ID=debian"), "On Debian 13, install mesa-opencl-icd, or up to"),
        (has_gpu("0x1002", "ID=mint\nID_LIKE='ubuntu debian'"), "On Ubuntu (unchecked), install"),
        (has_gpu("0x8086", "ID=fedora\nVERSION_ID=43"), "install intel-compute-runtime"),
        ({"sys/class/drm/renderD128/device/vendor": "0x1002"}, "There is no /dev/dri/renderD128"),
        ({"dev/dxg": ""}, "On WSL 2 (unchecked), install"),
    ],
)
def test_info_names_the_cure_for_this_system(stand_in_settings, machine, files, advice):
    assert advice in python("-m", "torch_ocl", "info", **stand_in_settings | machine(files)).stdout


def test_a_recipe_needs_the_compiler_that_has_its_instructions(under):
    code = """
    print(*(torch_ocl._C.matrix_recipe(index, torch.half)[0] for index in range(2)))
    """
    radeon_vii = "amd-windows:name=gfx906:version=3592.0(PAL,HSAIL)"
    assert under(f"{radeon_vii} amd-windows:bus=9", code) == "portable dot2\n"
