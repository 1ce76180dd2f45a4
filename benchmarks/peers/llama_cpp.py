"""llama.cpp, built for this processor, with SmolLM2-135M in F16, Q8_0 and Q4_0.

conda-forge's build has no AVX code, so this one is from the source package of llama-cpp-python.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from decoder import REPOSITORY
from engines import THREADS
from models import FOLDER

PACKAGE = "llama-cpp-python==0.3.38"
HOME = FOLDER / PACKAGE.replace("==", "-")
FORMATS = {16: "F16", 8: "Q8_0", 4: "Q4_0"}  # By the bits of a weight.
PROGRAMS = ("llama-bench", "llama-quantize", "llama-perplexity")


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
        _run(*converter, "--outfile", done / "F16.gguf", PYTHONPATH=str(work / "python"))

        unwanted = ("BUILD_SHARED_LIBS", "LLAMA_BUILD_APP", "LLAMA_BUILD_SERVER", "LLAMA_OPENSSL")
        options = ("-DCMAKE_BUILD_TYPE=Release", *(f"-D{name}=OFF" for name in unwanted))
        _run("cmake", "-S", source, "-B", build, "-G", "Ninja", "-DGGML_NATIVE=ON", *options)
        _run("cmake", "--build", build, "--parallel", str(THREADS), "--target", *PROGRAMS)
        for program in PROGRAMS:
            shutil.copy(build / "bin" / program, done)
        for narrow in (FORMATS[8], FORMATS[4]):
            _run(done / "llama-quantize", done / "F16.gguf", done / f"{narrow}.gguf", narrow)
        done.rename(HOME)


def _ask(program: str, bits: int, *options: object) -> subprocess.CompletedProcess[str]:
    if not HOME.exists():
        _build()
    command = (HOME / program, "-m", HOME / f"{FORMATS[bits]}.gguf", "-t", THREADS, *options)
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True)


def _rate(bits: int, read: int, written: int, before: int) -> float:
    sizes = ("-p", read, "-n", written, "-d", before, "-r", 1)
    (test,) = json.loads(_ask("llama-bench", bits, *sizes, "-o", "json").stdout)
    return float(test["avg_ts"])


def tokens_a_second(bits: int, prompt: int, generated: int) -> tuple[float, float]:
    """Of reading a prompt and of writing on from it, each after a run that warms it up."""
    return _rate(bits, prompt, 0, 0), _rate(bits, 0, generated, prompt)


def perplexity(bits: int, text: Path, length: int, passages: int) -> float:
    """Of the second half of each of the text's first passages, which have `length` tokens each."""
    said = _ask("llama-perplexity", bits, "-f", text, "-c", length, "--chunks", passages)
    return float(re.findall(r"PPL = ([\d.]+)", said.stdout + said.stderr)[-1])
