"""The Inductor back end. Nothing more of it loads until a program imports PyTorch's compiler."""

from types import ModuleType

from wrapt import register_post_import_hook


def _join_dynamo(module: ModuleType) -> None:
    from .interface import interface_from

    module.register_interface_for_device("ocl", interface_from(module.DeviceInterface))


def _hide_from_dynamo(trace_rules: ModuleType) -> None:
    """It would compile these where they run between graphs, as it does any user's function."""
    for name in ("torch_ocl._ops", "torch_ocl._ocl._random"):
        trace_rules.add(name)


def _join_inductor(_module: ModuleType) -> None:
    from . import hooks

    hooks.install()


def install() -> None:
    register_post_import_hook(_join_dynamo, "torch._dynamo.device_interface")
    register_post_import_hook(_hide_from_dynamo, "torch._dynamo.trace_rules")
    register_post_import_hook(_join_inductor, "torch._inductor.compile_fx")
