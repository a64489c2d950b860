"""Every change that torch-ocl makes to PyTorch or another library where no hook exists.

Importing this package applies them, each as soon as its module is loaded. The CUDA shim's changes
are in `_cuda`, which loads only when the shim is enabled. None of this is public.
"""

from . import (  # noqa: F401
    _accelerate,
    _attention,
    _bitsandbytes,
    _data_parallel,
    _distributed,
    _export,
    _flex_attention,
    _higher_order,
    _inductor,
    _jpeg,
    _loading,
    _nested,
    _optimizers,
    _profiler,
    _randomness,
    _saving,
    _sharing,
    _sparse,
    _tensors,
    _transformers,
    _ultralytics,
)
