"""Downloads all-MiniLM-L6-v2, embeds sentences with lazuli, and compares with PyTorch."""

from __future__ import annotations

import argparse
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from transformers import AutoModel, AutoTokenizer

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TOLERANCE = 1e-4
MAX_TOKENS = 256
SENTENCES = [
    "The compiler fuses many small operations into one fast loop.",
    "Merging tiny steps into a single kernel makes the program quicker.",
    "My grandmother bakes rye bread every Saturday morning, whatever the weather.",
    "Fresh loaves come out of her oven each weekend.",
    "Lapis lazuli was ground into ultramarine, the most costly pigment of the Renaissance.",
    "Yes.",
]


def pytorch_embeddings(ids: np.ndarray, mask: np.ndarray) -> np.ndarray:
    model = AutoModel.from_pretrained(MODEL).eval()
    with torch.no_grad():
        states = model(torch.from_numpy(ids), torch.from_numpy(mask)).last_hidden_state
    weights = torch.from_numpy(mask)[..., None]
    pooled = (states * weights).sum(1) / weights.sum(1)
    return np.asarray(torch.nn.functional.normalize(pooled))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, required=True, help="the built example")
    parser.add_argument("--lazuli", type=Path, required=True, help="the lazuli command")
    parser.add_argument("sentences", nargs="*", default=SENTENCES)
    args = parser.parse_args()

    tokens = AutoTokenizer.from_pretrained(MODEL)(
        args.sentences, padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="np"
    )
    ids, mask = tokens["input_ids"], tokens["attention_mask"]
    names = ("ids.npy", "mask.npy", "embeddings.npy", "minilm.lz")
    files = [args.program.parent / name for name in names]
    np.save(files[0], ids)
    np.save(files[1], mask)
    command = [args.program, hf_hub_download(MODEL, "model.safetensors"), *files]
    if status := subprocess.run(command, check=False).returncode:
        return status

    embeddings = np.load(files[2])
    print("\nCosine similarities:")
    for row, sentence in zip(embeddings @ embeddings.T, args.sentences, strict=True):
        print(" ".join(f"{value:5.2f}" for value in row), "", sentence)
    difference = np.abs(embeddings - pytorch_embeddings(ids, mask)).max()
    print(f"\nLargest difference from PyTorch: {difference:.1e} (at most {TOLERANCE:.0e} passes)")

    folder = args.program.parent
    inputs = ["--input", f"ids={files[0]}", "--input", f"mask={files[1]}"]
    subprocess.run([args.lazuli, "run", files[3], *inputs, "--output-dir", folder], check=True)
    from_file = np.abs(embeddings - np.load(folder / "output_0.npy")).max()
    print(f"Largest difference from `lazuli run {files[3]}`: {from_file:.1e}")
    return 0 if max(difference, from_file) <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
