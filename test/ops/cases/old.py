"""ONNX before opset 7, its experimental ops, and ops that are written before their opset."""

from collections.abc import Iterator

import numpy as np
from case import Model


def before_broadcasting() -> Iterator[Model]:
    for op, function in (("Add", np.add), ("Mul", np.multiply), ("Div", np.divide)):
        m = Model(f"{op.lower()}_from_an_axis", 6)
        # Lined up at the end, the operand would fit too.
        x, y = m.values(2, 3, 3, 3), m.values(3, low=1, high=2)
        result = m.node(op, m.feed(x), y, broadcast=1, axis=1)
        yield m.returns(result).expecting(function(x, y[:, None, None]))

    m = Model("greater_from_an_axis", 6)
    x, y = m.values(2, 3, 4, 5), m.values(3, 4)
    result = m.Greater(m.feed(x), m.feed(y), broadcast=1, axis=1)
    yield m.returns(result).expecting(x > y[:, :, None])

    m = Model("slopes_along_channels", 6)
    x, slopes = m.values(1, 4, 4, 4), m.values(4)
    expected = np.where(x > 0, x, x * slopes[:, None, None])
    yield m.returns(m.PRelu(m.feed(x), slopes)).expecting(expected)

    m = Model("classifier", 6)
    x, w, bias = m.values(2, 3, 2, 2), m.weights(5, 12), m.values(5)
    gain, shift, mean, variance = (m.values(3, low=0.5, high=2) for _ in range(4))
    y = m.BatchNormalization(m.feed(x), gain, shift, mean, variance, is_test=1, momentum=0.9)
    y = m.Gemm(m.Flatten(m.Dropout(y, is_test=1, ratio=0.5)), w, bias, broadcast=1, transB=1)
    normal = (x.T - mean[:, None]) / np.sqrt(variance[:, None] + 1e-5)
    rows = (normal * gain[:, None] + shift[:, None]).T.reshape(2, 12)
    yield m.returns(y).expecting(rows @ w.T + bias)

    m = Model("attributes_of_opset_1", 1)
    x = m.values(1, 2, 2, 3)
    y = m.Upsample(m.feed(x), height_scale=2.0, width_scale=3.0, mode="nearest")
    y = m.Pad(m.Concat(y, m.Relu(y, consumed_inputs=[0])), paddings=[0, 0, 1, 0, 0, 0, 0, 2])
    grown = x.repeat(2, 2).repeat(3, 3)
    padded = np.pad(np.concatenate([grown, grown.clip(0)], 1), [(0, 0), (0, 0), (1, 0), (0, 2)])
    yield m.returns(m.Reshape(y, shape=[0, -1])).expecting(padded.reshape(1, -1))


def experimental() -> Iterator[Model]:
    nodes = {
        "affine": ("Affine", {"alpha": 0.5, "beta": -2.0}),
        "crop": ("Crop", {"border": [1, 2, 3, 0]}),
        "crop_to_a_size": ("Crop", {"border": [1, 2, 0, 0], "scale": [3, 4]}),
        "image_scaler": ("ImageScaler", {"scale": 0.5, "bias": [-1.0, 0.0, 1.0]}),
        "parametric_softplus": ("ParametricSoftplus", {"alpha": 2.0, "beta": 0.5}),
        "scale": ("Scale", {"scale": 3.0}),
        "scaled_tanh": ("ScaledTanh", {"alpha": 1.7, "beta": 0.6}),
        "thresholded_relu": ("ThresholdedRelu", {"alpha": 0.25}),
        "normalised_channels": ("MeanVarianceNormalization", {}),
        "normalised_images": ("MeanVarianceNormalization", {"across_channels": 1}),
        "centred": ("MeanVarianceNormalization", {"normalize_variance": 0}),
    }
    for name, (op, attributes) in nodes.items():
        m = Model(name, 8)
        yield m.returns(m.node(op, m.input(2, 3, 7, 8), **attributes))

    m = Model("dynamic_slice", 9)
    yield m.returns(m.DynamicSlice(m.input(4, 6), [1], [-1], [1]))

    m = Model("constant_fill", 8)
    x = m.values(2, 3)
    filled = m.ConstantFill(m.Shape(m.feed(x)), input_as_shape=1, extra_shape=[4], value=1.5)
    yield m.returns(filled).expecting(np.full((2, 3, 4), 1.5, np.float32))


def ahead_of_their_opset() -> Iterator[Model]:
    m = Model("layer_norm_at_13", 13)
    yield m.returns(m.LayerNormalization(m.input(2, 5, 16), m.values(16), m.values(16), axis=-1))

    m = Model("hard_swish_at_11", 11)
    x = m.values(3, 8, low=-5, high=5)
    yield m.returns(m.HardSwish(m.feed(x))).expecting(x * np.clip(x / 6 + 0.5, 0, 1))


def cases() -> Iterator[Model]:
    yield from before_broadcasting()
    yield from experimental()
    yield from ahead_of_their_opset()
