"""Seeds and states of the devices' default generators."""

from collections.abc import Iterable

import torch

from .. import _C
from ._devices import Device, is_available, named_index


def _generator(device: Device = None) -> torch.Generator:
    return _C.default_generator(named_index(device))


def manual_seed(seed: int) -> None:
    """Seeds the current device; does nothing if there is none."""
    if is_available():
        _generator().manual_seed(int(seed))


def manual_seed_all(seed: int) -> None:
    """Seeds every device, without starting OpenCL. `torch.manual_seed` calls this."""
    _C.seed_all(int(seed) % 2**64)


def seed() -> None:
    """Seeds the current device at random; does nothing if there is none."""
    if is_available():
        _generator().seed()


def seed_all() -> None:
    """Seeds every device with the same random number."""
    manual_seed_all(torch.Generator().seed())


def initial_seed() -> int:
    """The seed of the current device's generator."""
    return _generator().initial_seed()


def get_rng_state(device: Device = "ocl") -> torch.Tensor:
    """The state of the device's generator, as a CPU tensor of bytes."""
    return _generator(device).get_state()


def set_rng_state(new_state: torch.Tensor, device: Device = "ocl") -> None:
    """Restores a state from `get_rng_state`."""
    _generator(device).set_state(new_state)


def get_rng_state_all() -> list[torch.Tensor]:
    """The state of every device, including those that `device_count` leaves out."""
    return [get_rng_state(index) for index in range(_C.listed_device_count())]


def set_rng_state_all(new_states: Iterable[torch.Tensor]) -> None:
    """Restores the states from `get_rng_state_all`."""
    for index, state in enumerate(new_states):
        set_rng_state(state, index)
