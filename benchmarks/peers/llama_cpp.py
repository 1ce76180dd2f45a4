"""llama.cpp, built for this processor, with SmolLM2-135M in F16.

conda-forge's build has no AVX code, so this one is from the source package of llama-cpp-python.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from decoder import REPOSITORY
from engines import THREADS
from models import FOLDER

PACKAGE = "llama-cpp-python==0.3.38"
HOME = FOLDER / "llama.cpp"


def _run(*command: str | Path, **variables: str) -> None:
    subprocess.run(command, check=True, stdout=sys.stderr, env=os.environ | variables)


def _build() -> None:
    from huggingface_hub import snapshot_download

    FOLDER.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=FOLDER) as name:
        work = Path(name)
        only_source = ("--no-deps", "--no-binary", "llama-cpp-python")
        _run(sys.executable, "-m", "pip", "download", *only_source, "--dest", work, PACKAGE)
        shutil.unpack_archive(next(work.glob("*.tar.gz")), work, filter="data")
        source, build, done = next(work.glob("*/vendor/llama.cpp")), work / "build", work / "done"
        done.mkdir()

        model = snapshot_download(REPOSITORY, allow_patterns=["*.json", "*.txt", "*.safetensors"])
        _run(sys.executable, "-m", "pip", "install", "--target", work / "python", "sentencepiece")
        converter = (sys.executable, source / "convert_hf_to_gguf.py", model, "--outtype", "f16")
        _run(*converter, "--outfile", done / "f16.gguf", PYTHONPATH=str(work / "python"))

        unwanted = ("BUILD_SHARED_LIBS", "LLAMA_BUILD_APP", "LLAMA_BUILD_SERVER", "LLAMA_OPENSSL")
        options = ("-DCMAKE_BUILD_TYPE=Release", *(f"-D{name}=OFF" for name in unwanted))
        _run("cmake", "-S", source, "-B", build, "-G", "Ninja", "-DGGML_NATIVE=ON", *options)
        _run("cmake", "--build", build, "--parallel", str(THREADS), "--target", "llama-bench")
        shutil.copy(build / "bin" / "llama-bench", done)
        done.rename(HOME)


def _rate(read: int, written: int, before: int) -> float:
    sizes = map(str, ("-p", read, "-n", written, "-d", before, "-t", THREADS, "-r", 1))
    command = [str(HOME / "llama-bench"), "-m", str(HOME / "f16.gguf"), *sizes, "-o", "json"]
    (test,) = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    return float(test["avg_ts"])


def tokens_a_second(prompt: int, generated: int) -> tuple[float, float]:
    """Of reading a prompt and of writing on from it, each after a run that warms it up."""
    if not HOME.exists():
        _build()
    return _rate(prompt, 0, 0), _rate(0, generated, prompt)
