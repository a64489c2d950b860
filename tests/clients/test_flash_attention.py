"""transformers with flash_attention_2, in processes of their own, as it remembers what it found."""

import pytest
from helpers import ROOT, run_code

pytestmark = pytest.mark.slow
START = f"""
import sys
sys.path.insert(0, {str(ROOT / "tests/clients")!r})
torch_ocl.shim.enable()
import small_models as small
def programs(macro):
    return sum(f"#define {{macro}} 1" in source for _, source in torch_ocl._C.used_sources())
model, want = small.language_model(num_key_value_heads=1), small.language_model(num_key_value_heads=1)
model.cuda().set_attn_implementation("flash_attention_2")
"""


def test_training_without_padding():
    code = """
from transformers import DataCollatorWithFlattening
rows = [{"input_ids": torch.randint(64, (n,)).tolist()} for n in (5, 40, 17)]
for row in rows:
    ids = torch.tensor([row["input_ids"]])
    (want(ids, labels=ids).loss * (ids.numel() - 1) / 59).backward()
for with_offsets in (False, True):
    batch = DataCollatorWithFlattening(return_flash_attn_kwargs=with_offsets)(rows)
    model.zero_grad()
    model(**{name: x.cuda() if torch.is_tensor(x) else x for name, x in batch.items()}).loss.backward()
    for ours, theirs in zip(model.parameters(), want.parameters()):
        torch.testing.assert_close(ours.grad.cpu(), theirs.grad, rtol=1e-3, atol=1e-6)
print(programs("PACKED"))
"""
    assert run_code(START + code) == "3\n"


def test_generation_with_padding():
    code = """
shown = torch.arange(8) >= torch.tensor([[0], [3]])
tokens = [m.generate(small.TOKENS.to(m.device), attention_mask=shown.to(m.device), max_new_tokens=6, do_sample=False).tolist() for m in (model, want)]
print(tokens[0] == tokens[1], programs("PACKED") > 0)
"""
    assert run_code(START + code) == "True True\n"


@pytest.mark.parametrize("with_graphs", [False, True])
def test_continuous_batching(with_graphs):
    code = f"""
tokens = want.generate(small.TOKENS, max_new_tokens=5, do_sample=False)[:, 8:].tolist()
got = small.generated_in_batches(model, num_blocks=16, max_blocks_per_request=2, use_cuda_graph={with_graphs})
print(got == tokens, programs("PACKED") > 0, programs("PAGED") > 0)
"""
    assert run_code(START + code) == "True True True\n"
