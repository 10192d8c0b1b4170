"""Blocks that a plan for CUDA folds or fuses, and near misses."""

import numpy as np
from case import Model
from layers import ACTIVATION_OPSET, ACTIVATIONS, batch_norm, conv, in_both_layouts

# name: the maps, hidden units, the two layers' activations
SQUEEZES = {
    "small": ((3, 24, 5, 7), 6, "relu", "sigmoid"),
    "many_pixels": ((2, 72, 41, 37), 20, "silu", "sigmoid"),
    "wide": ((2, 200, 3, 2), 300, "relu", "hardsigmoid"),
    "odd_channels": ((1, 44, 9, 8), 11, "relu", "sigmoid"),
}
TAILS = {
    "alone": lambda m, y, shortcut: y,
    "residual": lambda m, y, shortcut: m.Relu(m.Add(y, shortcut())),
    "mish": lambda m, y, shortcut: m.Add(shortcut(), m.Mish(y)),
    "scaled": lambda m, y, shortcut: m.Mul(y, 0.4),
}


def squeeze_and_excite():
    for name, (shape, hidden, first, second) in SQUEEZES.items():
        for tail, finish in TAILS.items():
            m = Model(f"squeeze_{name}_{tail}", ACTIVATION_OPSET)
            channels = shape[1]
            x = m.input(shape[0], 8, *shape[2:], low=0)
            maps = conv(m, x, 8, channels)
            units = ACTIVATIONS[first](m, conv(m, m.GlobalAveragePool(maps), channels, hidden))
            gates = ACTIVATIONS[second](m, conv(m, units, hidden, channels))
            y = finish(m, m.Mul(maps, gates), lambda m=m, x=x, c=channels: m.Tanh(conv(m, x, 8, c)))
            yield m.returns(conv(m, y, channels, 16))

    m = Model("squeeze_by_products")
    maps = m.input(2, 16, 6, 9, low=0)
    units = m.Relu(m.Gemm(m.ReduceMean(maps, [2, 3], keepdims=0), m.weights(4, 16), transB=1))
    gates = m.Sigmoid(m.MatMul(units, m.weights(4, 16, fan_in=4)))
    yield m.returns(m.Mul(m.Reshape(gates, [2, 16, 1, 1]), maps))


def branches():
    for name, groups, stride in (("dense", 1, 1), ("depthwise", 16, 1), ("grouped", 2, 2)):
        m = Model(f"branches_{name}", steps=(("Conv", 1), ("Add", 0)))
        x = m.input(2, 16, 9, 8)
        wide, point = (
            conv(m, x, 16, 16, size, group=groups, strides=[stride] * 2) for size in (3, 1)
        )
        y = m.Sub(batch_norm(m, point, 16), wide)
        yield m.returns(m.Relu(m.Add(batch_norm(m, x, 16), y) if stride == 1 else y))

    m = Model("branches_dilated", steps=(("Conv", 1),))
    x = m.input(1, 8, 11, 10)
    far = m.Conv(x, m.weights(8, 8, 3, 3), dilations=[2, 3], pads=[2, 3, 2, 3])
    yield m.returns(m.Sub(m.Add(far, conv(m, x, 8, 8)), m.Div(m.Sub(x, 0.5), 3.0)))

    m = Model("branches_that_cross", steps=(("Conv", 2),))
    x = m.input(1, 8, 7, 6)
    row = m.Conv(x, m.weights(8, 8, 1, 3), pads=[0, 1, 0, 1])
    yield m.returns(m.Add(row, m.Conv(x, m.weights(8, 8, 3, 1), pads=[1, 0, 1, 0])))

    for size, scalings in ((1, 0), (3, 1)):
        m = Model(f"norm_before_{size}x{size}", steps=(("Elementwise", scalings),))
        x = m.Relu(conv(m, m.input(2, 8, 6, 7), 8, 24))
        yield m.returns(conv(m, batch_norm(m, x, 24), 24, 16, size))

    m = Model("norm_after_concat", steps=(("Elementwise", 0), ("Concat", 0)))
    x = m.input(2, 8, 6, 7)
    joined = m.Concat(conv(m, x, 8, 8, 3), conv(m, x, 8, 16, 5), axis=1)
    y = m.Add(ACTIVATIONS["silu"](m, batch_norm(m, joined, 24)), m.input(2, 24, 6, 7))
    yield m.returns(conv(m, y, 24, 8))


