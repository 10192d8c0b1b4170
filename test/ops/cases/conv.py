"""Convolutions, plain and transposed, at awkward sizes and with each kind of epilogue."""

import math

import numpy as np
from case import Model, run_onnx_reference
from layers import ACTIVATION_OPSET, ACTIVATIONS, batch_norm, channels_last_input, conv

# fmt: off
# name: data, filters, kernel, attributes
PLAIN = {
    "1x1_c1":            ((1, 1, 5, 7), 1, (1, 1), {}),
    "1x1_c5":            ((2, 5, 9, 7), 3, (1, 1), {}),
    "1x1_c24":           ((1, 24, 13, 11), 72, (1, 1), {}),
    "1x1_c136":          ((3, 136, 7, 9), 24, (1, 1), {}),
    "1x1_c64_wide":      ((2, 64, 28, 28), 256, (1, 1), {}),
    "1x1_c1024":         ((1, 1024, 7, 7), 136, (1, 1), {}),
    "1x1_to_255":        ((1, 64, 10, 10), 255, (1, 1), {}),
    "1x1_on_a_pixel":    ((4, 72, 1, 1), 24, (1, 1), {}),
    "1x1_stride2":       ((2, 64, 15, 14), 128, (1, 1), dict(strides=[2, 2])),
    "1x1_padded":        ((1, 8, 5, 5), 8, (1, 1), dict(pads=[1, 2, 1, 0])),
    "3x3_c1":            ((1, 1, 17, 19), 8, (3, 3), dict(pads=[1] * 4)),
    "3x3_c3_stride2":    ((2, 3, 33, 31), 32, (3, 3), dict(pads=[1] * 4, strides=[2, 2])),
    "3x3_c5_valid":      ((1, 5, 9, 8), 7, (3, 3), {}),
    "3x3_c8":            ((3, 8, 11, 13), 24, (3, 3), dict(pads=[1] * 4)),
    "3x3_c16":           ((1, 16, 40, 40), 16, (3, 3), dict(pads=[1] * 4)),
    "3x3_c72":           ((2, 72, 10, 9), 136, (3, 3), dict(pads=[1] * 4)),
    "3x3_c64_batch8":    ((8, 64, 14, 14), 64, (3, 3), dict(pads=[1] * 4)),
    "3x3_c128_stride2":  ((1, 128, 19, 20), 128, (3, 3), dict(pads=[1] * 4, strides=[2, 2])),
    "3x3_c512":          ((1, 512, 7, 7), 128, (3, 3), dict(pads=[1] * 4)),
    "3x3_to_1":          ((1, 32, 12, 12), 1, (3, 3), dict(pads=[1] * 4)),
    "3x3_on_a_pixel":    ((1, 24, 1, 1), 8, (3, 3), dict(pads=[1] * 4)),
    "3x3_dilated":       ((1, 24, 15, 13), 24, (3, 3), dict(pads=[2, 3] * 2, dilations=[2, 3])),
    "3x3_dilated_past":  ((1, 16, 5, 5), 16, (3, 3), dict(pads=[6] * 4, dilations=[6, 6])),
    "3x3_uneven_pads":   ((1, 8, 12, 12), 16, (3, 3), dict(pads=[0, 0, 1, 1], strides=[2, 2])),
    "3x3_large_pads":    ((1, 8, 4, 5), 8, (3, 3), dict(pads=[4, 0, 1, 5])),
    "3x3_same_upper":    ((1, 8, 10, 7), 8, (3, 3), dict(auto_pad="SAME_UPPER", strides=[2, 2])),
    "2x4_same_lower":    ((1, 5, 10, 7), 8, (2, 4), dict(auto_pad="SAME_LOWER", strides=[1, 3])),
    "1x7":               ((1, 24, 9, 17), 24, (1, 7), dict(pads=[0, 3, 0, 3])),
    "7x1":               ((1, 24, 17, 9), 24, (7, 1), dict(pads=[3, 0, 3, 0])),
    "5x5":               ((1, 8, 14, 15), 24, (5, 5), dict(pads=[2] * 4)),
    "6x6_stem":          ((1, 3, 40, 36), 16, (6, 6), dict(pads=[2] * 4, strides=[2, 2])),
    "7x7_stem":          ((2, 3, 45, 38), 64, (7, 7), dict(pads=[3] * 4, strides=[2, 2])),
    "16x16_patches":     ((2, 3, 32, 48), 72, (16, 16), dict(strides=[16, 16])),
    "groups2":           ((1, 6, 9, 9), 10, (3, 3), dict(pads=[1] * 4, group=2)),
    "groups3_1x1":       ((2, 24, 6, 7), 72, (1, 1), dict(group=3)),
    "groups32":          ((1, 128, 9, 9), 128, (3, 3), dict(pads=[1] * 4, group=32)),
    "groups3_wide":      ((2, 192, 9, 7), 192, (3, 3), dict(pads=[1] * 4, group=3)),
    "1d":                ((2, 5, 37), 7, (3,), dict(pads=[1, 1])),
    "1d_strided":        ((1, 24, 50), 16, (5,), dict(pads=[4, 1], strides=[3], dilations=[2])),
    "3d_small":          ((1, 3, 4, 5, 6), 4, (3, 3, 3), {}),
    "3d_c1":             ((2, 1, 8, 9, 10), 16, (3, 3, 3), dict(pads=[1] * 6)),
    "3d_c32":            ((1, 32, 6, 7, 8), 24, (3, 3, 3), dict(pads=[1] * 6)),
    "3d_1x1":            ((2, 16, 4, 5, 3), 3, (1, 1, 1), {}),
    "3d_strided":        ((1, 8, 7, 9, 8), 8, (1, 3, 2), dict(strides=[2, 1, 2])),
    "3d_dilated":        ((1, 5, 9, 9, 9), 5, (3, 3, 3), dict(pads=[2] * 6, dilations=[2] * 3)),
}
DEPTHWISE = {
    "3x3_c3":            ((1, 3, 9, 10), 3, (3, 3), dict(pads=[1] * 4)),
    "3x3_c96":           ((1, 96, 28, 28), 96, (3, 3), dict(pads=[1] * 4)),
    "3x3_c136_stride2":  ((2, 136, 15, 13), 136, (3, 3), dict(pads=[1] * 4, strides=[2, 2])),
    "3x3_uneven_pads":   ((1, 24, 12, 12), 24, (3, 3), dict(pads=[0, 0, 1, 1], strides=[2, 2])),
    "3x3_dilated":       ((1, 72, 11, 11), 72, (3, 3), dict(pads=[2] * 4, dilations=[2, 2])),
    "3x3_on_a_pixel":    ((2, 8, 1, 1), 8, (3, 3), dict(pads=[1] * 4)),
    "3x3_multiplier":    ((1, 5, 9, 9), 15, (3, 3), dict(pads=[1] * 4)),
    "5x5_c72":           ((3, 72, 9, 14), 72, (5, 5), dict(pads=[2] * 4)),
    "5x5_c96_stride2":   ((1, 96, 21, 20), 96, (5, 5), dict(pads=[2] * 4, strides=[2, 2])),
    "7x7":               ((1, 24, 7, 7), 24, (7, 7), dict(pads=[3] * 4)),
    "1x5":               ((2, 36, 7, 9), 36, (1, 5), dict(pads=[0, 2, 0, 2])),
    "5x1":               ((2, 36, 9, 7), 36, (5, 1), dict(pads=[2, 0, 2, 0])),
    "7x1_dilated":       ((1, 8, 13, 6), 8, (7, 1), dict(pads=[6, 0, 5, 0], dilations=[2, 1])),
    "1x1":               ((1, 12, 5, 5), 12, (1, 1), {}),
    "1d":                ((2, 24, 31), 24, (5,), dict(pads=[2, 2])),
    "3d":                ((1, 8, 5, 6, 7), 8, (3, 3, 3), dict(pads=[1] * 6)),
}
TRANSPOSED = {
    "2x2":               ((2, 24, 7, 5), 8, (2, 2), dict(strides=[2, 2])),
    "2x2_c136":          ((3, 136, 7, 7), 72, (2, 2), dict(strides=[2, 2])),
    "3x3":               ((1, 5, 6, 7), 3, (3, 3), {}),
    "4x4":               ((1, 16, 6, 7), 24, (4, 4), dict(strides=[2, 2], pads=[1] * 4)),
    "1x1_gaps":          ((1, 8, 4, 5), 8, (1, 1), dict(strides=[2, 3])),
    "output_padding":    ((1, 8, 5, 6), 8, (3, 3),
                          dict(strides=[2, 2], pads=[1] * 4, output_padding=[1, 1])),
    "past_the_taps":     ((1, 3, 4, 4), 5, (3, 3), dict(strides=[3, 2], output_padding=[2, 1])),
    "uneven_pads":       ((1, 8, 5, 6), 8, (3, 4), dict(strides=[2, 1], pads=[0, 2, 1, 0])),
    "output_shape":      ((1, 3, 3, 3), 2, (3, 3), dict(strides=[3, 2], output_shape=[10, 8])),
    "same_upper":        ((1, 8, 5, 4), 8, (3, 3), dict(strides=[2, 2], auto_pad="SAME_UPPER")),
    "dilated":           ((1, 8, 5, 6), 5, (3, 3), dict(dilations=[2, 2], pads=[1] * 4)),
    "dilated_strided":   ((1, 8, 5, 6), 8, (3, 2), dict(dilations=[2, 3], strides=[2, 2])),
    "groups":            ((1, 6, 5, 5), 9, (3, 3), dict(strides=[2, 2], group=3)),
    "groups_dilated":    ((2, 36, 4, 3), 8, (3, 2), dict(strides=[3, 1], dilations=[2, 3],
                                                         pads=[2, 0, 1, 1], group=4)),
    "depthwise":         ((1, 24, 5, 6), 24, (4, 4), dict(strides=[2, 2], pads=[1] * 4, group=24)),
    "1d":                ((2, 5, 11), 8, (4,), dict(strides=[3], pads=[1, 0])),
    "3d":                ((2, 32, 3, 4, 5), 16, (2, 2, 2), dict(strides=[2, 2, 2])),
    "3d_overlapping":    ((1, 3, 3, 4, 5), 5, (3, 3, 3), dict(strides=[1, 2, 2], pads=[1] * 6)),
}
# name: channels, kernel, groups
EPILOGUE_HOSTS = {"1x1": (72, 1, 1), "3x3": (24, 3, 1), "odd": (5, 3, 1), "depthwise": (24, 3, 24)}
# fmt: on


