"""`torch.ocl` while no library is built. Using the device names the command that builds one."""

import sys
import warnings
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from .library import COMMAND

_ADVICE = (
    f"torch-ocl is not built for torch {torch.__version__} yet. Run `{COMMAND}`, which takes a few "
    "minutes."
)
seed: int | None = None  # for the real devices, if the program goes on to import them


class NotBuiltError(RuntimeError, AttributeError):
    """PyTorch probes a device's module for names, in programs that never use the device."""


def is_available() -> bool:
    return device_count(sys._getframe(1).f_globals) > 0


def device_count(caller: dict[str, Any] | None = None) -> int:
    name = str((caller or sys._getframe(1).f_globals).get("__name__"))
    if name.partition(".")[0] != "torch":
        warnings.warn(_ADVICE, stacklevel=2)
    return 0


def manual_seed_all(value: int) -> None:
    global seed
    seed = value


def _is_in_bad_fork() -> bool:
    return False


def _lazy_init() -> NoReturn:
    raise RuntimeError(_ADVICE)


def __getattr__(name: str) -> NoReturn:
    raise NotBuiltError(_ADVICE)


def _until_loaded(function: Callable[..., Any], answer: object) -> Callable[..., Any]:
    def ask(*arguments: Any, **named: Any) -> Any:
        is_loaded = vars(torch).get("ocl") is not sys.modules[__name__]
        return function(*arguments, **named) if is_loaded else answer

    return ask


def install() -> None:
    torch.utils.rename_privateuse1_backend("ocl")
    torch._register_device_module("ocl", sys.modules[__name__])
    # The name alone makes it PyTorch's accelerator, which programs for the CPU would then take.
    for name, answer in (
        ("_get_accelerator", torch.device("cpu")),
        ("_accelerator_getAccelerator", None),
    ):
        setattr(torch._C, name, _until_loaded(getattr(torch._C, name), answer))
