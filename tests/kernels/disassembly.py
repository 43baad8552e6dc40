"""Reads objdump's listing of x86-64 or AArch64 code into instructions with their operands."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

STACK_POINTER = "sp"

# Multiply-accumulates, and the multiplications and additions that stand in for them.
FUSED = re.compile(
    r"vfn?m(add|sub)\w+|vpdp\w+|vdpbf16ps|tdp\w+"
    r"|f?ml[as]|fn?m(add|sub)|madd|[su]maddl|(bf|s|u|us|su)(dot|mmla)|(bf|f|s|u)mlal[2bt]?"
)
MULTIPLY = re.compile(r"v?mul[ps][sd]|v?pmadd\w+|v?pmul\w+|imul|f?mul|[su]mull2?")
ADD = re.compile(r"v?add[ps][sd]|v?padd[wdq]|lea|f?add|[su]adalp|[su]addw2?|ssra")


@dataclass(frozen=True)
class Instruction:
    """Registers have one name for all their widths."""

    address: int
    text: str
    mnemonic: str
    writes: frozenset[str]
    reads: frozenset[str]  # as values, not as parts of a memory operand
    addressing: frozenset[str]  # the registers of the memory operand
    loads: bool
    stores: bool
    target: int | None  # of a direct jump
    falls_through: bool


def split_operands(text: str) -> list[str]:
    return [operand.strip() for operand in re.findall(r"(?:\[.*?\]|\{.*?\}|[^,])+", text)]


def jump_target(operands: list[str]) -> int | None:
    match = re.fullmatch(r"([0-9a-f]+) <.*>", operands[-1]) if operands else None
    return int(match[1], 16) if match else None


X86_PREFIXES = re.compile(r"^((\{\w+\}|data16|cs|ds|lock|rep\w*|notrack|bnd|addr32)\s+)+")
X86_NO_DESTINATION = re.compile(r"cmp|test|bt|v?u?comis[sd]|v?ptest|push|call|j\w+|ld\w+|i?div|mul")
X86_NO_ACCESS = re.compile(r"nop\w*|prefetch\w*")
X86_OVERWRITES = re.compile(r"(v|k|tile|mov|cvt|set|pshuf[dlh]|pmov|pextr)\w*|lea|pop")
X86_CALL_CLOBBERS = frozenset(["ax", "cx", "dx", "si", "di", "r8", "r9", "r10", "r11"])


def x86_registers(text: str) -> frozenset[str]:
    names = {f"v{number}" for number in re.findall(r"\b[xyz]mm(\d+)\b", text)}
    names |= {f"{letter}x" for letter in re.findall(r"\b[re]?([abcd])[xlh]\b", text)}
    names |= set(re.findall(r"\b[re]?(si|di|bp|sp)l?\b", text))
    return frozenset(names | set(re.findall(r"\b(r\d+|tmm\d|k\d)[dwb]?\b", text)))


def x86_instruction(address: int, text: str) -> Instruction:
    """In Intel's syntax, where the destination comes first."""
    mnemonic, _, rest = X86_PREFIXES.sub("", text.partition("#")[0]).partition(" ")
    operands = [] if X86_NO_ACCESS.fullmatch(mnemonic) else split_operands(rest)
    target = jump_target(operands) if mnemonic.startswith("j") else None
    if jump_target(operands) is not None:
        operands = []
    in_memory = ["[" in operand and mnemonic != "lea" for operand in operands]
    values = ["" if memory else o for o, memory in zip(operands, in_memory, strict=True)]
    has_destination = bool(operands) and not X86_NO_DESTINATION.fullmatch(mnemonic)
    overwrites = has_destination and not FUSED.fullmatch(mnemonic)
    overwrites &= bool(X86_OVERWRITES.fullmatch(mnemonic)) or (mnemonic, len(values)) == ("imul", 3)
    is_zeroing = "xor" in mnemonic and len(set(operands[-2:])) == 1
    writes = x86_registers(values[0].partition("{")[0] if has_destination else "")
    addressing = x86_registers(" ".join(o for o in operands if o not in values))
    return Instruction(
        address=address,
        text=text,
        mnemonic=mnemonic,
        writes=X86_CALL_CLOBBERS if mnemonic == "call" else writes,
        reads=x86_registers("" if is_zeroing else " ".join(values[overwrites:])),
        addressing=frozenset([STACK_POINTER]) if mnemonic in ("push", "pop") else addressing,
        loads=mnemonic == "pop" or any(in_memory[overwrites:]),
        stores=mnemonic == "push" or (has_destination and in_memory[0]),
        target=target,
        falls_through=mnemonic not in ("jmp", "ret", "ud2"),
    )