def split_layers():
    for name, shares, order in (
        ("halves", [16, 16], [0, 1]),
        ("uneven", [5, 20, 7], [0, 1, 2]),
        ("exchanged", [16, 16], [1, 0]),
        ("with_one_left_out", [8, 16, 8], [0, 1]),
    ):
        m = Model(f"split_layers_{name}")
        x = m.Relu(conv(m, m.input(2, 8, 7, 6), 8, 32))
        parts = m.Split(x, shares, axis=1, outputs=len(shares))
        first, *others = order
        results = [m.Conv(parts[first], m.weights(12, shares[first], 1, 1))]
        results += [conv(m, parts[each], shares[each], 20) for each in others]
        width = 12 + 20 * len(others)
        yield m.returns(m.Relu(batch_norm(m, m.Concat(*results, axis=1), width)))


def odd_channels():
    m = Model("odd_channels_through_layers")
    x = m.Relu(conv(m, m.input(2, 8, 10, 12), 8, 21))
    y = m.AveragePool(conv(m, x, 21, 21, 3, group=21), kernel_shape=[2, 2], strides=[2, 2])
    y = m.Resize(m.Relu(batch_norm(m, m.Tanh(y), 21)), None, None, [2, 21, 10, 12])
    y = m.Mul(m.Add(x, y), m.Sigmoid(conv(m, x, 21, 1)))
    yield m.returns(conv(m, y, 21, 8, 3), x)

    m = Model("odd_channels_cut_and_joined")
    x = m.Relu(conv(m, m.input(2, 8, 7, 6), 8, 39))
    parts = m.Split(x, [13, 13, 13], axis=1, outputs=3)
    first = m.Relu(conv(m, parts[0], 13, 13, 3))
    second = m.Relu(conv(m, m.Add(first, parts[1]), 13, 13, 3))
    joined = m.Concat(first, second, parts[2], axis=1)
    yield m.returns(conv(m, joined, 39, 16), m.Flatten(joined))


def layer_norm(m, x, width):
    return m.LayerNormalization(x, m.values(width), m.values(width))


def rolled(m, x, shift):
    for axis in (1, 2):
        ends = m.Slice(x, [shift], [99], [axis]), m.Slice(x, [0], [shift], [axis])
        x = m.Concat(*ends, axis=axis)
    return x


def windows():
    """Rows go into windows, are mixed within each, and come back."""
    for name, images, side, width in (("few", 2, 6, 20), ("many", 12, 30, 72)):
        m = Model(
            f"shifted_windows_{name}", steps=(("GatherNorm", 2), ("Concat", 0), ("Transpose", 0))
        )
        count = side // 3
        x = m.MatMul(m.input(images, side, side, 8), m.weights(8, width, fan_in=8))
        y = m.Reshape(rolled(m, layer_norm(m, x, width), 1), [images, count, 3, count, 3, width])
        y = m.Reshape(m.Transpose(y, perm=[0, 1, 3, 2, 4, 5]), [-1, 9, width])
        y = m.Add(m.MatMul(y, m.weights(width, width)), m.values(9, 1))
        y = m.Transpose(m.Reshape(y, [images, count, count, 3, 3, width]), perm=[0, 1, 3, 2, 4, 5])
        y = rolled(m, m.Reshape(y, [images, side, side, width]), -1)
        total = m.Reshape(m.Add(x, y), [images, -1, width])
        mixed = m.Add(m.MatMul(layer_norm(m, total, width), m.weights(width, width)), total)
        yield m.returns(m.MatMul(mixed, m.weights(width, 4, fan_in=width)))

    m = Model("rolled_rows", steps=(("Gather", 1), ("Concat", 0)))
    yield m.returns(m.Relu(rolled(m, m.input(2, 5, 7, 24), 2)))


