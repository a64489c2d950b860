"""Reads AMD's and Intel's assembly into blocks of instructions, each with its kind and its cost."""

import re
from dataclasses import dataclass, field

from tools.gpu_report.targets import Machine

ARITHMETIC = ("matrix", "dot2", "fma")
KINDS = (*ARITHMETIC, "vector", "special", "scalar", "load", "store", "local", "barrier")


@dataclass
class Instruction:
    kind: str  # one of KINDS, or "wait" for one that does no work
    cycles: float = 0  # of the pipe that it runs on
    multiply_adds: int = 0  # for the whole wave, as is the size
    size: int = 0  # the bytes that it moves
    is_wide: bool = False  # a load of 8 bytes or more for each lane
    is_local_store: bool = False
    is_integer: bool = False  # Intel has a pipe for these
    # AMD waits until at most some number of loads are in flight, and Intel for named loads.
    allows: int | None = None
    token: str | None = None
    awaits: tuple[str, ...] = ()


@dataclass
class Block:
    instructions: list[Instruction] = field(default_factory=list)
    successors: list[int] = field(default_factory=list)


def _amd_bytes(name: str) -> int:
    """For each lane."""
    if bits := re.search(r"_[biuf](8|16|32|64|96|128)(_|$)", name):
        return int(bits[1]) // 8 * (2 if re.search("2addr|read2|write2", name) else 1)
    if words := re.search(r"dword(?:x(\d))?", name):
        return 4 * int(words[1] or 1)
    return 2 if "short" in name else 1 if "byte" in name else 4


def _amd_vector(line: str, name: str, machine: Machine, wave: int) -> Instruction:
    cycles = wave / machine.lanes
    if shape := re.match(r"v_(?:wmma|mfma)_\w+?_(\d+)x(\d+)x(\d+)", name):
        count = int(shape[1]) * int(shape[2]) * int(shape[3])
        rate = machine.matrix_peak if "f16" in name else machine.float_peak
        return Instruction("matrix", count / rate, count)
    names = re.findall(r"\bv_\w+", line)  # two, if it is dual-issued
    if pairs := sum("dot2" in each for each in names):
        return Instruction("dot2", cycles, 2 * pairs * wave)
    # RDNA 3's second set of multipliers takes half of a wave of 64.
    if machine.pipes == "rdna" and re.match(r"v_(fmac?|mul|add|sub)_f32", name):
        cycles = max(1, wave / machine.float_peak)
    if count := sum(bool(re.search(r"_(fma|ma[cd])\w*_f(16|32)", each)) for each in names):
        return Instruction("fma", cycles, count * wave * (2 if "_pk_" in name else 1))
    if re.match(r"v_(exp|log|rcp|rsq|sqrt|sin|cos)_", name):
        return Instruction("special", 4 * cycles)
    is_slow = machine.pipes == "rdna" and re.match(r"v_(mul_(lo|hi)_[iu]32|mad\w*_[iu]64)", name)
    return Instruction("vector", cycles * (4 if is_slow else 1))


def _amd_instruction(line: str, machine: Machine, wave: int) -> Instruction:
    name = line.split()[0]
    if name.startswith("v_"):
        return _amd_vector(line, name, machine, wave)
    size = _amd_bytes(name)
    if name.startswith("ds_"):  # a bank gives a whole word, however little of it is wanted
        is_store = name.startswith(("ds_store", "ds_write"))
        return Instruction("local", size=max(size, 4) * wave, is_local_store=is_store)
    if access := re.match(r"(?:global|flat|buffer|scratch)_(load|store|atomic)", name):
        kind = "load" if access[1] == "load" else "store"
        return Instruction(kind, size=max(size, 4) * wave, is_wide=kind == "load" and size >= 8)
    if count := re.search(r"vmcnt\((\d+)\)", line):
        return Instruction("wait", allows=int(count[1]))
    if name.startswith("s_wait_loadcnt"):
        return Instruction("wait", allows=int(line.split()[1], 0) >> 8 * name.endswith("dscnt"))
    if name in ("s_barrier", "s_barrier_wait"):
        return Instruction("barrier")
    is_work = re.match(r"s_(?!wait|delay|nop|clause|barrier|set_inst|inst_pre|code_end)", name)
    return Instruction("scalar" if is_work else "wait")


