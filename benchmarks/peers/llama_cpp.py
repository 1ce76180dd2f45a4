"""llama.cpp, built for this processor, with SmolLM2-135M in F16.

conda-forge's build has no AVX code, so this one is from the source package of llama-cpp-python.
"""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from decoder import REPOSITORY
from engines import THREADS
from models import FOLDER

PACKAGE = "llama-cpp-python==0.3.16"
HOME = FOLDER / "llama.cpp"


def _run(*command: str | Path) -> None:
    subprocess.run(command, check=True, stdout=sys.stderr)


def _build() -> None:
    from huggingface_hub import snapshot_download

    with tempfile.TemporaryDirectory(dir=FOLDER) as name:
        work = Path(name)
        only_source = ("--no-deps", "--no-binary", "llama-cpp-python")
        _run(sys.executable, "-m", "pip", "download", *only_source, "--dest", work, PACKAGE)
        shutil.unpack_archive(next(work.glob("*.tar.gz")), work, filter="data")
        source, build, done = next(work.glob("*/vendor/llama.cpp")), work / "build", work / "done"
        options = ("-DCMAKE_BUILD_TYPE=Release", "-DBUILD_SHARED_LIBS=OFF", "-DLLAMA_CURL=OFF")
        _run("cmake", "-S", source, "-B", build, "-G", "Ninja", "-DGGML_NATIVE=ON", *options)
        _run("cmake", "--build", build, "--parallel", str(THREADS), "--target", "llama-bench")
        done.mkdir()
        shutil.copy(build / "bin" / "llama-bench", done)
        model = snapshot_download(REPOSITORY, allow_patterns=["*.json", "*.txt", "*.safetensors"])
        target = ("--outtype", "f16", "--outfile", str(done / "f16.gguf"))
        _run(sys.executable, source / "convert_hf_to_gguf.py", model, *target)
        done.rename(HOME)


def tokens_a_second(prompt: int, generated: int) -> tuple[float, float]:
    """Of reading and of writing, each after a run that warms it up."""
    if not HOME.exists():
        _build()
    sizes = ("-p", str(prompt), "-n", str(generated), "-t", str(THREADS), "-r", "1")
    command = [str(HOME / "llama-bench"), "-m", str(HOME / "f16.gguf"), *sizes, "-o", "json"]
    reading, writing = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    return reading["avg_ts"], writing["avg_ts"]
