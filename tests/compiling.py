"""For the tests of torch.compile."""

import torch
from helpers import count_launches


def compiled(function, **options):
    """Compiled for the device's tensors, and eager for the CPU's."""
    on_device = torch.compile(function, fullgraph=True, **options)
    return lambda *tensors: (on_device if tensors[0].is_ocl else function)(*tensors)


def launches(function, *arguments):
    function(*arguments)
    return count_launches(lambda: function(*arguments))