def parse_amd(text: str, machine: Machine, wave: int) -> list[Block]:
    """Takes what LLVM writes and what Mesa does."""
    blocks, labels = [Block()], {}
    jumps: dict[int, tuple[str | None, bool]] = {}  # where a block goes, and whether it must
    for whole in text.splitlines():
        line = whole.partition(";")[0].strip()
        if label := re.fullmatch(r"(\.LBB\w+|BB\d+):", line):
            labels[label[1]] = len(blocks)
            blocks.append(Block())
        elif re.match(r"(v|s|ds|global|flat|buffer|scratch)_\w+(\s|$)", line):
            blocks[-1].instructions.append(_amd_instruction(line, machine, wave))
            if jump := re.match(r"s_(branch|cbranch_\w+|endpgm|setpc_b64)\s*(\S*)", line):
                jumps[len(blocks) - 1] = (jump[2], not jump[1].startswith("cbranch"))
                blocks.append(Block())
    for number, block in enumerate(blocks[:-1]):
        goal, always = jumps.get(number, (None, False))
        block.successors = [number + 1] * (not always) + ([labels[goal]] if goal in labels else [])
    return blocks


def _intel_message(name: str, line: str, width: int) -> Instruction:
    if message := re.match(
        r"(load|store|atomic)\w*\.(\w+)\.d(\d+)(?:u(\d+))?(?:x(\d+))?(t?)", name
    ):
        each = int(message[4] or message[3]) // 8 * int(message[5] or 1)
        if "block2d" in name and (registers := re.search(r"\br\d+:(\d+)", line)):
            each, width = 64 * int(registers[1]), 1
        if message[2] == "slm":
            return Instruction("local", size=each * width, is_local_store=message[1] == "store")
        kind = "load" if message[1] == "load" else "store"
        size = max(each, 4) * width  # a lane takes a whole word, however little it wants
        return Instruction(kind, size=size, is_wide=kind == "load" and each >= 8)
    # Older messages say what they do only in the comment, and count registers.
    lengths = re.search(r"wr:\d+h?\+(\d+), rd:(\d+); (.*)", line)
    if not lengths or not re.search("read|write|gather|scatter", lengths[3]):
        return Instruction("wait")
    written, read = int(lengths[1]), int(lengths[2])
    is_local = re.search(r"0x[0-9A-F]{6}FE\s", line)
    kind = "local" if is_local else "load" if read else "store"
    is_wide = kind == "load" and 32 * read >= 8 * width
    return Instruction(kind, size=32 * (read + written), is_wide=is_wide)


def _intel_instruction(name: str, width: int, line: str, machine: Machine) -> Instruction:
    if name.startswith(("load", "store", "atomic", "send")):
        return _intel_message(name, line, width)
    if name.startswith(("sync", "nop")):
        return Instruction("barrier" if name == "sync.bar" else "wait")
    if re.match("goto|join|jmpi|while|if|else|endif|break|cont|call|ret", name):
        return Instruction("scalar")
    code = line.partition("//")[0]
    if shape := re.match(r"dpasw?\.8x(\d)", name):
        count = int(shape[1]) * width * 16
        # On dg2 the compiler adds one that multiplies its own result, to work around the hardware.
        is_dummy = re.search(r"\b(r\d+):f\s+null:f\s+\1:\w+\s+\1\.0", code)
        return Instruction("matrix", count / machine.matrix_peak, 0 if is_dummy else count)
    types = re.findall(r":(u?[bwdq]|[hdb]?f)\b", code)
    size = max(
        (8 if t in ("q", "uq", "df") else 4 if t in ("d", "ud", "f") else 2 for t in types),
        default=4,
    )
    cycles = max(1, width * size / (4 * machine.lanes))
    if name.startswith("math"):
        return Instruction("special", 4 * cycles)
    is_float = bool(types) and types[0].endswith("f")
    if is_float and name in ("mad", "mac"):
        return Instruction("fma", cycles, width)
    return Instruction("vector", cycles, is_integer=not is_float)


def parse_intel(text: str, machine: Machine) -> list[Block]:
    """The compiler heads each block with its successors."""
    blocks: dict[int, Block] = {}
    block = Block()
    for line in text.splitlines():
        if head := re.match(r"// B(\d+):.*Succs:\{(.*)\}", line):
            block = blocks[int(head[1])] = Block([], list(map(int, re.findall(r"\d+", head[2]))))
        elif found := re.match(r"(?:\(\S+\))?\s+([a-z][\w.]*)\s+(?:\((\d+)\|M\d+\))?", line):
            instruction = _intel_instruction(found[1], int(found[2] or 1), line, machine)
            code = line.partition("//")[0]
            waited = r"\$(\d+)" if found[1] == "sync.allwr" else r"\$(\d+)(?:\.dst|[,}])"
            # To set a token is also to wait for its last use.
            instruction.awaits = tuple(re.findall(waited, code))
            if found[1] == "sync.allwr" and "(" not in code.partition("allwr")[2]:
                instruction.allows = 0
            if token := re.search(r"\$(\d+)[,}]", code):
                instruction.token = token[1]
            block.instructions.append(instruction)
    place = {number: index for index, number in enumerate(blocks)}
    return [Block(b.instructions, [place[s] for s in b.successors]) for b in blocks.values()]
