"""Float models put through ONNX Runtime's static quantiser, which rounds every layer's result.

A CUDA plan leaves out the roundings that would keep layers apart, so it is as far from ONNX
Runtime's outputs as rounding noise makes it. docs/int8.md states the distance.
"""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
from case import Array, Model, run_onnxruntime, save_tensors
from layers import ACTIVATIONS, conv
from onnxruntime import quantization

DISTANCE = 0.02
WEIGHTED = ("Conv", "Gemm", "MatMul")
# Whether only the weighted ops are quantised, as Ultralytics has it, and the quantiser's options.
STYLES: dict[str, tuple[bool, dict[str, Any]]] = {
    "weighted": (True, {}),
    "all": (False, {}),
    "unsigned": (False, {"activation_type": quantization.QuantType.QUInt8, "per_channel": True}),
    "symmetric": (False, {"extra_options": {"ActivationSymmetric": True}}),
}


class Samples(quantization.CalibrationDataReader):
    def __init__(self, samples: list[dict[str, Array]]) -> None:
        self._samples = iter(samples)

    def get_next(self) -> dict[str, Array] | None:
        return next(self._samples, None)


class Quantized(Model):
    """Calibrated on other inputs than it is run on. They all lie between 0 and 1, as images do."""

    def __init__(self, name: str, style: str, **steps: int) -> None:
        super().__init__(f"{name}_{style}", distance=DISTANCE, steps=tuple(steps.items()))
        self._style = style

    def write(self, folder: Path) -> None:
        super().write(folder)
        file = folder / "model.onnx"
        weighted_only, options = STYLES[self._style]
        others = [node.name for node in self._nodes if node.op_type not in WEIGHTED]
        samples = [
            {name: self.values(*array.shape, low=0) for name, array in self._inputs.items()}
            for _ in range(8)
        ]
        logging.disable(logging.WARNING)  # its advice to optimise the model first
        quantization.quantize_static(
            file, file, Samples(samples), nodes_to_exclude=others * weighted_only, **options
        )
        save_tensors(folder, "output", run_onnxruntime(onnx.load(file), self._inputs))


def layer(m: Model, x: str, *sizes: int, activation: str = "silu", **attributes: Any) -> Any:
    return ACTIVATIONS[activation](m, conv(m, x, *sizes, **attributes))


def detector(style: str) -> Model:
    """The blocks of a YOLO: a split with a bottleneck, a pyramid of pools, and an upsampling."""
    m = Quantized("detector", style, Conv=9, Quantize=1, Pad=0, Concat=0)
    x = layer(m, m.input(1, 3, 24, 24, low=0), 3, 32, 3, strides=[2, 2])
    left, right = m.Split(layer(m, x, 32, 32), [16, 16], axis=1, outputs=2)
    added = m.Add(right, layer(m, layer(m, right, 16, 16, 3), 16, 16, 3))
    fine = layer(m, m.Concat(left, right, added, axis=1), 48, 32)
    coarse = layer(m, fine, 32, 16, 3, strides=[2, 2])
    pooled = m.MaxPool(coarse, kernel_shape=[3, 3], pads=[1] * 4)
    coarse = layer(m, m.Concat(coarse, pooled, axis=1), 32, 16)
    grown = m.Resize(coarse, None, [1.0, 1.0, 2.0, 2.0], mode="nearest")
    return m.returns(conv(m, layer(m, m.Concat(grown, fine, axis=1), 48, 16), 16, 8))


def residuals(style: str) -> Model:
    """Unless it is symmetric, the quantiser leaves the ReLUs to the saturation of a rounding."""
    m = Quantized("residuals", style, Conv=6, Quantize=1, Pad=0, Add=0)
    x = layer(m, m.input(2, 3, 9, 11, low=0), 3, 16, 3, activation="relu")
    for _ in range(2):
        x = m.Relu(m.Add(conv(m, layer(m, x, 16, 16, 3, activation="relu"), 16, 16, 3), x))
    return m.returns(conv(m, x, 16, 8))


def joined(style: str) -> Model:
    m = Quantized("joined", style, Conv=5, Quantize=1, Pad=0, Concat=0)
    x = layer(m, m.input(1, 3, 10, 10, low=0), 3, 16, activation="relu")
    parts = [layer(m, x, 16, 16, kernel, activation="leaky") for kernel in (1, 3)]
    x = layer(m, m.Concat(*parts, axis=1), 32, 16, 3, activation="hardswish")
    return m.returns(conv(m, x, 16, 8))


def bounds() -> Model:
    """Each Clip here is left to a rounding, and must still be done."""
    m = Quantized("bounds", "all")
    x = layer(m, m.input(1, 16, 8, 8, low=0), 16, 16)
    added = m.Add(layer(m, x, 16, 16, activation="clip"), x)
    raised = m.Exp(layer(m, x, 16, 16, activation="clip"))
    rectified = m.Relu(m.Concat(conv(m, x, 16, 16), conv(m, x, 16, 16), axis=1))
    return m.returns(added, raised, m.GlobalAveragePool(rectified))


def cases() -> Iterator[Model]:
    for style in STYLES:
        yield from (detector(style), residuals(style), joined(style))
    yield bounds()
