"""A NaN or an infinity reaches the outputs that read it, and no others."""

import numpy as np
from case import Model
from layers import ACTIVATION_OPSET, ACTIVATIONS, conv
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

ODD_VALUES = {"nan": np.nan, "infinity": np.inf}
AFTER = {
    "plain": lambda m, x: x,
    "relu": lambda m, x: m.Relu(x),
    "relu6": lambda m, x: m.Clip(x, 0.0, 6.0),
}
# fmt: off
# name: input, filters, window, attributes
CONVOLUTIONS = {
    "3x3":               ((2, 32, 16, 18), 40, 3, {}),
    "3x3_stride2":       ((1, 16, 15, 14), 24, 3, dict(strides=[2, 2])),
    "1x1":               ((2, 32, 12, 13), 48, 1, {}),
    "depthwise":         ((2, 32, 14, 15), 32, 3, dict(group=32)),
    "depthwise_stride2": ((1, 24, 17, 16), 24, 5, dict(group=24, strides=[2, 2])),
    "depthwise_7x7":     ((2, 40, 13, 14), 40, 7, dict(group=40)),
    "grouped_1x1":       ((2, 96, 12, 13), 96, 1, dict(group=6)),
    "grouped":           ((1, 32, 12, 13), 32, 3, dict(group=8)),
    "groups_of_8":       ((1, 64, 12, 13), 64, 3, dict(group=8)),
    "groups_of_16":      ((1, 64, 12, 13), 64, 3, dict(group=4)),
    "groups_of_32":      ((1, 128, 12, 13), 128, 3, dict(group=4)),
}
# name: filters, window, stride, padding, and whether max pooling follows
STEMS = {
    "3x3":              (64, 3, 1, 1, False),
    "3x3_stride2":      (32, 3, 2, 1, False),
    "3x3_stride2_pool": (24, 3, 2, 1, True),
    "6x6_stride2":      (32, 6, 2, 2, False),
    "7x7_stride2":      (64, 7, 2, 3, False),
    "7x7_stride2_pool": (64, 7, 2, 3, True),
}
# fmt: on


class MaxPool(OpRun):
    """Of two axes. It passes a NaN on, as PyTorch's does; the evaluator's own leaves it out."""

    def _run(self, x, kernel_shape, strides, pads, **_):
        margins = [(0, 0), (0, 0), pads[0::2], pads[1::2]]
        padded = np.pad(x, margins, constant_values=-np.inf)
        windows = np.lib.stride_tricks.sliding_window_view(padded, kernel_shape, axis=(2, 3))
        return (windows[:, :, :: strides[0], :: strides[1]].max(axis=(4, 5)),)


class MaxRoiPool(OpRun):
    """Of one bin for each box. The evaluator has none."""

    def _run(self, x, boxes, **_):
        crops = [x[n, :, y1 : y2 + 1, x1 : x2 + 1] for n, x1, y1, x2, y2 in boxes.astype(int)]
        return (np.stack([crop.max(axis=(1, 2), keepdims=True) for crop in crops]),)


def run_numpy(model, inputs):
    """ONNX Runtime's treatment of NaN depends on the op and on the element's place."""
    with np.errstate(all="ignore"):
        outputs = ReferenceEvaluator(model, new_ops=[MaxPool, MaxRoiPool]).run(None, inputs)
    return [np.asarray(output) for output in outputs]


def model(name):
    return Model(name, ACTIVATION_OPSET, run_numpy, widens=True)


def image_with(m, shape, odd):
    """One element inside the first image is `odd`, and one in a corner of the last is `-odd`."""
    values = m.values(*shape)
    values[0, 1, 4, 7] = odd
    values[-1, -1, -1, 0] = -odd
    return m.feed(values)


def max_pool(m, x):
    return m.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)


