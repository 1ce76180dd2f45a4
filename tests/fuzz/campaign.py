"""Fuzzes the readers of files. Each starts from valid files, and keeps what it has learnt."""

from __future__ import annotations

import argparse
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx

ROOT = Path(__file__).resolve().parents[2]
READERS = ("lz", "npy", "npz", "safetensors", "onnx")
LONGEST = 8192


def single_ops(text: str) -> list[str]:
    """Each line of a graph, with the lines that it needs."""
    lines = {match[1]: match[0] for match in re.finditer(r"^(%\w+) = .*\n", text, re.MULTILINE)}
    needs: dict[str, set[str]] = {}
    for name, line in lines.items():
        needs[name] = {name}.union(*(needs.get(other, ()) for other in re.findall(r"%\w+", line)))
    return [
        f"lazuli 1\n{''.join(line for n, line in lines.items() if n in needed)}return {name}\n"
        for name, needed in needs.items()
    ]


def write_seeds(reader: str, folder: Path) -> None:
    arrays = [np.arange(6).reshape(2, 3).T.astype(code) for code in ("<f4", ">i8", "?", "<f2")]
    seeds: list[bytes] = []
    if reader == "lz":
        for file in ROOT.glob("tests/graphs/*.lz"):
            seeds += [text.encode() for text in single_ops(file.read_text())]
    elif reader == "onnx":
        cases = Path(onnx.__path__[0], "backend/test/data")
        seeds = [file.read_bytes() for file in sorted(cases.glob("*/*/model.onnx"))]
    elif reader == "safetensors":
        header = {
            "__metadata__": {"format": "np"},
            "a": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]},
            "b": {"dtype": "BOOL", "shape": [], "data_offsets": [24, 25]},
        }
        text = json.dumps(header).encode()
        seeds = [len(text).to_bytes(8, "little") + text + bytes(25)]
        seeds.append(json.dumps({"metadata": {"total_size": 4}, "weight_map": {"a": "b"}}).encode())
    elif reader == "npz":
        np.savez(folder / "seed_stored", *arrays)
        np.savez_compressed(folder / "seed_deflated", *arrays)
    else:
        for number, array in enumerate(arrays):
            np.save(folder / f"seed_{number}", array)
    for number, seed in enumerate(seeds):
        if len(seed) <= LONGEST:
            (folder / f"seed_{number}").write_bytes(seed)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("--program", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--only", nargs="+", choices=READERS, default=READERS)
    parser.add_argument("--seconds", type=int, default=60, help="for each reader")
    args, flags = parser.parse_known_args()  # The others are libFuzzer's.
    status = 0
    for reader in args.only:
        corpus = args.program.parent / reader
        corpus.mkdir(exist_ok=True)
        write_seeds(reader, corpus)
        limits = [f"-max_len={LONGEST}", "-timeout=10", "-malloc_limit_mb=512", "-verbosity=0"]
        print(f"== {reader}", flush=True)
        status |= subprocess.call(
            [
                *(args.program, corpus, *limits, f"-max_total_time={args.seconds}"),
                *("-print_final_stats=1", f"-artifact_prefix={corpus}-", *flags),
            ],
            env=os.environ | {"LAZULI_FUZZ": reader},
        )
    return int(status != 0)


if __name__ == "__main__":
    sys.exit(main())
