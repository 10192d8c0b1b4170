"""TFLite's builtin ops in float, and the ways that weights are stored, against LiteRT."""

import numpy as np
import tflite_custom
import tflite_quantized
from tflite_model import (
    RELU,
    RELU6,
    RELU_N1_TO_1,
    SAME,
    VALID,
    Model,
    conv,
    filled,
    options,
    pool,
    schema,
    window,
)

BOOL, INT32, INT64 = ({"dtype": each} for each in (bool, np.int32, np.int64))


def convolved(m, x, channels, filters, size=3, *arguments, **fields):
    kernels = m.filters(filters, size, size, channels)
    return m.CONV_2D(x, kernels, m.values(filters), options=conv(*arguments, **fields))


def convolutions():
    m = Model("convolutions")
    x = m.input(2, 8, 7, 4)
    depthwise = window("DepthwiseConv2D", (2, 1), SAME, RELU6, depthMultiplier=2)
    yield m.returns(
        convolved(m, x, 4, 5, 3, (2, 3), SAME, RELU),
        convolved(m, x, 4, 3, 2, (1, 1), VALID, RELU_N1_TO_1, dilationHFactor=3, dilationWFactor=2),
        convolved(m, x, 2, 6),
        m.DEPTHWISE_CONV_2D(x, m.values(1, 3, 2, 8), m.values(8), options=depthwise),
        m.CONV_2D(x, m.input(2, 1, 1, 4), m.values(2), options=conv()),
    )

    m = Model("transposed_convolutions")
    x = m.input(1, 3, 4, 3)

    def spread(size, kernel, *arguments, bias=None):
        chosen = window("TransposeConv", *arguments)
        return m.TRANSPOSE_CONV([1, *size, 2], m.filters(2, *kernel, 3), x, bias, options=chosen)

    yield m.returns(
        spread((6, 8), (3, 4), (2, 2), SAME, RELU, bias=m.values(2)),
        spread((5, 4), (3, 3), (2, 1), SAME),
        spread((8, 11), (3, 2), (2, 3), VALID),
    )

    m = Model("volumes", as_caller=lambda array: np.moveaxis(array, -1, 1))
    chosen = window("Conv3D", (1, 2), SAME, RELU, strideD=2)
    x = m.CONV_3D(m.input(1, 4, 5, 6, 2), m.values(2, 3, 1, 2, 3), m.values(3), options=chosen)
    kernels = m.values(2, 1, 3, 2, 3)
    yield m.returns(
        x, m.CONV_3D_TRANSPOSE([1, 4, 5, 6, 2], kernels, x, m.values(2), options=chosen)
    )

    m = Model("other_sizes", "steps Conv 2", "steps PRelu 0", "steps Add 0")
    x = m.feed(m.values(1, 6, 6, 3), shapeSignature=[-1, -1, -1, 3])
    x = convolved(m, m.PAD(x, [[0, 0], [0, 1], [0, 1], [0, 0]]), 3, 8, 3, (2, 2), VALID)
    x = m.PRELU(x, m.values(1, 1, 8))
    x = m.ADD(convolved(m, x, 8, 8), x, options=options("Add", fusedActivationFunction=RELU))
    yield m.returns(x).also_on(m.values(2, 9, 4, 3))


def images():
    # The reference kernel of the response normalisation leaves a channel out of its window.
    m = Model("pools", delegate=True)
    x = m.input(2, 7, 6, 5)
    lrn = options("LocalResponseNormalization", radius=1, bias=2, alpha=0.3, beta=0.75)
    yield m.returns(
        m.MAX_POOL_2D(x, options=pool((3, 2), (2, 1), SAME, RELU)),
        m.AVERAGE_POOL_2D(x, options=pool((2, 3), (2, 2))),
        m.L2_POOL_2D(x, options=pool((2, 2), (1, 2), VALID)),
        m.LOCAL_RESPONSE_NORMALIZATION(x, options=lrn),
        m.L2_NORMALIZATION(x, options=options("L2Norm")),
        m.SOFTMAX(x, options=options("Softmax", beta=1.5)),
        m.LOG_SOFTMAX(x),
    )

    m = Model("resizes")
    x = m.input(1, 4, 5, 2)
    yield m.returns(
        *(
            m.op(op, x, [7, 3], options=options(kind, **{flag: True} if flag else {}))
            for op, kind in [
                ("RESIZE_BILINEAR", "ResizeBilinear"),
                ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor"),
            ]
            for flag in ["", "alignCorners", "halfPixelCenters"]
        )
    )

    m = Model("blocks")
    x = m.input(1, 4, 6, 8)
    batches = m.SPACE_TO_BATCH_ND(x, [2, 2], [[2, 2], [1, 3]])
    batches = convolved(m, batches, 8, 2, 3, (1, 1), VALID)
    yield m.returns(
        m.DEPTH_TO_SPACE(x, options=options("DepthToSpace", blockSize=2)),
        m.SPACE_TO_DEPTH(x, options=options("SpaceToDepth", blockSize=2)),
        m.BATCH_TO_SPACE_ND(batches, [2, 2], [[0, 1], [1, 0]]),
    )


