"""Which flash_attn a script finds. tests/ops/test_attention_flash.py checks what ours computes."""

import importlib.util
from importlib import metadata

import pytest
import torch
from helpers import assert_matches, random

from torch_ocl import shim


def test_it_is_found_as_an_installed_package_until_the_shim_is_off():
    import flash_attn
    from flash_attn.bert_padding import pad_input  # noqa: F401
    from flash_attn.flash_attn_interface import flash_attn_func

    assert (
        metadata.version("flash-attn") == metadata.version("flash_attn") == flash_attn.__version__
    )
    assert metadata.packages_distributions()["flash_attn"] == ["flash-attn"]
    x = random(1, 9, 2, 16)
    want = torch.nn.functional.scaled_dot_product_attention(*[x.transpose(1, 2)] * 3)
    assert_matches(flash_attn_func(*[x.cuda()] * 3).transpose(1, 2), want)
    shim.disable()
    assert importlib.util.find_spec("flash_attn") is None
    assert "flash_attn" not in metadata.packages_distributions()


@pytest.mark.parametrize("code, serves", [("import flash_attn_2_cuda", False), ("pass", True)])
def test_another_one_stays_unless_it_needs_cuda(code, serves, tmp_path, monkeypatch):
    (folder := tmp_path / "flash_attn").mkdir()
    (folder / "__init__.py").write_text("from .flash_attn_interface import *")
    (folder / "flash_attn_interface.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    assert importlib.util.find_spec("flash_attn").origin.startswith(str(folder)) == serves
