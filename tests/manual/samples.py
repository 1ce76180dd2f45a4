"""Writes the C++ samples of the manual as one program, and the files that they read.

A page is a function, and each sample goes on from those above it. A comment that starts with
`<!-- cpp` has lines that the page's samples need, and its readers do not.
"""

from __future__ import annotations

import re
import sys
from pathlib import Path

import onnx

ROOT = Path(__file__).resolve().parents[2]
SAMPLE = re.compile(r"^```cpp\n(.*?)^```$|^<!-- cpp\n(.*?)^-->$", re.DOTALL | re.MULTILINE)
INCLUDE = re.compile(r"^#include .*$", re.MULTILINE)
MODEL = """
<ir_version: 8, opset_import: ["": 17]>
model (int64[batch, length] input_ids, int64[batch, length] attention_mask)
    => (float[batch, length] logits) {
  masked = Mul(input_ids, attention_mask)
  logits = Cast<to = 1>(masked)
}
"""


def program(pages: list[Path]) -> str:
    includes = {f"#include <{name}>" for name in ("cassert", "iostream", "lazuli/lazuli.hpp")}
    functions = []
    for number, page in enumerate(pages):
        text, samples = page.read_text(), []
        for match in SAMPLE.finditer(text):
            code = match[1] or match[2]
            includes.update(INCLUDE.findall(code))
            line = text.count("\n", 0, match.start()) + 2
            samples.append(f'{{\n#line {line} "{page.name}"\n{INCLUDE.sub("", code)}')
        functions.append(f"void page_{number}() {{\n{''.join(samples)}{'}' * len(samples)}}}")
    calls = "".join(f"page_{number}(); " for number in range(len(pages)))
    head = ["#undef NDEBUG", *sorted(includes), "namespace lz = lazuli;", "using lz::NDArray;"]
    return "\n".join([*head, *functions, f"int main() {{ {calls}}}\n"])


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    (folder / "samples.cpp").write_text(program([Path(page) for page in sys.argv[2:]]))
    onnx.save(onnx.parser.parse_model(MODEL), folder / "model.onnx")
