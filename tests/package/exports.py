"""Checks that each library has a version, and exports only names that a header makes visible."""

from __future__ import annotations

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
VISIBLE = re.compile(r"visibility push\(default\)(.*)visibility pop", re.DOTALL)
NAMESPACES = "detail|fft|linalg|mpi|onnx|opencl|random|runtime"
# Such as "vtable for", or the type that a template returns.
PREFIX = r"(?:[\w ]+ |std::[^(]*> |lazuli::linalg::\w+ )?"


def output(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def main() -> int:
    headers = [*ROOT.glob("include/**/*.hpp"), ROOT / "frontend/api/bridge.hpp"]
    headers += [
        ROOT / f"frontend/lazy/{name}.hpp" for name in ("host_array", "operation", "overrides")
    ]
    headers += [ROOT / "runtime/attempt.hpp", ROOT / "runtime/clearable.hpp", ROOT / "ir/fault.hpp"]
    code = "".join(part for header in headers for part in VISIBLE.findall(header.read_text()))
    declared = set(re.findall(r"(?:class|struct) (\w+) [:{]", code) + re.findall(r"(\w+)\(", code))
    faults = []
    for library in sys.argv[1:]:
        if not re.search(r"SONAME.*\.so\.\d", output("readelf", "--dynamic", library)):
            faults.append(f"{library} has no version")
        symbols = output(
            "nm", "-D", "--demangle", "--defined-only", "--extern-only", library
        ).splitlines()
        for symbol in symbols:
            if symbol.endswith(" MPI_Finalize"):  # lazuli::mpi stands in front of MPI's own.
                continue
            name = re.match(rf"\w+ \w {PREFIX}lazuli::(?:(?:{NAMESPACES})::)?(\w+)", symbol)
            if not name or name[1] not in declared | {"operator"}:
                faults.append(f"{library} exports {symbol}")
        print(f"{library}: {len(symbols)} symbols")
    print(*faults, sep="\n")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
