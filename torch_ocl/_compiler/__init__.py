"""The Inductor back end. Nothing more of it loads until a program imports PyTorch's compiler."""

from types import ModuleType

from .._after_import import AfterImport


def _join_dynamo(module: ModuleType) -> None:
    from .interface import interface_from

    module.register_interface_for_device("ocl", interface_from(module.DeviceInterface))


def _hide_from_dynamo(trace_rules: ModuleType) -> None:
    """It would compile these where they run between graphs, as it does any user's function."""
    for name in ("torch_ocl._ops", "torch_ocl._ocl._random"):
        trace_rules.add(name)


def _join_inductor(module: ModuleType) -> None:
    from . import hooks

    hooks.install(module)


def install() -> None:
    AfterImport(
        {
            "torch._dynamo.device_interface": _join_dynamo,
            "torch._dynamo.trace_rules": _hide_from_dynamo,
            "torch._inductor.compile_fx": _join_inductor,
        }
    )