def convolutions(kind, odd):
    for name, (shape, filters, size, attributes) in CONVOLUTIONS.items():
        for after, activate in AFTER.items():
            m = model(f"{kind}_{name}_{after}")
            y = conv(m, image_with(m, shape, odd), shape[1], filters, size, **attributes)
            yield m.returns(activate(m, y))

    for size in (1, 3):
        m = model(f"{kind}_{size}x{size}_residual")
        x, shortcut = m.input(1, 32, 16, 16), image_with(m, (1, 32, 16, 16), odd)
        yield m.returns(m.Relu(m.Add(conv(m, x, 32, 32, size), m.Neg(shortcut))))

    # Large enough for its last rows to fall to another thread than the caller's.
    m = model(f"{kind}_in_the_last_pixel")
    values = m.values(1, 32, 48, 48)
    values[0, -1, -1, -1] = odd
    yield m.returns(m.Relu(conv(m, m.feed(values), 32, 32)))

    m = model(f"{kind}_expansion_and_depthwise")
    middle = m.Relu(conv(m, image_with(m, (1, 16, 14, 15), odd), 16, 48))
    yield m.returns(m.Clip(conv(m, middle, 48, 48, 3, group=48), 0.0, 6.0))

    m = model(f"{kind}_transposed")
    x = image_with(m, (1, 16, 8, 9), odd)
    yield m.returns(m.Relu(m.ConvTranspose(x, m.weights(16, 8, 2, 2), strides=[2, 2])))

    m = model(f"{kind}_product")
    x = image_with(m, (1, 2, 9, 32), odd)
    yield m.returns(m.Relu(m.Add(m.MatMul(x, m.weights(32, 24)), m.values(24))))


def stems(kind, odd):
    for name, (filters, size, stride, padding, pools) in STEMS.items():
        for after, activate in AFTER.items():
            m = model(f"{kind}_stem_{name}_{after}")
            image = image_with(m, (2, 3, 64, 96), odd)
            weights, bias = m.weights(filters, 3, size, size), m.values(filters)
            y = activate(m, m.Conv(image, weights, bias, strides=[stride] * 2, pads=[padding] * 4))
            yield m.returns(max_pool(m, y) if pools else y)


def activations(kind, odd):
    for name, activate in ACTIVATIONS.items():
        m = model(f"{kind}_activation_{name}")
        x = image_with(m, (1, 16, 8, 9), odd)
        yield m.returns(activate(m, x), activate(m, conv(m, x, 16, 24)))


def extremes(kind, odd):
    shape = (2, 24, 9, 40)
    m = model(f"{kind}_max_and_min")
    x, y = image_with(m, shape, odd), m.input(*shape)
    yield m.returns(m.Max(x, y), m.Max(y, x), m.Min(x, y), m.Min(y, x), m.Max(x, 0.0))

    m = model(f"{kind}_pooling")
    x = image_with(m, shape, odd)
    yield m.returns(max_pool(m, x), m.GlobalMaxPool(x), m.GlobalAveragePool(x))

    for op in ("ReduceMax", "ReduceMin", "ReduceSum"):
        m = model(f"{kind}_{op.lower()}")
        x = image_with(m, shape, odd)
        yield m.returns(*(m.node(op, x, axes) for axes in ([1], [3], [2, 3])))

    # The CPU takes long lines in pieces, and tells a NaN by its bits, of either sign.
    m = model(f"{kind}_extremes_of_long_lines")
    lines = m.values(5, 40_003, low=-2, high=-1)
    lines[0, 4096], lines[1, -1], lines[2, 20_000] = odd, -odd, 3
    x = m.feed(lines)
    yield m.returns(m.ReduceMax(x, [1]), m.ReduceMin(x, [1]), m.ReduceMax(m.input(40_003)))

    m = model(f"{kind}_softmax")
    x = image_with(m, shape, odd)
    yield m.returns(m.Softmax(x, axis=1), m.Softmax(x, axis=3))


def regions():
    m = model("nan_largest_in_regions")
    maps = m.values(1, 8, 10, 12)
    maps[0, 3] = np.nan
    x, boxes = m.feed(maps), m.feed([[1.0, 2.0, 8.0, 7.0]])
    aligned = m.RoiAlign(x, boxes, [0], mode="max", output_height=2, output_width=2)
    pooled = m.MaxRoiPool(x, m.feed([[0.0, 1, 2, 8, 7]]), pooled_shape=[1, 1])
    yield m.returns(m.IsNaN(aligned), pooled)


def before_padded_channels():
    """CUDA pads the 10 channels between the two layers, and the clip makes them all finite."""
    m = model("infinity_before_padded_channels")
    clipped = m.Clip(
        m.Conv(image_with(m, (1, 16, 8, 8), np.inf), m.weights(10, 16, 1, 1)), 0.0, 6.0
    )
    return m.returns(m.Conv(clipped, m.weights(8, 10, 1, 1)))


def cases():
    yield before_padded_channels()
    yield from regions()
    for kind, odd in ODD_VALUES.items():
        for family in (convolutions, stems, activations, extremes):
            yield from family(kind, odd)
