#!/usr/bin/env python3
"""Tests the spill check on loops whose verdict is known."""

import subprocess
import tempfile
import unittest
from dataclasses import replace
from pathlib import Path

from check_spills import ARCHITECTURES, COMPILERS, Toolchain, configure, failures, read_microkernels
from disassembly import disassemble
from inner_loops import find_inner_loops

FMA = "vfmadd231ps ymm0, ymm1, ymm2"
FMLA = "fmla v0.4s, v1.4s, v2.s[1]"
REPEAT = {"x86_64": "dec rdi; jnz 1b; ret", "aarch64": "subs x0, x0, 1; b.ne 1b; ret"}

# Code that `1:` makes a loop, and the multiply-accumulates and stack stores of each inner loop.
CASES: dict[str, dict[str, list[tuple[int, int]]]] = {
    "x86_64": {
        f"1: {FMA}; vmovups [rsi], ymm0": [(1, 0)],
        f"1: {FMA}; vmovups [rsp+32], ymm0": [(1, 1)],
        f"1: {FMA}; vmovups [rsp]{{k1}}, zmm3": [(1, 1)],
        f"1: {FMA}; add qword ptr [rsp], 4; inc dword ptr [rsp+8]": [(1, 2)],
        f"1: {FMA}; push rax; pop rax": [(1, 1)],
        f"1: {FMA}; cmp [rsp], rax; mov rax, [rsp]; prefetcht0 [rsp]": [(1, 0)],
        f"mov rbp, rsp; 1: {FMA}; mov [rbp-8], rax": [(1, 1)],
        f"mov rbp, rsi; 1: {FMA}; mov [rbp-8], rax": [(1, 0)],
        f"lea rax, [rsp+64]; 1: {FMA}; vmovups [rax], ymm0; add rax, 32": [(1, 1)],
        f"mov rax, [rsp+64]; 1: {FMA}; vmovups [rax], ymm0": [(1, 0)],
        f"mov rbp, rsp; jmp rax; 1: {FMA}; mov [rbp-8], rax": [(1, 1)],
        f"1: vmovups ymm0, [rsp]; {FMA}; vmovups [rsp], ymm0": [(1, 1)],
        f"1: vmovups ymm0, [rsi]; {FMA}; vmovups [rsp], ymm0": [],
        f"jmp 1f; 2: mov [rsp], rax; jmp 3f; 1: {FMA}; jc 2b; 3:": [(1, 1)],
        f"1: mov [rsp], rax; 2: {FMA}; dec rcx; jnz 2b": [(1, 0)],
        f"jc 2f; 1: mov [rsp], rax; nop; 2: {FMA}; dec rcx; jnz 2b": [(1, 0)],
        f"1: jc 2f; mov [rsp], rax; jmp 3f; nop; 2: {FMA}; 3: {FMA}": [(2, 1)],
        f"1: vmovd xmm1, eax; vmovaps ymm0, ymm1; {FMA}; vmovups [rsp], ymm0; pop rax": [],
        "1: vpmaddwd ymm3, ymm1, ymm2; vpaddd ymm0, ymm0, ymm3": [(1, 0)],
        "1: movss xmm1, [rsi]; mulss xmm1, xmm2; addss xmm0, xmm1": [(1, 0)],
        "1: mov rax, rdi; imul rax, rdx; add rax, rsi; mov [rsp], rax": [],
        "1: mov rax, [rsp]; imul rax, rdx; add [rsp], rax; 2: dec rcx; jnz 2b": [],
        "1: vpdpwssd zmm0, zmm1, zmm2; vdpbf16ps zmm3, zmm1, zmm2": [(2, 0)],
        "1: tdpbf16ps tmm0, tmm4, tmm6; mov [rsp], rax; 2: dec rcx; jnz 2b": [(1, 1)],
    },
    "aarch64": {
        f"1: {FMLA}; str q0, [x1], 16; ldr q1, [sp, 16]": [(1, 0)],
        f"1: {FMLA}; str q0, [sp, 16]; stp x1, x2, [sp, -16]!": [(1, 2)],
        f"mov x29, sp; 1: {FMLA}; stur q0, [x29, -16]": [(1, 1)],
        f"mov x29, x1; 1: {FMLA}; stur q0, [x29, -16]": [(1, 0)],
        f"add x9, sp, 4096; 1: {FMLA}; st1 {{v0.4s-v3.4s}}, [x9]": [(1, 1)],
        f"1: ldp q3, q0, [sp]; {FMLA}; stp q3, q0, [sp]": [(1, 1)],
        f"1: ldp q3, q0, [x1]; {FMLA}; str q0, [sp]": [],
        f"1: str x1, [sp]; 2: {FMLA}; sub x2, x2, 1; cbnz x2, 2b": [(1, 0)],
        "1: bfdot v0.4s, v1.8h, v2.8h; smlal2 v3.4s, v1.8h, v2.8h": [(2, 0)],
        "1: smull v3.4s, v1.4h, v2.4h; addp v3.4s, v3.4s, v4.4s; add v0.4s, v0.4s, v3.4s": [(1, 0)],
        "1: fmadd s0, s1, s2, s0; fmadd s3, s1, s2, s4": [(1, 0)],
    },
}


def verdict(architecture: str, code: str) -> list[tuple[int, int]]:
    mode = ".intel_syntax noprefix" if architecture == "x86_64" else ".arch armv8.2-a+bf16"
    source = f"{mode}\nsample: {code}; {REPEAT[architecture]}\n"
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "sample.o")
        command = [f"{architecture}-linux-gnu-as", "-o", str(output)]
        subprocess.run(command, input=source, text=True, check=True)
        loops = find_inner_loops(disassemble(output, architecture)["sample"])
    return [(loop.multiply_accumulates, len(loop.stack_stores)) for loop in loops]


class SpillCheck(unittest.TestCase):
    def test_assembly(self) -> None:
        for architecture, cases in CASES.items():
            for code, expected in cases.items():
                with self.subTest(code):
                    self.assertEqual(verdict(architecture, code), expected)

    def test_compiled_samples(self) -> None:
        samples = Path(__file__).with_name("spill_samples.c")
        for toolchain in (Toolchain(c, a) for a in ARCHITECTURES for c in COMPILERS):
            with self.subTest(str(toolchain)):
                unit = replace(configure(toolchain)[0], source=samples)
                found = read_microkernels(unit, "sample_")
                messages = failures(unit, found, {"sample_inlined"})
                # A compiler may make several loops of one, by unrolling it.
                inlined, spilling, no_loop = sorted({m.splitlines()[0] for m in messages})
                self.assertIn("sample_inlined is missing", inlined)
                self.assertIn("sample_spilling stores to the stack", spilling)
                self.assertIn("sample_without_accumulator has no loop", no_loop)
                self.assertIn("no function is a microkernel", failures(unit, {}, set())[0])


if __name__ == "__main__":
    unittest.main()
