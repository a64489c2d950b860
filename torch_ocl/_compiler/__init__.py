"""The Inductor back end. Nothing more of it loads until a program imports PyTorch's compiler."""

from types import ModuleType

from .._imports import when_imported
from .._ocl import _streams


def _join_dynamo(module: ModuleType) -> None:
    from .interface import interface_from

    module.register_interface_for_device("ocl", interface_from(module.DeviceInterface))


def _hide_from_dynamo(trace_rules: ModuleType) -> None:
    """It would compile these where they run between graphs, as it does any user's function."""
    for name in ("torch_ocl._ops", "torch_ocl._ocl._random"):
        trace_rules.add(name)


def _hide_stream_makers(eval_frame: ModuleType) -> None:
    """It fails on code that takes a stream apart."""
    for function in (_streams._stream, _streams.Stream.__new__, _streams.Event.__new__):
        eval_frame.skip_code(function.__code__)


def _join_inductor(_module: ModuleType) -> None:
    from . import hooks

    hooks.install()


def install() -> None:
    when_imported("torch._dynamo.device_interface", _join_dynamo)
    when_imported("torch._dynamo.trace_rules", _hide_from_dynamo)
    when_imported("torch._inductor.compile_fx", _join_inductor)
    when_imported("torch._dynamo.eval_frame", _hide_stream_makers)
