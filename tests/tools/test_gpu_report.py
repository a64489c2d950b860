"""The report's readers and its model, on assembly written here, and its stand-in for a driver."""

import textwrap

import pytest
from helpers import python

from tools.gpu_report.assembly import parse_amd, parse_intel
from tools.gpu_report.compilers import Compiled, read_amd, read_intel, read_mesa
from tools.gpu_report.loops import hot_loop, loads_that_wait_alone
from tools.gpu_report.profile import Profile, label_of
from tools.gpu_report.targets import RDNA3, XE2, target_named
from tools.stand_ins import Program

WMMA = "v_wmma_f32_16x16x16_f16 v[0:7], v[8:15], v[16:23], v[0:7]"
MFMA = "v_mfma_f32_16x16x16f16 a[0:3], v[0:1], v[2:3], a[0:3]"
ADD, WIDE, NARROW = "v_add_nc_u32 v1, v1, v2", "global_load_b128 v[0:3], v4", "global_load_u16 v0"
DPAS = "        dpas.8x8 (16|M0)  r14:f  r14:f  r95:hf  r89.0:hf  {$3} // $185"


def amd_loop(*lines):
    return "\n".join(["s_mov_b32 s0, 0", ".LBB0_1:", *lines, "s_cbranch_scc1 .LBB0_1", "s_endpgm"])


def intel_loop(*lines):
    head = ["// B000: Preds:{},  Succs:{B001}", "// B001: Preds:{B000, B001},  Succs:{B002, B001}"]
    return "\n".join([*head, *lines, "// B002: Preds:{B001},  Succs:{}"])


def profile(target, assembly, wave=32, dtype="f16", spilled=0, local=0):
    program = Program("gemm", f"#define T {dtype}\n", "", group=128)
    return Profile(target_named(target), program, Compiled(64, spilled, local, 8, wave, assembly))


@pytest.mark.parametrize(
    ("target", "wave", "lines", "share", "limit"),
    [
        ("gfx1100", 32, [WMMA] + [ADD] * 8, 32 / 40, "vector"),
        ("gfx1201", 32, [WMMA] + [ADD] * 8, 16 / 24, "vector"),
        ("gfx1100", 32, [WMMA] + ["ds_load_b128 v[0:3], v4"] * 8, 32 / 64, "local memory"),
        ("gfx1100", 32, [WMMA] + ["ds_load_2addr_b64 v[0:3], v4"] * 8, 32 / 64, "local memory"),
        ("gfx1100", 32, ["v_fma_mix_f32 v0, v1, v2, v0"], 1 / 4, "vector"),
        ("gfx1100", 32, [WMMA] + ["v_fmac_f32_e32 v0, v1, v2"] * 32, 1 / 2, "vector"),
        ("gfx90a", 64, [MFMA] + [ADD] * 6, 1, "matrix"),
        ("gfx90a", 64, [MFMA] + [ADD] * 15, 1 / 2, "vector"),
        ("gfx90a", 64, [MFMA, "global_load_dwordx4 v[0:3], v4"], 1 / 2, "cache"),
        ("gfx906", 64, ["v_dot2_f32_f16 v0, v1, v2, v0"] * 3 + [ADD], 3 / 4, "vector"),
    ],
)
def test_ceilings_on_amd(target, wave, lines, share, limit):
    dtype = "bf16" if target == "gfx90a" else "f16"  # its float16 takes the float32 instruction
    found = profile(target, amd_loop(*lines), wave, dtype=dtype)
    assert (found.ceiling, found.limit) == (pytest.approx(share), limit)


def test_float32_needs_dual_issue_to_reach_its_peak():
    single, dual = "v_fmac_f32_e32 v0, v1, v2", "v_dual_fmac_f32 v0, v1 :: v_dual_fmac_f32 v3, v4"
    assert profile("gfx1100", amd_loop(single), dtype="f32").ceiling == 0.5
    assert profile("gfx1100", amd_loop(dual), dtype="f32").ceiling == 1


