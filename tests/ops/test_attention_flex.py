"""flex_attention, against its definition in float64 on the CPU."""

import pytest
import torch
from helpers import assert_matches, count_launches, random, run_code
from torch._inductor.utils import run_and_get_code
from torch.nn.attention.flex_attention import (
    AuxRequest,
    BlockMask,
    create_block_mask,
    flex_attention,
)

from torch_ocl import _C, shim
from torch_ocl._ops.custom.attention_flex import tiles as flex_tiles

pytestmark = pytest.mark.filterwarnings(
    "ignore:flex_attention called without", "error:flex_attention cannot generate"
)
slow = pytest.mark.slow
BOTH_WAYS = pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])


@pytest.fixture(autouse=True)
def _small_tiles(monkeypatch):
    monkeypatch.setattr(flex_tiles, "_MOST_HELD", 1)
    monkeypatch.setattr(flex_tiles, "_TILE_COST", {"cpu": 5000, "gpu": 5000})
    torch.compiler.reset()


def causal(b, h, i, j):
    return i >= j


def window(b, h, i, j):
    return (i >= j) & (i - j < 20)


def defined(query, key, value, score_mod=None, mask_mod=None, stored=None):
    """The result, the logsumexp and the largest scores."""
    key, value = (x.repeat_interleave(query.size(1) // x.size(1), 1) for x in (key, value))
    scores = query @ key.mT / query.size(3) ** 0.5
    places = torch.meshgrid(*map(torch.arange, scores.shape), indexing="ij")
    scores = score_mod(scores, *places) if score_mod else scores
    scores = scores.masked_fill(~mask_mod(*places), -torch.inf) if mask_mod else scores
    out, logsumexp = torch._safe_softmax(scores, -1) @ value, scores.logsumexp(-1)
    if stored == torch.float16:  # FlashAttention's gradients start from the result as it is stored
        out = out - (out.half() - out).detach() * (logsumexp - logsumexp.detach())[..., None]
    return out, logsumexp, scores.amax(-1)


def operands(queries=150, keys=150, key_batches=2, dtype=torch.float32):
    query = random(2, queries, 4, 16, dtype=dtype).transpose(1, 2)
    return [query, *(random(key_batches, 2, keys, 16, dtype=dtype) for _ in "kv")]


def compare(ours, reference, tensors):
    """Also the gradients of every float among the tensors."""
    results = []
    for function, convert in ((ours, lambda x: x.to("ocl")), (reference, torch.Tensor.double)):
        given = [convert(x).requires_grad_() for x in tensors]
        out = function(*given)
        weights = torch.arange(out.numel()).remainder(7).sub(3).view(out.shape).to(out)
        results.append([out, *torch.autograd.grad(out, given, weights)])
    for got, want in zip(*results, strict=True):
        assert_matches(got, want, tensors[0].dtype)


def check_mods(compiled, tensors, make_score=lambda: None, make_mask=lambda _: None):
    """`make_score` takes the tensors after the value, and `make_mask` a device."""
    attend = torch.compile(flex_attention, fullgraph=True) if compiled else flex_attention
    mask_mod, lengths = make_mask("ocl"), (tensors[0].size(2), tensors[1].size(2))
    mask = mask_mod and create_block_mask(mask_mod, 2, None, *lengths, "ocl", 32)
    compare(
        lambda q, k, v, *learned: attend(q, k, v, make_score(*learned), mask, enable_gqa=True),
        lambda q, k, v, *learned: defined(
            q, k, v, make_score(*learned), make_mask("cpu"), tensors[0].dtype
        )[0],
        tensors,
    )


def documents(device):
    """The last has no keys, so its queries see nothing."""
    ids = torch.stack([torch.arange(150) // 40, torch.arange(150) // 55]).to(device)

    def mask_mod(b, h, i, j):
        own = ids[b, i] if b.dim() else ids[b][i]  # only the reference passes whole grids
        return (own == ids[b, j]) & (j < 100)

    return mask_mod


MASKS = {"causal": lambda _: causal, "documents": documents, "none": lambda _: None}
SCORES = {
    "alibi": lambda: lambda score, b, h, i, j: score + (j - i) / (h + 2),
    "soft cap": lambda: lambda score, b, h, i, j: 2 * torch.tanh(score / 2),
    "doubled": lambda: lambda score, b, h, i, j: score + score,
    "negated": lambda: lambda score, b, h, i, j: h - score,
    "constant": lambda: lambda s, b, h, i, j: torch.where(i % 3 == j % 3, s, torch.tensor(0.5)),
}


@BOTH_WAYS
def test_a_sliding_window(compiled):
    check_mods(compiled, operands(), make_mask=lambda _: window)


@slow
@BOTH_WAYS
@pytest.mark.parametrize("name", MASKS)
def test_masks(compiled, name):
    check_mods(
        compiled, operands(keys=130, key_batches=1 + (name == "none")), make_mask=MASKS[name]
    )


@slow
@BOTH_WAYS
@pytest.mark.parametrize("name", SCORES)
def test_scores(compiled, name):
    check_mods(compiled, operands(), SCORES[name], documents)


@slow
@BOTH_WAYS
def test_captured_tensors_get_gradients(compiled):
    def make_score(table, heat):
        return lambda score, b, h, i, j: score * heat + table[h, (i - j).abs()]

    tensors = [*operands(key_batches=1), random(4, 150), torch.tensor(0.75)]
    check_mods(compiled, tensors, make_score, lambda _: window)


@slow
@BOTH_WAYS
@pytest.mark.parametrize("name", ["alibi", "soft cap"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float64])
def test_other_dtypes(compiled, name, dtype):
    def exact():
        return lambda score, b, h, i, j: score + (j - i) * 0.125

    score = exact if name == "alibi" else SCORES[name]
    check_mods(compiled, operands(dtype=dtype), score, lambda _: causal)


@slow
@BOTH_WAYS
def test_the_logsumexp_and_the_largest_scores(compiled):
    attend = torch.compile(flex_attention) if compiled else flex_attention
    mask = create_block_mask(documents("ocl"), 2, None, 150, 150, "ocl", 32)
    tensors = operands()
    _, *want = defined(*tensors, mask_mod=documents("cpu"))
    for largest in (False, True):
        request = AuxRequest(lse=True, max_scores=largest)
        on_device = (x.to("ocl") for x in tensors)
        _, got = attend(*on_device, block_mask=mask, enable_gqa=True, return_aux=request)
        assert_matches(got.lse, want[0])
    assert_matches(got.max_scores, want[1])
    compare(
        lambda *x: attend(*x, enable_gqa=True, return_aux=AuxRequest(lse=True))[1].lse + x[2].sum(),
        lambda *x: defined(*x)[1] + x[2].sum(),
        tensors,
    )


@slow
@pytest.mark.parametrize("mode", [None, "reduce-overhead"])
def test_compiled_code_obeys_the_lists_of_blocks(mode):
    attend, tensors = torch.compile(flex_attention, mode=mode), operands(96, 96)
    ones = torch.ones(1, 1, 3, dtype=torch.int32, device="ocl")
    for partial, full in [([0, 1, 2], [1, 0, 0]), ([2, 0, 1], [0, 1, 2])] * 2:
        lists = [torch.tensor(x, dtype=torch.int32) for x in (partial, full)]
        indices = [x.view(1, 1, 3, 1).repeat(1, 1, 1, 3).to("ocl") for x in lists]
        mask = BlockMask.from_kv_blocks(ones, indices[0], ones, indices[1], 32, causal)

        def mask_mod(b, h, i, j, lists=lists):
            return (lists[0][i // 32] == j // 32) & (i >= j) | (lists[1][i // 32] == j // 32)

        got = attend(*(x.to("ocl") for x in tensors), block_mask=mask, enable_gqa=True)
        assert_matches(got, defined(*tensors, mask_mod=mask_mod)[0])


@slow
def test_sizes_that_change_and_a_mask_made_in_the_graph():
    @torch.compile(dynamic=True, fullgraph=True)
    def attend(query, key, value):
        lead = key.size(2) - query.size(2)
        mask = create_block_mask(
            lambda b, h, i, j: i + lead >= j, None, None, query.size(2), key.size(2), "ocl"
        )
        return flex_attention(query, key, value, block_mask=mask, enable_gqa=True)

    for queries, keys in ((140, 200), (260, 270)):

        def reference(*x, lead=keys - queries):
            return defined(*x, mask_mod=lambda b, h, i, j: i + lead >= j)[0]

        compare(attend, reference, operands(queries, keys))


@slow
@BOTH_WAYS
def test_autocast(compiled):
    attend = torch.compile(flex_attention) if compiled else flex_attention
    tensors = [x.to("ocl").float().requires_grad_() for x in operands(dtype=torch.float16)]
    with torch.autocast("ocl"):
        out = attend(*tensors, enable_gqa=True)
        out.sum().backward()
    exact = [x.detach().cpu().double().requires_grad_() for x in tensors]
    (want := defined(*exact)[0]).sum().backward()
    assert_matches(out, want, torch.float16)
    assert_matches(tensors[2].grad.half(), exact[2].grad, torch.float16)


@slow
@pytest.mark.parametrize("score_mod", [None, SCORES["soft cap"]()], ids=["fused", "soft cap"])
def test_memory_is_linear(score_mod, no_garbage):
    attend, peaks = torch.compile(flex_attention, dynamic=False), []
    for tokens in (512, 2048):
        x = random(1, 2, tokens, 16).to("ocl").requires_grad_()
        mask = create_block_mask(window, None, None, tokens, tokens, "ocl")
        torch.ocl.reset_peak_memory_stats()
        before = torch.ocl.memory_allocated()
        attend(x, x, x, score_mod, mask).sum().backward()
        peaks.append(torch.ocl.max_memory_allocated() - before)
    assert peaks[1] <= 4 * peaks[0] and peaks[1] < 2048**2


def sinks(b, h, i, j):
    return (i >= j) & ((i - j < 20) | (j < 4))


@slow
@pytest.mark.parametrize("queries, most", [(1, 2), (600, 1)])
def test_launches_and_waits(queries, most):
    attend, results = torch.compile(flex_attention, dynamic=False), []
    given = [x.to("ocl").requires_grad_() for x in operands(queries, 600)]
    mask = create_block_mask(sinks, None, None, queries, 600, "ocl")
    grad = torch.ones_like(given[0])

    def forward():
        results.append(attend(*given, SCORES["soft cap"](), mask, enable_gqa=True))

    def backward():
        torch.autograd.grad(results.pop(), given, grad)

    forward(), backward()
    before = _C.activity()["waits"]
    assert count_launches(forward) <= most
    assert count_launches(backward) <= 3
    assert _C.activity()["waits"] == before


@pytest.mark.parametrize("queries", [pytest.param(2, marks=pytest.mark.sample(2)), 70])
def test_hidden_blocks_are_not_read_and_each_head_has_its_own(queries):
    def mask_mod(b, h, i, j):
        return (j // 48 == 1 + 2 * (h % 2)) | ((j // 48 == 4) & (i % 3 == b))

    tensors = operands(queries, 230)
    hidden = (torch.arange(230) // 48 % 2 == 0) & (torch.arange(230) < 192)
    mask = create_block_mask(mask_mod, 2, 4, queries, 230, "ocl", (32, 48))

    def attend(q, k, v):
        k, v = (x + torch.where(hidden, torch.nan, 0)[:, None].to("ocl") for x in (k, v))
        return torch.compile(flex_attention)(q, k, v, block_mask=mask, enable_gqa=True)

    compare(attend, lambda *x: defined(*x, mask_mod=mask_mod)[0], tensors)


@slow
@pytest.mark.parametrize("count, index", [(4, 0), (-1, 0), (1, 3), (1, -1)])
def test_bad_lists_raise(count, index):
    x = random(1, 1, 96, 16).to("ocl")
    mask = create_block_mask(causal, None, None, 96, 96, "ocl", 32)
    mask.kv_num_blocks[0, 0, 1], mask.kv_indices[0, 0, 1, 0] = count, index
    with pytest.raises(RuntimeError, match="an index in the BlockMask is out of range"):
        torch.compile(flex_attention)(x, x, x, block_mask=mask).cpu()


@pytest.mark.sample(2)
def test_only_a_visible_score_may_index_out_of_range():
    x, table = random(1, 1, 40, 16), random(20)
    on_device, mask = table.to("ocl"), create_block_mask(window, None, None, 40, 40, "ocl")
    given = *[x.to("ocl")] * 3, lambda s, b, h, i, j: s + on_device[i - j]
    want = defined(x, x, x, lambda s, b, h, i, j: s + table[(i - j).clamp(0, 19)], window)[0]
    assert_matches(flex_attention(*given, mask), want)
    with pytest.raises(RuntimeError, match="indexed a tensor out of range"):
        flex_attention(*given).cpu()


@slow
@BOTH_WAYS
def test_a_captured_number_takes_no_new_program(compiled):
    attend = torch.compile(flex_attention, dynamic=True) if compiled else flex_attention
    tensors, counts = operands(1), []
    for lead in (5, 17, 60, 33):

        def score_mod(s, b, h, i, j, lead=lead):
            return torch.where(j <= i + lead, s, -torch.inf)

        got = attend(*(x.to("ocl") for x in tensors), score_mod, enable_gqa=True)
        assert_matches(got, defined(*tensors, score_mod)[0])
        counts.append(len(_C.used_sources()))
    assert counts[1] == counts[3]


@slow
@BOTH_WAYS
def test_a_query_whose_scores_are_all_far_below_zero(compiled):
    attend = torch.compile(flex_attention) if compiled else flex_attention

    def lowered(floor):
        return lambda s, b, h, i, j: torch.where(i % 2 == 0, s - s.detach() + floor, s)

    compare(
        lambda *x: attend(*x, lowered(-1.7e9), enable_gqa=True),
        lambda *x: defined(*x, lowered(0))[0],
        operands(),
    )


@slow
@BOTH_WAYS
def test_what_cannot_be_generated_is_not_fused(compiled):
    def make_score():
        return lambda score, b, h, i, j: torch.special.i0(score / 4)

    with pytest.warns(UserWarning, match="cannot generate OpenCL for the operation bessel_i0"):
        check_mods(compiled, operands(), make_score, lambda _: window)


def reading(function):
    """A score_mod over a table, on whichever device the scores are."""
    tables = {
        device: torch.arange(600.0).sin().view(4, 150).to(device) for device in ("cpu", "ocl")
    }
    return lambda s, b, h, i, j: s + function(tables[s.device.type], h, i, j)


@slow
@pytest.mark.parametrize(
    "make_score, mask_mod",
    [
        (SCORES["alibi"], window),
        (lambda: lambda s, b, h, i, j: s + j * j / 4000, window),
        (lambda: None, lambda b, h, i, j: (i - 20 < j) & (j <= i) & ((i + j) % 5 > 0)),
        (lambda: None, lambda b, h, i, j: window(b, h, i, j) & (j != 200)),
        (lambda: reading(lambda t, h, i, j: (2 * t.T)[j // 2, h] * t[-1][-1 - i // 2]), sinks),
        (lambda: lambda s, b, h, i, j: torch.nn.functional.silu(s) * 2 ** -(h % 3), sinks),
    ],
    ids=["by distance", "score by place", "mask by sum", "mask by place", "views", "silu"],
)
def test_other_functions(make_score, mask_mod):
    check_mods(True, operands(300, 300), make_score, lambda _: mask_mod)


@slow
def test_generated_code_runs_in_another_process(tmp_path):
    """Inductor's cache relies on that."""
    x = torch.linspace(0, 1, 640, device="ocl").view(1, 1, 40, 16)
    attend = torch.compile(lambda x: flex_attention(x, x, x, lambda score, b, h, i, j: score * 2))
    (tmp_path / "generated.py").write_text(run_and_get_code(attend, x)[1][0])
    code = f"""
        import runpy, torch._inductor.compile_fx
        x = torch.linspace(0, 1, 640, device="ocl").view(1, 1, 40, 16)
        [out] = runpy.run_path("{tmp_path}/generated.py")["call"]([x])
        print(out.allclose(torch.nn.functional.scaled_dot_product_attention(x, x, x, scale=0.5)))
    """
    assert run_code(code) == "True\n"


@slow
def test_a_script_for_the_cpu_gets_its_mask_there():
    code = """
        from torch.nn.attention.flex_attention import create_block_mask
        for _ in range(2):
            print(create_block_mask(lambda b, h, i, j: i >= j, 1, 1, 8, 8).kv_indices.device)
            torch.ocl.init()
    """
    assert run_code(code) == "cpu\nocl:0\n"


@slow
@BOTH_WAYS
def test_one_query_and_a_narrower_value(compiled):
    query, key, value = operands(queries=1)
    check_mods(
        compiled, [query, key, value[..., :8]], make_mask=lambda _: lambda b, h, i, j: j > 70
    )


@slow
@BOTH_WAYS
def test_a_script_for_cuda(compiled, request):
    shim.enable()
    request.addfinalizer(shim.disable)
    attend, x = torch.compile(flex_attention) if compiled else flex_attention, random(1, 2, 200, 16)
    mask = create_block_mask(window, None, None, 200, 200, device="cuda")
    compare(
        lambda x: attend(x.cuda(), x, x, block_mask=mask),
        lambda x: defined(x, x, x, mask_mod=window)[0],
        [x],
    )


@slow
def test_a_compiled_mask_on_the_default_device():
    torch.ocl.init()
    got = torch.compile(create_block_mask, fullgraph=True)(window, None, None, 300, 300)
    assert_matches(
        got.to_dense(), create_block_mask(window, None, None, 300, 300, "cpu").to_dense()
    )


def test_cudas_flash_backend_is_refused():
    x = random(1, 1, 8, 16).to("ocl")
    with pytest.raises(ValueError, match='BACKEND="FLASH" needs CUDA'):
        flex_attention(x, x, x, kernel_options={"BACKEND": "FLASH"})


@slow
def test_cond_under_autocast():
    x = random(4, 4)
    with torch.autocast("ocl"):
        got = torch.cond(
            x.to("ocl").sum() > 99, lambda x: x.sin(), lambda x: x.cos(), (x.to("ocl"),)
        )
    assert_matches(got, x.cos())
