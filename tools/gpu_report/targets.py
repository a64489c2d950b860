"""The cards that the report knows: what their drivers say, and what they do in a cycle."""

import re
from dataclasses import dataclass, replace
from typing import Literal

DEFAULT = (
    "gfx906,gfx1030,gfx1100,gfx1201,gfx90a,dg2,arl-h,bmg,mesa-navi31,mesa-polaris10,"
    "mesa25-navi21,mesa25-polaris10"
)


@dataclass(frozen=True)
class Machine:
    """One SIMD unit (AMD) or execution unit (Intel). Rates are for a cycle."""

    lanes: int  # of 32 bits, for an ordinary vector instruction
    float_peak: int  # multiply-adds in float32
    local_rate: int  # bytes: its share of the local memory's port
    global_rate: int  # bytes: its share of the first cache's port
    neighbours: int  # how many such units share a local memory
    local_memory: int  # the size of that, in bytes
    matrix_peak: int = 0  # multiply-adds of either half type
    has_dot2: bool = False
    flushes_f16: bool = False  # so that its matrix units must take float16 as float32
    # How much else can run beside a matrix instruction; see ceiling.py.
    pipes: Literal["gcn", "rdna", "xe"] = "gcn"


GCN = Machine(16, 16, 32, 16, 4, 64 << 10)
VEGA20 = replace(GCN, has_dot2=True)
CDNA1 = replace(VEGA20, matrix_peak=128)
CDNA2 = replace(CDNA1, float_peak=32, flushes_f16=True)
RDNA1 = Machine(32, 32, 64, 64, 4, 128 << 10, pipes="rdna")
RDNA2 = replace(RDNA1, has_dot2=True)
RDNA3 = replace(RDNA2, float_peak=64, matrix_peak=128)
RDNA4 = replace(RDNA3, matrix_peak=256)
XE_LP = Machine(8, 8, 8, 8, 16, 128 << 10, pipes="xe")
# Its memory port is assumed to be as wide as Xe2's, 256 bytes for a core. Xe-LP's is half of that.
XE_HPG = replace(XE_LP, local_rate=16, global_rate=16, matrix_peak=128)
XE2 = Machine(16, 16, 32, 32, 8, 128 << 10, matrix_peak=256, pipes="xe")


@dataclass(frozen=True)
class Target:
    name: str
    compiler: Literal["amd", "intel", "mesa"]
    chip: str  # as that compiler names it
    machine: Machine
    compute_units: int  # as the driver counts them, on a large card of the family

    @property
    def is_mesa25(self) -> bool:
        """Debian 13's own Mesa, which shows a kernel's figures but not its instructions."""
        return self.name.startswith("mesa25-")

    @property
    def device_name(self) -> str:
        """AMD's driver names a device by its chip and its modes."""
        return self.name + ":sramecc+:xnack-" * bool(re.match("gfx9(0[68a]|4)", self.name))

    @property
    def stand_in(self) -> str:
        """A driver of tests/stand_ins/drivers.h, with the changes that make it this card."""
        changes = [f"name={self.device_name.replace(':', ',')}", f"units={self.compute_units}"]
        if self.compiler == "mesa":
            changes += ["with=cl_khr_fp16", "with=__opencl_c_subgroups"]
            changes += ["version=25.0.7"] * self.is_mesa25
        if self.compiler == "intel":
            if not re.match("dg2|acm|ats", self.chip):
                changes.append("without=cl_intel_subgroup_split_matrix_multiply_accumulate")
            if not self.machine.matrix_peak:
                changes.append("without=cl_intel_subgroup_matrix_multiply_accumulate")
            if self.machine.lanes == 16:
                changes += ["subgroup=16", "with=cl_khr_fp64", f"local={128 << 10}"]
        driver = {"amd": "rocm", "intel": "arc", "mesa": "rusticl"}[self.compiler]
        return ":".join([driver, *changes])

    def half_instruction(self, dtype: str) -> str | None:
        """The kind of instruction that a product in this dtype should be made of, if any."""
        if self.compiler == "mesa" or dtype not in ("f16", "bf16"):
            return None
        if self.machine.matrix_peak:
            return "matrix"
        return "dot2" if self.machine.has_dot2 and dtype == "f16" else None

    def peak(self, dtype: str) -> int:
        """The hardware's multiply-adds in a cycle, whether or not the compiler can reach them."""
        machine = self.machine
        if dtype == "f16" and machine.flushes_f16:
            return machine.float_peak
        if dtype in ("f16", "bf16") and machine.matrix_peak:
            return machine.matrix_peak
        return 2 * machine.lanes if dtype == "f16" and machine.has_dot2 else machine.float_peak


# The first pattern that matches a name decides. ROCm counts RDNA's compute units in pairs.
_AMD = {
    "gfx906": (VEGA20, 60),
    "gfx908": (CDNA1, 120),
    "gfx90a": (CDNA2, 104),
    "gfx94.": (replace(CDNA2, matrix_peak=256, flushes_f16=False), 304),
    "gfx[6-9]..": (GCN, 56),
    "gfx101[03]": (RDNA1, 20),
    "gfx10..": (RDNA2, 40),
    "gfx11..": (RDNA3, 48),
    "gfx12..": (RDNA4, 32),
}
_MESA = {
    "polaris10": (GCN, 36),
    "navi21": (RDNA2, 60),
    "navi31": (RDNA3, 96),
    "gfx1201": (RDNA4, 64),
}
_INTEL = {
    "dg2.*|acm.*|ats.*": (XE_HPG, 512),
    "bmg.*|pvc.*": (XE2, 160),
    "arl-h": (replace(XE_HPG, matrix_peak=64), 128),  # from its 77 TOPS in int8 at 2.35 GHz
    "lnl.*|ptl.*": (XE2, 64),
    "(tgl|rkl|adl|rpl|dg1|mtl|arl).*": (XE_LP, 96),
}


def target_named(name: str) -> Target:
    name = name.strip().lower()
    chip = "bmg" if name == "xe2" else re.sub("^mesa(25)?-", "", name)
    compiler: Literal["amd", "intel", "mesa"] = (
        "mesa" if name.startswith("mesa") else "amd" if name.startswith("gfx") else "intel"
    )
    for pattern, (machine, units) in {"amd": _AMD, "intel": _INTEL, "mesa": _MESA}[
        compiler
    ].items():
        if re.fullmatch(pattern, chip):
            return Target(name, compiler, chip, machine, units)
    raise ValueError(
        f"there is no target '{name}'. Name an AMD chip (gfx1100), an Intel one (tgllp, dg2, bmg), "
        f"or one of {', '.join('mesa-' + chip for chip in _MESA)}, or mesa25- for Mesa 25.0"
    )
