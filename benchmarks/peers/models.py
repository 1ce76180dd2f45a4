"""Pretrained models: each in PyTorch, as an ONNX file, and with real inputs.

A function imports what it needs, so that a worker's memory holds only its own library.
"""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from workloads import Arrays

FOLDER = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lazuli" / "models"
TOLERANCE = 1e-4  # Of a result, relative to float64's.
LOOSE = 1e-2  # For the models on which ONNX Runtime is up to 2e-3 off.
SIDE = 224  # Of an image.
SENTENCES = [
    "The compiler fuses many small operations into one fast loop.",
    "Yes.",
    "My grandmother bakes rye bread every Saturday morning, whatever the weather.",
    "Lapis lazuli was ground into ultramarine, the most costly pigment of the Renaissance.",
    "Trains to the coast leave twice an hour, and less often on Sundays.",
    "Nobody had told the lighthouse keeper that the ships now steered by satellite, so he went on "
    "polishing the great lens each evening, as his father had before him.",
    "Is it raining?",
    "A river carries more sand in one day of flood than in the whole of a dry year.",
]


@dataclass(frozen=True)
class Model:
    name: str
    repository: str
    module: Callable[[Model], Any]  # In PyTorch. It takes the inputs by name, and gives one tensor.
    inputs: Callable[[Model, int, int | None], Arrays]  # For a batch size, and perhaps a length.
    published_file: str | None = None  # Otherwise PyTorch exports it.
    tolerance: float = TOLERANCE

    def onnx_file(self) -> Path:
        """Downloads or exports it, once."""
        from huggingface_hub import hf_hub_download

        if self.published_file:
            return Path(hf_hub_download(self.repository, self.published_file))
        if not (FOLDER / self.name).exists():
            FOLDER.mkdir(parents=True, exist_ok=True)
            draft = Path(tempfile.mkdtemp(dir=FOLDER))
            self._export(draft / "model.onnx")
            draft.rename(FOLDER / self.name)
        return FOLDER / self.name / "model.onnx"

    def _export(self, file: Path) -> None:
        import torch

        inputs = {name: torch.from_numpy(x) for name, x in self.inputs(self, 3, None).items()}
        axes = {
            name: {0: "batch"} if x.is_floating_point() else {0: "batch", 1: "length"}
            for name, x in inputs.items()
        }
        module = self.module(self)
        # onnxscript 0.5.6 folds batch norms wrongly where two convolutions share an input.
        tidy = not any(isinstance(part, torch.nn.BatchNorm2d) for part in module.modules())
        torch.onnx.export(
            module, (), file, kwargs=inputs, dynamic_shapes=axes, optimize=tidy, verbose=False
        )


def _minilm(_: Model) -> Any:
    from transformers import AutoModel

    encoder = AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2").eval()
    encoder.register_forward_hook(lambda _module, _inputs, result: result.last_hidden_state)
    return encoder


def _timm(model: Model) -> Any:
    import timm

    return timm.create_model("hf-hub:" + model.repository, pretrained=True).eval()


def _gpt2(model: Model) -> Any:
    import torch
    from transformers import AutoModelForCausalLM

    class Logits(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.network = AutoModelForCausalLM.from_pretrained(model.repository)

        def forward(self, input_ids: Any, attention_mask: Any) -> Any:
            return self.network(input_ids, attention_mask=attention_mask, use_cache=False).logits

    return Logits().eval()


def _dinov2(model: Model) -> Any:
    import torch
    from transformers import AutoModel

    class Features(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.network = AutoModel.from_pretrained(model.repository)
            # The positions are resized once, for the size of these images.
            embeddings = self.network.embeddings
            tokens = torch.zeros(
                1, 1 + (SIDE // embeddings.patch_size) ** 2, embeddings.cls_token.shape[-1]
            )
            positions = embeddings.interpolate_pos_encoding(tokens, SIDE, SIDE)
            embeddings.position_embeddings = torch.nn.Parameter(positions.detach().contiguous())

        def forward(self, x: Any) -> Any:
            return self.network(x).last_hidden_state

    return Features().eval()


def _whisper(model: Model) -> Any:
    from transformers import AutoModel

    encoder = AutoModel.from_pretrained(model.repository).encoder.eval()
    encoder.register_forward_hook(lambda _module, _inputs, result: result.last_hidden_state)
    return encoder


def _text(model: Model, batch: int, length: int | None) -> Arrays:
    """Sentences padded to the longest, or passages cut to `length` tokens."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(model.repository)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    passages = [" ".join((SENTENCES[i:] + SENTENCES) * 2) for i in range(batch)]
    tokens = tokenizer(
        passages if length else SENTENCES[:batch],
        padding=True,
        truncation=length is not None,
        max_length=length,
        return_tensors="np",
    )
    return {name: ids.astype(np.int64) for name, ids in tokens.items()}


def _images(_: Model, batch: int, _length: int | None) -> Arrays:
    """Crops of the two photographs that scikit-learn ships, normalised as for ImageNet."""
    from PIL import Image
    from sklearn.datasets import load_sample_images

    photographs = load_sample_images().images
    crops = [
        Image.fromarray(photographs[i % 2]).resize((SIDE, SIDE), box=(25 * i, 0, 25 * i + 427, 427))
        for i in range(batch)
    ]
    pixels = (np.stack(crops) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return {"x": np.ascontiguousarray(pixels.transpose(0, 3, 1, 2), np.float32)}


def _sounds(model: Model, batch: int, _length: int | None) -> Arrays:
    """The spectrograms of rising tones over noise, each 30 seconds long."""
    from transformers import AutoFeatureExtractor

    extractor = AutoFeatureExtractor.from_pretrained(model.repository)
    rate, rng = extractor.sampling_rate, np.random.default_rng(0)
    time = np.arange(30 * rate) / rate
    sounds = [
        0.3 * np.sin(2 * np.pi * (200 + 50 * i + 20 * time) * time) + rng.normal(0, 0.05, time.size)
        for i in range(batch)
    ]
    features = extractor(sounds, sampling_rate=rate, return_tensors="np").input_features
    return {"input_features": np.ascontiguousarray(features, np.float32)}


MODELS = {
    model.name: model
    for model in (
        Model("minilm", "Xenova/all-MiniLM-L6-v2", _minilm, _text, "onnx/model.onnx"),
        Model("resnet50", "timm/resnet50.a1_in1k", _timm, _images),
        Model("distilgpt2", "distilbert/distilgpt2", _gpt2, _text),
        Model("mobilenetv3", "timm/mobilenetv3_large_100.ra_in1k", _timm, _images),
        Model("dinov2", "facebook/dinov2-small", _dinov2, _images, tolerance=LOOSE),
        Model("whisper", "openai/whisper-tiny", _whisper, _sounds, tolerance=LOOSE),
    )
}
