"""SmolLM2-135M as an ONNX model with past and present caches, and a peer that generates with it."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from models import FOLDER

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "Tell me a long story about a lighthouse keeper and the ships that pass."


def onnx_file() -> Path:
    """Exports it, once. It takes input_ids, attention_mask, position_ids and then the caches."""
    if not (FOLDER / "smollm2").exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=FOLDER))
        _export(draft / "model.onnx")
        draft.rename(FOLDER / "smollm2")
    return FOLDER / "smollm2" / "model.onnx"


def _export(file: Path) -> None:
    import torch
    from transformers import AutoModelForCausalLM, DynamicCache

    class Step(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.network = AutoModelForCausalLM.from_pretrained(REPOSITORY, dtype=torch.float32)

        def forward(self, input_ids: Any, attention_mask: Any, position_ids: Any, past: Any) -> Any:
            cache = DynamicCache()
            for layer in range(len(past) // 2):
                cache.update(past[2 * layer], past[2 * layer + 1], layer)
            logits = self.network(input_ids, attention_mask, position_ids, cache).logits
            return logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))

    step = Step().eval()
    config, free = step.network.config, torch.export.Dim.DYNAMIC
    shape = (1, config.num_key_value_heads, 5, config.head_dim)
    past = [torch.zeros(shape) for _ in range(2 * config.num_hidden_layers)]
    ids = torch.ones(1, 3, dtype=torch.int64)
    inputs = (ids, torch.ones(1, 8, dtype=torch.int64), torch.arange(5, 8)[None], past)
    axes = ({1: free}, {1: free}, {1: free}, [{2: free}] * len(past))
    torch.onnx.export(step, inputs, file, dynamic_shapes=axes, verbose=False)


def prompt() -> np.ndarray:
    from transformers import AutoTokenizer

    tokens = AutoTokenizer.from_pretrained(REPOSITORY).apply_chat_template(
        [{"role": "user", "content": PROMPT}], add_generation_prompt=True, return_tensors="np"
    )
    return np.asarray(tokens["input_ids"], np.int64)


class Generator:
    """Greedy decoding on an ONNX Runtime session. decoder.hpp has the same for lazuli."""

    def __init__(self, session: Any, tokens: np.ndarray) -> None:
        self.session, self.tokens = session, tokens
        self.names = [x.name for x in session.get_inputs()]
        shapes = [(1, x.shape[1], 0, x.shape[3]) for x in session.get_inputs()[3:]]
        self.past = [np.zeros(shape, np.float32) for shape in shapes]

    def feed(self) -> dict[str, np.ndarray]:
        seen = self.past[0].shape[2]
        total = seen + self.tokens.shape[1]
        inputs = [self.tokens, np.ones((1, total), np.int64), np.arange(seen, total)[None]]
        return dict(zip(self.names, inputs + self.past, strict=True))

    def step(self, keeps: bool) -> None:
        logits, *present = self.session.run(None, self.feed())
        token = logits[:, -1:].argmax(-1)
        if keeps:
            self.tokens, self.past = token, present
