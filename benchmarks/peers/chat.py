"""The program behind `./dev chat` beside llama.cpp, at each number of bits."""

from __future__ import annotations

import json
import os
import subprocess
from pathlib import Path
from pydoc_data.topics import topics

import decoder
import llama_cpp
import numpy as np
from engines import THREADS
from report import print_head, print_row
from workers import Options

PROMPT_TOKENS = 128
WRITTEN_TOKENS = 320
PASSAGE_TOKENS = 512
PASSAGES = 48


def _ask(args: Options, bits: int, lines: list[str]) -> list[str]:
    """The words of its answers."""
    from huggingface_hub import hf_hub_download

    config = json.loads(Path(hf_hub_download(decoder.REPOSITORY, "config.json")).read_bytes())
    width = config["hidden_size"] // config["num_attention_heads"]
    settings = (width, config["rope_theta"], config["rms_norm_eps"], bits, -1, WRITTEN_TOKENS, 0, 0)
    weights = hf_hub_download(decoder.REPOSITORY, "model.safetensors")
    variables = os.environ | {"LAZULI_THREADS": str(THREADS), "LAZULI_CACHE_DIR": str(args.folder)}
    command = [args.chat, weights, *map(str, settings)]
    said: str = subprocess.check_output(command, input="\n".join(lines), text=True, env=variables)
    return said.split()


def speed(args: Options) -> None:
    """Each round is a new process."""
    prompt = " ".join(map(str, np.resize(decoder.prompt(), PROMPT_TOKENS)))
    print_head("`./dev chat`, tokens a second", "lazuli", "llama.cpp", "lazuli / llama.cpp")
    for bits, form in llama_cpp.FORMATS.items():
        rounds = [
            [
                *map(float, _ask(args, bits, [prompt])[-2:]),
                *llama_cpp.tokens_a_second(bits, PROMPT_TOKENS, WRITTEN_TOKENS),
            ]
            for _ in range(args.rounds)
        ]
        names = (f"a prompt of {PROMPT_TOKENS}", f"generating {WRITTEN_TOKENS}")
        for name, rates in zip(names, np.median(rounds, 0).reshape(2, 2).T, strict=True):
            figures = (*(f"{rate:.0f}" for rate in rates), f"{rates[0] / rates[1]:.2f}")
            print_row(f"{bits} bits ({form}), {name}", *figures)


def perplexity(args: Options) -> None:
    """The text is Python's language reference, as its `help` has it."""
    from transformers import AutoTokenizer

    text = " ".join(" ".join(topics[name] for name in sorted(topics)).split())
    (args.folder / "text.txt").write_text(text)
    tokens = AutoTokenizer.from_pretrained(decoder.REPOSITORY)(text, verbose=False)["input_ids"]
    passages = np.reshape(tokens[: PASSAGES * PASSAGE_TOKENS], (PASSAGES, PASSAGE_TOKENS))
    lines = [" ".join(["score", *map(str, passage)]) for passage in passages]
    print_head("`./dev chat`, perplexity", "lazuli", "llama.cpp", "lazuli / llama.cpp")
    for bits, form in llama_cpp.FORMATS.items():
        ours = np.exp(np.mean([float(word) for word in _ask(args, bits, lines)]))
        theirs = llama_cpp.perplexity(bits, args.folder / "text.txt", PASSAGE_TOKENS, PASSAGES)
        print_row(f"{bits} bits ({form})", f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs:.3f}")