def test_ceilings_on_intel():
    read = "        load.slm.d32x8.a32 (16|M0)  r4:8  [r22:1]  {$9} // $175"
    add = "(W)     add (16|M0)  r4.0<1>:d  r4.0<1;1,0>:d  1:w  // ALU pipe: int"
    assert profile("bmg", intel_loop(DPAS, *[add] * 8), 16).ceiling == 1
    assert profile("bmg", intel_loop(DPAS, *[add] * 32), 16).ceiling == 1 / 4
    assert profile("bmg", intel_loop(DPAS, read), 16).ceiling == 1 / 2
    real = "        dpas.8x8 (8|M0)  r6:f  r6:f  r97:hf  r89.0:hf  {$3}"
    dummy = "        dpas.8x8 (8|M0)  r6:f  null:f  r6:hf  r6.0:hf  {Atomic}"
    assert profile("dg2", intel_loop(dummy, real), 8).ceiling == 1 / 2


def test_the_usual_path_takes_wide_loads_and_leaves_out_the_edges():
    edge = ["s_cbranch_execz .LBB0_2", *[NARROW] * 8, ".LBB0_2:"]
    inside = ["s_cbranch_execz .LBB0_3", WIDE, ".LBB0_3:"]
    loop = hot_loop(parse_amd(amd_loop(*edge, *inside, WMMA), RDNA3, 32))
    assert [i.size for i in loop.usual if i.kind == "load"] == [512]
    assert sum(i.kind == "load" for i in loop.everything) == 9


def test_finds_a_loop_that_is_entered_in_its_middle_and_passes_over_a_colder_one():
    rotated = ["s_branch .LBB0_6", ".LBB0_5:", WMMA, "s_cbranch_scc1 .LBB0_7", ".LBB0_6:", WIDE]
    code = [*rotated, "s_branch .LBB0_5", ".LBB0_7:", amd_loop(*[ADD] * 50)]
    loop = hot_loop(parse_amd("\n".join(code), RDNA3, 32))
    assert [i.kind for i in loop.usual] == ["load", "scalar", "matrix", "scalar"]


def test_an_inner_loop_answers_for_the_loop_that_feeds_it():
    inner = [".LBB0_2:", WMMA, "s_cbranch_scc1 .LBB0_2"]
    found = profile("gfx1100", amd_loop(WIDE, *[ADD] * 32, *inner))
    assert found.loop.has_inner_loops and found.ceiling == 0.5


@pytest.mark.parametrize(
    ("lines", "alone"),
    [
        ([WIDE, "s_waitcnt vmcnt(0)", WIDE, "s_waitcnt vmcnt(0) lgkmcnt(0)"], 2),
        ([WIDE, WIDE, "s_waitcnt vmcnt(1)", "s_waitcnt vmcnt(0)"], 0),
        ([WIDE, "s_waitcnt lgkmcnt(0)", WIDE, "s_wait_loadcnt 0x0"], 0),
        ([WIDE, "s_wait_loadcnt_dscnt 0x3", WIDE, WIDE, "s_wait_loadcnt_dscnt 0x0"], 1),
        ([WIDE, "s_waitcnt vmcnt(0)", WIDE], 0),  # the last meets the next turn's first
    ],
)
def test_loads_that_wait_alone_on_amd(lines, alone):
    assert loads_that_wait_alone(hot_loop(parse_amd(amd_loop(*lines), RDNA3, 32))) == alone


def test_loads_that_wait_alone_on_intel():
    def alone(*lines):
        return loads_that_wait_alone(hot_loop(parse_intel(intel_loop(*lines), XE2)))

    one, two = (f"        load.ugm.d32.a64 (16|M0)  r4:1  [r2:2]  {{I@1,${n}}} // $9" for n in "12")
    both = "        sync.allwr  ($1,$2)  // $9"
    assert alone(one, "        sync.nop  null  {Compacted,$1.dst}", two, both) == 2
    assert alone(one, "        sync.nop  null  {Compacted,$1.src}", two, both) == 0


