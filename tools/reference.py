"""Writes docs/api.md from the public headers, and fails if a declaration has no comment."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
INTRODUCTION = """# API reference

`tools/reference.py` writes this page from the headers. All names are in the namespace `lazuli`.
`<lazuli/lazuli.hpp>` includes every header but `mpi.hpp`, `onnx.hpp` and `opencl.hpp`.
Most functions also take a last `SourceLocation`, which is left out here: by default it is the
caller's line. `Operand` stands for `const NDArrayOrScalar&`.
"""
SHORTER = (
    (r"\s+", " "),
    (r"(?<=\)) : .*|(?<=\w) : (std::\w+|bool)$|\[\[nodiscard\]\] |inline |\s?/\*\w+\*/", ""),
    (r"(, )?SourceLocation (where|caller) = \{\}", ""),
    (r"const NDArrayOrScalar&", "Operand"),
    (r"std::(u?int\d+_t|size_t)", r"\1"),
    (r"\( ", "("),
)
# These need no comment.
PLAIN = re.compile(
    r"= delete|^(explicit |~)\w+\(\) = default|^static_assert|^using \w+::|\w::\w+\(const Index"
)


@dataclass
class Declaration:
    text: str
    comment: str
    body: str | None  # Between its braces.


def declarations(code: str) -> Iterator[Declaration]:
    """Those at the outer level of formatted code, where each starts at the margin."""
    comment: list[str] = []
    lines: list[str] = []
    for line in code.splitlines():
        if not lines and line.startswith("///"):
            comment.append(line[4:])
        elif lines or (line and not line.startswith(("//", "#", " "))):
            lines.append(line)
            whole = "\n".join(lines)
            bare = re.sub(r"//.*", "", whole).rstrip()
            if bare.count("{") == bare.count("}") and bare.endswith((";", "}", ",")):
                if bare.endswith(",") and bare.count("(") > bare.count(")"):
                    continue
                parts = re.match(
                    r"(.*?)(?<!=)(?<!>\n) \{(?=[ \n}])(.*)\}(\(\))?;?$", bare, re.DOTALL
                )
                after = re.search(r"///< (.*)", lines[-1])
                text = parts[1] if parts else bare.rstrip(";,")
                inside = "\n".join(line.removeprefix("  ") for line in lines[1:-1])
                body = (inside or parts[2]) if parts else None
                yield Declaration(text, after[1] if after else " ".join(comment), body)
                comment, lines = [], []


def rows(code: str, owner: str, faults: list[str]) -> Iterator[str]:
    for found in declarations(code):
        text = found.text.removesuffix(" = []")
        kind = re.search(r"\b(class|struct) (\w+)[^(,>]*(<\w+>)?$", text)
        is_enum = text.startswith("enum")
        if PLAIN.search(text) or (kind and found.body is None and not found.comment):
            continue
        if is_enum:
            text += f" {{ {re.sub('//.*', '', found.body or '').strip().rstrip(',')} }}"
        for pattern, replacement in SHORTER:
            text = re.sub(pattern, replacement, text)
        if not found.comment:
            faults.append(f"{owner}{text}")
        cells = (f"{owner}`{text}`", re.sub(r"\s+", " ", found.comment))
        yield "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
        if kind and found.body and not is_enum:
            parts = re.split(r"^ ?(public|private|protected):$", found.body, flags=re.MULTILINE)
            access = ["public" if kind[1] == "struct" else "private", *parts[1::2]]
            for name, part in zip(access, parts[::2], strict=True):
                if name == "public":
                    yield from rows(part, f"{owner}{kind[2]}: ", faults)


def section(header: Path, faults: list[str]) -> str:
    code = header.read_text()
    about = re.sub(r"^// ?", "", code[: code.index("#pragma once")], flags=re.MULTILINE)
    inner = re.findall(
        r"^namespace (?:lazuli::)?(fft|mpi|onnx|opencl|random) \{", code, re.MULTILINE
    )
    if "visibility push" not in code:  # It declares no name of ours.
        return f"## {header.name}\n\n{about}"
    code = code[code.index("visibility push") :].split("\n", 1)[1]
    code = re.sub(r"^namespace (\S*detail) \{.*?^\}  // namespace \1", "", code, flags=re.S | re.M)
    nested = re.search(r"^namespace linalg \{(.*?)^\}  // namespace linalg", code, re.S | re.M)
    if nested:
        code = code.replace(nested[0], "")
    code = re.sub(r"^(namespace .*|\}  // namespace.*)$", "", code, flags=re.MULTILINE)
    title = f"## {header.name}" + (f": `lazuli::{inner[0]}`" if inner else "")
    table = ["| Declaration | Meaning |", "|---|---|", *rows(code, "", faults)]
    if nested:
        table += rows(nested[1], "linalg: ", faults)
    return "\n".join([title, "", re.sub(r"(<lazuli/\S+>)", r"`\1`", about), *table, ""])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if the page is out of date")
    is_check = parser.parse_args().check
    faults: list[str] = []
    headers = sorted(set(ROOT.glob("include/lazuli/*.hpp")) - {ROOT / "include/lazuli/lazuli.hpp"})
    page = "\n".join([INTRODUCTION, *(section(header, faults) for header in headers)])
    for fault in faults:
        print("no comment:", fault)
    if not is_check:
        (ROOT / "docs/api.md").write_text(page)
    elif (ROOT / "docs/api.md").read_text() != page:
        print("docs/api.md is out of date: run tools/reference.py")
        return 1
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
