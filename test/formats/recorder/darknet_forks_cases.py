"""What Darknet's forks add. Where cv::dnn lacks it, NumPy follows Darknet's definitions."""

import itertools

import numpy as np
from darknet_cases import ANCHORS, Net


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def shares(parts, axis=1):
    return parts / (parts.sum(axis, keepdims=True) + 1e-4)


ACTIVATIONS = {
    "gelu": lambda x: 0.5 * x * (1 + np.tanh(0.797885 * x + 0.035677 * x**3)),
    "hard_mish": lambda x: np.select([x > 0, x > -2], [x, x * x / 2 + x]),
    "hardtan": lambda x: np.clip(x, -1, 1),
    "lhtan": lambda x: np.select([x < 0, x > 1], [0.001 * x, 0.001 * (x - 1) + 1], x),
    "loggy": lambda x: 2 * sigmoid(x) - 1,
    "normalize_channels": lambda x: shares(np.maximum(x, 0)),
    "normalize_channels_softmax": lambda x: shares(np.exp(x)),
    "normalize_channels_softmax_maxval": lambda x: shares(np.exp(x - x.max(1, keepdims=True))),
    "plse": lambda x: np.select([x < -4, x > 4], [0.01 * (x + 4), 0.01 * (x - 4) + 1], x / 8 + 0.5),
    "ramp": lambda x: np.maximum(x, 0) + 0.1 * x,
    "relie": lambda x: np.where(x > 0, x, 0.01 * x),
    "revleaky": lambda x: np.where(x > 0, x, 0.1 * x),
    "selu": lambda x: 1.0507 * np.where(x >= 0, x, 1.6732 * np.expm1(x)),
    "stair": lambda x: np.floor(x / 2) + np.where(np.floor(x) % 2, x - np.floor(x), 0),
}


def windows(x, size, stride=1, before=0, after=0, fill=0.0):
    """[N,C,H,W,size,size]"""
    pads = [(0, 0), (0, 0), (before, after), (before, after)]
    padded = np.pad(np.float64(x), pads, constant_values=fill)
    return np.lib.stride_tricks.sliding_window_view(padded, (size, size), (2, 3))[
        :, :, ::stride, ::stride
    ]


def convolved(x, kernels, bias, stride=1):
    patches = windows(x, 3, stride, 1, 1)
    return np.einsum("nchwyx,ocyx->nohw", patches, kernels) + bias[:, None, None]


class Branches(Net):
    """Sections side by side, each on the result of a first one that does nothing."""

    def __init__(self, name, *shape, bound=1):
        super().__init__(name, *shape[1:])
        self.x = self.values(*shape, low=-bound, high=bound)
        self.data_sets = [([self.x], [])]
        self.add("empty")

    def index(self):
        return self.model["cfg"].count("[") - 2

    def branch(self, kind, **settings):
        self.add("route", layers=0)
        self.add(kind, **settings)

    def expect(self, stem, values, offset=0):
        self.options.append(f"output {stem}_{self.index() + offset}")
        self.data_sets[0][1].append(np.float32(values))


def against_opencv():
    net = Net("silu_and_crop", 3, 9, 8)
    net.conv(3, 4, activation="silu")
    net.add("crop", crop_height=6, crop_width=5, flip=1, saturation=1.5, exposure=1.5, angle=7)
    yield net.returns(["silu_1", "crop_1", "adjust_crop_2"], (2, 3, 9, 8))


def activations():
    net = Branches("activations", 2, 4, 3, 5, bound=6)
    for name, function in ACTIVATIONS.items():
        net.branch("activation", activation=name)
        net.expect(name, function(np.float64(net.x)), offset=1)
    yield net