def test_faults():
    assert profile("gfx1100", amd_loop(WMMA)).faults("f16", 0.7) == []
    slow = profile("gfx1100", amd_loop(WMMA, *[ADD] * 32), spilled=8)
    assert slow.faults("f16", 0.7) == ["spills 8 bytes", "has a ceiling of 50.0%, under 70%"]
    plain = amd_loop("v_fmac_f32_e32 v0, v1, v2")
    widened = profile("gfx1100", plain, dtype="f32")
    assert widened.faults("bf16", 0.5) == ["has no matrix instruction in its hot loop"]
    assert (widened.ceiling, widened.share_of_peak("bf16")) == (1 / 2, 1 / 4)
    assert profile("gfx1030", plain).faults("f16", 0.5) == [
        "has no dot2 instruction in its hot loop"
    ]
    assert profile("gfx1030", plain).faults("bf16", 0.5) == []
    assert profile("mesa-navi31", plain).faults("f16", 0.5) == []


def test_local_memory_lowers_occupancy():
    assert profile("gfx1100", amd_loop(WMMA)).waves() == 8
    assert profile("gfx1100", amd_loop(WMMA), local=60 << 10).waves() == 2


def test_reads_what_each_compiler_reports():
    def figures(c):
        return c.registers, c.spilled, c.local_memory, c.waves, c.wave_size

    amd = "; NumVgprs: 90\n; TotalNumVgprs: 154\n; ScratchSize: 12\n; LDSByteSize: 2048 bytes\n"
    amd += "; Occupancy: 3\n.wavefront_size: 64"
    assert figures(read_amd("  scratch_store_b32 off, v0, s0\n" + amd)) == (154, 12, 2048, 3, 64)
    assert read_amd(amd).spilled == 0  # a slot that nothing uses
    mesa = "SHADER KEY\nVGPRS: {}\nLDS: 512 bytes\nScratch: {} bytes per wave\nMax Waves: 7\n"
    assert figures(read_mesa(mesa.format(96, 1024) + mesa.format(72, 0))) == (72, 16, 512, 7, 64)
    intel = "  - name: gemm\n grf_count: 256\n simd_size: 16\n usage: private_space\n size: 32\n"
    intel += " usage: spill_fill_space\n size: 64\n"
    intel += "  - name: Intel_Symbol_Table_Void_Program\n grf_count: 128\n simd_size: 32\nend"
    assert figures(read_intel(intel, "", "")) == (256, 64, 0, 4, 16)
    assert read_intel(intel, "%0 = alloca i32", "").spilled == 96


def test_labels():
    macros = "T f16", "TILE_M 128", "TILE_N 64", "TILE_K 32", "A_ALONG_DEPTH 1", "B_ALONG_DEPTH 0"
    source = "".join(f"#define {macro}\n" for macro in (*macros, "RECIPE mfma"))
    assert label_of(Program("gemm", source, "")) == "gemm 128x64x32 along kn f16 mfma"


def test_names_of_targets():
    assert target_named(" Xe2 ").chip == "bmg"
    with pytest.raises(ValueError, match=r"no target 'rtx4090'.*gfx1100"):
        target_named("rtx4090")


def test_the_product_takes_each_stand_in_for_its_card(tmp_path):
    script = f"""
        from pathlib import Path
        from tools.gpu_report import targets, workloads
        from tools.stand_ins import IdleDriver
        names = "gfx1030 gfx1103 gfx1201 gfx90a dg2 arl-h bmg mesa-navi31"  # an APU is listed last
        cards = list(map(targets.target_named, names.split()))
        driver = IdleDriver(Path("{tmp_path}"), *(card.stand_in for card in cards))
        linear = workloads.operators(False)["linear, float16"]
        for card in cards:
            programs = workloads.launched_by(linear, card, driver, False)
            print(*{{p.macros["RECIPE"] for p in programs if p.kernel == "gemm"}})
        print(next(iter(programs)).options, "SUBGROUPS" in next(iter(programs)).macros)
        every = workloads.operators(every_kernel=True)
        checks = (w for name, w in every.items() if name.startswith("check") and "compile" not in name)
        print(*{{p.kernel for w in checks for p in workloads.launched_by(w, card, driver, False)}})
    """
    *recipes, mesa, kernels = python("-c", textwrap.dedent(script)).stdout.splitlines()
    assert recipes == [
        "dot2",
        "wmma11",
        "wmma12",
        "mfma",
        "xmx8",
        "xmx8_unpaired",
        "xmx16",
        "portable",
    ]
    assert mesa == "-w -cl-std=CL1.2 -DON_MESA False"
    assert {"gemm", "chase", "normalize_vectors"} <= set(kernels.split())
