"""Pieces of networks that several families of cases are built from."""

from collections.abc import Callable
from typing import Any

import numpy as np
from case import Model

ACTIVATIONS: dict[str, Callable[[Model, str], Any]] = {
    "relu": lambda m, x: m.Relu(x),
    "relu6": lambda m, x: m.Clip(m.Mul(x, 6.0), 0.0, 6.0),
    "clip": lambda m, x: m.Clip(x, -0.25, 0.5),
    "leaky": lambda m, x: m.LeakyRelu(x, alpha=0.1),
    "sigmoid": lambda m, x: m.Sigmoid(x),
    "silu": lambda m, x: m.Mul(x, m.Sigmoid(x)),
    "tanh": lambda m, x: m.Tanh(x),
    "hardsigmoid": lambda m, x: m.HardSigmoid(x, alpha=0.7, beta=0.4),
    "hardswish": lambda m, x: m.HardSwish(x),
    "gelu": lambda m, x: m.Gelu(x),
    "gelutanh": lambda m, x: m.Gelu(x, approximate="tanh"),
    "elu": lambda m, x: m.Elu(x, alpha=0.8),
    "softplus": lambda m, x: m.Softplus(x),
    "mish": lambda m, x: m.Mish(x),
}
# The first that has all of them.
ACTIVATION_OPSET = 20


def conv(
    m: Model, x: str, channels: int, filters: int, kernel: int = 1, axes: int = 2, **attributes: Any
) -> Any:
    """With a bias, and padded to keep the size."""
    weights = m.weights(filters, channels // attributes.get("group", 1), *[kernel] * axes)
    return m.Conv(x, weights, m.values(filters), pads=[kernel // 2] * 2 * axes, **attributes)


def channels_last_input(m: Model, *shape: int, **bounds: Any) -> Any:
    """A value of `shape` that lies channels-last in memory."""
    rank = len(shape)
    stored = m.input(shape[0], *shape[2:], shape[1], **bounds)
    return m.Transpose(stored, perm=[0, rank - 1, *range(1, rank - 1)])


def in_both_layouts(m: Model, shape: tuple[int, ...], op: Callable[[str], Any]) -> Model:
    """Returns `op` of a dense input, and of a channels-last one into a channels-last output."""
    dense = op(m.input(*shape))
    last = op(channels_last_input(m, *shape))
    return m.returns(dense, m.Transpose(last, perm=[0, *range(2, len(shape)), 1]))


def batch_norm(m: Model, x: str, channels: int) -> Any:
    """About half of its scales are negative."""
    scale, bias, mean = (m.values(channels) for _ in range(3))
    return m.BatchNormalization(x, scale, bias, mean, np.abs(m.values(channels)) + 0.5)
