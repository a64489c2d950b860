"""For the tests of torch.compile."""

import torch

import torch_ocl


def compiled(function, **options):
    """Compiled for the device's tensors, and eager for the CPU's."""
    on_device = torch.compile(function, fullgraph=True, **options)
    return lambda *tensors: (on_device if tensors[0].is_ocl else function)(*tensors)


def launches(function, *arguments):
    function(*arguments)
    before = torch_ocl._C.activity()["launches"]
    function(*arguments)
    return torch_ocl._C.activity()["launches"] - before
