"""Which build of PyTorch this is said to be, whichever wheel is installed."""

from typing import Any

import torch

from .patches import Patches, calling_module, is_part_of_torch

_CUDA = "12.8"
# They choose or check a binary of their own by the real answer.
_BUILT_FOR_THE_WHEEL = ("bitsandbytes", "torchaudio", "torchcodec", "torchvision")


def install(patches: Patches) -> None:
    claimed = {"cuda": _CUDA, "hip": None, "rocm": None, "xpu": None}
    real = {name: vars(torch.version).pop(name) for name in claimed.keys() & vars(torch.version)}
    patches.on_undo(lambda: vars(torch.version).update(real))

    def version(name: str) -> str | None:
        if name not in real:
            raise AttributeError(f"module 'torch.version' has no attribute '{name}'")
        package = str(calling_module().get("__name__")).partition(".")[0]
        return (real if package in _BUILT_FOR_THE_WHEEL else claimed)[name]

    def answer(owner: object, name: str, value: object) -> None:
        truth = getattr(owner, name)

        def ask(*arguments: Any) -> object:
            return truth(*arguments) if is_part_of_torch(calling_module()) else value

        patches.set(owner, name, ask)

    patches.set(torch.version, "__getattr__", version)
    answer(torch.backends.cuda, "is_built", True)
    answer(torch.backends.cuda, "is_flash_attention_available", True)
    answer(torch.backends.cudnn, "is_available", False)
    answer(torch.backends.cudnn, "version", None)
