"""Runs every linter. clang-tidy is slow, so a file is skipped if it has passed as it now stands."""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def output(*command: str | Path) -> str:
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def passes(*command: str | Path) -> bool:
    return subprocess.run(command, cwd=ROOT, check=False).returncode == 0


def sources(*patterns: str) -> list[str]:
    listed = output("git", "ls-files", "--cached", "--others", "--exclude-standard", *patterns)
    return [name for name in listed.splitlines() if (ROOT / name).exists()]


class Tidy:
    """Runs clang-tidy with precompiled headers of its own, since it cannot read GCC's."""

    def __init__(self, build: Path, cache: Path) -> None:
        self.compiler = os.environ["CXX"]
        self.build = build
        self.cache = cache
        cache.mkdir(parents=True, exist_ok=True)
        database = json.loads((build / "compile_commands.json").read_text())
        self.commands = {Path(entry["file"]): shlex.split(entry["command"]) for entry in database}
        toolchain = Path(self.compiler).parent.parent
        # clang must find the toolchain's C library, and GCC's omp.h with its attributes.
        self.flags = [
            *("-std=c++20", "-fopenmp", "-DNDEBUG", "-DGTEST_LINKED_AS_SHARED_LIBRARY=1"),
            *(f"-I{ROOT}", f"-I{ROOT}/include", f"-isystem{toolchain}/include"),
            f"--gcc-toolchain={toolchain}",
            "--target=" + output(self.compiler, "-dumpmachine").strip(),
            "--sysroot=" + output(self.compiler, "-print-sysroot").strip(),
            "-idirafter" + output(self.compiler, "-print-file-name=include").strip(),
            "-D__malloc__(freed_by)=__malloc__",
        ]
        self.for_library = self.precompile("CMakeFiles/lazuli_objects.dir")
        self.for_tests = self.precompile("tests/CMakeFiles/lazuli_tests.dir")

    def precompile(self, target: str) -> Path:
        """Takes the system's headers from those that CMake precompiles for a target."""
        listed = (self.build / target / "cmake_pch.hxx").read_text()
        header = self.build / f"{Path(target).stem}.tidy.hpp"
        header.write_text("".join(re.findall(r"#include <(?!lazuli).*\n", listed)))
        result = header.with_suffix(".pch")
        output("clang++-22", *self.flags, "-fpch-instantiate-templates", header, "-o", result)
        return result

    def flags_of(self, source: str) -> list[str | Path]:
        own = [flag for flag in self.commands.get(ROOT / source, []) if flag[:2] in {"-D", "-W"}]
        header = self.for_tests if source.endswith("_test.cpp") else self.for_library
        return [*self.flags, *own, "-include-pch", header]

    def fingerprint(self, source: str) -> str:
        """Covers the file, the project's headers that it includes, and the configuration."""
        rule = output(self.compiler, "-std=c++20", "-MM", "-MG", "-I.", "-Iinclude", source)
        settings = sources(
            ".clang-tidy", "*/.clang-tidy", "environment.yml", "tools/lint.py", "tools/*.yml"
        )
        digest = hashlib.sha256()
        for name in rule.split()[1:] + settings:
            if (ROOT / name).is_file():
                digest.update(name.encode() + (ROOT / name).read_bytes())
        return digest.hexdigest()

    def check(self, source: str) -> bool:
        stamp = self.cache / self.fingerprint(source)
        if stamp.exists():
            return True
        command = ["clang-tidy", "--quiet", source, "--", *self.flags_of(source)]
        result = subprocess.run(command, cwd=ROOT, check=False, capture_output=True, text=True)
        if result.returncode == 0:
            stamp.touch()
        else:
            print(result.stdout, result.stderr, flush=True)
        return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev lint", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--cache", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--fix", action="store_true", help="reformat files in place")
    args = parser.parse_args()

    formatting = ["-i"] if args.fix else ["--dry-run", "--Werror"]
    results = {
        "clang-format": passes("clang-format", *formatting, *sources("*.cpp", "*.hpp")),
        "ruff format": passes("ruff", "format", "--quiet", *([] if args.fix else ["--diff"])),
        "ruff": passes("ruff", "check", "--quiet", *(["--fix"] if args.fix else [])),
        "mypy": passes("mypy", "--no-error-summary", *sources("*.py")),
    }
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        checked = list(pool.map(Tidy(args.build, args.cache).check, sources("*.cpp")))
    results["clang-tidy"] = all(checked)
    for name, ok in results.items():
        print(f"{name}: {'clean' if ok else 'FAILED'}")
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