ARM_BRANCH = re.compile(r"b|b\.\w+|[ct]bn?z")
ARM_NO_DESTINATION = re.compile(r"st\w+|f?c?cm[pn]e?|tst|prfu?m|br|blr?|ret")
ARM_ADDS_TO_DESTINATION = re.compile(r"\w*(ml[as]|mlal[2bt]?|dot|adalp|sra)|movk|bi[tf]|bsl")
ARM_CALL_CLOBBERS = frozenset(f"x{number}" for number in range(19))


def arm_registers(text: str) -> frozenset[str]:
    names = {f"x{number}" for number in re.findall(r"\b[xw](\d+)\b", text)}
    names |= {f"v{number}" for number in re.findall(r"(?<![.\w])[vqdshb](\d+)\b", text)}
    for first, last in re.findall(r"v(\d+)\.\w+-v(\d+)", text):
        names |= {f"v{number}" for number in range(int(first), int(last))}
    return frozenset(names | set(re.findall(r"\bsp\b", text)))


def arm_instruction(address: int, text: str) -> Instruction:
    mnemonic, _, rest = text.partition("//")[0].partition(" ")
    operands = split_operands(rest)
    target = jump_target(operands) if ARM_BRANCH.fullmatch(mnemonic) else None
    if jump_target(operands) is not None:
        operands.pop()
    memory = next((i for i, o in enumerate(operands) if o.startswith("[")), len(operands))
    values = operands[:memory]
    loads = mnemonic.startswith("ld")
    has_destination = target is None and not ARM_NO_DESTINATION.fullmatch(mnemonic)
    destinations = values[: memory if loads else has_destination]
    # Writing one lane keeps the others.
    merges = ARM_ADDS_TO_DESTINATION.fullmatch(mnemonic) or "[" in "".join(destinations)
    writes = arm_registers(" ".join(destinations))
    return Instruction(
        address=address,
        text=text,
        mnemonic=mnemonic,
        writes=ARM_CALL_CLOBBERS if mnemonic in ("bl", "blr") else writes,
        reads=arm_registers(" ".join(values if merges else values[len(destinations) :])),
        addressing=arm_registers(" ".join(operands[memory : memory + 1])),
        loads=loads,
        stores=mnemonic.startswith("st"),
        target=target,
        falls_through=mnemonic not in ("b", "br", "ret", "brk"),
    )


def disassemble(object_file: Path, architecture: str) -> dict[str, list[Instruction]]:
    """Each function's instructions, entry first, together with those of its cold part."""
    # Linking resolves the jumps between sections.
    linked = object_file.with_suffix(".elf")
    tools = f"{architecture}-linux-gnu-"
    link = [f"{tools}ld", "--unresolved-symbols=ignore-all", "--entry=0", "-o", str(linked)]
    subprocess.run([*link, str(object_file)], check=True)
    is_x86 = architecture == "x86_64"
    dump = [f"{tools}objdump", "-d", "--no-show-raw-insn", *(["-Mintel"] if is_x86 else [])]
    parse = x86_instruction if is_x86 else arm_instruction
    functions: dict[str, list[Instruction]] = {}
    code: list[Instruction] = []
    for line in subprocess.check_output([*dump, str(linked)], text=True).splitlines():
        if symbol := re.fullmatch(r"[0-9a-f]+ <(.+)>:", line):
            code = functions.setdefault(symbol[1], [])
        elif match := re.fullmatch(r" *([0-9a-f]+):\t(.+)", line):
            code.append(parse(int(match[1], 16), " ".join(match[2].split())))
    for name in [name for name in functions if name.endswith(".cold")]:
        functions[name.removesuffix(".cold")] += functions.pop(name)
    return functions
