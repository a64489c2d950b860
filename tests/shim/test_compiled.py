"""A function takes the same branch compiled as it does eagerly."""

import pytest
import torch


def by_autocast(x):
    with torch.autocast(x.device.type, torch.bfloat16, enabled=x.device.type == "cuda"):
        return (x[None] @ x[:, None]).dtype == torch.bfloat16


def across_a_break(x):
    kind = x.device.type
    torch._dynamo.graph_break()
    return kind == "cuda" and torch.ones(1, device=kind).is_cuda


QUESTIONS = {
    "flag": lambda x: x.is_cuda,
    "type": lambda x: x.device.type == "cuda" == (x + 1).device.type,
    "not": lambda x: not x.device.type != "cuda",  # noqa: SIM202
    "among": lambda x: x.device.type in ("cuda", "xpu") and x.device.type in ["cuda"],
    "ours": lambda x: x.device.type == "ocl",
    "cpu": lambda x: not x.cpu().is_cuda and x.cpu().device.type != "cuda",
    "autocast": by_autocast,
    "break": across_a_break,
}


@pytest.mark.parametrize("name", QUESTIONS)
def test_a_question_about_cuda(name):
    def branch(x):
        return x + 1 if QUESTIONS[name](x) else x - 1

    torch.compiler.reset()
    x = torch.zeros(1, device="cuda")
    compiled = torch.compile(branch, backend="aot_eager", fullgraph=name != "break")
    assert compiled(x).item() == branch(x).item() == 1
