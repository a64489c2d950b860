"""How each aten overload runs on an OpenCL device, read from the live dispatcher."""

import re
from dataclasses import dataclass

import torch

from _torch_ocl_build.declarations import Declaration, read_declarations

from ._ops import ENTRIES

STATUSES = ("kernel", "composed", "CPU fallback", "unavailable", "not applicable")

# Operators that PyTorch only calls for another backend's library or tensors.
_FOREIGN = {
    "cudnn": "cuDNN",
    "miopen": "MIOpen",
    "mkldnn": "oneDNN",
    "mps": "Apple's MPS",
    "nnpack": "NNPACK",
    "triton": "Triton",
    "cslt": "cuSPARSELt",
}
_LAYOUTS = {"Quantized": "quantized", "Nested": "nested", "Mkldnn": "oneDNN"}
_SPARSE = ("Sparse", "SparseCsr")  # what the layouts' dispatch keys begin with
_IN_PYTHON = {(entry.name, key): entry for entry in ENTRIES for key in entry.keys}
_OWN_CONVOLUTIONS = re.compile(r"_?(slow_conv|conv_depthwise|thnn_conv)")


@dataclass(frozen=True)
class Entry:
    name: str
    signature: str
    status: str
    reason: str


def _registrations(name: str) -> dict[str, str]:
    """Each dispatch key with a kernel of its own, and that registration's label."""
    lines = (line.partition(": ") for line in torch._C._dispatch_dump(f"aten::{name}").splitlines())
    return {key.removesuffix("[alias]"): label for key, _, label in lines if " :: " in label}


def _classify_sparse(name: str, keys: dict[str, str]) -> tuple[str, str]:
    """An overload that has no dense form is as well served as its worst layout."""
    if any(f"{start}CPU" in keys and f"{start}PrivateUse1" not in keys for start in _SPARSE):
        return "CPU fallback", "only for sparse tensors"
    found = (_IN_PYTHON.get((f"aten::{name}", f"{start}PrivateUse1")) for start in _SPARSE)
    written = [entry.notes for entry in found if entry]
    status = "kernel" if any("composed" not in notes for notes in written) else "composed"
    return status, "only for sparse tensors" + ", and needs Python" * bool(written)


def _classify(declaration: Declaration) -> tuple[str, str]:
    if entry := _IN_PYTHON.get((f"aten::{declaration.name}", "PrivateUse1")):
        if entry.family == "host_only":
            return "not applicable", "only for CPU tensors"
        return "composed" if "composed" in entry.notes else "kernel", "needs Python"
    keys = _registrations(declaration.name)
    if label := keys.get("PrivateUse1"):
        return ("kernel" if label.startswith("ocl kernel") else "composed"), ""
    if any(key.startswith("Composite") for key in keys):
        return "composed", "by PyTorch, from other operators, which may fall back"
    for word in re.split(r"[_.]", declaration.name):
        if word in _FOREIGN:
            return "not applicable", f"only called for {_FOREIGN[word]}"
    if _OWN_CONVOLUTIONS.match(declaration.name):
        return "not applicable", "another backend's convolution; ours is convolution_overrideable"
    if "CPU" in keys:
        return "CPU fallback", ""
    if any(f"{start}CPU" in keys for start in _SPARSE):
        return _classify_sparse(declaration.name, keys)
    layouts = [text for word, text in _LAYOUTS.items() if any(word in key for key in keys)]
    if layouts and "CUDA" not in keys:
        return "not applicable", f"only for {' and '.join(layouts)} tensors"
    return "unavailable", "no OpenCL kernel, and no CPU kernel to fall back to"


def entries(everything: bool = False) -> list[Entry]:
    """The overloads that need a backend's kernel, or with `everything` all of them."""
    chosen = [d for d in read_declarations() if everything or d.needs_backend]
    found = [Entry(d.name, d.schema, *_classify(d)) for d in chosen]
    return sorted(found, key=lambda entry: (entry.name.lstrip("_").lower(), entry.name))
