"""Gives the lazuli command files that are past each limit, with its memory capped."""

from __future__ import annotations

import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from onnx import TensorProto, helper

CAP = 512 << 20
MANY = 40_000_000

# The file's name, its first bytes, the zeros that follow, and a part of the message.
Case = tuple[str, bytes, int, str]


def npy(shape: str) -> bytes:
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': ({shape})}}".encode()
    return b"\x93NUMPY\2\0" + len(header).to_bytes(4, "little") + header


def npy_cases() -> Iterator[Case]:
    yield "x.npy", b"\x93NUMPY\2\0\xff\xff\xff\xff", 1 << 32, "longer than 65536"
    yield "x.npy", npy("1," * 33), 4, "32 axes"
    yield "x.npy", npy("4294967296, 4294967296"), 0, "2^56"
    yield "x.npy", npy("1000000000000,"), 0, "cut short"


def safetensors_cases() -> Iterator[Case]:
    def tensor(name: str, shape: str, end: int) -> str:
        return f'"{name}":{{"dtype":"U8","shape":[{shape}],"data_offsets":[0,{end}]}}'

    name = "graph.lz.safetensors"
    yield name, (1 << 32).to_bytes(8, "little"), 1 << 32, "allows 100000000"
    for entries, cause in (
        ('"x":' + "[" * MANY, "nested too deeply"),
        (tensor("x", "1," * 32 + "1", 1), "32 axes"),
        (tensor("x", "1," * MANY + "1", 1), "32 axes"),
        (tensor("x", str(1 << 40), 1 << 40), "cut short"),
        ('"__metadata__":{"a":[' + "1," * (MANY // 4) + "1]}", "is not in"),
        ('"__metadata__":{' + ",".join(f'"{i}":""' for i in range(MANY // 8)) + "}", "is not in"),
        (",".join(tensor(str(i), "1", 1) for i in range(200_000)), "overlaps"),
    ):
        header = f"{{{entries}}}".encode()
        yield name, len(header).to_bytes(8, "little") + header, 1, cause


def text_cases() -> Iterator[Case]:
    yield "graph.lz", b"lazuli 1\n", 1 << 32, "256 MiB"
    for line, cause in (
        ("%" + "x" * MANY, "1024 bytes"),
        ('%"' + "x" * MANY, "1024 bytes"),
        ("%x = input : float32[" + "1," * MANY, "32 axes"),
        ("%x = input : float32[4294967296,4294967296]", "2^56"),
        ("%x = tensor " + "[" * MANY, "expected a number"),
        ("%x = tensor [" + "1," * MANY + "1] : float32[1]", "takes 1 elements"),
    ):
        yield "graph.lz", f"lazuli 1\n{line}\nreturn %x\n".encode(), 0, cause


def model(depth: int, calls: int, rank: int) -> bytes:
    """Each of `depth` functions calls the next `calls` times."""
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid("local", 1)]
    names = [f"v{i}" for i in range(calls + 1)]
    functions = [
        helper.make_function(
            *("local", f"f{level}", names[:1], names[-1:]),
            [
                helper.make_node(f"f{level + 1}", [a], [b], domain="local")
                if level + 1 < depth
                else helper.make_node("Neg", [a], [b])
                for a, b in pairwise(names)
            ],
            opsets,
        )
        for level in range(depth)
    ]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1] * rank) for name in "xy")
    graph = helper.make_graph([helper.make_node("f0", ["x"], ["y"], domain="local")], "g", [x], [y])
    whole = helper.make_model(graph, functions=functions, opset_imports=opsets)
    return bytes(whole.SerializeToString())


def onnx_cases() -> Iterator[Case]:
    yield "model.onnx", b"", 1 << 32, "2 GiB"
    yield "model.onnx", model(depth=1000, calls=1, rank=1), 0, "64 deep"
    yield "model.onnx", model(depth=40, calls=2, rank=1), 0, "2097152 nodes"
    yield "model.onnx", model(depth=1, calls=1, rank=33), 0, "32 axes"


def is_refused(program: str, case: Case) -> bool:
    name, start, zeros, cause = case
    with tempfile.TemporaryDirectory() as folder:
        source = "input" if name == "x.npy" else "tensor"
        Path(folder, "graph.lz").write_text(f"lazuli 1\n%x = {source} : float32[1]\nreturn %x\n")
        with Path(folder, name).open("wb") as file:
            file.write(start)
            file.truncate(len(start) + zeros)
        arguments = [name if name.endswith(".onnx") else "graph.lz", "--threads", "1"]
        result = subprocess.run(
            [program, "check", *arguments, *(["--input", "x=x.npy"] if source == "input" else [])],
            cwd=folder,
            capture_output=True,
            text=True,
            check=False,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP)),
        )
    print(result.stderr.partition("\n")[0][:200])
    if result.returncode == 1 and cause in result.stderr:
        return True
    print(f"FAILED: expected {cause!r} and status 1, not {result.returncode}")
    return False


def main() -> int:
    formats = (npy_cases, safetensors_cases, text_cases, onnx_cases)
    results = [is_refused(sys.argv[1], case) for cases in formats for case in cases()]
    print(f"{sum(results)} of {len(results)} files are refused as they should be")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