# name: rows, inputs, hidden units, outputs, activation
PERCEPTRONS = {
    "narrow": (2111, 24, 88, 40, "relu"),
    "usual": (2500, 96, 384, 96, "gelu"),
    "many_rows": (26001, 8, 16, 8, "hardswish"),
    "uneven": (2049, 72, 300, 120, "silu"),
    "too_wide": (2050, 200, 456, 168, "gelutanh"),
    "widest": (2048, 192, 512, 192, "relu6"),
    "without_a_kernel": (2048, 8, 16, 8, "mish"),
}


def perceptrons():
    for name, (rows, inputs, hidden, outputs, activation) in PERCEPTRONS.items():
        m = Model(f"mlp_{name}", ACTIVATION_OPSET)

        def dense(x, inputs, outputs, m=m):
            return m.Add(m.MatMul(x, m.weights(inputs, outputs, fan_in=inputs)), m.values(outputs))

        x = dense(m.input(rows, 8), 8, inputs)
        y = ACTIVATIONS[activation](m, dense(layer_norm(m, x, inputs), inputs, hidden))
        y = m.Add(dense(y, hidden, outputs), x if inputs == outputs else m.values(rows, outputs))
        yield m.returns(dense(y, outputs, 2))

    m = Model("mlp_of_pixels")
    x = conv(m, m.input(2, 8, 33, 35), 8, 48, 3)
    y = m.Relu(m.Conv(m.LeakyRelu(m.Conv(x, m.weights(136, 48, 1, 1))), m.weights(32, 136, 1, 1)))
    yield m.returns(conv(m, m.Concat(x, y, axis=1), 80, 2, 3))


def group_norms():
    for groups in (1, 4):
        m = Model(f"group_norm_of_{groups}_spelled", steps=(("GroupNorm", 2), ("Elementwise", 0)))

        def norm(x, m=m, groups=groups):
            grouped = m.Reshape(x, [0, groups, -1])
            normed = m.InstanceNormalization(grouped, m.values(groups), m.values(groups))
            scaled = m.Mul(m.Reshape(normed, m.Shape(x)), m.values(24, 1, 1))
            return m.Add(scaled, m.values(24, 1, 1))

        yield in_both_layouts(m, (2, 24, 9, 7), norm)

    activations = {
        "relu": lambda m, x: m.Relu(x),
        "leaky": lambda m, x: m.LeakyRelu(x, alpha=0.2),
        "clip": lambda m, x: m.Clip(x, np.float32(-0.25), np.float32(0.5)),
        "silu": lambda m, x: m.Mul(x, m.Sigmoid(x)),
    }
    for (name, activate), shape in zip(
        activations.items(),
        ((2, 24, 9, 7), (1, 16, 5, 6, 7), (3, 5, 33), (2, 40, 17, 16)),
        strict=True,
    ):
        m = Model(f"instance_norm_and_{name}", steps=(("GroupNormActivation", 2),))

        def activated(x, m=m, activate=activate, channels=shape[1]):
            return activate(m, m.InstanceNormalization(x, m.values(channels), m.values(channels)))

        yield in_both_layouts(m, shape, activated)