def windowed():
    net = Branches("pools", 2, 8, 6, 6)
    x = net.x
    net.branch("local_avgpool", size=3, stride=2)
    net.expect("pool", np.nanmean(windows(x, 3, 2, 1, 1, np.nan), (4, 5)))
    net.branch("max", maxpool_depth=1, out_channels=2, stride=1, size=1)
    net.expect("pool", np.stack([x[:, k::2].max(1) for k in range(2)], 1))
    largest = windows(x, 2, 1, 0, 1, -np.inf).max((4, 5))
    net.branch("maxpool", size=2, stride=2, antialiasing=1)
    bell = np.outer([1, 2, 1], [1, 2, 1]) / 16
    net.expect("blur", (windows(largest, 3, 2, 1, 1) * bell).sum((4, 5)))
    net.branch("reorg3d", stride=2)
    blocks = [x[:, :, row::2, column::2] for row in range(2) for column in range(2)]
    net.expect("reorg3d", np.concatenate(blocks, 1))
    net.add("reorg", stride=2, reverse=1)
    net.expect("reorg", x)
    net.branch("crop", crop_height=3, crop_width=6, noadjust=1)
    net.expect("crop", x[:, :, 1:4])
    net.branch("soft", groups=4)
    powers = np.exp(x).reshape(2, 4, -1)
    net.expect("softmax", (powers / powers.sum(2, keepdims=True)).reshape(x.shape))
    yield net

    net = Branches("convolutions", 2, 3, 5, 6)
    x, bias, kernels = net.x, net.values(4), net.weights(4, 3, 3, 3, fan_in=27)
    usual = dict(filters=4, size=3, pad=1)
    net.branch("conv", **usual, stride=2, antialiasing=2, activation="relu")
    net.store(bias, kernels)
    net.expect("blur", windows(np.maximum(convolved(x, kernels, bias), 0), 2, 2).mean((4, 5)))
    net.branch("conv", **usual, stride=2, share_index=-2, activation="linear")
    net.expect("conv", convolved(x, kernels, bias, 2))
    net.branch("conv", **usual, flipped=1, activation="linear")
    net.store(-bias, kernels.reshape(4, -1).T)
    net.expect("conv", convolved(x, kernels, -bias))
    net.branch("local", **usual, stride=2, activation="linear")
    biases, own = net.values(4, 3, 3), net.weights(3, 3, 4, 3, 3, 3, fan_in=27)
    net.store(biases, own)
    net.expect("local", np.einsum("nchwyx,hwocyx->nohw", windows(x, 3, 2, 1, 1), own) + biases)
    net.branch("batchnorm")
    shift, scale, mean = (net.values(3, 1, 1) for _ in range(3))
    variance = net.values(3, 1, 1, low=0.5, high=2)
    net.store(shift, scale, mean, variance)
    net.expect("bn", (x - mean) / np.sqrt(variance + 1e-5) * scale + shift)
    yield net


def joins():
    net = Branches("joins", 2, 4, 4, 4)
    x = net.x
    net.add("activation", activation="tanh")
    for kind, columns, method, normalized in (
        ("per_feature", 1, "relu", lambda w: shares(np.maximum(w, 0), 0)),
        ("per_channel", 4, "softmax", lambda w: shares(np.exp(w - w.max(0)), 0)),
    ):
        net.branch("shortcut", from_="1, 0", weights_type=kind, weights_normalization=method)
        weights = net.values(3, columns, 1, 1, low=-0.3)
        net.store(weights)
        first, second, third = normalized(weights)
        net.expect("shortcut", first * x + second * np.tanh(x) + third * x)
    net.branch("maxpool", size=2, stride=2)
    net.add("shortcut", from_=1)
    net.expect("shortcut", windows(x, 2, 2).max((4, 5)) + np.tanh(x)[:, :, ::2, ::2])
    net.branch("maxpool", maxpool_depth=1)
    net.add("scale_channels", from_=0, scale_wh=1)
    net.expect("scale_channels", x * x.max(1, keepdims=True))
    net.branch("avg")
    net.add("conn", output=4)
    bias, matrix = net.values(4), net.values(4, 4)
    net.store(bias, matrix)
    net.add("scale_channels", from_=0)
    net.expect("scale_channels", x * sigmoid(x.mean((2, 3)) @ matrix.T + bias)[:, :, None, None])
    yield net


def heads():
    net = Branches("gaussian_yolo", 2, 24, 3, 4, bound=2)
    net.add("Gaussian_yolo", ANCHORS, mask="1,3", scale_x_y=1.2, thresh=0, uc_normalizer=1)
    rows = []
    for image, y, x, anchor in itertools.product(net.x, range(3), range(4), range(2)):
        t = np.float64(image[12 * anchor : 12 * anchor + 12, y, x])
        s, (width, height) = sigmoid(t), ((9, 5), (20, 17))[anchor]
        centre = [(x + s[0] * 1.2 - 0.1) / 4, (y + s[2] * 1.2 - 0.1) / 3]
        size = [np.exp(t[4]) * width / 4, np.exp(t[6]) * height / 3]
        rows.append([*centre, *size, s[8], *(s[8] * s[9:] * (1 - s[1:8:2].mean()))])
    net.expect("yolo", np.reshape(rows, (2, -1, 8)))
    yield net

    net = Branches("first_yolo", 2, 9 * 13, 1, 1)
    net.add("detection", classes=3, coords=4, side=3, num=2, sqrt=1, softmax=1, thresh=0, forced=0)
    rows = []
    for values, cell, box in itertools.product(net.x.reshape(2, -1), range(9), range(2)):
        powers, objectness = np.exp(values[3 * cell : 3 * cell + 3]), values[27 + 2 * cell + box]
        x, y, width, height = values[45 + 4 * (2 * cell + box) :][:4]
        scores = max(objectness, 0) * powers / powers.sum()
        rows.append(
            [(x + cell % 3) / 3, (y + cell // 3) / 3, width**2, height**2, objectness, *scores]
        )
    net.expect("detection", np.reshape(rows, (2, -1, 8)))
    yield net


def cases():
    for group in (against_opencv, activations, windowed, joins, heads):
        yield from group()
