"""Prints docs/patches.md."""

from torch_ocl.compat._patch import PATCHES

_OPENING = """# What `import torch` changes

torch-ocl joins PyTorch through its hooks for a new device. Where there is no hook, it replaces a
function or adds to a table, which this page calls a patch. Each is applied when a program imports
its module, and passes other devices' calls on as they are. So does the one kernel that torch-ocl
registers for all devices, which `scaled_dot_product_attention` needs in inference mode. A patch
that fails, or whose target has moved, is a warning, and never breaks the import.
`TORCH_OCL_AUTOLOAD=0` turns them all off, with the device. The [CUDA shim](cuda.md) changes more,
but only while it is enabled.

`python -m tools.patches_page` writes this page from the code in `torch_ocl/compat`.

| Patched | In | Why |
|---|---|---|"""


def page() -> str:
    rows = (f"| `{p.target}` | {p.releases} | {p.reason} |" for p in PATCHES)
    return "\n".join([_OPENING, *sorted(rows)])


if __name__ == "__main__":
    print(page())
