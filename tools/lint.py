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
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nanobind

ROOT = Path(__file__).resolve().parent.parent
BATCH_FILES = 12


def output(*command: str | Path) -> str:
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def passes(*command: str | Path) -> bool:
    return subprocess.run(command, cwd=ROOT, check=False).returncode == 0


def sources(*patterns: str) -> list[str]:
    listed = output("git", "ls-files", "--cached", "--others", "--exclude-standard", *patterns)
    return [name for name in listed.splitlines() if (ROOT / name).exists()]


def defined_names(source: str) -> set[str]:
    """The names of a C++ file's own types, functions and constants, judged by its formatting."""
    definition = (
        r"^(?!namespace|TEST|RUN_|INSTANT|using [\w:]+;)[\w[][^(={\n]*?(\w+)(?:\(| [={:]|\{|;)"
    )
    text = (ROOT / source).read_text().replace(" final ", " ")
    return set(re.findall(definition, text, re.MULTILINE))


class Tidy:
    """Runs clang-tidy with precompiled headers of its own, since it cannot read GCC's.

    Most of a run goes on the standard library, so several files are joined for one run.
    """

    def __init__(self, build: Path, cache: Path) -> None:
        self.compiler = os.environ["CXX"]
        self.build = build
        self.cache = cache
        self.stamps: dict[str, Path] = {}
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
        if source.startswith("python/"):  # Only the wheel's build has these files.
            own += [
                f"-isystem{path}"
                for path in (nanobind.include_dir(), sysconfig.get_path("include"))
            ]
            own += ['-DLAZULI_VERSION=""']
        header = self.for_tests if source.endswith("_test.cpp") else self.for_library
        return [*self.flags, *own, "-include-pch", header]

    def fingerprint(self, source: str) -> str:
        """Covers the file, the project's headers that it includes, and the configuration."""
        rule = output(self.compiler, "-nostdinc", "-MM", "-MG", "-I.", "-Iinclude", source)
        settings = sources(
            ".clang-tidy", "*/.clang-tidy", "environment.yml", "tools/lint.py", "tools/*.yml"
        )
        digest = hashlib.sha256()
        for name in rule.split()[1:] + settings:
            if (ROOT / name).is_file():
                digest.update(name.encode() + (ROOT / name).read_bytes())
        return digest.hexdigest()

    def run(self, path: str, like: str, *more: str) -> subprocess.CompletedProcess[str]:
        command = ["clang-tidy", "--quiet", path, "--", *self.flags_of(like), *more]
        return subprocess.run(command, cwd=ROOT, check=False, capture_output=True, text=True)

    def passes_alone(self, source: str) -> bool:
        result = self.run(source, source)
        if result.returncode != 0:
            print(result.stdout, result.stderr, flush=True)
        return result.returncode == 0

    def pass_together(self, batch: list[str]) -> bool:
        """The joined file lies beside its parts, where it has their configuration."""
        folder = (ROOT / batch[0]).parent
        with tempfile.NamedTemporaryFile("w", dir=folder, suffix=".joined.cc") as joined:
            joined.writelines((ROOT / source).read_text() for source in batch)
            joined.flush()
            return self.run(joined.name, batch[0], "-Wno-shadow").returncode == 0

    def check(self, batch: list[str]) -> bool:
        """A batch that fails is checked again by file, so that messages name the right lines."""
        is_clean = len(batch) > 1 and self.pass_together(batch)
        clean = batch if is_clean else list(filter(self.passes_alone, batch))
        for source in clean:
            self.stamps[source].touch()
        return clean == batch

    def batches(self, files: list[str]) -> list[list[str]]:
        """Groups files that have the same folder and flags, and that define no name twice."""
        groups: list[tuple[object, set[str], list[str]]] = []
        for source in files:
            spills_names = "\nusing enum " in (ROOT / source).read_text()
            kind = source if spills_names else (Path(source).parent, self.flags_of(source))
            names = defined_names(source)
            for other_kind, taken, batch in groups:
                if other_kind == kind and len(batch) < BATCH_FILES and taken.isdisjoint(names):
                    taken.update(names)
                    batch.append(source)
                    break
            else:
                groups.append((kind, names, [source]))
        return sorted((batch for _, _, batch in groups), key=len, reverse=True)

    def check_all(self, files: list[str]) -> bool:
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            for source, digest in zip(files, pool.map(self.fingerprint, files), strict=True):
                self.stamps[source] = self.cache / digest
            changed = [source for source in files if not self.stamps[source].exists()]
            return all(list(pool.map(self.check, self.batches(changed))))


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
        "mypy": passes("mypy", "--no-error-summary", *sources("*.py", ":!tests/python")),
    }
    results["clang-tidy"] = Tidy(args.build, args.cache).check_all(sources("*.cpp"))
    for name, ok in results.items():
        print(f"{name}: {'clean' if ok else 'FAILED'}")
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
