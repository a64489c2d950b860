"""A card's load, temperature, power and clock, as Linux reports them. OpenCL has none of these."""

import time
from pathlib import Path

from ._devices import Device, get_device_properties

_CARDS = Path("/sys/bus/pci/devices")
_SAMPLED = 0.05  # seconds, over which an energy counter gives the power


def _read(device: Device, what: str, *patterns: str) -> int:
    """From the first file that matches and can be read. A card that sleeps may refuse."""
    facts = get_device_properties(device)
    for pattern in patterns if facts.pci_address else ():
        for file in sorted((_CARDS / facts.pci_address).glob(pattern)):
            try:
                return int(file.read_text())
            except (OSError, ValueError):
                continue
    raise RuntimeError(
        f"The system does not report the {what} of {facts.name}. A monitor such as nvtop may."
    )


def utilization(device: Device = None) -> int:
    """The percentage of time in which the card was busy. It raises where that is not reported."""
    return _read(device, "load", "gpu_busy_percent")


def memory_usage(device: Device = None) -> int:
    """The same for the card's memory bus."""
    return _read(device, "memory load", "mem_busy_percent")


def temperature(device: Device = None) -> int:
    """In degrees Celsius. It raises where that is not reported."""
    return round(_read(device, "temperature", "hwmon/*/temp[12]_input") / 1000)


def power_draw(device: Device = None) -> int:
    """In milliwatts. It raises where that is not reported."""
    try:
        return _read(device, "power", "hwmon/*/power1_average", "hwmon/*/power1_input") // 1000
    except RuntimeError:  # Intel's cards count microjoules
        before, start = _read(device, "power", "hwmon/*/energy[12]_input"), time.monotonic()
    time.sleep(_SAMPLED)
    used = _read(device, "power", "hwmon/*/energy[12]_input") - before
    return round(used / (time.monotonic() - start) / 1000)


def clock_rate(device: Device = None) -> int:
    """The present one, in MHz. It raises where that is not reported."""
    try:
        return _read(device, "clock", "hwmon/*/freq1_input") // 10**6
    except RuntimeError:
        return _read(device, "clock", "drm/card*/gt_act_freq_mhz", "tile0/gt0/freq0/act_freq")
