from functools import partial

import helpers

python = partial(helpers.python, fresh=True)


def printed(code, **environment):
    return python("-c", "import sys, torch\n" + code, **environment).stdout


def test_no_import_is_needed():
    code = "print(torch.accelerator.current_accelerator(), torch.ones(1).to('ocl:0').device)"
    assert printed(code) == "ocl ocl:0\n"


def test_can_be_turned_off_and_a_checkpoint_needs_no_package(tmp_path):
    path = tmp_path / "model.pt"
    printed(f"torch.save(torch.nn.BatchNorm1d(2).to('ocl'), '{path}')")
    code = f"print(torch.load('{path}', 'cpu', weights_only=False).weight.tolist(), 'torch_ocl' in sys.modules)"
    assert printed(code, TORCH_OCL_AUTOLOAD=0) == "[1.0, 1.0] False\n"


def test_training_on_the_cpu_loads_no_driver():
    code = """
torch.manual_seed(0)
net = torch.nn.DataParallel(torch.nn.Linear(2, 2))
optimizer = torch.optim.AdamW(net.parameters())
for batch in torch.utils.data.DataLoader(torch.ones(4, 2), 2, num_workers=1, pin_memory=True):
    torch.utils.checkpoint.checkpoint(net, batch, use_reentrant=False).sum().backward()
    optimizer.step()
print(torch.accelerator.device_count(), 'libOpenCL' in open('/proc/self/maps').read())
print(batch.to('ocl', non_blocking=True).sum().item(), 'libOpenCL' in open('/proc/self/maps').read())
"""
    one = {"TORCH_OCL_DEVICES": "0"}
    assert printed("import torch.utils.checkpoint" + code, **one) == "1 False\n4.0 True\n"


def with_cuda(code):
    """Runs the entry point again, in a torch that seems to have a CUDA device."""
    return python(
        "-c",
        "import os, sys, torch, _torch_ocl_autoload as entry\n"
        "torch.backends.cuda.is_built = torch.cuda.device_count = lambda: 1\n"
        "entry.load()\n" + code,
        TORCH_DEVICE_BACKEND_AUTOLOAD=0,
    )


def test_stays_out_beside_cuda_and_an_import_warns():
    done = with_cuda("print('torch_ocl' in sys.modules)\nimport torch_ocl")
    assert done.stdout == "False\n"
    assert "This PyTorch has a working CUDA device" in done.stderr


def test_a_broken_install_does_not_break_torch(tmp_path):
    done = python("-c", "import torch; print(torch.ones(1))", TORCH_OCL_LIBRARY=tmp_path)
    assert done.stdout == "tensor([1.])\n"
    assert "torch-ocl did not load: TORCH_OCL_LIBRARY is" in done.stderr


def test_a_build_for_another_torch_is_never_loaded_and_the_command_is_named():
    code = """
import sys
from _torch_ocl_build import library
true_identity, library.identity = library.identity, lambda: "torch 9.9"
import os; chosen = os.environ.pop("TORCH_OCL_LIBRARY", "")
import torch, torch.utils.checkpoint
torch.manual_seed(5)
net = torch.nn.DataParallel(torch.nn.Linear(2, 2))
optimizer = torch.optim.AdamW(net.parameters())
for batch in torch.utils.data.DataLoader(torch.ones(4, 2), 2, pin_memory=True):
    torch.utils.checkpoint.checkpoint(net, batch, use_reentrant=False).sum().backward()
    optimizer.step()
torch.compile(lambda x: x @ x)(torch.ones(2, 2))
import torch.distributed as dist
from torch.nn.attention.flex_attention import create_block_mask
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
dist.init_process_group(store=dist.HashStore(), rank=0, world_size=1)
torch.nn.parallel.DistributedDataParallel(net)(torch.ones(2)).sum().backward()
dist.all_gather_object([None], 1), dist.barrier(), dist.destroy_process_group()
assert create_block_mask(lambda b, h, q, k: q >= k, 1, 1, 128, 128).kv_indices.is_cpu
assert torch.get_device_module() is torch.cpu and torch.accelerator.device_count() == 0
print("libtorch_ocl" in open("/proc/self/maps").read(), torch.ocl.is_available())
for use in (lambda: torch.ones(1).to("ocl"), lambda: torch.ones(1, device="ocl:0"), lambda: torch.ocl.synchronize()):
    try:
        use()
    except RuntimeError as error:
        print("Run `python -m torch_ocl build`" in str(error))
library.identity, os.environ["TORCH_OCL_LIBRARY"] = true_identity, chosen
import torch_ocl
print(torch.ones(1).to("ocl").item(), torch.ocl.initial_seed())
"""
    assert python("-c", code).stdout == "False False\nTrue\nTrue\nTrue\n1.0 5\n"
