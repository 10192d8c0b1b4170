"""Frozen graphs, against TensorFlow itself."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from recording import Recording
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

raw = tf.raw_ops


def channels_first(array):
    return np.moveaxis(array, -1, 1) if np.ndim(array) in (4, 5) else array


def frozen(case, function, *input_sets, specs=None, as_given=False):
    """Records a function of NHWC tensors; with `as_given`, callers see its tensors unchanged."""
    specs = specs or [
        tf.TensorSpec([None] * (each.ndim - 1) + [each.shape[-1]], each.dtype)
        for each in input_sets[0]
    ]
    traced = tf.function(function, autograph=False).get_concrete_function(*specs)
    constant = convert_variables_to_constants_v2(traced)
    graph = constant.graph.as_graph_def()
    graph.ClearField("debug_info")
    case.model["pb"] = graph.SerializeToString(deterministic=True)
    case.options += [f"output {each.op.name}" for each in constant.outputs]
    seen = np.asarray if as_given else channels_first
    # Freezing reorders the nodes, and a graph's inputs count in the file's order.
    arguments = [each.op.name for each in constant.inputs]
    order = [arguments.index(node.name) for node in graph.node if node.op == "Placeholder"]
    for inputs in input_sets:
        outputs = tf.nest.flatten(traced(*map(tf.constant, inputs)))
        case.data_sets.append(
            ([seen(inputs[i]) for i in order], [seen(y.numpy()) for y in outputs])
        )
    return case


def frozen_model(case, model, *input_sets):
    for weight in model.weights:
        positive = "variance" in weight.name or "gamma" in weight.name
        fan_in = max(np.prod(weight.shape[:-1]), 4)
        values = case.weights(*weight.shape, fan_in=fan_in)
        weight.assign(values + 1.25 * positive)
    specs = [tf.TensorSpec(each.shape, name=each.name) for each in model.inputs]
    several = len(specs) > 1
    return frozen(
        case,
        lambda *x: model(list(x) if several else x[0], training=False),
        *input_sets,
        specs=specs,
    )


def keras_models():
    case = Recording("unet3d", "tolerance 2")
    volume = keras.Input((8, 8, 8, 2), name="volume")

    def block(x, filters):
        x = layers.BatchNormalization()(layers.Conv3D(filters, 3, padding="same")(x))
        return layers.ReLU()(x)

    top = block(volume, 4)
    middle = block(layers.MaxPooling3D()(top), 8)
    bottom = layers.SpatialDropout3D(0.5)(block(layers.AveragePooling3D(2)(middle), 8))
    x = block(layers.Concatenate()([layers.Conv3DTranspose(4, 2, 2)(bottom), middle]), 4)
    x = layers.Concatenate()([layers.UpSampling3D()(x), top])
    x = layers.ZeroPadding3D(1)(layers.Cropping3D(((1, 0), (0, 2), (1, 1)))(x))
    model = keras.Model(volume, layers.Conv3D(3, 3, activation="softmax")(x))
    yield frozen_model(case, model, [case.values(2, 8, 8, 8, 2)])

    case = Recording("siamese", "tolerance 2")
    tower = keras.Sequential([
        layers.Conv2D(6, 3, activation="relu"), layers.MaxPooling2D(), layers.Conv2D(8, 3),
        layers.PReLU(shared_axes=[1, 2]), layers.Flatten(), layers.Dense(12),
        layers.UnitNormalization(),
    ])  # fmt: skip
    pair = [keras.Input((12, 14, 1), name=name) for name in ("left", "right")]
    apart = keras.ops.abs(layers.Subtract()([tower(each) for each in pair]))
    model = keras.Model(pair, [layers.Dense(1, activation="sigmoid")(apart), apart])
    frames = ([case.values(1, 12, 14, 1) for _ in pair] for _ in range(3))
    yield frozen_model(case, model, *frames)

    case = Recording("mobile_blocks", "tolerance 2")
    image = keras.Input((None, None, 3), name="image")
    x = layers.Conv2D(8, 3, 2, "same", activation="hard_swish")(layers.Rescaling(2, -0.5)(image))
    x = layers.ReLU(6)(layers.DepthwiseConv2D(3, padding="same", depth_multiplier=2)(x))
    gate = layers.Dense(16, activation="sigmoid")(layers.GlobalAveragePooling2D()(x))
    x = layers.Multiply()([x, layers.Reshape((1, 1, 16))(gate)])
    x = layers.SeparableConv2D(4, 3, padding="same", activation="swish")(x)
    x = layers.Conv2DTranspose(4, 3, 2, "same", activation="gelu")(layers.LayerNormalization()(x))
    outputs = [layers.UpSampling2D(interpolation=each)(x) for each in ("nearest", "bilinear")]
    sizes = ([case.values(*shape, 3)] for shape in ((1, 7, 8), (2, 4, 3)))
    yield frozen_model(case, keras.Model(image, outputs), *sizes)


def convolutions():
    case = Recording("convolutions")
    kernels, grouped = case.weights(3, 2, 4, 5, fan_in=24), case.weights(3, 3, 1, 10, fan_in=9)

    def convolve(x):
        y = tf.nn.conv2d(x, kernels, 2, "SAME")
        return (
            y,
            tf.nn.conv2d(x, kernels, (1, 2), [[0, 0], [2, 0], [1, 3], [0, 0]]),
            tf.nn.conv2d(y, grouped, 1, "SAME"),
            tf.nn.conv1d(x[:, 0], kernels[0], 1, "VALID"),
            tf.nn.max_pool2d(x, 3, 2, "SAME"),
            tf.nn.avg_pool2d(x, (3, 2), 2, "SAME"),
            raw.MaxPoolV2(input=x, ksize=[1, 2, 2, 1], strides=[1, 1, 2, 1], padding="VALID"),
            tf.nn.local_response_normalization(y, 2, 1.5, 0.2, 0.75),
        )

    yield frozen(case, convolve, [case.values(2, 6, 7, 4)])

    case = Recording("dilated")
    depthwise = case.weights(3, 3, 4, 1, fan_in=9)

    def dilate(x):
        spread = tf.space_to_batch(
            x, [2, 3], tf.required_space_to_batch_paddings(tf.shape(x)[1:3], [2, 3])[0]
        )
        return (
            raw.Conv2D(
                input=x, filter=kernels, strides=[1] * 4, padding="SAME", dilations=[1, 2, 3, 1]
            ),
            tf.nn.atrous_conv2d(x, kernels, 2, "VALID"),
            tf.compat.v1.nn.convolution(x, kernels, "SAME", dilation_rate=[3, 2]),
            tf.compat.v1.nn.depthwise_conv2d(x, depthwise, [1] * 4, "SAME", rate=[2, 2]),
            tf.nn.relu(spread),
            tf.batch_to_space(tf.nn.tanh(spread), [2, 3], [[1, 0], [0, 2]]),
        )

    yield frozen(case, dilate, [case.values(1, 7, 8, 4)], [case.values(2, 6, 5, 4)])

    case = Recording("transposed_convolutions")
    # kernel, stride, padding, size of the output for an input of 3 by 4
    forms = (
        (3, 2, "SAME", (6, 8)), (3, 2, "SAME", (5, 7)), (4, 3, "SAME", (7, 11)),
        (1, 2, "SAME", (6, 7)), (3, 2, "VALID", (7, 10)), (2, 3, "VALID", (9, 11)),
        (3, 2, [[0, 0], [1, 1], [0, 2], [0, 0]], (6, 7)),
    )  # fmt: skip
    filters = [case.weights(size, size, 2, 3, fan_in=6) for size, *_ in forms]

    def spread(x):
        return [
            tf.nn.conv2d_transpose(x, weights, [tf.shape(x)[0], *size, 2], stride, padding)
            for weights, (_, stride, padding, size) in zip(filters, forms, strict=True)
        ]

    yield frozen(case, spread, [case.values(2, 3, 4, 3)])

    case = Recording("channels_first_ports")

    def convert(x):
        y = tf.nn.conv2d(tf.transpose(x, [0, 2, 3, 1]), kernels, 1, "VALID")
        return tf.nn.softmax(tf.transpose(y, [0, 3, 1, 2]))

    yield frozen(case, convert, [case.values(2, 4, 5, 6)], as_given=True)

    case = Recording("channels_first_graph")
    bias, first = case.values(5), dict(data_format="NCHW")

    def compute(x):
        y = tf.nn.bias_add(tf.nn.conv2d(x, kernels, (2, 1), "SAME", **first), bias, **first)
        y = tf.nn.max_pool2d(y, (1, 2), 1, "VALID", **first)
        return tf.reshape(tf.concat([y, -y], 1), [2, 5, 2, -1])

    yield frozen(case, compute, [case.values(2, 4, 5, 6)], as_given=True)


def resizes():
    flavours = [dict(), dict(align_corners=True), dict(half_pixel_centers=True)]
    for name, op in (
        ("nearest", raw.ResizeNearestNeighbor),
        ("bilinear", raw.ResizeBilinear),
    ):
        case = Recording(f"resize_{name}")

        def resize(x, op=op):
            sizes = ([7, 4], [1, 1], [5, 9])
            return [op(images=x, size=size, **each) for each in flavours for size in sizes]

        yield frozen(case, resize, [case.values(2, 3, 5, 2)])

    # TensorFlow reads its cubic weights from a table, and these sizes fall on its steps.
    case = Recording("resize_bicubic")
    forms = list(zip(([8, 4], [5, 9], [8, 4]), flavours, strict=True))
    yield frozen(
        case,
        lambda x: [raw.ResizeBicubic(images=x, size=size, **each) for size, each in forms],
        [case.values(2, 3, 6, 2)],
    )

    case = Recording("resize_area")
    sizes = ([3, 2], [10, 4])
    yield frozen(
        case,
        lambda x: [tf.image.resize(x, size, "area") for size in sizes],
        [case.values(2, 7, 6, 3)],
    )

    case = Recording("crop_and_resize")
    boxes = [
        [0, 0, 1, 1], [0.125, 0.25, 0.75, 0.625], [0.875, 0.75, 0.125, 0.25], [0.5, 0.5, 0.5, 0.5],
        [-0.25, -0.375, 0.625, 1.5], [1.25, 1.25, 2, 2], [0.3125, 0, 1, 0.4375], [1, 1, 0, 0],
    ]  # fmt: skip

    def crop(x, boxes, images):
        return [
            tf.image.crop_and_resize(x, boxes, images, size, method, outside)
            for size, outside in (([3, 5], 0.0), ([1, 1], -2.0), ([1, 4], 1.5), ([7, 2], 0.5))
            for method in ("bilinear", "nearest")
        ]

    images = np.int32([0, 1, 2, 1, 0, 2, 1, 2])
    sizes = ((3, 6, 7, 3), (3, 1, 2, 3))
    yield frozen(case, crop, *([case.values(*size), np.float32(boxes), images] for size in sizes))


def arithmetic():
    case = Recording("arithmetic")
    vector, offset, mean = (case.values(4) for _ in range(3))
    variance, plane = case.values(4, low=0.5, high=2), case.values(3, 1)

    def compute(x, y):
        statistics = dict(x=x, scale=vector, offset=offset, mean=mean, variance=variance)
        positive = tf.abs(y) + 0.5
        return (
            raw.FusedBatchNorm(**statistics, is_training=False)[0],
            raw.FusedBatchNormV2(**statistics, is_training=False, epsilon=0.1)[0],
            raw.FusedBatchNormV3(**statistics, is_training=True)[0],
            tf.nn.batch_normalization(x, mean, variance, offset, vector, 1e-3),
            tf.nn.relu(x) + vector * (x - tf.abs(x)) * 0.5,
            tf.add_n([tf.nn.elu(x), tf.nn.selu(y), tf.nn.softplus(x), tf.nn.softsign(y)]),
            tf.nn.leaky_relu(x, 0.3) * plane - tf.nn.relu6(8 * y),
            tf.math.log(positive) / tf.sqrt(positive) + tf.pow(positive, x),
            tf.where(x > y, tf.exp(x), tf.math.squared_difference(x, y)),
            tf.clip_by_value(x, -0.25, vector + 1)
            + raw.ClipByValue(t=y, clip_value_min=0.0, clip_value_max=0.5),
            tf.nn.log_softmax(x),
            tf.reduce_mean(x, [1, 2]),
            tf.reduce_sum(x, 1),
            tf.reduce_max(x, -1, keepdims=True),
            tf.reduce_min(x),
            tf.argmax(x, -1, tf.int32),
            tf.matmul(x, y, transpose_b=True),
        )

    yield frozen(case, compute, [case.values(2, 2, 3, 4), case.values(2, 2, 3, 4)])

    case = Recording("rounding_and_logic")

    def decide(x, y):
        whole, divisor = tf.cast(9 * tf.round(4 * x), tf.int32), tf.constant([4, -5, 7])
        truths = (x < y, x <= -y, x >= 0.25, (x > 0) & (y > 0), (x > 0) | ~(y > 0))
        truths += (tf.equal(whole, 9), tf.not_equal(whole, 0))
        return (
            tf.stack([tf.floor(4 * x), tf.math.ceil(4 * x), tf.sign(x), (4 * x) // 0.75]),
            tf.stack([tf.sin(x), tf.cos(x), tf.math.erf(x), tf.math.reciprocal(y + 2)]),
            tf.stack([whole // divisor, whole % divisor, raw.Div(x=whole, y=divisor)]),
            tf.stack([tf.cast(each, tf.float32) for each in truths]),
            raw.Select(condition=x[:, 0] > 0, x=tf.minimum(x, y), y=tf.maximum(x, y)),
            tf.reduce_prod(tf.stop_gradient(tf.identity_n([x, y])[1]), 0),
            tf.argmin(x, 1),
            tf.broadcast_to(tf.zeros_like(y[0]) + x[1], [2, 3]),
            tf.range(raw.Rank(input=x), tf.shape(x)[0]),
        )

    yield frozen(case, decide, [case.values(5, 3), case.values(5, 3)])

    case = Recording("quantized_weights")
    stored = case.random.integers(0, 256, (1, 1, 3, 4), np.uint8)

    def convolve(x):
        forms = [(tf.quint8, stored), (tf.qint8, stored.view(np.int8))]
        return [
            tf.nn.conv2d(
                x, tf.quantization.dequantize(tf.constant(values, kind), -0.7, 1.1, mode), 1, "SAME"
            )
            for kind, values in forms
            for mode in ("MIN_FIRST", "MIN_COMBINED", "SCALED")
        ]

    yield frozen(case, convolve, [case.values(1, 2, 3, 3)])


def shapes():
    case = Recording("slices")

    def cut(x):
        height = tf.shape(x)[1]
        return (
            x[:, 1:-1, ::-2, :3],
            x[..., -1],
            x[1, None, :, 2:, None],
            x[:, height // 2 :],
            tf.slice(x, [0, 1, 0, 2], [-1, 2, 3, -1]),
            tf.slice(x, [0, height % 3, 0, 0], [1, -1, height, 1]),
            tf.concat(tf.split(x, 2, 3)[::-1], 1),
            tf.split(x, [1, -1, 2], 2)[1],
            tf.stack(tf.unstack(x, axis=3)[1:], 1),
            tf.reverse(x, [1, 3]),
            tf.gather(x, [2, 0], axis=3),
        )

    yield frozen(case, cut, [case.values(2, 4, 5, 4)])

    case = Recording("shapes")
    pads = [[0, 0], [1, 2], [2, 0], [0, 1]]

    def rearrange(x, unused):
        rows = tf.reshape(x, [tf.shape(x)[0], -1])
        return (
            rows,
            tf.reshape(rows, [-1, 3, 2, 4]),
            tf.squeeze(tf.expand_dims(x, 1)[:, :, :1], [1, 2]),
            tf.transpose(x, [0, 2, 1, 3]),
            *(tf.pad(x, pads, mode, 0.5) for mode in ("CONSTANT", "REFLECT", "SYMMETRIC")),
            tf.tile(x[:1], [1, 2, 1, 2]),
            tf.nn.depth_to_space(x, 2),
            tf.nn.space_to_depth(x, 2),
            tf.ones_like(x) * tf.cast(tf.size(x), tf.float32) + tf.fill(tf.shape(x)[2:], 3.0),
            tf.shape(x),
        )

    yield frozen(case, rearrange, [case.values(1, 4, 6, 4), case.values(1, 2)])


def cases():
    for group in (keras_models, convolutions, resizes, arithmetic, shapes):
        yield from group()
