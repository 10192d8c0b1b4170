"""Resize in every mode."""

import numpy as np
from case import Model, run_onnx_reference, run_onnxruntime
from layers import conv, in_both_layouts

# name: an opset that has it
COORDINATES = {
    "half_pixel": 19,
    "half_pixel_symmetric": 19,
    "pytorch_half_pixel": 19,
    "align_corners": 19,
    "asymmetric": 19,
    "tf_half_pixel_for_nn": 11,
    "tf_crop_and_resize": 19,
}
ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
NOTHING = np.float32([])
# Its last column lies outside the image.
ROI = [0.0, 0.0, 0.125, 0.25, 1.0, 1.0, 0.875, 1.125]


def every_mode():
    for coordinates, opset in COORDINATES.items():
        methods = {f"nearest_{way}": dict(mode="nearest", nearest_mode=way) for way in ROUNDINGS}
        if coordinates != "tf_half_pixel_for_nn":
            methods |= {"linear": dict(mode="linear"), "cubic": dict(mode="cubic")}
        for method, attributes in methods.items():
            # ONNX Runtime's rounding errors put this mode's positions just below a pixel.
            exact = coordinates == "half_pixel_symmetric"
            oracle = run_onnx_reference if exact else run_onnxruntime
            m = Model(f"{coordinates}_{method}", opset, oracle)
            x = m.input(2, 3, 3, 5)
            roi = ROI if coordinates == "tf_crop_and_resize" else NOTHING
            attributes.update(coordinate_transformation_mode=coordinates, extrapolation_value=7.0)
            sizes = ([2, 3, 7, 4], [2, 3, 1, 1])
            yield m.returns(*(m.Resize(x, roi, NOTHING, size, **attributes) for size in sizes))


def scaled(name, data, scales, **attributes):
    m = Model(name)
    return in_both_layouts(m, data, lambda x: m.Resize(x, None, [1.0, 1.0, *scales], **attributes))


def layouts():
    legacy = dict(coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    corners = dict(coordinate_transformation_mode="align_corners")
    symmetric = dict(coordinate_transformation_mode="half_pixel_symmetric")
    yield scaled("double_nearest", (2, 72, 5, 7), [2, 2], **legacy)
    yield scaled("double_linear", (2, 24, 9, 6), [2, 2], mode="linear")
    yield scaled("eightfold_c21", (1, 21, 5, 5), [8, 8], mode="linear", **corners)
    yield scaled("fraction_nearest", (1, 5, 10, 10), [0.6, 0.7], **legacy)
    yield scaled("fraction_linear", (1, 8, 9, 7), [0.6, 1.7], mode="linear")
    yield scaled("fraction_corners", (1, 8, 9, 13), [0.6, 1.5], mode="linear", **corners)
    yield scaled("fraction_symmetric", (1, 8, 9, 7), [0.6, 1.7], mode="linear", **symmetric)
    yield scaled("one_axis", (1, 8, 4, 5), [1, 3], mode="linear")
    yield scaled("unchanged", (1, 8, 4, 5), [1, 1], mode="linear")
    yield scaled("3d_nearest", (2, 16, 3, 4, 2), [2, 2, 2], **legacy)
    yield scaled("3d_linear", (1, 8, 3, 4, 5), [2, 1.5, 0.8], mode="linear")


def by_specification():
    options = {
        "1d": ((2, 8, 9), [20], dict(mode="linear", axes=[2])),
        "channels": ((1, 4, 3, 3), [7, 5], dict(mode="linear", axes=[1, 2])),
        "axes_reversed": ((1, 2, 4, 5), [9, 3], dict(mode="cubic", axes=[3, 2])),
        "exclude_outside": (
            (1, 2, 4, 5),
            [9, 8],
            dict(mode="cubic", cubic_coeff_a=-0.5, exclude_outside=1),
        ),
        "antialias_linear": ((1, 2, 13, 11), [4, 7], dict(mode="linear", antialias=1)),
        "antialias_cubic": ((1, 2, 13, 5), [4, 7], dict(mode="cubic", antialias=1)),
        "not_larger": ((1, 2, 4, 7), [9, 9], dict(keep_aspect_ratio_policy="not_larger")),
        "not_smaller": (
            (1, 2, 4, 7),
            [5, 5],
            dict(mode="linear", keep_aspect_ratio_policy="not_smaller"),
        ),
    }
    for name, (data, sizes, attributes) in options.items():
        m = Model(name, oracle=run_onnx_reference)
        attributes.setdefault("axes", [2, 3])
        yield m.returns(m.Resize(m.input(*data), None, None, sizes, **attributes))


def cases():
    for group in (every_mode, layouts, by_specification):
        yield from group()

    m = Model("uint8_nearest")
    x = m.input(1, 3, 4, 5, low=0, high=256, dtype=np.uint8)
    yield m.returns(m.Resize(x, None, [1.0, 1.0, 2.0, 3.0]))

    m = Model("into_concat")
    fine = conv(m, m.input(2, 8, 8, 10), 8, 16)
    coarse = m.Resize(conv(m, fine, 16, 24, 3, strides=[2, 2]), None, [1.0, 1.0, 2.0, 2.0])
    yield m.returns(conv(m, m.Concat(coarse, fine, axis=1), 40, 8))
