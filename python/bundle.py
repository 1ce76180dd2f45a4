"""Makes the installed package self-contained: copies in the libraries that it needs.

Each gets a private name, so that it never stands in for another package's copy, such as PyTorch's
OpenMP. auditwheel would do that too, but leaves out libstdc++, and lazuli needs a newer one than
many systems have.
"""

from __future__ import annotations

import re
import shutil
import subprocess
import sys
from pathlib import Path

# The C library's parts, and the unwinder, of which one must serve the whole process.
FROM_THE_SYSTEM = re.compile(r"(lib(c|m|dl|rt|pthread|util|gcc_s)|ld-linux.*)\.so")


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def private_symbols(libraries: list[Path]) -> set[str]:
    """The loader merges "unique" symbols across a process, whichever library they are in. So those
    get private names too, as does all of the C++ runtime, whose state hangs on some of them, and
    all of OpenMP's, since PyTorch makes its own visible to everyone."""
    names = set()
    for library in libraries:
        for line in output("nm", "--dynamic", "--defined-only", library).splitlines():
            _, kind, name = line.split()
            if kind == "u" or (kind != "A" and library.name.startswith(("libstdc++", "libgomp"))):
                names.add(name.partition("@")[0])
    return names


def use_the_systems_drivers(loader: Path) -> None:
    """conda's OpenCL loader looks for them in its own environment."""
    folder = b"/etc/OpenCL/vendors"
    own = re.compile(rb"(?<=\0)/[^\0]+" + folder + rb"(?=\0)")
    loader.write_bytes(own.sub(lambda path: folder.ljust(len(path[0]), b"\0"), loader.read_bytes()))


def bundle(package: Path) -> None:
    own = sorted(package.rglob("*.so*"))
    found = dict(re.findall(r"(\S+) => (\S+) \(", output("ldd", *own)))
    copies = {
        name: package / "lib" / name.replace(".so", "-lazuli.so", 1)
        for name in found
        if not FROM_THE_SYSTEM.match(name) and not name.startswith("liblazuli")
    }
    for name, copy in copies.items():
        shutil.copyfile(found[name], copy)
        if name.startswith("libOpenCL"):
            use_the_systems_drivers(copy)
    renames = package / "renames"
    renames.write_text("".join(f"{x} lazuli{x}\n" for x in private_symbols([*copies.values()])))
    for file in [*own, *copies.values()]:
        output("strip", "--strip-unneeded", file)
        output("patchelf", "--rename-dynamic-symbols", renames, file)
        folder = "$ORIGIN/lib" if file.parent == package else "$ORIGIN"
        output("patchelf", "--force-rpath", "--set-rpath", folder, file)
        changes = [] if file in own else ["--set-soname", file.name]
        for name in set(output("patchelf", "--print-needed", file).split()) & copies.keys():
            changes += ["--replace-needed", name, copies[name].name]
        if changes:
            output("patchelf", *changes, file)
    renames.unlink()


if __name__ == "__main__":
    bundle(Path(sys.argv[1]))
