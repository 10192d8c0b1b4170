"""Small ONNX models with the inputs and outputs of well-known ones, and seeded weights."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper


class Network:
    def __init__(self, shape, seed=0):
        self.shape = shape
        self.random = np.random.default_rng(seed)
        self.nodes, self.constants = [], []

    def node(self, op, *inputs, name=None, **attributes):
        """An input that is an array becomes a constant."""
        name = name or f"{op}{len(self.nodes)}"
        names = []
        for value in inputs:
            if isinstance(value, np.ndarray):
                self.constants.append(numpy_helper.from_array(value, f"{name}.{len(names)}"))
                value = self.constants[-1].name
            names.append(value)
        self.nodes.append(helper.make_node(op, names, [name], **attributes))
        return name

    def pool(self, value, side):
        return self.node("AveragePool", value, kernel_shape=[side] * 2, strides=[side] * 2)

    def mix(self, value, channels, spread, middle=0.0):
        """Each channel is `middle` for a grey pixel, and varies by about `spread`."""
        weights = self.random.normal(0, spread / 100, (channels, self.shape[1], 1, 1))
        bias = middle - 128 * weights.sum((1, 2, 3))
        return self.node(
            "Conv", value, weights.astype(np.float32), bias.astype(np.float32), kernel_shape=[1, 1]
        )

    def rows(self, maps, shape, name=None):
        last = self.node("Transpose", maps, perm=[0, 2, 3, 1])
        return self.node("Reshape", last, np.array(shape), name=name)

    def bytes(self, outputs):
        """`outputs` has the shape of each."""

        def declare(name, shape):
            return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

        declared = [declare(name, shape) for name, shape in outputs.items()]
        graph = helper.make_graph(
            self.nodes, "seeded", [declare("input", self.shape)], declared, self.constants
        )
        opsets = [helper.make_opsetid("", 11)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=6).SerializeToString()


def yunet_with_cells():
    """The head that OpenCV reads from 4.8 on."""
    net, outputs = Network([1, 3, 64, 64]), {}
    for stride in (8, 16, 32):
        cells = net.pool("input", stride)
        for kind, width in {"cls": 1, "obj": 1, "bbox": 4, "kps": 10}.items():
            maps = net.mix(cells, width, 2 if width == 1 else 0.5, 0.5)
            maps = net.node("Sigmoid", maps) if width == 1 else maps
            name = net.rows(maps, [1, -1, width], f"{kind}_{stride}")
            outputs[name] = [1, (64 // stride) ** 2, width]
    return net.bytes(outputs)


def yunet_with_priors():
    """The head that OpenCV reads up to 4.7."""
    net, outputs = Network([1, 3, 128, 128]), {}
    half = net.node("MaxPool", "input", kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    levels = [(net.pool(half, side), priors) for side, priors in {4: 3, 8: 2, 16: 2, 32: 3}.items()]
    for name, width in {"loc": 14, "conf": 2, "iou": 1}.items():
        parts = [
            net.rows(net.mix(cells, width * priors, 2 if width > 1 else 0.4, 0.6), [1, -1])
            for cells, priors in levels
        ]
        rows = net.node("Reshape", net.node("Concat", *parts, axis=1), np.array([-1, width]))
        net.node("Softmax" if name == "conf" else "Identity", rows, name=name)
        outputs[name] = [940, width]
    return net.bytes(outputs)


def embedder():
    """As SFace, and as a classifier."""
    net = Network([1, 3, 112, 112])
    net.node("Flatten", net.mix(net.pool("input", 28), 2, 1), name="feature")
    return net.bytes({"feature": [1, 32]})


def box_detector():
    """As a YOLO: a box in pixels and two scores for each cell."""
    net = Network([1, 3, 64, 64])
    cells = net.pool("input", 8)
    net.rows(net.mix(cells, 4, 12, 30), [1, 64, 4], "boxes")
    net.rows(net.node("Sigmoid", net.mix(cells, 2, 3)), [1, 64, 2], "scores")
    return net.bytes({"boxes": [1, 64, 4], "scores": [1, 64, 2]})


def text_detector():
    """As DB."""
    net = Network([1, 3, 96, 128])
    net.rows(net.node("Sigmoid", net.mix("input", 1, 12, -9)), [96, 128], "map")
    return net.bytes({"map": [96, 128]})


def text_recognizer():
    """As CRNN, with four letters."""
    net = Network([1, 3, 8, 64])
    net.rows(net.mix(net.pool("input", 8), 5, 4), [8, 1, 5], "logits")
    return net.bytes({"logits": [8, 1, 5]})


def picture(rows, columns, seed=0):
    """Patches of random colours, in BGR."""
    patches = np.random.default_rng(seed).integers(0, 256, (rows // 11 + 1, columns // 19 + 1, 3))
    return patches.repeat(11, 0).repeat(19, 1)[:rows, :columns].astype(np.uint8)