def sized():
    depthwise = {
        f"depthwise_{name}": (data, filters, kernel, {**attributes, "group": data[1]})
        for name, (data, filters, kernel, attributes) in DEPTHWISE.items()
    }
    for index, (name, (data, filters, kernel, attributes)) in enumerate(
        (PLAIN | depthwise).items()
    ):
        m = Model(name)
        weights = m.weights(filters, data[1] // attributes.get("group", 1), *kernel)
        bias = [] if index % 4 == 3 else [m.values(filters)]
        yield m.returns(m.Conv(m.input(*data), weights, *bias, **attributes))


def transposed():
    for index, (name, (data, filters, kernel, attributes)) in enumerate(TRANSPOSED.items()):
        m = Model(f"transposed_{name}")
        groups = attributes.get("group", 1)
        fan_in = data[1] // groups * math.prod(kernel)
        weights = m.weights(data[1], filters // groups, *kernel, fan_in=fan_in)
        bias = [] if index % 4 == 3 else [m.values(filters)]
        y = m.ConvTranspose(m.input(*data), weights, *bias, **attributes)
        yield m.returns(m.Relu(y) if index % 2 else y)


def activations():
    for index, (name, activate) in enumerate(ACTIVATIONS.items()):
        m = Model(f"with_{name}", ACTIVATION_OPSET)
        x = m.input(2, 24, 9, 7, low=-3, high=3)
        dense = conv(m, x, 24, 40, 3 if index % 2 else 1)
        yield m.returns(activate(m, dense), activate(m, conv(m, x, 24, 24, 3, group=24)))


def epilogues():
    silu = ACTIVATIONS["silu"]
    tails = {
        "residual": lambda m, y, x, c: m.Add(y, x),
        "residual_relu": lambda m, y, x, c: m.Relu(m.Add(x, y)),
        "silu_residual": lambda m, y, x, c: m.Add(x, silu(m, y)),
        "batch_norm_relu": lambda m, y, x, c: m.Relu(batch_norm(m, y, c)),
        "prelu": lambda m, y, x, c: m.PRelu(y, m.values(c, 1, 1)),
        "gate": lambda m, y, x, c: m.Mul(m.Sigmoid(y), x),
        "per_image_shift": lambda m, y, x, c: m.Relu(m.Add(y, m.input(2, c, 1, 1))),
    }
    for host, (channels, kernel, groups) in EPILOGUE_HOSTS.items():
        for name, tail in tails.items():
            m = Model(f"{host}_{name}")
            x = conv(m, m.input(2, 8, 11, 9), 8, channels)
            y = tail(m, conv(m, x, channels, channels, kernel, group=groups), x, channels)
            yield m.returns(conv(m, y, channels, 8))


def into_concats():
    for batch, widths in ((1, (16, 32, 8)), (3, (24, 8, 72)), (2, (5, 3, 7))):
        m = Model(f"into_concat_b{batch}")
        x = m.input(batch, 16, 9, 10)
        first = ACTIVATIONS["silu"](m, conv(m, x, 16, widths[0]))
        second = m.Relu(conv(m, first, widths[0], widths[1], 3))
        third = conv(
            m, conv(m, second, widths[1], widths[2]), widths[2], widths[2], 3, group=widths[2]
        )
        joined = m.Concat(first, second, third, axis=1)
        yield m.returns(conv(m, joined, sum(widths), 8))

    m = Model("transposed_into_concat")
    skip = m.Relu(conv(m, m.input(2, 1, 4, 6, 8), 1, 8, 3, axes=3))
    low = m.MaxPool(skip, kernel_shape=[2] * 3, strides=[2] * 3)
    up = m.ConvTranspose(low, m.weights(8, 8, 2, 2, 2, fan_in=8), m.values(8), strides=[2] * 3)
    yield m.returns(conv(m, m.Concat(up, skip, axis=1), 16, 8, 3, axes=3))


def unusual_operands():
    m = Model("weights_as_input")
    weights = m.input(16, 8, 3, 3, low=-0.2, high=0.2)
    yield m.returns(m.Conv(m.input(2, 8, 7, 9), weights, m.input(16), pads=[1] * 4))

    m = Model("shared_weights")
    weights = m.constant(m.weights(8, 8, 3, 3))
    y = m.Conv(m.Conv(m.input(1, 8, 12, 12), weights), weights, strides=[2, 2])
    yield m.returns(m.ConvTranspose(y, weights))

    m = Model("channels_last_ports")
    y = conv(m, channels_last_input(m, 2, 3, 12, 11), 3, 24, 3)
    yield m.returns(m.Transpose(y, perm=[0, 2, 3, 1]))

    m = Model("of_a_slice")
    x = m.Slice(
        conv(m, m.input(2, 8, 12, 12), 8, 24), [3, 1, 10], [19, 11, 0], [1, 2, 3], [1, 2, -1]
    )
    yield m.returns(conv(m, x, 16, 8, 3))

    m = Model("after_pad")
    x = m.Pad(m.input(1, 8, 10, 10), [0, 0, 0, 1, 0, 0, 1, 2])
    yield m.returns(m.Conv(x, m.weights(8, 8, 3, 3), strides=[2, 2]))

    m = Model("float64", oracle=run_onnx_reference, fallback=True)
    weights = m.values(4, 3, 3, 3, dtype=np.float64)
    yield m.returns(m.Conv(m.input(1, 3, 6, 5, dtype=np.float64), weights, pads=[1] * 4))


def cases():
    for group in (sized, transposed, activations, epilogues, into_concats, unusual_operands):
        yield from group()
