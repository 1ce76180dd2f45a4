"""The source keeps the rules of docs/architecture.md."""

from __future__ import annotations

import re
import unittest
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PUBLIC = "include/lazuli/"


def allowed_includes() -> dict[str, set[str]]:
    """For each folder in the manual's table, all that it may include. A cycle raises an error."""
    manual = (ROOT / "docs/architecture.md").read_text()
    rows = re.findall(r"^\| `([\w/]+/)` \|.*\|(.*)\|$", manual, re.MULTILINE)
    direct = {folder: set(re.findall(r"`([\w/]+/)`", others)) for folder, others in rows}
    allowed: dict[str, set[str]] = {}
    for folder in TopologicalSorter(direct).static_order():
        allowed[folder] = {folder}.union(*(allowed[other] for other in direct[folder]))
    return allowed


def sources(*folders: str) -> dict[str, str]:
    paths = (path for folder in folders for path in (ROOT / folder).rglob("*.[ch]pp"))
    return {str(path.relative_to(ROOT)): path.read_text() for path in sorted(paths)}


def folder_of(path: str) -> str:
    """The folder of the table that a file belongs to."""
    path = re.sub(r"^(include/)?lazuli/(detail/)?", PUBLIC, path)
    return re.sub(r"(complex|operators|plan|scalar)/$", "", path[: path.rfind("/") + 1])


LIBRARY = sources("include", "ir", "passes", "runtime", "backends", "frontend")


class Structure(unittest.TestCase):
    def test_includes_go_one_way(self) -> None:
        allowed = allowed_includes()
        self.assertEqual({folder_of(path) for path in LIBRARY}, set(allowed))
        wrong = [
            f"{path} includes {header}"
            for path, code in LIBRARY.items()
            for header in re.findall(r'^#include (?:"|<(?=lazuli/))(.*)[">]', code, re.MULTILINE)
            if folder_of(header) not in allowed[folder_of(path)]
        ]
        self.assertEqual(wrong, [])

    def test_programs_use_only_the_public_headers(self) -> None:
        inner = re.compile(r'#include ["<](\.\./)*(ir|passes|runtime|backends|frontend)/')
        programs = sources("tools", "examples", "benchmarks")
        self.assertEqual([path for path, code in programs.items() if inner.search(code)], [])

    def test_every_use_of_work_handles_every_kind(self) -> None:
        variant = re.search(r"using Work =\s+std::variant<([^>]*)>", LIBRARY["ir/work.hpp"])
        assert variant
        kinds = "|".join(re.findall(r"\w+", variant[1]))
        picks_one = re.compile(rf"\b(get|get_if|holds_alternative)<(const )?(ir::)?({kinds})>")
        self.assertEqual([path for path, code in LIBRARY.items() if picks_one.search(code)], [])

    def test_functions_that_only_return_arrays_are_nodiscard(self) -> None:
        result = (
            r"^ *(?:inline |static )?(?:NDArray|std::(?:vector|map)<[^<>]*NDArray>) (\w+)[^\w;]*\("
        )
        plain = {
            f"{Path(path).name} {name}"
            for path, code in LIBRARY.items()
            if Path(path).parent == Path(PUBLIC)
            for name in re.findall(result, code, re.MULTILINE)
        }
        # A call may be made only for its collectives, or to be timed. The others are internal.
        has_effects = {"graph.hpp operator", "onnx.hpp operator", "opencl.hpp into_array"}
        internal = ("members.hpp", "mpi.hpp")
        self.assertEqual({name for name in plain if not name.startswith(internal)}, has_effects)


if __name__ == "__main__":
    unittest.main()
