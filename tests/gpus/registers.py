"""Builds generated kernels with GPU compilers that need no GPU, and reports registers and spills.

It fails if a kernel spills a register to memory, or keeps an array in private memory.
"""

from __future__ import annotations

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path


@dataclass
class Usage:
    kernel: str
    lanes: int  # Of a subgroup.
    registers: int  # Of 32 bits, for each lane.
    spilled_bytes: int
    parked: int = 0  # AMD keeps the scalars that do not fit in the lanes of a vector register.


Compiler = Callable[[Path, list[str]], list[Usage]]


def run(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def numbers(name: str, text: str) -> list[int]:
    return [int(value) for value in re.findall(rf"\b{name}: +(\d+)", text)]


def build_for_amd(prefix: Path, source: Path, options: list[str]) -> list[Usage]:
    target = ("-x", "cl", "-target", "amdgcn-amd-amdhsa", "-mcpu=gfx90a", "-O3", "-S", "-o", "-")
    libraries = f"--rocm-device-lib-path={prefix / 'lib/amdgcn/bitcode'}"
    assembly = run(prefix / "bin/clang-19", *target, libraries, *options, source)
    usages = []
    for entry in assembly.split("amdhsa.kernels:")[1].split("\n  - .")[1:]:
        name = re.findall(r"\.symbol: +(\w+)", entry)[0]
        code = assembly.split(f"\n{name}:")[1].split(".amdhsa_kernel")[0]
        # It may reserve private memory for the parked scalars, and then not use it.
        uses_memory = re.search(r"\b(buffer|scratch)_(load|store)|s_swappc", code) is not None
        spilled = numbers("private_segment_fixed_size", entry)[0] if uses_memory else 0
        lanes, registers = numbers("wavefront_size", entry)[0], numbers("vgpr_count", entry)[0]
        usages.append(Usage(name, lanes, registers, spilled, numbers("sgpr_spill_count", entry)[0]))
    return usages


def build_for_intel(source: Path, options: list[str]) -> list[Usage]:
    """A thread has a fixed number of 32-byte registers, so the compiler chooses how many lanes."""
    with tempfile.TemporaryDirectory() as folder:
        target = ("-device", "tgllp", "--format", "zebin", "-out_dir", folder)
        run("ocloc", "compile", "-file", source, *target, "-options", " ".join(options))
        binary = next(Path(folder).glob("*.bin")).read_bytes().decode("latin-1")
    described = binary[binary.index("kernels:\n") :].split("kernels_misc_info")[0].split("\0")[0]
    usages = []
    for entry in described.split("\n  - name:")[1:]:
        if entry.split()[0].startswith("Intel_"):  # The compiler's own.
            continue
        lanes = numbers("simd_size", entry)[0]
        memory = re.findall(r"usage: +\w+\n +size: +(\d+)", entry)
        registers = numbers("grf_count", entry)[0] * 8 // lanes
        usages.append(Usage(entry.split()[0], lanes, registers, sum(map(int, memory))))
    return usages


def report(title: str, folder: Path, compiler: Compiler, shows_all: bool) -> int:
    """Returns the number of kernels that spill."""
    options = (folder / "options").read_text().split()
    sources = sorted(folder.glob("*.cl"))
    print(f"\n{title}\n{'program':34}{'kernel':36} lanes registers spilled B parked scalars")
    kernels = spills = 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        built = pool.map(lambda source: compiler(source, options), sources)
        for source, usages in zip(sources, built, strict=True):
            largest = max(usages, key=lambda usage: usage.registers)
            for usage in usages:
                if shows_all or usage is largest or usage.spilled_bytes + usage.parked > 0:
                    figures = f"{usage.lanes:6}{usage.registers:10}{usage.spilled_bytes:10}"
                    print(f"{source.stem:34}{usage.kernel:36}{figures}{usage.parked:15}")
            kernels += len(usages)
            spills += sum(usage.spilled_bytes > 0 for usage in usages)
    print(f"{spills} of {kernels} kernels spill")
    return spills


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev gpu-registers", description=__doc__)
    parser.add_argument("graphs", nargs="*", metavar="GRAPH.lz", help="by default, the benchmark's")
    parser.add_argument("--all", action="store_true", help="list not only each program's largest")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the sources there")
    parser.add_argument("--writer", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--amd", type=Path, required=True, help=argparse.SUPPRESS)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        run(given.writer, folder, *given.graphs)
        if given.keep:
            shutil.copytree(folder, given.keep, dirs_exist_ok=True)
        amd = partial(build_for_amd, given.amd)
        spills = report("AMD MI210, by clang", folder / "amd_mi210", amd, given.all)
        if shutil.which("ocloc"):
            intel = folder / "intel_iris_xe"
            spills += report("Intel Iris Xe, by ocloc", intel, build_for_intel, given.all)
        else:
            print("\nIntel is left out: ocloc is not on PATH. Debian's intel-opencl-icd has it.")
    return 1 if spills > 0 else 0


if __name__ == "__main__":
    sys.exit(main())