def sums_of_products():
    for name, factor in (("squares", None), ("maps", (2, 1, 33, 40)), ("channels", (16, 1, 1))):
        for axes in ([1], [2, 3]):
            m = Model(f"sum_of_{name}_over_{len(axes)}", steps=(("SumOfProducts", 2),))

            def total(x, m=m, factor=factor, axes=axes):
                product = m.Mul(x if factor is None else m.input(*factor, low=0), x)
                return m.ReduceMean(product, axes)

            yield in_both_layouts(m, (2, 16, 33, 40), total)

    m = Model("sum_of_a_long_row_of_squares")
    x = m.input(2, 40000)
    yield m.returns(m.Sqrt(m.ReduceSum(m.Mul(x, x), [1])))

    m = Model("sum_of_an_outer_product")
    yield m.returns(m.ReduceSum(m.Mul(m.input(5, 1, 8), m.input(1, 7, 8)), [1]))


def nested_reductions():
    for first, second in (("Sum", "Mean"), ("Mean", "Sum"), ("Mean", "Mean")):
        for keeps in (0, 1):
            kept = "ReduceMean", 1
            m = Model(f"{first}_then_{second}_{keeps}".lower(), steps=(kept, ("ReduceSum", 0)))
            inner = m.node(f"Reduce{first}", m.input(3, 2, 8, 5, 7), [1], keepdims=keeps)
            yield m.returns(m.node(f"Reduce{second}", inner, [1, -1], keepdims=1 - keeps))


def large_maps():
    """Kernels take several rows or loads for each thread only where there is work for all."""
    m = Model("large_map")
    x = m.Conv(m.input(5, 2, 43, 41), m.weights(72, 2, 1, 1))
    results = [
        m.AveragePool(x, kernel_shape=[3, 3], pads=[1] * 4),
        m.AveragePool(x, kernel_shape=[3, 3], pads=[1, 0, 2, 1], count_include_pad=1),
        m.InstanceNormalization(x, m.values(72), m.values(72)),
        m.Softmax(m.Mul(x, 4.0), axis=2),
    ]
    narrowed = [m.Conv(each, m.weights(1, 72, 1, 1)) for each in results]
    yield m.returns(*narrowed, m.ReduceMean(x, [2, 3]), m.ReduceMean(m.Mul(x, x), [2, 3]))

    for channels in (24, 48):
        m = Model(f"{channels}_channels_to_planes")
        x = m.Conv(m.input(2, 8, 23, 19), m.weights(channels, 8, 1, 1))
        yield m.returns(
            m.Sigmoid(x), m.Mul(m.Add(x, m.input(2, channels, 23, 19)), m.input(23, 19))
        )


def token_mixing():
    """Dense layers along the tokens, whose data lies by columns."""
    for tokens, channels, hidden in ((196, 136, 72), (35, 20, 130), (6, 70, 4)):
        m = Model(f"mixing_of_{tokens}_tokens", steps=(("Transpose", 0),))
        x = m.MatMul(m.input(3, tokens, 8), m.weights(8, channels, fan_in=8))
        y = m.Transpose(m.LayerNormalization(x, m.values(channels)), perm=[0, 2, 1])
        y = m.Add(m.MatMul(y, m.weights(tokens, hidden, fan_in=tokens)), m.values(hidden))
        y = m.MatMul(m.Mul(y, m.Sigmoid(y)), m.weights(hidden, tokens, fan_in=hidden))
        y = m.Add(m.Transpose(m.Add(y, m.values(tokens)), perm=[0, 2, 1]), x)
        y = m.LayerNormalization(y, m.values(channels))
        yield m.returns(m.MatMul(y, m.weights(channels, 8, fan_in=channels)))

    for turned in range(4):
        m = Model(f"computed_factors_{turned}")
        factors = []
        for side, shape in enumerate(((2, 3, 70, 44), (2, 3, 44, 138))):
            if turned >> side & 1:
                factor = m.input(*shape[:2], shape[3], shape[2])
                factors.append(m.Transpose(m.Relu(factor), perm=[0, 1, 3, 2]))
            else:
                factors.append(m.Relu(m.input(*shape)))
        yield m.returns(m.MatMul(m.MatMul(*factors), m.weights(138, 8, fan_in=138)))


