"""Printing tensors, and reading them as bytes or through DLPack."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, UntypedStorage
from torch.utils.dlpack import DLDeviceType

from ._patch import patch


def bytes_of(storage: UntypedStorage) -> Tensor:
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)


@patch("torch._tensor_str:_tensor_str")
def _print_from_the_host(text_of: Callable[[Tensor, int], str]) -> Callable[[Tensor, int], str]:
    """PyTorch would choose a format with a dozen operators on the device. Each takes a program to
    be compiled, and some need float64. The elements that are shown are copied instead.
    """

    def text_of_copy(tensor: Tensor, indent: int) -> str:
        if tensor.device.type != "ocl":
            return text_of(tensor, indent)
        options, shown = torch._tensor_str.PRINT_OPTS, tensor.detach()
        if tensor.numel() <= options.threshold:
            return text_of(shown.cpu(), indent)
        # One more than is shown from each end, so that the copy is shortened too.
        end = options.edgeitems + 1
        long = [d for d in reversed(range(tensor.dim())) if tensor.size(d) > 2 * end]
        for d in long:
            shown = shown.unfold(d, end, tensor.size(d) - end).movedim(-1, d + 1)
        shape = [min(size, 2 * end) for size in tensor.shape]
        with torch._tensor_str.printoptions(threshold=0):
            return text_of(shown.cpu().reshape(shape), indent)

    return text_of_copy


@patch("torch.storage:UntypedStorage._byteswap")
def _swap_on_device(swap_on_host: Any) -> Callable[[UntypedStorage, int], None]:
    """PyTorch swaps the bytes through a pointer of the host's, which would end the process."""

    def swap_bytes(storage: UntypedStorage, size: int) -> None:
        if storage.device.type == "ocl":
            elements = bytes_of(storage)[: len(storage) // size * size].view(-1, size)
            elements.copy_(elements.flip(1))
        else:
            swap_on_host(storage, size)

    return swap_bytes


@patch("torch._tensor:Tensor.__dlpack_device__")
def _name_for_dlpack(plain: Callable[[Tensor], Any]) -> Callable[[Tensor], Any]:
    """PyTorch knows the device's DLPack code only under the name `privateuse1`."""

    def dlpack_device(tensor: Tensor) -> Any:
        if tensor.device.type == "ocl" and not torch.overrides.has_torch_function_unary(tensor):
            return DLDeviceType.kDLExtDev, tensor.device.index
        return plain(tensor)

    return dlpack_device
