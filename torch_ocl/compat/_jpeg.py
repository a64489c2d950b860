"""torchvision's JPEG codec for images on the device. It runs as a CPU fallback."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ._patch import patch

Function = Callable[..., Any]


def _each(function: Callable[[Tensor], Tensor], given: Any) -> Tensor | list[Tensor]:
    return [*map(function, given)] if isinstance(given, list) else function(given)


def _are_on(kind: str, given: object) -> bool:
    items = given if isinstance(given, list) and given else [given]
    return all(isinstance(item, Tensor) and item.device.type == kind for item in items)


def _standing_for(plain: Function) -> Callable[[Function], Function]:
    """TorchScript compiles the original."""

    def mark(function: Function) -> Function:
        vars(function)["__prepare_scriptable__"] = lambda: plain
        return functools.wraps(plain)(function)

    return mark


@patch("torchvision.io.image:decode_jpeg", "torchvision")
def _decode_for_the_device(plain: Function) -> Function:
    """Asked for the device, it would leave the image on the CPU, or under the shim call nvJPEG."""
    modes = plain.__globals__["ImageReadMode"]

    @_standing_for(plain)
    def decode_jpeg(
        input: Any,
        mode: Any = modes.UNCHANGED,
        device: Any = "cpu",
        apply_exif_orientation: bool = False,
    ) -> Any:
        if torch.device(device).type != "ocl" or not _are_on("cpu", input):
            return plain(input, mode, device, apply_exif_orientation)
        code = (modes[mode.upper()] if isinstance(mode, str) else mode).value
        decode = torch.ops.ocl._decode_jpeg
        return _each(lambda data: decode(data.to(device), code, apply_exif_orientation), input)

    return decode_jpeg


@patch("torchvision.io.image:encode_jpeg", "torchvision")
def _encode_from_the_device(plain: Function) -> Function:
    """It would refuse an image on the device, or under the shim call nvJPEG."""

    @_standing_for(plain)
    def encode_jpeg(input: Any, quality: int = 75) -> Any:
        if not (_are_on("ocl", input) and 1 <= quality <= 100):
            return plain(input, quality)
        return _each(lambda image: torch.ops.ocl._encode_jpeg(image, quality), input)

    return encode_jpeg
