"""Pooling, of dense and of channels-last data."""

import numpy as np
from case import Model
from layers import conv, in_both_layouts

# fmt: off
# name: data, kernel, attributes
WINDOWS = {
    "2x2":            ((2, 24, 8, 10), [2, 2], dict(strides=[2, 2])),
    "3x3_stride2":    ((1, 64, 15, 14), [3, 3], dict(strides=[2, 2], pads=[1] * 4)),
    "5x5_c5":         ((2, 5, 7, 6), [5, 5], dict(pads=[2] * 4)),
    "13x13":          ((1, 8, 10, 10), [13, 13], dict(pads=[6] * 4)),
    "uneven_pads":    ((1, 3, 7, 8), [2, 3], dict(pads=[0, 2, 1, 0])),
    "ceil":           ((1, 8, 8, 9), [3, 3], dict(strides=[2, 2], ceil_mode=1)),
    "ceil_padded":    ((1, 8, 6, 8), [3, 3], dict(strides=[2, 2], pads=[1] * 4, ceil_mode=1)),
    "same_upper":     ((1, 72, 8, 7), [3, 3], dict(strides=[2, 2], auto_pad="SAME_UPPER")),
    "same_lower":     ((1, 1, 8, 7), [2, 2], dict(auto_pad="SAME_LOWER")),
    "dilated":        ((1, 8, 9, 11), [2, 3], dict(dilations=[3, 2], pads=[1] * 4)),
    "whole":          ((3, 136, 7, 7), [7, 7], {}),
    "1d":             ((2, 5, 29), [4], dict(strides=[3], pads=[1, 2])),
    "3d":             ((2, 16, 4, 6, 8), [2, 2, 2], dict(strides=[2, 2, 2])),
    "3d_padded":      ((1, 3, 5, 4, 7), [3, 2, 3], dict(strides=[2, 1, 2], pads=[1, 0, 1] * 2)),
}
# fmt: on
GLOBAL = {
    "7x7": (2, 136, 7, 7),
    "large": (1, 5, 65, 63),
    "pixel": (2, 8, 1, 1),
    "3d": (1, 8, 3, 4, 5),
}


def pooled(name, op, data, **attributes):
    m = Model(name)
    return in_both_layouts(m, data, lambda x: m.node(op, x, **attributes))


def cases():
    for name, (data, kernel, attributes) in WINDOWS.items():
        window = dict(attributes, kernel_shape=kernel)
        yield pooled(f"max_{name}", "MaxPool", data, **window)
        yield pooled(f"average_{name}", "AveragePool", data, **window)
        if "pads" in window or "auto_pad" in window:
            yield pooled(f"counting_{name}", "AveragePool", data, count_include_pad=1, **window)
    for name, data in GLOBAL.items():
        yield pooled(f"global_average_{name}", "GlobalAveragePool", data)
        yield pooled(f"global_max_{name}", "GlobalMaxPool", data)

    m = Model("max_of_negatives")
    x = m.input(1, 8, 5, 5, low=-9, high=-1)
    yield m.returns(m.MaxPool(x, kernel_shape=[3, 3], pads=[1] * 4))

    m = Model("max_uint8", fallback=True)
    x = m.input(1, 3, 6, 6, low=0, high=256, dtype=np.uint8)
    yield m.returns(m.MaxPool(x, kernel_shape=[3, 3], pads=[1] * 4))

    m = Model("pyramid_into_concat")
    levels = [conv(m, m.input(2, 8, 10, 9), 8, 24)]
    for _ in range(3):
        levels.append(m.MaxPool(levels[-1], kernel_shape=[5, 5], pads=[2] * 4))
    yield m.returns(conv(m, m.Concat(*levels, axis=1), 96, 8))
