"""The layers of Caffe's forks, against cv::dnn, or Pillow and NumPy where that is not the fork."""

import numpy as np
from caffe_cases import Net
from PIL import Image


def expecting(net, outputs):
    net.options += [f"output {name}" for name in outputs]
    net.data_sets.append((list(net.inputs.values()), [np.float32(y) for y in outputs.values()]))
    return net


def by_pillow(x, height, width, method):
    planes = [Image.fromarray(each).resize((width, height), method) for each in x[0]]
    return np.stack(planes)[None]


def stretched(x, height, width):
    """Bilinear, from corner to corner."""
    for axis, size in ((2, height), (3, width)):
        places = np.linspace(0, x.shape[axis] - 1, size)
        x = np.apply_along_axis(lambda v, p=places: np.interp(p, range(len(v)), v), axis, x)
    return x


def resizing():
    net = Net("resizing")
    x, large = net.input(1, 3, 3, 4), net.input(1, 2, 9, 12)
    yield net.returns(
        net.add("Interp", x, "interp zoom_factor: 3"),
        net.add("Interp", large, "interp height: 4 width: 13"),
        net.add("Resample", x, "resample type: NEAREST antialias: false factor: 2"),
        net.add("Resample", f"{x} {large}", "resample type: NEAREST factor: 1"),
        net.add("Accum", f"{x} {large}"),
        net.add("Accum", f"{x} {x} {large}", "accum have_reference: true"),
        net.add("Accum", f"{x} {large}", "accum top_height: 10 top_width: 14"),
    )

    net = Net("resizing_of_the_makers")
    name, other = net.input(1, 2, 8, 12), net.input(1, 1, 6, 9)
    x = net.inputs[name]
    net.add("Pooling", name, "pooling pool: MAX kernel_size: 2 stride: 2", tops="y mask")
    maxima = x.reshape(1, 2, 4, 2, 6, 2).max((3, 5)).repeat(2, 2).repeat(2, 3)
    inner = x[..., 1:-2, 1:-2]
    forms = (
        ("Interp", name, "interp shrink_factor: 3", stretched(x, 3, 4)),
        ("Interp", name, "interp shrink_factor: 2 zoom_factor: 3", stretched(x, 10, 16)),
        ("Interp", name, "interp zoom_factor: 2 pad_beg: -1 pad_end: -2", stretched(inner, 9, 17)),
        ("Interp", f"{name} {other}", "", stretched(x, 6, 9)),
        ("Resample", name, "resample height: 12 width: 18", by_pillow(x, 12, 18, Image.BILINEAR)),
        ("Resample", f"{name} {other}", "", by_pillow(x, 6, 9, Image.BILINEAR)),
        ("Resample", name, "resample type: CUBIC factor: 0.5", by_pillow(x, 4, 6, Image.BICUBIC)),
        ("Resample", name, "resample type: NEAREST factor: 0.25", x[..., 2::4, 2::4]),
        ("Accum", name, "accum size_divisible_by: 5", stretched(x, 10, 15)),
        ("Upsample", "y", "upsample scale: 2", maxima),
        ("Upsample", "y mask", "upsample scale: 2", np.where(x == maxima, x, 0)),
    )  # fmt: skip
    yield expecting(net, {net.add(*form[:3]): form[3] for form in forms})


def flow():
    net = Net("flow")
    pair = f"{net.input(2, 4, 7, 8)} {net.input(2, 4, 7, 8)}"
    settings = (
        "pad: 4 kernel_size: 1 max_displacement: 4 stride_2: 2",
        "pad: 2 kernel_size: 3 max_displacement: 1 stride_1: 2",
        "pad: 1 kernel_size: 1 max_displacement: 3 stride_2: 2",
    )
    # In eighths, no place is so near an edge that rounding decides its side.
    steps = net.feed("steps", np.round(net.values(2, 2, 7, 8, low=-24, high=24)) / 8)
    yield net.returns(
        *(net.add("Correlation", pair, f"correlation {each}") for each in settings),
        net.add("FlowWarp", f"input_0 {steps}"),
    )

    net = Net("means")
    name = net.input(2, 3, 4, 5)
    x, pixels, channels = net.inputs[name], net.values(1, 3, 4, 5), net.values(1, 3, 1, 1)

    def centred(seen, settings):
        blobs = [np.full((1, 1, 1, 1), seen, np.float32), pixels, channels]
        return net.add(
            "DataAugmentation", name, f"augmentation recompute_mean: 9 {settings}", blobs
        )

    stated = "augmentation mean: [0.5, 0.25, 1] mean_per_pixel: false"
    yield expecting(net, {
        centred(9, "augment_during_test: true mean_per_pixel: false"): x - channels,
        centred(20, ""): x - pixels,
        centred(0, "mean_per_pixel: false"): x - x.mean((0, 2, 3), keepdims=True),
        centred(3, ""): x - (3 * pixels + x.mean(0)) / 4,
        net.add("DataAugmentation", name, stated): x - np.reshape([0.5, 0.25, 1], (3, 1, 1)),
        net.add("ChannelNorm", name): np.linalg.norm(x, axis=1, keepdims=True),
        net.add("Swish", name, "swish beta: 2"): x / (1 + np.exp(-2 * x)),
        net.add("Tile", name, "tile axis: 2 tiles: 3"): np.tile(x, (1, 1, 3, 1)),
    })  # fmt: skip


def others():
    net = Net("position_sensitive")
    regions = [
        [0, 0, 0, 35, 27], [1, 4.5, 3, 20, 22.25], [1, 30, 20, 60, 50], [0, -9, -6, 5, 7],
        [0, 8, 8, 8, 8], [1, 50, 50, 60, 60],
    ]  # fmt: skip
    both = f"{net.input(2, 8, 7, 9)} {net.feed('regions', np.float32(regions))}"
    settings = "psroi_pooling spatial_scale: 0.25 output_dim: 2 group_size: 2"
    yield net.returns(net.add("PSROIPooling", both, settings))

    net = Net("types_of_opencv")
    x, y = net.input(1, 4, 4, 6), net.input(1, 4, 4, 6)
    window = "convolution num_output: 4 kernel_size: 3 pad: 1"
    net.add("Convolution", f"{x} {y}", window, net.learned(4, 4, 3, 3), tops="left right")
    net.add("Pooling", x, "pooling pool: MAX kernel_size: 2 stride: 2", tops="maxima mask")
    spread = "pool_k_h: 2 pool_k_w: 2 pool_stride_h: 2 pool_stride_w: 2 pool_pad_h: 0 pool_pad_w: 0"
    yield net.returns(
        net.add("Concat", "left right"),
        net.add("ConvolutionDepthwise", x, window, net.learned(4, 1, 3, 3)),
        net.add("MaxUnpool", "maxima mask", f"unpool {spread}"),
        net.add("Reorg", x, "reorg reorg_stride: 2"),
        net.add("ChannelsPReLU", x, blobs=[net.values(4)]),
        *(net.add(kind, x) for kind in ("Mish", "Swish", "HardSwish")),
    )


def cases():
    for group in (resizing, flow, others):
        yield from group()
