"""RoiAlign, GridSample and what expands into it, and group normalisation."""

import itertools

import numpy as np
from case import Model, run_onnx_reference

# Inside, on the border, past the edges, with no area, and the whole map.
BOXES = [[3, 5, 20, 17.5], [0, 0, 4, 3], [-9, -6, 12, 40], [8, 8, 8, 8], [0, 0, 30, 22]]


def roi_align():
    for mode, ratio, coordinates in itertools.product(
        ("avg", "max"), (0, 2), ("half_pixel", "output_half_pixel")
    ):
        m = Model(f"roi_align_{mode}_{ratio}_{coordinates}")
        yield m.returns(
            m.RoiAlign(
                m.input(2, 12, 11, 15),
                m.feed(BOXES),
                m.feed([0, 1, 1, 0, 1]),
                mode=mode,
                output_height=3,
                output_width=4,
                sampling_ratio=ratio,
                spatial_scale=0.5,
                coordinate_transformation_mode=coordinates,
            )
        )

    m = Model("roi_align_after_conv", opset=11)
    features = m.Conv(m.input(1, 8, 24, 32), m.weights(16, 8, 1, 1))
    sizes = {"output_height": 7, "output_width": 7, "sampling_ratio": 2}
    pooled = m.RoiAlign(features, m.feed(BOXES), [0] * len(BOXES), **sizes)
    yield m.returns(m.Conv(pooled, m.weights(8, 16, 3, 3)))


def grid_sample():
    for mode, padding, corners in itertools.product(
        ("linear", "nearest", "cubic"), ("zeros", "border", "reflection"), (0, 1)
    ):
        m = Model(f"grid_{mode}_{padding}_{corners}", opset=20)
        # Far outside the map, runtimes disagree on whether a cubic clamps its position or its taps.
        reach = 1 if (mode, padding) == ("cubic", "border") else 3
        grid = m.input(2, 5, 9, 2, low=-reach, high=reach)
        attributes = {"mode": mode, "padding_mode": padding, "align_corners": corners}
        yield m.returns(m.GridSample(m.input(2, 5, 7, 6), grid, **attributes))

    m = Model("grid_3d", opset=20)
    grid = m.input(2, 3, 4, 5, 3, low=-1.2, high=1.2)
    yield m.returns(m.GridSample(m.input(2, 3, 4, 5, 6), grid))

    m = Model("affine_grid", opset=20)
    grid = m.AffineGrid(m.input(2, 2, 3), [2, 3, 5, 4])
    yield m.returns(m.GridSample(m.input(2, 3, 6, 7), grid))

    m = Model("deform_conv", oracle=run_onnx_reference)
    x, offsets = m.input(2, 4, 7, 6), m.input(2, 2 * 6 * 2, 4, 5, low=-2, high=2)
    operands = x, m.weights(6, 2, 3, 2), offsets, m.values(6), m.input(2, 2 * 6, 4, 5)
    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 1, 1]}
    yield m.returns(m.DeformConv(*operands, group=2, offset_group=2, **window))


def group_norm():
    for name, shape in (("1d", (3, 6, 50)), ("2d", (2, 24, 19, 21)), ("3d", (1, 6, 5, 6, 7))):
        m = Model(f"group_norm_{name}", opset=21)
        x, scale, bias = m.input(*shape), m.values(shape[1]), m.values(shape[1])
        yield m.returns(
            m.GroupNormalization(x, scale, bias, num_groups=3),
            m.InstanceNormalization(x, scale, bias),
        )

    m = Model("instance_norm_near_300")
    x = m.input(1, 8, 64, 64, low=290, high=310)
    yield m.returns(m.InstanceNormalization(x, np.ones(8, np.float32), m.values(8)))


def cases():
    yield from roi_align()
    yield from grid_sample()
    yield from group_norm()
