"""A trained detector to start with. It needs `saker-dnn[demo]`, and no PyTorch.

As a script, which needs nothing else of this package, it prints the model's path.
"""

import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

try:
    import huggingface_hub
    import onnx
    import safetensors.numpy
except ModuleNotFoundError as error:
    error.add_note("The demo needs: pip install huggingface-hub onnx safetensors")
    raise

MODEL = "facebook/detr-resnet-50"

_STAGES = (3, 4, 6, 3)  # ResNet-50's blocks
_LAYERS = 6  # of the encoder, and of the decoder
_HEADS = 8
_WIDTH = 256

# A tensor's name, or a constant.
_Value = str | NDArray[Any]


class _Detr:
    """Writes DETR's graph for images of any size, with the weights of its checkpoint."""

    def __init__(self, weights: dict[str, NDArray[Any]]) -> None:
        self.weights = weights
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def node(self, op: str, *inputs: _Value, name: str = "", **attributes: Any) -> str:
        name = name or f"{op}_{len(self.nodes)}"
        names = [x if isinstance(x, str) else f"{name}:{i}" for i, x in enumerate(inputs)]
        for value, its_name in zip(inputs, names, strict=True):
            if not isinstance(value, str):
                self.constants.append(onnx.numpy_helper.from_array(value, its_name))
        self.nodes.append(onnx.helper.make_node(op, names, [name], name, **attributes))
        return name

    def parts(self, layer: str, *names: str) -> list[NDArray[Any]]:
        return [self.weights[f"{layer}.{name}"] for name in names or ("weight", "bias")]

    def convolution(self, x: str, layer: str, norm: str, stride: int = 1) -> str:
        [weight] = self.parts(layer, "weight")
        x = self.node(
            "Conv", x, weight, name=layer, strides=[stride] * 2, pads=[weight.shape[2] // 2] * 4
        )
        statistics = self.parts(norm, "weight", "bias", "running_mean", "running_var")
        return self.node("BatchNormalization", x, *statistics, name=norm)

    def bottleneck(self, x: str, block: str, stride: int) -> str:
        y = self.node("Relu", self.convolution(x, f"{block}.conv1", f"{block}.bn1"))
        y = self.node("Relu", self.convolution(y, f"{block}.conv2", f"{block}.bn2", stride))
        y = self.convolution(y, f"{block}.conv3", f"{block}.bn3")
        if block.endswith(".0"):
            x = self.convolution(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        return self.node("Relu", self.node("Add", x, y))

    def backbone(self, image: str) -> str:
        resnet = "model.backbone.conv_encoder.model"
        x = self.node("Relu", self.convolution(image, f"{resnet}.conv1", f"{resnet}.bn1", 2))
        x = self.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for stage, blocks in enumerate(_STAGES, 1):
            for block in range(blocks):
                stride = 2 if stage > 1 and block == 0 else 1
                x = self.bottleneck(x, f"{resnet}.layer{stage}.{block}", stride)
        return self.node("Conv", x, *self.parts("model.input_projection"))

    def positions(self, maps: str) -> str:
        """[cells, width]: sines and cosines of each cell's row, then of its column."""
        index = np.arange(_WIDTH // 2)
        frequencies = (2 * np.pi / 10000 ** (index // 2 * 2 / len(index))).astype(np.float32)
        phases = (index % 2 * np.pi / 2).astype(np.float32)  # a cosine in every other place
        grid = self.node("Shape", maps, start=2)
        whole = self.node("Concat", grid, np.array([1]), axis=0)
        halves, one = [], np.array(1, np.float32)
        for axis, shape in enumerate([[-1, 1, 1], [1, -1, 1]]):
            size = self.node("Gather", grid, np.array(axis))
            size = self.node("Cast", size, to=onnx.TensorProto.FLOAT)
            places = self.node(
                "Div", self.node("Range", one, self.node("Add", size, one), one), size
            )
            angles = self.node("Mul", self.node("Reshape", places, np.array(shape)), frequencies)
            waves = self.node("Sin", self.node("Add", angles, phases))
            halves.append(self.node("Expand", waves, whole))
        return self.node("Reshape", self.node("Concat", *halves, axis=2), np.array([-1, _WIDTH]))

    def linear(self, x: str, layer: str, name: str = "") -> str:
        weight, bias = self.parts(layer)
        return self.node("Add", self.node("MatMul", x, weight.T, name=layer), bias, name=name)

    def add_and_normalize(self, x: str, y: str, layer: str) -> str:
        return self.node(
            "LayerNormalization", self.node("Add", x, y), *self.parts(layer), name=layer
        )

    def attend(self, x: str, queries: str, keys: str, values: str, layer: str) -> str:
        def heads(tokens: str, part: str, order: list[int]) -> str:
            projected = self.linear(tokens, f"{layer}.{part}_proj")
            split = self.node("Reshape", projected, np.array([0, 0, _HEADS, _WIDTH // _HEADS]))
            return self.node("Transpose", split, perm=order)

        scores = self.node(
            "MatMul", heads(queries, "q", [0, 2, 1, 3]), heads(keys, "k", [0, 2, 3, 1])
        )
        scores = self.node("Mul", scores, np.array((_WIDTH // _HEADS) ** -0.5, np.float32))
        y = self.node("MatMul", self.node("Softmax", scores), heads(values, "v", [0, 2, 1, 3]))
        y = self.node("Transpose", y, perm=[0, 2, 1, 3])
        y = self.linear(self.node("Reshape", y, np.array([0, 0, _WIDTH])), f"{layer}.out_proj")
        return self.add_and_normalize(x, y, f"{layer}_layer_norm")

    def perceptron(self, x: str, layer: str) -> str:
        y = self.linear(self.node("Relu", self.linear(x, f"{layer}.fc1")), f"{layer}.fc2")
        return self.add_and_normalize(x, y, f"{layer}.final_layer_norm")

    def transformer(self, maps: str) -> str:
        positions = self.positions(maps)
        memory = self.node("Reshape", maps, np.array([0, _WIDTH, -1]))
        memory = self.node("Transpose", memory, perm=[0, 2, 1])
        for layer in (f"model.encoder.layers.{i}" for i in range(_LAYERS)):
            placed = self.node("Add", memory, positions)
            memory = self.attend(memory, placed, placed, memory, f"{layer}.self_attn")
            memory = self.perceptron(memory, layer)
        keys = self.node("Add", memory, positions)
        [slots] = self.parts("model.query_position_embeddings", "weight")
        batch = self.node("Concat", self.node("Shape", maps, end=1), np.array(slots.shape), axis=0)
        x = self.node("ConstantOfShape", batch)
        for layer in (f"model.decoder.layers.{i}" for i in range(_LAYERS)):
            placed = self.node("Add", x, slots)
            x = self.attend(x, placed, placed, x, f"{layer}.self_attn")
            x = self.attend(x, self.node("Add", x, slots), keys, memory, f"{layer}.encoder_attn")
            x = self.perceptron(x, layer)
        return self.node("LayerNormalization", x, *self.parts("model.decoder.layernorm"))

    def model(self) -> onnx.ModelProto:
        x = self.transformer(self.backbone("pixel_values"))
        self.linear(x, "class_labels_classifier", name="logits")
        for i in range(2):
            x = self.node("Relu", self.linear(x, f"bbox_predictor.layers.{i}"))
        self.node("Sigmoid", self.linear(x, "bbox_predictor.layers.2"), name="pred_boxes")

        def port(name: str, *shape: int | str) -> onnx.ValueInfoProto:
            return onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

        inputs = [port("pixel_values", "batch", 3, "height", "width")]
        outputs = [port("logits", "batch", 100, 92), port("pred_boxes", "batch", 100, 4)]
        graph = onnx.helper.make_graph(self.nodes, "detr", inputs, outputs, self.constants)
        opsets = [onnx.helper.make_opsetid("", 17)]
        return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8)


def detector() -> Path:
    """The path of DETR (Apache-2.0) as ONNX. The first call downloads 167 MB from Hugging Face."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    model = cache / "saker-demo" / "detr-resnet-50" / "model.onnx"
    if model.exists():
        return model
    model.parent.mkdir(parents=True, exist_ok=True)
    weights = safetensors.numpy.load_file(
        huggingface_hub.hf_hub_download(MODEL, "model.safetensors")
    )
    # An interrupted run must not look finished, so the model comes last, and whole.
    with tempfile.TemporaryDirectory(dir=model.parent) as draft:
        onnx.save(_Detr(weights).model(), Path(draft, model.name))
        for name in "config.json", "preprocessor_config.json":
            shutil.copyfile(huggingface_hub.hf_hub_download(MODEL, name), Path(draft, name))
            Path(draft, name).replace(model.parent / name)
        Path(draft, model.name).replace(model)
    return model


if __name__ == "__main__":
    print(detector())