def arithmetic():
    def joined(m, parts):
        return m.CONCATENATION(*parts, options=options("Concatenation", axis=-1))

    m = Model("unary")
    x, positive = m.input(1, 2, 3, 2, low=-7, high=7), m.input(1, 2, 3, 2, low=0.1, high=2)
    names = """ABS CEIL COS ELU FLOOR HARD_SWISH LOGISTIC NEG RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1
        ROUND SIGN SIN TANH ZEROS_LIKE"""
    parts = [m.op(name, x) for name in names.split()]
    parts += [m.op(name, positive) for name in ["EXP", "LOG", "RSQRT", "SQRT", "SQUARE"]]
    parts += [m.GELU(x, options=options("Gelu", approximate=flag)) for flag in (False, True)]
    parts += [m.LEAKY_RELU(x, options=options("LeakyRelu", alpha=alpha)) for alpha in (0, 0.3)]
    parts += [m.FAKE_QUANT(x, options=options("FakeQuant", min=-3.1, max=5, numBits=4))]
    yield m.returns(joined(m, parts))

    m = Model("binary")
    x, y = m.input(2, 2, 3, 4), m.input(3, 1, low=0.3, high=2)
    parts = [
        m.op(name.upper(), x, y, options=options(name, fusedActivationFunction=RELU_N1_TO_1))
        for name in ["Add", "Sub", "Mul", "Div"]
    ]
    names = ["MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE", "FLOOR_DIV", "FLOOR_MOD"]
    parts += [m.op(name, x, y) for name in names]
    parts += [m.POW(y, x), m.ADD_N(x, x, x), m.ATAN2(x, m.input(2, 2, 3, 4))]
    yield m.returns(joined(m, parts))

    m = Model("logic")
    x, y = (m.feed(np.float32(m.integers(0, 3, 1, 2, 3, 4))) for _ in range(2))
    names = ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]
    tests = [m.op(name, x, y, to=BOOL) for name in names]
    tests += [m.op(name, tests[3], tests[5], to=BOOL) for name in ["LOGICAL_AND", "LOGICAL_OR"]]
    counts = m.CAST(x, to=INT32)
    yield m.returns(
        joined(m, [m.CAST(each) for each in tests]),
        m.SELECT(m.LOGICAL_NOT(tests[0], to=BOOL), x, y),
        m.SELECT_V2(tests[2], x, -1.0),
        m.REDUCE_ANY(tests[0], [1], options=options("Reducer"), to=BOOL),
        m.REDUCE_ALL(tests[1], [1], options=options("Reducer", keepDims=True), to=BOOL),
        m.BITWISE_XOR(counts, [3], to=INT32),
        m.SUB(counts, [1], options=options("Sub", fusedActivationFunction=RELU), to=INT32),
    )

    m = Model("reductions")
    x = m.input(2, 3, 4, 5)
    chosen = {"MEAN": [1, 2], "SUM": [-1], "REDUCE_MAX": [0, 2], "REDUCE_MIN": 1, "REDUCE_PROD": 1}
    yield m.returns(
        *(
            m.op(name, x, axes, options=options("Reducer", keepDims=index % 2 == 1))
            for index, (name, axes) in enumerate(chosen.items())
        ),
        m.ARG_MAX(x, 3, options=options("ArgMax", outputType=schema.TensorType.INT32), to=INT32),
        m.ARG_MIN(x, 1, options=options("ArgMin", outputType=schema.TensorType.INT64), to=INT64),
        m.CUMSUM(x, 2, options=options("Cumsum", exclusive=True, reverse=True)),
    )

    m = Model("products")
    x = m.input(2, 3, 4, 5)

    def dense(size, bias, **fields):
        chosen = options("FullyConnected", **fields)
        return m.FULLY_CONNECTED(x, m.filters(6, size), bias, options=chosen)

    yield m.returns(
        dense(60, m.values(6), fusedActivationFunction=RELU),
        dense(5, None),
        dense(5, m.values(6), keepNumDims=True),
        m.BATCH_MATMUL(x, x, options=options("BatchMatMul", adjY=True)),
        m.BATCH_MATMUL(x, m.values(4, 2), options=options("BatchMatMul", adjX=True)),
    )


