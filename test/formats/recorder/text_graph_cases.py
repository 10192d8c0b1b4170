"""The layers and conventions that only OpenCV's text graphs have, against cv::dnn."""

import numpy as np
from opencv import recorded
from recording import Recording
from wire import field


def attribute(value):
    if isinstance(value, np.ndarray):
        kind, name = ("DT_INT32", "int") if value.dtype.kind == "i" else ("DT_FLOAT", "float")
        sizes = " ".join(f"dim {{ size: {size} }}" for size in value.shape)
        values = " ".join(f"{name}_val: {each}" for each in value.ravel().tolist())
        return f"tensor {{ dtype: {kind} tensor_shape {{ {sizes} }} {values} }}"
    if isinstance(value, list):
        return f"list {{ {' '.join(f'i: {each}' for each in value)} }}"
    if isinstance(value, str):
        return f's: "{value}"'
    return f"{type(value).__name__[0]}: {str(value).lower()}"


class Graph(Recording):
    """Weights go into the binary file, and everything else into the text."""

    def __init__(self, name, *options):
        super().__init__(name, *options)
        self.model = {"pb": b"", "pbtxt": ""}
        self.stored("never_used", np.float32([1]))

    def add(self, op, *inputs, **attributes):
        inputs = [
            each if isinstance(each, str) else self.add("Const", value=each) for each in inputs
        ]
        name = f"{op}_{self.model['pbtxt'].count('op:')}"
        parts = [f'name: "{name}" op: "{op}"', *(f'input: "{each}"' for each in inputs)]
        parts += [
            f'attr {{ key: "{k}" value {{ {attribute(v)} }} }}' for k, v in attributes.items()
        ]
        self.model["pbtxt"] += f"node {{ {' '.join(parts)} }}\r\n"
        return name

    def input(self, rank=4):
        name = f"input_{self.model['pbtxt'].count('Placeholder')}"
        # Without the data_format, cv::dnn takes an image for NHWC only from a convolution on.
        key, value = "data_format", 's: "NHWC"'
        if rank != 4:
            key, value = "shape", f"shape {{ {'dim { size: -1 } ' * rank}}}"
        declared = f'attr {{ key: "{key}" value {{ {value} }} }}'
        self.model["pbtxt"] += f'node {{ name: "{name}" op: "Placeholder" {declared} }}\r\n'
        return name

    def stored(self, name, array):
        shape = b"".join(field(2, field(1, size)) for size in array.shape)
        tensor = field(1, 1) + field(2, shape) + field(4, array.tobytes())
        value = field(5, field(1, b"value") + field(2, field(8, tensor)))
        self.model["pb"] += field(1, field(1, name.encode()) + field(2, b"Const") + value)
        return name

    def returns(self, outputs, *input_sets):
        named = ({f"input_{i}": each for i, each in enumerate(arrays)} for arrays in input_sets)
        return recorded(self, outputs, *named)


SAME = dict(padding="SAME", strides=[1, 1, 1, 1])
DETECTION = dict(code_type="CENTER_SIZE", nms_threshold=0.6, clip=True, background_label_id=0)


def conventions():
    g = Graph("conventions")
    x = g.input()
    kernels, bias = (
        g.stored("kernels", g.weights(3, 3, 3, 8, fan_in=27)),
        g.stored("b", g.values(8)),
    )
    # Weights of its own, as cv::dnn does not swap those that another convolution has read.
    own = g.stored("own", g.weights(3, 3, 3, 8, fan_in=27))
    swapped = g.add("Conv2D", f"{x}:0", own, "^gone", loc_pred_transposed=True, **SAME)
    rows = g.add("Flatten", g.add("BiasAdd", swapped, bias))
    padded = g.add("SpaceToBatchND", x, np.int32([1, 1]), np.int32([[1, 1], [1, 1]]))
    strided = g.add("Conv2D", padded, kernels, padding="VALID", strides=[1, 2, 2, 1])
    y = g.add("Relu", g.add("BatchToSpaceND", strided))
    pairs = g.add("Reshape", y, np.int32([0, -1, 2]))
    matrix = g.stored("matrix", g.weights(160, 8, fan_in=160))
    product = g.add(
        "BiasAdd",
        g.add("MatMul", rows, matrix, loc_pred_transposed=True),
        g.stored("offset", g.values(8)),
    )
    outputs = [
        rows,
        g.add("Conv2D", x, kernels, **SAME),
        g.add("Tanh", product),
        g.add("Softmax", pairs, axis=-1),
        g.add("L2Normalize", x, np.int32([3])),
        g.add("ResizeNearestNeighbor", y, np.int32([2]), np.int32([3])),
    ]
    yield g.returns(outputs, [g.values(2, 3, 4, 5)])


def detectors():
    g = Graph("ssd_at_two_sizes")
    image, deltas, scores = g.input(), g.input(), g.input()
    sizes = dict(width=np.float32([5, 9]), height=np.float32([8, 4]), clip=False, flip=False)
    priors = g.add("PriorBox", deltas, image, variance=np.float32([0.1, 0.1, 0.2, 0.2]), **sizes)
    settings = dict(num_classes=3, share_location=True, top_k=20, keep_top_k=15, **DETECTION)
    rows = [g.add("Flatten", each) for each in (deltas, scores)]
    found = g.add("DetectionOutput", *rows, priors, loc_pred_transposed=True, **settings)
    frames = (
        [g.values(n, 1, 3 * h, 4 * w), g.values(n, 8, h, w), g.scores(n, 6, h, w)]
        for n, h, w in ((1, 4, 5), (2, 3, 2))
    )
    yield g.returns([priors, found], *frames)

    # Mask R-CNN's second stage on a grid of proposals that cover the image to its borders.
    g = Graph("detection_counts")
    features, deltas, scores, priors = g.input(), g.input(2), g.input(2), g.input(3)
    settings = dict(
        num_classes=2, share_location=False, variance_encoded_in_target=True, **DETECTION
    )
    settings |= dict(keep_top_k=100, confidence_threshold=0.5, group_by_classes=False)
    found = g.add("DetectionOutput", deltas, scores, priors, **settings)
    crops = g.add("CropAndResize", features, found, np.int32([3, 2]))
    cells = np.float32([[x, y, x + 1, y + 1] for y in range(8) for x in range(16)]) / [16, 8, 16, 8]
    cells[::7, 3] = cells[::7, 1]  # no height
    frames = []
    for count in (99, 0, 128, 1, 100):
        ranks = g.random.permutation(128)
        objects = np.float32(np.where(ranks < count, 0.75, 0.25) + ranks / 1024)
        frames.append([
            g.values(1, 2, 5, 6),
            np.float32(g.random.integers(-2, 3, (1, 128 * 8)) / 16),
            np.stack([1 - objects, objects], 1).reshape(1, -1),
            np.float32(cells).reshape(1, 1, -1),
        ])  # fmt: skip
    yield g.returns([found, crops], *frames)


def cases():
    yield from conventions()
    yield from detectors()
