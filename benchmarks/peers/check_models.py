"""Fetches six pretrained models, and compares lazuli with ONNX Runtime on real inputs."""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from engines import ort_session
from models import MODELS
from workloads import Arrays

TOLERANCE = 1e-3
BATCHES = (1, 3, 8)  # Of text, these also differ in length and in padding.


def run_lazuli(lazuli: Path, file: Path, inputs: Arrays, device: str) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        command = [str(lazuli), "run", str(file), "--device", device, "--output-dir", folder]
        for name, array in inputs.items():
            np.save(f"{folder}/{name}.npy", array)
            command += ["--input", f"{name}={folder}/{name}.npy"]
        subprocess.run(command, check=True)
        return np.asarray(np.load(f"{folder}/output_0.npy"))


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev models", description=__doc__)
    parser.add_argument("--lazuli", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--devices", nargs="+", default=["cpu", "opencl"])
    args = parser.parse_args()

    files = {name: MODELS[name].onnx_file() for name in args.models}
    passed = True
    for name, file in files.items():
        tolerance = max(TOLERANCE, MODELS[name].tolerance)
        print(f"{name}, with a tolerance of {tolerance:.0e}: {file}")
        session = ort_session(str(file))
        for batch in BATCHES:
            inputs = MODELS[name].inputs(MODELS[name], batch, None)
            expected = session.run(None, inputs)[0]
            for device in args.devices:
                actual = run_lazuli(args.lazuli, file, inputs, device)
                fits = actual.shape == expected.shape
                difference = np.abs(actual - expected).max() if fits else np.inf
                passed = passed and difference <= tolerance
                print(f"  {actual.shape} on {device} differs by {difference:.1e}", flush=True)
    print(f"{'All' if passed else 'NOT all'} are within their tolerance of ONNX Runtime.")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