def shuffles():
    m = Model("patches_unfolded_in_two_moves", steps=(("Transpose", 2),))
    x = m.Conv(m.input(2, 8, 6, 10), m.weights(16, 8, 1, 1))
    x = m.Transpose(m.Reshape(x, [-1, 2, 5, 2]), perm=[0, 2, 1, 3])
    x = m.Transpose(m.Reshape(x, [2, 16, 15, 4]), perm=[0, 3, 2, 1])
    yield m.returns(m.MatMul(m.Reshape(x, [8, 15, 16]), m.weights(16, 8, fan_in=16)))

    m = Model("transposes_of_axes_that_do_not_divide")
    x = m.Reshape(m.Transpose(m.input(4, 6, 5), perm=[1, 0, 2]), [4, 6, 5])
    yield m.returns(m.Transpose(x, perm=[2, 1, 0]))

    m = Model("windows_widened_before_they_are_merged", steps=(("GatherNorm", 1),))
    x = m.LayerNormalization(m.input(2, 24, 16), m.values(16))
    x = m.Transpose(m.Reshape(x, [2, 2, 2, 2, 3, 16]), perm=[0, 1, 3, 2, 4, 5])
    x = m.Add(m.MatMul(x, m.weights(16, 48, fan_in=16)), m.values(48))
    yield m.returns(m.Reshape(x, [8, 6, 48]))


def expectations():
    """The sides of boxes, as means of distributions."""
    for bins in (16, 7):
        for spelling in ("sum", "conv"):
            m = Model(f"expectation_of_{bins}_by_{spelling}", steps=(("Expectation", 1),))
            logits = m.Conv(m.input(2, 8, 9, 15), 3 * m.weights(4 * bins, 8, 1, 1))
            logits = m.Reshape(logits, [2, 4, bins, -1])
            places = np.arange(bins, dtype=np.float32)
            if spelling == "sum":
                products = m.Mul(places[:, None], m.Softmax(logits, axis=2))
                yield m.returns(m.ReduceSum(products, [2], keepdims=0))
            else:
                weights = m.Softmax(m.Transpose(logits, perm=[0, 2, 1, 3]), axis=1)
                yield m.returns(m.Conv(weights, places.reshape(1, -1, 1, 1)))


def deformable_attention():
    for images, width, points, sizes in (
        (1, 16, 4, ((9, 8), (5, 4), (2, 3))),
        (2, 5, 7, ((6, 7), (4, 4), (3, 3), (1, 2))),
        (1, 8, 1, ((5, 5),)),
    ):
        m = Model(f"deformable_on_{len(sizes)}_maps", steps=(("SumOfSamples", 1),))
        rows = 3 * images
        samples = []
        for level, size in enumerate(sizes):
            maps = m.Conv(m.input(images, 8, *size), m.weights(3 * width, 8, 1, 1))
            sampled = m.GridSample(
                m.Reshape(maps, [rows, width, *size]),
                m.input(rows, 11, points, 2, low=-1.3, high=1.3),
                padding_mode=("zeros", "border")[level % 2],
                align_corners=level // 2,
            )
            samples.append(m.Unsqueeze(sampled, [3]))
        samples = m.Reshape(m.Concat(*samples, axis=3), [rows, width, 11, -1])
        weights = m.Softmax(m.input(rows, 1, 11, len(sizes) * points))
        mixed = m.Reshape(m.ReduceSum(m.Mul(samples, weights), [-1], keepdims=0), [images, -1, 11])
        mixed = m.Transpose(mixed, perm=[0, 2, 1])
        yield m.returns(m.MatMul(mixed, m.weights(3 * width, 8, fan_in=3 * width)))


def cases():
    for family in (
        nested_reductions,
        large_maps,
        shuffles,
        token_mixing,
        expectations,
        deformable_attention,
        squeeze_and_excite,
        branches,
        split_layers,
        odd_channels,
        windows,
        perceptrons,
        group_norms,
        sums_of_products,
    ):
        yield from family()
