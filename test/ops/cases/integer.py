"""Dynamic quantisation, and weights of fewer than 8 bits.

ONNX Runtime's sums saturate for signed weights on some processors, so exact ones come from ONNX's
reference.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from case import Model, run_onnx_reference
from onnx import TensorProto, helper

MS = {"domain": "com.microsoft"}


def integers(m: Model, dtype: Any, *shape: int) -> Any:
    limits = np.iinfo(dtype)
    return m.values(*shape, low=limits.min, high=limits.max + 1, dtype=dtype)


def exact_sums() -> Iterator[Model]:
    windows = {
        "plain": {},
        "padded": {"pads": [1, 0, 2, 1], "strides": [2, 1]},
        "same": {"auto_pad": "SAME_UPPER", "dilations": [1, 2]},
        "grouped": {"group": 2, "pads": [1] * 4},
        "depthwise": {"group": 12, "pads": [1] * 4},
    }
    for data, weights in ((np.uint8, np.uint8), (np.uint8, np.int8), (np.int8, np.int8)):
        types = f"{data.__name__}_{weights.__name__}"
        for name, window in windows.items():
            m = Model(f"conv_{name}_{types}", oracle=run_onnx_reference)
            w = integers(m, weights, 12, 12 // window.get("group", 1), 3, 3)
            x, zero = m.feed(integers(m, data, 2, 12, 7, 6)), m.feed(integers(m, data))
            yield m.returns(m.ConvInteger(x, w, zero, integers(m, weights), **window))

        m = Model(f"product_{types}", oracle=run_onnx_reference)
        x, zero = m.feed(integers(m, data, 2, 5, 70)), m.feed(integers(m, data))
        w, zeros = integers(m, weights, 70, 9), integers(m, weights, 9)
        yield m.returns(m.MatMulInteger(x, w, zero, zeros))

    # Far past what float32 counts, and past the 16 bits of a pair of products.
    m = Model("product_of_large_numbers", oracle=run_onnx_reference)
    x = m.input(3, 4099, low=250, high=256, dtype=np.uint8)
    yield m.returns(m.MatMulInteger(x, m.values(4099, 5, low=120, high=128, dtype=np.int8)))

    m = Model("conv_of_large_numbers", oracle=run_onnx_reference)
    x = m.input(1, 300, 4, 4, low=250, high=256, dtype=np.uint8)
    w = m.values(4, 300, 3, 3, low=0, high=6, dtype=np.uint8)
    yield m.returns(m.ConvInteger(x, w, np.uint8(3), np.uint8(251), pads=[1] * 4))


def dynamic() -> Iterator[Model]:
    m = Model("dynamic_conv")
    x, scale, zero = m.DynamicQuantizeLinear(m.input(1, 3, 9, 9), outputs=3)
    sums = m.ConvInteger(x, integers(m, np.uint8, 8, 3, 3, 3), zero, np.uint8(117), pads=[1] * 4)
    y = m.Mul(m.Cast(sums, to=TensorProto.FLOAT), m.Mul(scale, np.float32(0.002)))
    yield m.returns(m.Relu(m.Add(y, m.values(8, 1, 1))))

    m = Model("dynamic_product")
    weights = integers(m, np.uint8, 48, 10), m.values(10, low=0.001, high=0.002)
    zeros = integers(m, np.uint8, 10)
    yield m.returns(m.DynamicQuantizeMatMul(m.input(2, 5, 48), *weights, zeros, m.values(10), **MS))

    m = Model("dynamic_attention")
    x, scale, zero = m.DynamicQuantizeLinear(m.input(2, 6, 32), outputs=3)
    operands = x, integers(m, np.uint8, 32, 96), m.values(96), scale, np.float32(0.002), None
    attended = m.QAttention(*operands, zero, np.uint8(128), num_heads=2, **MS)
    w = integers(m, np.uint8, 32, 4)
    projected = m.MatMulIntegerToFloat(x, w, scale, np.float32(0.002), zero, np.uint8(99), **MS)
    yield m.returns(attended, projected)

    m = Model("embedding")
    tokens, kinds = (m.input(2, 6, low=0, high=n, dtype=np.int32) for n in (20, 2))
    tables = (integers(m, np.uint8, *shape) for shape in ((20, 16), (9, 16), (2, 16), [16], [16]))
    steps, zeros = m.values(5, low=0.005, high=0.01), integers(m, np.uint8, 5)
    operands = tokens, kinds, *tables, None, *steps, *zeros
    yield m.returns(m.QEmbedLayerNormalization(*operands, outputs=2, **MS)[0])

    # ONNX Runtime also rounds the states to 8 bits.
    m = Model("lstm", tolerance=200)
    matrices = (m.values(2, n, 32, low=-60, high=60, dtype=np.int8) for n in (6, 8))
    steps, zeros = m.values(2, 32, low=0.004, high=0.008), np.zeros((2, 32), np.int8)
    operands = *matrices, m.values(2, 64), None, None, None, None, steps, zeros, steps, zeros
    settings = {"hidden_size": 8, "direction": "bidirectional"}
    yield m.returns(m.DynamicQuantizeLSTM(m.input(4, 2, 6), *operands, **settings, **MS))


def packed() -> Iterator[Model]:
    for bits in (2, 4, 8):
        for zeros in ("default", "packed"):
            m = Model(f"weights_of_{bits}_bits_{zeros}")
            # The last of three blocks is not full.
            w = integers(m, np.uint8, 7, 3, 4 * bits)
            steps = m.values(21, low=0.5, high=1) / 2**bits
            given = integers(m, np.uint8, 7 * -(-3 * bits // 8)) if zeros == "packed" else None
            settings = {"K": 80, "N": 7, "bits": bits, "block_size": 32}
            operands = m.input(2, 3, 80), w, steps, given, None, m.values(7)
            yield m.returns(m.MatMulNBits(*operands, **settings, **MS))

    m = Model("weights_with_float_zeros_and_groups")
    w, steps = integers(m, np.uint8, 5, 2, 16), m.values(10, low=0.02, high=0.05)
    groups = m.random.permutation(np.arange(64, dtype=np.int32) // 32)
    operands = m.input(3, 64), w, steps, m.values(10, low=5, high=10), groups
    yield m.returns(m.MatMulNBits(*operands, K=64, N=5, bits=4, block_size=32, **MS))

    for kind, name in enumerate(("float", "normal")):
        m = Model(f"weights_at_{name}_levels")
        operands = m.input(3, 40), integers(m, np.uint8, 120), m.values(8, low=0.2, high=0.4)
        yield m.returns(m.MatMulBnb4(*operands, K=40, N=6, block_size=32, quant_type=kind, **MS))


def narrow_types() -> Iterator[Model]:
    for name, has_zeros in (("INT4", False), ("UINT4", False), ("UINT4", True)):
        m = Model(f"table_of_{name.lower()}{'_with_zeros' * has_zeros}", 21)
        dtype = helper.tensor_dtype_to_np_dtype(getattr(TensorProto, name))
        table, zeros = (m.values(6, n, low=0, high=7.9).astype(dtype) for n in (40, 3))
        rows = m.input(2, 3, low=0, high=6, dtype=np.int64)
        operands = table, rows, m.values(6, 3), zeros if has_zeros else None
        yield m.returns(m.GatherBlockQuantized(*operands, block_size=16, **MS))

    for name in ("INT4", "UINT4", "INT2", "FLOAT8E4M3FN", "FLOAT8E5M2", "FLOAT4E2M1"):
        dtype = helper.tensor_dtype_to_np_dtype(getattr(TensorProto, name))
        zero = np.array(0 if name.startswith("FLOAT") else 1).astype(dtype)
        m = Model(f"rounded_to_{name.lower()}", 25, run_onnx_reference, float_ports=True)
        x = m.feed(m.values(4, 64) * np.exp2(m.values(4, 64, low=-12, high=14).round()))
        step = np.float32(0.125)
        yield m.returns(m.DequantizeLinear(m.QuantizeLinear(x, step, zero), step, zero))

        m = Model(f"stored_as_{name.lower()}", 25, run_onnx_reference)
        low = 0 if name == "UINT4" else -2
        w = m.values(33, 5, low=low, high=1.9 if name == "INT2" else 6).astype(dtype)
        weights = m.DequantizeLinear(w, m.values(3, 5, high=0.1, low=0.05), axis=0, block_size=16)
        yield m.returns(m.MatMul(m.input(2, 33), weights))


def cases() -> Iterator[Model]:
    for family in (exact_sums, dynamic, packed, narrow_types):
        yield from family()
