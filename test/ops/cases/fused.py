"""What ONNX Runtime's optimisers write. NumPy stands in for the ops that only its GPU build has."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from case import Array, Model

MS = {"domain": "com.microsoft"}


def gelu(x: Array) -> Any:
    return (x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2).astype(np.float32)


def with_activations() -> Iterator[Model]:
    parameters = {"LeakyRelu": [0.2], "Clip": [-0.25, 0.5], "HardSigmoid": [0.3, 0.4]}
    for name in ("Relu", "Sigmoid", "Tanh", *parameters):
        m = Model(f"conv_{name.lower()}", steps=(("Conv", 1),))
        given = {"activation_params": parameters[name]} if name in parameters else {}
        operands = m.input(1, 8, 6, 7), m.weights(8, 8, 3, 3), m.values(8), m.input(1, 8, 6, 7)
        yield m.returns(m.FusedConv(*operands, activation=name, pads=[1] * 4, **given, **MS))

    both = {"activation_alpha": 0.5, "activation_beta": 0.25}
    for name, given in {
        "Relu": {},
        "Softsign": {},
        "Elu": {"activation_alpha": 0.5},
        "HardSigmoid": both,
        "ScaledTanh": both,
        "ParametricSoftplus": both,
        "Selu": {"activation_alpha": 1.5, "activation_gamma": 1.25},
    }.items():
        m = Model(f"gemm_{name.lower()}")
        operands = m.input(3, 16), m.weights(5, 16), m.values(5)
        yield m.returns(m.FusedGemm(*operands, transB=1, activation=name, **given, **MS))


def products() -> Iterator[Model]:
    m = Model("product_transposed")
    x, y = m.input(2, 3, 8, 5), m.input(2, 3, 6, 8)
    yield m.returns(m.FusedMatMul(x, y, transA=1, transB=1, alpha=0.125, **MS))

    m = Model("product_with_the_batch_second")
    x, y = m.input(5, 2, 3, 8), m.input(6, 2, 3, 8)
    yield m.returns(m.FusedMatMul(x, y, transBatchA=1, transBatchB=1, transB=1, **MS))

    m = Model("perceptron_of_gemms", steps=(("MatMul", 2), ("Elementwise", 0), ("Add", 0)))
    x = m.input(1, 4, 6, 16)
    hidden = m.Gemm(m.Reshape(x, [-1, 16]), m.weights(16, 64, fan_in=16), m.values(64))
    hidden = m.Gelu(m.Reshape(hidden, [1, 4, 6, 64]), **MS)
    y = m.Gemm(m.Reshape(hidden, [-1, 64]), m.weights(64, 16, fan_in=64), m.values(16))
    y = m.Add(m.Mul(m.Reshape(y, [1, 4, 6, 16]), m.values(16)), x)
    yield m.returns(m.Transpose(y, perm=[0, 3, 1, 2]))


def activations() -> Iterator[Model]:
    for op, has_bias in (("Gelu", 0), ("BiasGelu", 1), ("FastGelu", 1), ("QuickGelu", 0)):
        m = Model(op.lower())
        bias = [m.values(16)] * has_bias
        yield m.returns(m.node(op, m.input(2, 5, 16, low=-6, high=6), *bias, **MS))

    m = Model("scaled_silu")
    yield m.returns(m.ScaledSiLU(m.input(4, 16), alpha=1.5, **MS))

    m = Model("gated_gelu_and_sum")
    x, bias, shift, skip = m.values(1, 6, 16), m.values(16), m.values(8), m.values(1, 6, 8)
    y = m.BiasAdd(m.BiasSplitGelu(m.feed(x), bias, **MS), shift, m.feed(skip), **MS)
    linear, gate = np.split(x + bias, 2, -1)
    yield m.returns(y).expecting(linear * gelu(gate) + shift + skip)

    m = Model("product_with_gelu")
    x, w, bias = m.values(3, 16), m.weights(16, 8, fan_in=16), m.values(8)
    y = m.MemcpyToHost(m.GemmFastGelu(m.MemcpyFromHost(m.feed(x)), w, bias, **MS))
    z = x @ w + bias
    yield m.returns(y).expecting(z / 2 * (1 + np.tanh(0.79788456 * (z + 0.044715 * z**3))))

    m = Model("gated_swish")
    x = m.values(3, 16, low=-3, high=3)
    gate, linear = np.minimum(x[:, :8], 2), x[:, 8:].clip(-2, 2)
    y = m.SwiGLU(m.feed(x), limit=2.0, activation_alpha=1.5, activation_beta=1.0, **MS)
    yield m.returns(y).expecting(gate / (1 + np.exp(-1.5 * gate)) * (linear + 1))


def norms() -> Iterator[Model]:
    m = Model("skip_layer_norm")
    operands = m.input(2, 5, 32), m.input(2, 5, 32), m.values(32), m.values(32), m.values(32)
    y, _, _, total = m.SkipLayerNormalization(*operands, epsilon=1e-5, outputs=4, **MS)
    yield m.without(1, 2).returns(y, total)

    m = Model("skip_rms_norm")
    operands = m.input(2, 5, 32), m.input(5, 32), m.values(32), m.values(32)
    y = m.SkipSimplifiedLayerNormalization(*operands, epsilon=1e-5, **MS)
    yield m.returns(m.SimplifiedLayerNormalization(y, m.values(32)))

    m = Model("channels_last_block")
    x, w, skip = m.values(2, 4, 5, 8), m.weights(8, 1, 1, 8), m.values(2, 8)
    gain, shift = m.values(8), m.values(8)
    y = m.NhwcConv(m.feed(x), w, **MS)
    apart = m.GroupNorm(m.Add(y, skip[:, None, None]), gain, shift, groups=2, activation=0, **MS)
    y = m.SkipGroupNorm(y, gain, shift, m.feed(skip), groups=2, activation=1, **MS)
    groups = (x @ w[:, 0, 0].T + skip[:, None, None]).reshape(2, 20, 2, 4)
    spread = np.sqrt(groups.var((1, 3), keepdims=True) + 1e-5)
    normal = ((groups - groups.mean((1, 3), keepdims=True)) / spread).reshape(x.shape)
    normal = normal * gain + shift
    yield m.returns(y, apart).expecting(normal / (1 + np.exp(-normal)), normal)


def in_the_runtimes_domain() -> Iterator[Model]:
    m = Model("channels_last_bytes")
    x, step, zero = m.input(1, 6, 6, 8, low=0, high=256, dtype=np.uint8), 2.0**-6, np.uint8(100)
    w = m.values(4, 8, 3, 3, low=-60, high=61, dtype=np.int8)
    operands = x, step, zero, w, 2.0**-8, np.int8(0), 2.0**-4, zero
    y = m.QLinearConv(*operands, channels_last=1, pads=[1] * 4, **MS)
    yield m.returns(m.NhwcMaxPool(y, kernel_shape=[2, 2], strides=[2, 2], **MS))

    m = Model("earlier_names")
    y = m.GridSample(m.input(1, 2, 4, 4), m.input(1, 3, 3, 2), **MS)
    yield m.returns(m.Trilu(m.TransposeMatMul(y, y, transA=1, **MS), upper=0, **MS))


def attention() -> Iterator[Model]:
    masks = {
        "plain": None,
        "lengths": np.int32([4, 6]),
        "ends_and_starts": np.int32([6, 5, 2, 0]),
        "keys_masked": np.int32([[1, 1, 0, 1, 0, 0], [1, 1, 1, 1, 1, 0]]),
        "pairs_masked": np.int32([np.tri(6), np.tri(6).T]),
    }
    for name, mask in masks.items():
        m = Model(f"attention_{name}", steps=(("Attention", 1),))
        operands = m.input(2, 6, 32), m.weights(32, 96, fan_in=32), m.values(96)
        given = [] if mask is None else [m.feed(mask)]
        yield m.returns(m.Attention(*operands, *given, num_heads=2, **MS))

    m = Model("attention_causal_with_a_bias")
    operands = m.input(2, 6, 24), m.weights(24, 80, fan_in=24), m.values(80), None, None
    settings = {"num_heads": 2, "qkv_hidden_sizes": [32, 32, 16], "scale": 0.3, "unidirectional": 1}
    yield m.returns(m.Attention(*operands, m.input(1, 2, 6, 6), **settings, **MS))

    m = Model("cross_attention", steps=(("Attention", 1),))
    operands = m.input(2, 3, 32), m.input(2, 6, 32), m.input(2, 6, 16), m.values(80)
    mask = m.feed(masks["keys_masked"])
    yield m.returns(m.MultiHeadAttention(*operands, mask, num_heads=2, **MS))

    m = Model("packed_attention")
    x = m.values(1, 5, 2, 3, 8)
    q, k, v = x[0].transpose(2, 1, 0, 3)
    weights = np.exp(q @ k.transpose(0, 2, 1) / np.float32(math.sqrt(8)))
    mixed = (weights / weights.sum(-1, keepdims=True) @ v).transpose(1, 0, 2).reshape(1, 5, 16)
    yield m.returns(m.MultiHeadAttention(m.feed(x), num_heads=2, **MS)).expecting(mixed)

    m = Model("embedding")
    tokens, kinds = (m.input(2, 6, low=0, high=n, dtype=np.int32) for n in (20, 2))
    tables = m.values(20, 16), m.values(9, 16), m.values(2, 16), m.values(16), m.values(16)
    mask = m.feed(np.int32([[1, 1, 1, 0, 0, 0], [1] * 6]))
    yield m.returns(*m.EmbedLayerNormalization(tokens, kinds, *tables, mask, outputs=2, **MS))


def cases() -> Iterator[Model]:
    for family in (
        with_activations,
        products,
        activations,
        norms,
        in_the_runtimes_domain,
        attention,
    ):
        yield from family()
