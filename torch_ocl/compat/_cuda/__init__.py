"""The CUDA shim's changes to PyTorch, all of which can be undone."""

import torch

from ... import _C
from . import (
    build,
    distributed,
    flash,
    foreign,
    kernels,
    module,
    runtime,
    snapshots,
    tensors,
    training,
)
from .patches import Patches

_PARTS = build, module, runtime, snapshots, tensors, training, distributed, foreign, kernels, flash


def _rename_devices(patches: Patches) -> None:
    _C.read_cuda_as_ocl(True)
    patches.on_undo(lambda: _C.read_cuda_as_ocl(False))
    if torch.device("cuda").type != "ocl":
        raise RuntimeError(
            "The CUDA shim cannot redirect device names in this build of torch "
            f'{torch.__version__}. Write "ocl" in place of "cuda".'
        )


def apply() -> Patches:
    patches = Patches()
    try:
        _rename_devices(patches)
        for part in _PARTS:
            part.install(patches)
    except BaseException:
        patches.undo()
        raise
    return patches
