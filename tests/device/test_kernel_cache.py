import json
import os
import pty
import subprocess
import sys

from helpers import ROOT, python, run_code

STATS = "import json; print(json.dumps(torch.ocl.kernel_cache_stats()))"
UNTESTED = "torch_ocl._C.skip_matrix_self_test()"  # whose programs would share the cache
NEGATE = f"{UNTESTED}; assert torch.tensor([2]).to('ocl').neg().item() == -2; {STATS}"
STEP = f"""
    {UNTESTED}
    from examples import mnist
    model = mnist.make_model().to("ocl:0")
    optimizer = torch.optim.Adadelta(model.parameters())
    x, y = torch.randn(64, 1, 28, 28).to("ocl:0"), torch.randint(10, (64,)).to("ocl:0")
    torch.nn.functional.cross_entropy(model(x), y).backward()
    optimizer.step()
    {STATS}
"""


def builds_and_hits(code, folder):
    stats = json.loads(run_code(code, TORCH_OCL_CACHE_DIR=folder))
    return stats["builds"], stats["hits"]


def test_a_training_step_compiles_few_programs_and_only_once(tmp_path):
    builds, hits = builds_and_hits(STEP, tmp_path)
    assert 0 < builds <= 40
    assert hits == 0
    assert builds_and_hits(STEP, tmp_path) == (0, builds)


def test_a_damaged_entry_is_rebuilt(tmp_path):
    builds_and_hits(NEGATE, tmp_path / "cache")
    assert (tmp_path / "cache").stat().st_mode & 0o777 == 0o700
    [entry] = (tmp_path / "cache").iterdir()
    entry.write_bytes(entry.read_bytes()[:-100])
    assert builds_and_hits(NEGATE, entry.parent) == (1, 0)
    assert builds_and_hits(NEGATE, entry.parent) == (0, 1)


def test_an_unwritable_cache_only_warns(tmp_path):
    (tmp_path / "file").touch()
    done = python(
        "-c", f"import torch, torch_ocl; {NEGATE}", TORCH_OCL_CACHE_DIR=tmp_path / "file/x"
    )
    assert "cannot write to its kernel cache" in done.stderr


def test_a_long_compile_is_announced_once_on_a_terminal(tmp_path):
    code = """
import torch, torch_ocl
kinds = [torch.float32, torch.float16, torch.bfloat16, torch.int64, torch.int32, torch.uint8]
for a, b, c in torch.cartesian_prod(*[torch.arange(6)] * 3).tolist():
    if torch.ocl.kernel_cache_stats()["build_seconds"] < 4:
        torch.addcmul(*(torch.ones(2, dtype=kinds[i]).to("ocl") for i in (a, b, c)))
"""
    terminal, its_end = pty.openpty()
    environment = {
        **os.environ,
        "TORCH_OCL_CACHE_DIR": str(tmp_path),
        "POCL_CACHE_DIR": str(tmp_path),
    }
    subprocess.run(
        [sys.executable, "-c", code], stderr=its_end, env=environment, cwd=ROOT, check=True
    )
    os.write(its_end, b"\n")
    assert os.read(terminal, 4096).decode().count("torch-ocl: compiling kernels for ocl:0") == 1
    os.close(terminal)
    os.close(its_end)


def test_a_full_disk_is_named(tmp_path):
    code = """
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
        try:
            torch.ones(2, device="ocl").sum().item()
        except RuntimeError as error:
            print(error)
    """
    folders = {"TORCH_OCL_CACHE_DIR": tmp_path / "ours", "POCL_CACHE_DIR": tmp_path / "pocl"}
    said = run_code(code, TORCH_OCL_DEVICES="portable", OCL_ICD_VENDORS=None, **folders)
    assert f'the disk is full or read-only at "{tmp_path / "pocl"}"' in said