def arrays():
    m = Model("shapes")
    x = m.input(2, 1, 3, 4)
    sizes = m.SHAPE(x, options=options("Shape", outType=schema.TensorType.INT32), to=INT32)
    first = options("StridedSlice", shrinkAxisMask=1)
    batch = m.STRIDED_SLICE(sizes, [0], [1], [1], options=first, to=INT32)
    rows = m.PACK(batch, -1, options=options("Pack", valuesCount=2), to=INT32)
    yield m.returns(
        m.RESHAPE(x, rows),
        m.RESHAPE(x, options=options("Reshape", newShape=[2, 2, -1, 3])),
        m.SQUEEZE(x, options=options("Squeeze")),
        m.EXPAND_DIMS(x, -2),
        m.TRANSPOSE(x, [0, 2, 3, 1]),
        m.TILE(x, [1, 2, 1, 2]),
        m.BROADCAST_TO(x, m.BROADCAST_ARGS(sizes, [3, 1, 1], to=INT32), version=2),
        m.FILL(sizes, 2.5),
        m.RANGE(batch, m.RANK(x, to=INT32), 1, to=INT32),
        m.PACK(x, x, options=options("Pack", valuesCount=2, axis=3)),
    )

    m = Model("cuts")
    x = m.input(2, 5, 4, 6)
    masks = options("StridedSlice", beginMask=2, endMask=4, shrinkAxisMask=8)
    pads = [[0, 0], [2, 1], [0, 3], [1, 0]]
    yield m.returns(
        m.STRIDED_SLICE(x, [1, 9, 3, 2], [2, 4, 0, 3], [1, 2, -1, 1], options=masks),
        m.SLICE(x, [0, 1, 0, 2], [1, 3, -1, 2]),
        *m.SPLIT(3, x, options=options("Split", numSplits=2), to=[{}] * 2),
        *m.SPLIT_V(x, [1, -1], 1, options=options("SplitV", numSplits=2), to=[{}] * 2),
        *m.UNPACK(x, options=options("Unpack", num=2), to=[{}] * 2),
        m.REVERSE_V2(x, [2]),
        m.PADV2(x, pads, [0.5]),
        *(m.MIRROR_PAD(x, pads, options=options("MirrorPad", mode=mode)) for mode in (0, 1)),
    )

    m = Model("indexing")
    x, indices = m.input(2, 3, 4, 5), m.feed(m.integers(0, 3, 2, 3))
    yield m.returns(
        m.GATHER(x, [4, 0], options=options("Gather", axis=3)),
        m.GATHER(x, indices, options=options("Gather", axis=2, batchDims=1)),
        m.GATHER_ND(x, [[1, 2], [0, 1]]),
        m.EMBEDDING_LOOKUP(m.feed(m.integers(0, 4, 3)), m.values(4, 2)),
        m.SCATTER_ND([[1], [3], [1]], m.input(3, 2), [4, 2]),
        m.ONE_HOT(indices, 4, 2.0, -1.0, options=options("OneHot", axis=1)),
        *m.TOPK_V2(x, 2, to=[{}, INT32]),
    )

    m = Model("where")
    yield m.returns(m.WHERE(m.GREATER(m.input(3, 4), 0.0, to=BOOL), to=INT64))

    m = Model("suppression")
    corners = m.values(9, 2, low=0, high=0.25)
    boxes, scores = m.feed(np.hstack([corners, corners + 0.5])), m.feed(m.scores(9))
    yield m.returns(
        *m.NON_MAX_SUPPRESSION_V4(boxes, scores, 3, 0.6, 0.2, to=[INT32] * 2),
        *m.NON_MAX_SUPPRESSION_V5(boxes, scores, 12, 0.5, 0.3, 0.0, to=[INT32, {}, INT32]),
    )


