"""Convolutions that an FP16 plan for CUDA joins with the layer after them, and near misses."""

from case import Model
from layers import ACTIVATION_OPSET, ACTIVATIONS, channels_last_input, conv

# Input, channels between the layers, the first window, the second's size and stride, activation.
DEPTHWISE = {
    "expanding": ((2, 16, 23, 19), 96, 1, 3, 2, "relu6"),
    "odd_channels": ((1, 20, 9, 14), 44, 1, 3, 1, "silu"),
    "wide": ((1, 200, 7, 6), 72, 1, 5, 1, "hardswish"),
    "wide_strided": ((3, 40, 11, 14), 40, 1, 5, 2, "gelu"),
    "large": ((4, 24, 61, 58), 120, 1, 3, 1, "silu"),
    "image": ((1, 3, 18, 22), 32, 3, 3, 1, "relu"),
    "image_of_odd_width": ((2, 3, 9, 11), 16, 3, 3, 1, "leaky"),
}
# Input, filters, window and stride, activation, the pooling's attributes.
STEMS = {
    "7x7": ((2, 3, 45, 38), 64, 7, 2, "relu", {"kernel_shape": [3, 3], "pads": [1] * 4}),
    "ceil": ((1, 3, 32, 40), 96, 3, 2, "clip", {"kernel_shape": [3, 3], "ceil_mode": 1}),
    "grey": ((3, 1, 14, 17), 6, 5, 1, "relu", {"kernel_shape": [2, 2]}),
    "same": ((1, 4, 13, 20), 24, 5, 2, "relu", {"kernel_shape": [3, 2], "auto_pad": "SAME_UPPER"}),
    "too_long_lines": ((1, 4, 12, 15), 16, 7, 1, "relu", {"kernel_shape": [2, 2]}),
    "not_monotonic": ((1, 3, 12, 15), 16, 3, 1, "silu", {"kernel_shape": [2, 2]}),
}
# Input, filters, window and stride.
FIRST_LAYERS = {
    "strided": ((2, 3, 45, 71), 24, 3, 2),
    "patches": ((1, 3, 37, 40), 100, 4, 4),
    "volume": ((2, 1, 9, 8, 11), 16, 3, 1),
}


def depthwise():
    for name, (shape, channels, first, second, stride, activation) in DEPTHWISE.items():
        m = Model(f"depthwise_{name}", ACTIVATION_OPSET)
        activate = ACTIVATIONS[activation]
        middle = activate(
            m, conv(m, m.input(*shape), shape[1], channels, first, strides=[first // 2 + 1] * 2)
        )
        y = conv(m, middle, channels, channels, second, group=channels, strides=[stride] * 2)
        yield m.returns(activate(m, y))

    m = Model("depthwise_without_biases_into_concat")
    x = conv(m, m.input(2, 8, 10, 9), 8, 16)
    middle = m.Conv(x, m.weights(24, 16, 1, 1))
    y = m.Conv(middle, m.weights(24, 1, 3, 3), group=24, pads=[0, 2, 2, 0])
    yield m.returns(conv(m, m.Concat(x, y, axis=1), 40, 8))


def stems():
    for name, (shape, filters, size, stride, activation, pooling) in STEMS.items():
        m = Model(f"stem_{name}", ACTIVATION_OPSET)
        outputs = []
        for image in (m.input(*shape), channels_last_input(m, *shape)):
            y = conv(m, image, shape[1], filters, size, strides=[stride] * 2)
            outputs.append(m.MaxPool(ACTIVATIONS[activation](m, y), strides=[2, 2], **pooling))
        yield m.returns(outputs[0], conv(m, outputs[1], filters, 8))

    m = Model("stem_of_a_padded_image")
    image = m.Pad(m.input(1, 2, 9, 8), [0, 0, 0, 0, 0, 1, 0, 0])
    yield m.returns(m.MaxPool(conv(m, image, 3, 8, 3), kernel_shape=[2, 2]))

    m = Model("stem_of_a_mirrored_image")
    image = m.Slice(m.input(2, 3, 12, 14), [-1, -1], [-4, -15], [1, 3], [-1, -1])
    y = m.Conv(image, m.weights(16, 3, 3, 3))
    yield m.returns(m.MaxPool(y, kernel_shape=[3, 3], strides=[2, 2]))


def first_layers():
    for name, (shape, filters, size, stride) in FIRST_LAYERS.items():
        m = Model(f"first_{name}", ACTIVATION_OPSET)
        window = [size] * (len(shape) - 2)
        outputs = []
        for image in (m.input(*shape), channels_last_input(m, *shape)):
            weights = m.weights(filters, shape[1], *window)
            pads, strides = [size // 2] * 2 * len(window), [stride] * len(window)
            outputs.append(m.Conv(image, weights, m.values(filters), pads=pads, strides=strides))
        yield m.returns(outputs[0], m.Conv(m.Relu(outputs[1]), m.weights(8, filters, *window)))


def cases():
    yield from first_layers()
    yield from depthwise()
    yield from stems()
