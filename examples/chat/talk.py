"""Chats with SmolLM2-135M-Instruct. The model runs in C++; this only downloads it and tokenises."""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SYSTEM = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev chat", description=__doc__)
    parser.add_argument("--program", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--model", default=MODEL, help="another SmolLM2, or a folder with one")
    parser.add_argument("--bits", type=int, choices=(16, 8, 4), default=16, help="of each weight")
    parser.add_argument("--tokens", type=int, default=256, help="the longest answer")
    parser.add_argument("--temperature", type=float, default=0, help="0 takes the likeliest token")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("prompt", nargs="*", help="without one, each line of input is a turn")
    args = parser.parse_args()
    if args.tokens < 1 or not args.temperature >= 0:
        parser.error("--tokens must be at least 1, and --temperature at least 0")
    return args


def file_of(model: str, name: str) -> str:
    return str(Path(model, name) if Path(model).is_dir() else hf_hub_download(model, name))


def turns(prompt: list[str]) -> Iterator[str]:
    if prompt:
        yield " ".join(prompt)
        return
    while True:
        try:
            yield input("> " if sys.stdin.isatty() else "")
        except EOFError:
            return


def main() -> int:
    args = parse_arguments()
    config = json.loads(Path(file_of(args.model, "config.json")).read_bytes())
    tokenizer = Tokenizer.from_file(file_of(args.model, "tokenizer.json"))
    tokenizer.encode_special_tokens = True  # So that a user's text cannot end its own turn.
    start, end = map(tokenizer.token_to_id, ("<|im_start|>", "<|im_end|>"))

    def tokens(*parts: str | int) -> list[int]:
        return [t for p in parts for t in (tokenizer.encode(p).ids if isinstance(p, str) else [p])]

    settings = [
        config["hidden_size"] // config["num_attention_heads"],
        *(config["rope_theta"], config["rms_norm_eps"], args.bits),
        *(end, args.tokens, args.temperature, args.seed),
    ]
    command = [args.program, file_of(args.model, "model.safetensors"), *map(str, settings)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as model:
        assert model.stdin and model.stdout
        unread, length = tokens(start, f"system\n{SYSTEM}"), 0
        for turn in turns(args.prompt):
            unread += tokens(end, "\n", start, f"user\n{turn}", end, "\n", start, "assistant\n")
            length += len(unread)
            if length > (limit := config["max_position_embeddings"]):
                sys.exit(f"the conversation has {length} tokens, and the model takes {limit}")
            print(*unread, file=model.stdin, flush=True)
            stream, written = DecodeStream(skip_special_tokens=True), 0
            while (line := model.stdout.readline()) and not line.startswith("end"):
                print(stream.step(tokenizer, int(line)) or "", end="", flush=True)
                written += 1
            if not line:
                break
            reading, writing = map(float, line.split()[1:])
            print(flush=True)
            print(
                f"[read {len(unread)} tokens at {reading:.0f} a second, "
                f"and wrote {written} at {writing:.1f} a second]",
                file=sys.stderr,
            )
            unread, length = [], length + written
    return model.returncode


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