def sparse(m, dense, block):
    """Compresses the last axis, in blocks of that many elements."""
    blocks = dense.reshape(-1, dense.shape[-1] // block, block)
    blocks[m.random.random(blocks.shape[:2]) < 0.6] = 0
    kept = blocks.any(axis=2)
    compressed = filled(
        schema.DimensionMetadataT(),
        format=schema.DimensionType.SPARSE_CSR,
        arraySegmentsType=schema.SparseIndexVector.Uint16Vector,
        arraySegments=filled(schema.Uint16VectorT(), values=[0, *np.cumsum(kept.sum(1)).tolist()]),
        arrayIndicesType=schema.SparseIndexVector.Uint8Vector,
        arrayIndices=filled(schema.Uint8VectorT(), values=np.nonzero(kept)[1].tolist()),
    )
    levels = [filled(schema.DimensionMetadataT(), denseSize=size) for size in dense.shape[:-1]]
    levels += [compressed] + [filled(schema.DimensionMetadataT(), denseSize=block)] * (block > 1)
    sparsity = filled(schema.SparsityParametersT(), dimMetadata=levels)
    sparsity.traversalOrder = list(range(len(levels)))
    sparsity.blockMap = [dense.ndim - 1] * (block > 1)
    stored = m.constant(blocks[kept], shape=dense.shape, sparsity=sparsity)
    return m.DENSIFY(stored, to={"dtype": dense.dtype})


def storage():
    m = Model("half_and_sparse_weights", "steps Dequantize 0")
    x, bias = m.input(1, 3, 3, 8), m.DEQUANTIZE(np.float16(m.values(4)))
    x = m.CONV_2D(x, sparse(m, m.filters(4, 1, 2, 8), 4), bias, options=conv())
    halves = sparse(m, np.float16(m.filters(4, 1, 1, 4)), 1)
    yield m.returns(m.CONV_2D(x, m.DEQUANTIZE(halves), bias, options=conv()))


def layer_norms():
    m = Model("layer_norms", "steps LayerNorm 3", "steps ReduceMean 2")
    x = m.input(1, 4, 4)

    def binary(name, *operands):
        return m.op(name.upper(), *operands, options=options(name))

    def norm(axes, spread, epsilon, scale=None, shift=0.0, spread_factor=None):
        def averaged(values):
            return m.MEAN(values, axes, options=options("Reducer", keepDims=spread is None))

        def shaped(values, shape=spread):
            return m.RESHAPE(values, shape) if shape else values

        mean = averaged(x)
        variance = averaged(m.SQUARED_DIFFERENCE(x, shaped(mean)))
        factor = m.RSQRT(binary("Add", variance, epsilon))
        factor = factor if scale is None else binary("Mul", factor, scale)
        offset = binary("Sub", shift, binary("Mul", mean, factor))
        scaled = binary("Mul", x, shaped(factor, spread_factor or spread))
        return binary("Add", scaled, shaped(offset))

    yield m.returns(
        norm([0, 2], [1, 4, 1], 0.01),
        norm([2], None, 0.02, m.values(4), m.values(4)),
        norm([1], None, 0.03, shift=m.values(4, 1)),
        norm(
            [0, 1], [1, 1, 4], 0.04, spread_factor=[1, 4, 1]
        ),  # no norm: the factors are misplaced
    )


def from_pytorch():
    m = Model("channels_first", "steps Conv 1", as_caller=np.asarray)
    x = m.TRANSPOSE(m.MUL(m.input(1, 3, 8, 9), 0.5, options=options("Mul")), [0, 2, 3, 1])
    x = convolved(m, x, 3, 4)
    yield m.returns(m.TRANSPOSE(x, [0, 3, 1, 2]), x)

    m = Model("padded_max_pool", "steps Pad 0")
    x = m.PADV2(m.input(1, 6, 5, 8), [[0, 0], [1, 1], [1, 1], [0, 0]], [-np.inf])
    yield m.returns(m.MAX_POOL_2D(x, options=pool((3, 3), (2, 2), VALID)))

    m = Model("channels_first_output")
    x = m.LOGISTIC(m.TRANSPOSE(convolved(m, m.input(1, 4, 5, 3), 3, 2), [0, 3, 1, 2]))
    yield m.returns(x, then=lambda outputs: [np.moveaxis(outputs[0], 1, -1)])

    m = Model("composite")
    main, m.graph = m.graph, m.new_graph()
    m.graph.inputs = [m.tensor(shape=[1, 2, 3, 4]), m.tensor(shape=[4])]
    product = m.MUL(*m.graph.inputs, options=options("Mul"))
    m.graph.outputs = [
        m.SUB(product, m.values(4), options=options("Sub"), to={"shape": [1, 2, 3, 4]})
    ]
    m.graph = main
    chosen = options("StableHLOComposite", name="affine", decompositionSubgraphIndex=1)
    chosen.compositeAttributes = np.zeros(0, np.uint8)
    x = m.input(1, 2, 3, 4)
    for _ in range(2):
        x = m.STABLEHLO_COMPOSITE(x, m.values(4), options=chosen, to={"shape": [1, 2, 3, 4]})
    yield m.returns(x)


def cases():
    for family in (convolutions, images, arithmetic, arrays, storage, layer_norms, from_pytorch):
        yield from family()
    yield from tflite_quantized.cases()
    yield from tflite_custom.cases()
