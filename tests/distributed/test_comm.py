import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from helpers import message_of, random, run_code

import torch_ocl

comm = torch.ocl.comm
pytestmark = pytest.mark.usefixtures("second_device")


def test_each_collective_from_a_thread_for_each_device():
    def work(device):
        torch.ocl.set_device(device)
        for turn in range(10):
            x = torch.arange(35.0).view(5, 7).T + turn
            copies = comm.broadcast(x.to("ocl"), [0, 1])
            parts = comm.scatter(copies[1 - device], [1, 0], [2, 3], dim=1)
            wholes = comm.all_gather(parts, dim=1)
            assert [t.device.index for t in (*copies, *parts, *wholes)] == [0, 1, 1, 0, 1, 0]
            assert all(t.cpu().equal(x) for t in (*copies, *wholes, comm.gather(parts, 1)))
            total = comm.reduce_add(copies)
            assert total.device.index == device and total.cpu().equal(2 * x)
            assert comm.gather(parts, -1, "cpu").equal(x) and copies[0].cpu().equal(x)

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(work, [0, 1]))


def test_gradients():
    x = random(4).to("ocl").requires_grad_()
    comm.reduce_add([t * (i + 2) for i, t in enumerate(comm.broadcast(x, [0, 1]))]).sum().backward()
    assert x.grad.tolist() == [5] * 4


def test_a_copy_between_devices_is_one_transfer():
    x = torch.ones(1000, device="ocl:0")
    before = torch_ocl._C.activity()["transfers"]
    comm.broadcast(x, [1])
    assert torch_ocl._C.activity()["transfers"] == before + 1


def test_bad_arguments():
    x = torch.ones(2, 3, device="ocl")
    assert "tensor 1 has the shape [3, 2]" in message_of(ValueError, comm.reduce_add, [x, x.T])
    assert "1 chunk sizes for 2 devices" in message_of(ValueError, comm.scatter, x, [0, 1], [2])
    assert "at least one tensor" in message_of(ValueError, comm.gather, [])


def test_two_vendors_and_data_parallel(tmp_path):
    drivers = [Path(sys.prefix, "intel/intel.icd"), Path("/etc/OpenCL/vendors/pocl.icd")]
    if not all(map(os.path.exists, drivers)):
        pytest.skip("needs PoCL and Intel's runtime")
    for driver in drivers:
        (tmp_path / driver.name).symlink_to(driver)
    code = """
    net, x = torch.nn.Linear(3, 2), torch.randn(6, 3)
    net(x).sum().backward()
    want, net.weight.grad = net.weight.grad, None
    torch.nn.DataParallel(net.cuda())(x.cuda()).sum().backward()
    print(len({torch.ocl.get_device_properties(i).platform for i in (0, 1)}), net.weight.grad.cpu().allclose(want, atol=1e-5))
    print(torch.ocl.comm.reduce_add(torch.ocl.comm.broadcast(torch.ones(2, device="ocl:1"))).tolist())
    """
    printed = run_code(code, OCL_ICD_VENDORS=tmp_path, POCL_DEVICES=None, TORCH_OCL_SHIM=1)
    assert printed == "2 True\n[2.0, 2.0]\n"
