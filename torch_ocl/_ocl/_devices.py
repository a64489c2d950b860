"""Listing, describing and choosing devices."""

from dataclasses import dataclass

import torch

from .. import _C

Device = torch.device | str | int | None


@dataclass(frozen=True)
class DeviceProperties:
    """What a device's driver reports, and the schedule that it gets. Sizes are in bytes."""

    name: str
    vendor: str
    type: str
    platform: str
    version: str
    driver_version: str
    total_memory: int
    max_buffer_size: int
    local_memory_size: int
    multi_processor_count: int
    max_work_group_size: int
    has_fp16: bool
    has_fp64: bool
    has_subgroups: bool
    schedule: str
    warp_size: int = 1
    cache_size: int = 0
    megahertz: int = 0
    is_integrated: bool = False
    pci_address: str = ""


def named_index(device: Device) -> int:
    """The current device's for None or a bare "ocl". It does not start OpenCL."""
    if isinstance(device, str):
        device = torch.device(device)
    if isinstance(device, torch.device):
        if device.type != "ocl":
            raise ValueError(f"Expected an ocl device, but got: {device}")
        device = device.index
    return current_device() if device is None else device


def index_of(device: Device) -> int:
    """The index of a device that exists."""
    index = named_index(device)
    _C.check_device(index)
    return index


def is_available() -> bool:
    """Whether there is an OpenCL device. `python -m torch_ocl info` says why there is none."""
    return device_count() > 0


def device_count() -> int:
    """The devices to spread work over: each card once, and the CPU only where there is no GPU.

    The other devices follow these, and can be used by their index.
    """
    return _C.device_count()


def init() -> None:
    """Starts OpenCL, which otherwise happens on first use. Raises if there is no device."""
    _C.check_device(0)


def is_initialized() -> bool:
    """Whether this process has started OpenCL, and can use a device."""
    return _C.started() and is_available() and not _C.in_bad_fork()


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """True if emulation counts: every device stores bfloat16, and computes on it in float32."""
    return including_emulation


def get_amp_supported_dtype() -> list[torch.dtype]:
    """The dtypes that `torch.autocast("ocl")` takes."""
    return [torch.float16, torch.bfloat16, torch.float32]


def current_device() -> int:
    """The index of this thread's device."""
    return torch.accelerator.current_device_index()


def set_device(device: Device) -> None:
    """Chooses this thread's device. A negative index changes nothing."""
    if not (isinstance(device, int) and device < 0):
        torch.accelerator.set_device_index(index_of(device))


class device:  # noqa: N801
    """Makes a device current inside a `with` block. None or a negative index changes nothing."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._before: list[int] = []

    def __enter__(self) -> None:
        self._before.append(current_device())
        set_device(self._device)

    def __exit__(self, *exception: object) -> None:
        set_device(self._before.pop())


class device_of(device):  # noqa: N801
    """Makes a tensor's or storage's device current, if it is an OpenCL one."""

    def __init__(self, obj: torch.Tensor | torch.UntypedStorage) -> None:
        super().__init__(obj.device if obj.device.type == "ocl" else None)


def get_device_properties(device: Device = None) -> DeviceProperties:
    """The device's `DeviceProperties`."""
    return DeviceProperties(**_C.properties(index_of(device)))


def get_device_name(device: Device = None) -> str:
    """The name that the device's driver reports."""
    return get_device_properties(device).name


def synchronize(device: Device = None) -> None:
    """Waits for all of a device's streams, and raises if a kernel has reported an error."""
    torch.accelerator.synchronize(index_of(device))
