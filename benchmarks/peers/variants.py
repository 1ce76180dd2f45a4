"""What ONNX Runtime's quantisers and optimisers make of the models. Each file is made once."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import decoder
from models import FOLDER, MODELS

BLOCK = 32


def _made(name: str, write: Callable[[Path], object]) -> Path:
    if not (FOLDER / name).exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=FOLDER))
        write(draft / "model.onnx")
        draft.rename(FOLDER / name)
    return FOLDER / name / "model.onnx"


def _folded(source: Path) -> Any:
    """The quantisers take only weights that are initializers, with any batch norm folded in."""
    import onnx
    import onnxruntime as ort

    with tempfile.TemporaryDirectory(dir=FOLDER) as folder:
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(Path(folder, "model.onnx"))
        ort.InferenceSession(
            onnx.load(source).SerializeToString(), options, providers=["CPUExecutionProvider"]
        )
        model = onnx.load(options.optimized_model_filepath)
    del model.graph.value_info[:]
    return model


def minilm_dynamic() -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(MODELS["minilm"].repository, "onnx/model_quantized.onnx"))


def resnet50_static() -> Path:
    """QDQ with uint8 activations and int8 weights, which is ONNX Runtime's fastest form."""

    def write(file: Path) -> None:
        from onnxruntime import quantization

        model = MODELS["resnet50"]
        batches = iter([model.inputs(model, 8, None)])

        class Images(quantization.CalibrationDataReader):  # type: ignore[misc]
            def get_next(self) -> Any:
                return next(batches, None)

        quantization.quantize_static(
            _folded(model.onnx_file()),
            file,
            Images(),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
        )

    return _made("resnet50-static", write)


def decoder_dynamic() -> Path:
    def write(file: Path) -> None:
        from onnxruntime import quantization

        quantization.quantize_dynamic(_folded(decoder.onnx_file()), file, per_channel=True)

    return _made("smollm2-dynamic", write)


def decoder_in_four_bits(rounds_activations: bool) -> Path:
    def write(file: Path) -> None:
        import onnx
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

        quantizer = MatMulNBitsQuantizer(
            _folded(decoder.onnx_file()),
            block_size=BLOCK,
            is_symmetric=True,
            accuracy_level=4 if rounds_activations else None,
            op_types_to_quantize=("MatMul", "Gather"),
        )
        quantizer.process()
        onnx.save(quantizer.model.model, file)

    return _made(f"smollm2-4-bits-{'int8' if rounds_activations else 'float32'}", write)


def optimized(name: str) -> Path:
    """By the optimiser for transformers, or for another model by a session's."""

    def write(file: Path) -> None:
        from onnxruntime.transformers.optimizer import optimize_model

        kind, width = {"minilm": ("bert", 384), "distilgpt2": ("gpt2", 768)}.get(name, (None, 0))
        source = str(MODELS[name].onnx_file())
        best = optimize_model(
            source, kind or "bert", 12, width, opt_level=1 if kind else 2, only_onnxruntime=not kind
        )
        best.save_model_to_file(str(file))

    return _made(f"{name}-optimized", write)


def in_float16(name: str) -> Path:
    def write(file: Path) -> None:
        import onnx
        from onnxruntime.transformers.float16 import convert_float_to_float16

        model = _folded(MODELS[name].onnx_file())
        onnx.save(convert_float_to_float16(model, keep_io_types=True), file)

    return _made(f"{name}-float16", write)
