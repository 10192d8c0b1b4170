"""What training and TensorFlow's optimisers leave in a frozen graph, against TensorFlow itself."""

import numpy as np
import tensorflow as tf
from recording import Recording
from tensorflow.core.protobuf import config_pb2
from tensorflow.python.grappler import tf_optimizer
from tensorflow.python.tools import optimize_for_inference_lib
from tensorflow_cases import channels_first, frozen

raw, v1 = tf.raw_ops, tf.compat.v1


def recorded(case, build, *images, shape=None, rewrite=None, wanted=None, idle=None):
    """Records the graph that `build` makes of a placeholder, after `rewrite`.

    The expected values are those of `wanted`, if that is given. `idle` feeds the other inputs.
    """

    def graph_of(function):
        with tf.Graph().as_default() as graph:
            results = function(v1.placeholder(tf.float32, shape, "x"))
            return graph, [tf.identity(y, f"y{i}").op.name for i, y in enumerate(results)]

    graph, names = graph_of(build)
    stored = rewrite(graph, names) if rewrite else graph.as_graph_def()
    stored.ClearField("debug_info")
    case.model["pb"] = stored.SerializeToString(deterministic=True)
    case.options += [f"output {name}" for name in names]
    with v1.Session(graph=graph_of(wanted)[0] if wanted else graph) as session:
        for x in images:
            feed = {"x:0": x} | ({} if wanted else {f"{k}:0": v for k, v in (idle or {}).items()})
            outputs = session.run([f"{name}:0" for name in names], feed)
            inputs = [channels_first(x), *(idle or {}).values()]
            case.data_sets.append((inputs, [channels_first(y) for y in outputs]))
    return case


def having(case, *words):
    """Fails where a tool no longer writes what the case is about."""
    missing = [word for word in words if word.encode() not in case.model["pb"]]
    assert not missing, f"{case.name} lacks {missing}"
    return case


def by_grappler(graph, names):
    config = config_pb2.ConfigProto()
    config.graph_options.rewrite_options.min_graph_nodes = -1
    with graph.as_default():
        for name in names:
            v1.add_to_collection("train_op", graph.get_operation_by_name(name))
        meta = v1.train.export_meta_graph()
    for node in meta.graph_def.node:
        node.device = "/job:localhost/replica:0/task:0/device:CPU:0"
    return tf_optimizer.OptimizeGraph(config, meta)


def dropouts():
    def by_floor(x, keep):
        return x / keep * tf.floor(keep + tf.random.uniform(tf.shape(x), 0.0, 1.0))

    def by_comparison(x, rate):
        noise = raw.RandomUniform(shape=tf.shape(x), dtype=tf.float32) * 1.0 + 0.0
        return x * (1 / (1 - rate)) * tf.cast(noise >= rate, tf.float32)

    def spellings(x):
        keep = v1.placeholder(tf.float32, None, "keep_prob")
        mask = tf.cast(tf.random.uniform([tf.shape(x)[0], 1, 1, 1]) < 0.8, tf.float32)
        return (
            by_floor(x, 0.5),
            by_floor(x, keep),
            by_floor(x, v1.placeholder_with_default(0.75, [])),
            by_comparison(x, 0.2),
            by_comparison(x, 1 - keep),
            x * mask / 0.8,
            mask / 0.8 * x,
            tf.nn.dropout(x, 0.3),
            tf.nn.dropout(x, 1 - keep),
            tf.nn.experimental.stateless_dropout(x, 0.4, [1, 2]),
            tf.function(lambda y: tf.nn.dropout(y, 0.1), autograph=False)(x),
        )

    case = Recording("dropout")
    yield recorded(
        case,
        lambda x: [tf.nn.relu(y) for y in spellings(tf.tanh(x))],
        case.values(2, 3, 4, 2),
        shape=[None, 3, 4, 2],
        wanted=lambda x: [tf.nn.relu(tf.tanh(x))] * 11,
        idle={"keep_prob": np.float32([1])},
    )

    for name, switches in (("cond_by_switch", True), ("cond_by_if", False)):
        case = Recording(name)
        scale, offset, mean = (case.values(2) for _ in range(3))

        def choose(x, statistics=(scale, offset, mean, mean + 2)):
            named, plain, unnamed = (
                v1.placeholder(tf.bool, [], n) for n in ("isTraining", "a", "b")
            )
            phase = v1.placeholder_with_default(False, [], "keras_learning_phase")

            def norm(training):
                moving = () if training else statistics[2:]
                return v1.nn.fused_batch_norm(x, *statistics[:2], *moving, is_training=training)[0]

            def nested():
                return tf.cond(phase, lambda: tf.random.shuffle(x), lambda: x * 3)

            keep = tf.cond(named, lambda: tf.constant(0.5), lambda: tf.constant(1.0))
            return (
                tf.cond(named, lambda: x + tf.random.normal(tf.shape(x)), lambda: -x),
                tf.cond(tf.logical_not(named), nested, lambda: x * 5),
                tf.cond(plain, lambda: tf.nn.dropout(x, 0.5), lambda: tf.identity(x)),
                tf.cond(unnamed, lambda: norm(False), lambda: norm(True)),
                by_floor(x, keep) * keep,
            )

        (v1.disable_control_flow_v2 if switches else v1.enable_control_flow_v2)()
        idle = {"isTraining": np.False_, "a": np.False_, "b": np.True_}
        recorded(case, choose, case.values(2, 3, 4, 2), shape=[None, 3, 4, 2], idle=idle)
        yield having(case, "Switch" if switches else "then_branch")


def functions():
    case = Recording("functions")
    kernels = case.weights(3, 3, 2, 4, fan_in=18)

    @tf.function(autograph=False)
    def halves(x, unused):
        first, second = tf.split(tf.nn.conv2d(x, kernels, 1, "SAME"), 2, 3)
        return tf.tanh(second), first, tf.constant([-1, 6])

    @tf.function(autograph=False)
    def outer(x):
        first, second, shape = halves(x, x * 2)
        return tf.reshape(first - halves(second, x)[0], shape)

    recorded(case, lambda x: [outer(x), halves(x, x)[1]], case.values(2, 3, 4, 2))
    yield having(case, "PartitionedCall")


def fused():
    case = Recording("optimized_for_inference")
    kernels = case.weights(3, 3, 2, 4, fan_in=18)
    pads = [[0, 0], [1, 2], [2, 0], [0, 0]]

    def resize_and_pad(x):
        def resized(corners):
            return raw.ResizeBilinear(images=x, size=[6, 7], align_corners=corners)

        return (
            tf.nn.conv2d(resized(True), kernels, 1, "SAME"),
            tf.nn.conv2d(tf.pad(resized(False), pads, "SYMMETRIC"), kernels, 2, "VALID"),
            tf.nn.conv2d(tf.pad(x, pads, "REFLECT"), kernels, (1, 2), "SAME"),
        )

    def optimize(graph, names):
        return optimize_for_inference_lib.fuse_resize_and_conv(graph.as_graph_def(), names)

    recorded(case, resize_and_pad, case.values(2, 4, 5, 2), shape=[2, 4, 5, 2], rewrite=optimize)
    yield having(case, "FusedResizeAndPadConv2D", "FusedPadConv2D")

    case = Recording("optimized_by_grappler", "tolerance 2")
    bias, scale, variance = case.values(4), case.values(4), case.values(4, low=0.5, high=2)

    def layers(x):
        def conv():
            return tf.nn.conv2d(x, case.weights(3, 3, 4, 4, fan_in=36), 1, "SAME")

        def dense():
            rows = tf.reshape(x, [2, -1])
            return tf.nn.bias_add(tf.matmul(rows, case.weights(48, 4, fan_in=48)), bias)

        def norm(y):
            return v1.nn.fused_batch_norm(y, scale, bias, bias, variance, 0.1, is_training=False)[0]

        depthwise = tf.nn.depthwise_conv2d(x, case.weights(3, 3, 4, 1, fan_in=9), [1] * 4, "SAME")
        volume = tf.nn.conv3d(x[:, None], case.weights(1, 3, 3, 4, 4, fan_in=36), [1] * 5, "SAME")
        mean = tf.reduce_mean(x, [1, 2], keepdims=True)
        spread = tf.reduce_mean(tf.math.squared_difference(x, mean), [1, 2], keepdims=True)
        biased = tf.nn.bias_add(conv(), bias)
        per_channel = [np.reshape(each, (1, 1, 1, 4)) for each in (bias, scale)]
        other = tf.sin(x)
        return (
            tf.nn.relu6(tf.nn.bias_add(conv(), bias)),
            tf.nn.leaky_relu(tf.nn.bias_add(conv(), bias), 0.3),
            tf.nn.relu(tf.nn.bias_add(conv(), bias) + tf.cos(x)),
            tf.nn.elu(norm(conv())),
            tf.nn.relu(tf.nn.bias_add(depthwise, bias)),
            tf.nn.relu(tf.nn.bias_add(volume, bias)),
            tf.tanh(dense()),
            tf.nn.gelu(dense(), approximate=True),
            tf.nn.relu(norm(x)),
            other * tf.sigmoid(other),
            biased * tf.tanh(tf.nn.softplus(biased)),
            tf.matmul(x, case.weights(2, 3, 4, 4, fan_in=4)) * 0.5 + case.values(2, 1, 4, 4),
            tf.nn.batch_normalization(x, mean, spread, *per_channel, 0.01),
            tf.math.log(1 + tf.sqrt(tf.abs(tf.exp(x) - 1) + 0.5)),
            tf.tanh(tf.square(tf.nn.elu(x))),
        )

    recorded(case, layers, case.values(2, 3, 4, 4), shape=[2, 3, 4, 4], rewrite=by_grappler)
    yield having(case, "_FusedConv2D", "_FusedMatMul", "_UnaryOpsComposition")

    case = Recording("fused_layer_norm")
    scale, bias = case.values(4), case.values(4)

    def as_one_op(graph, _):
        stored = graph.as_graph_def()
        norm = next(node for node in stored.node if node.name == "norm")
        norm.op, norm.input[:] = "_MklLayerNorm", ["x", "scale", "bias"]
        norm.attr["epsilon"].f = 0.1
        return v1.graph_util.extract_sub_graph(stored, ["y0"])

    def normalize(x):
        constants = tf.constant(bias, name="bias"), tf.constant(scale, name="scale")
        moments = tf.nn.moments(x, [-1], keepdims=True)
        return [tf.identity(tf.nn.batch_normalization(x, *moments, *constants, 0.1), "norm")]

    yield recorded(case, normalize, case.values(2, 3, 4), shape=[2, 3, 4], rewrite=as_one_op)


def recurrences():
    case = Recording("block_lstm", "tolerance 2")
    weights = dict(w=case.weights(7, 16, fan_in=4), b=case.values(16))
    weights |= {name: case.values(4) for name in ("wci", "wcf", "wco")}
    weights |= {name: case.values(2, 4) for name in ("cs_prev", "h_prev")}

    def recur(x):
        steps = tf.shape(x, tf.int64)[0]
        clipped = dict(cell_clip=0.4, forget_bias=0.9, use_peephole=True)
        return (
            *raw.BlockLSTM(seq_len_max=steps, x=x, **weights, **clipped),
            raw.BlockLSTM(seq_len_max=2, x=x, **weights, cell_clip=-1, use_peephole=True).h,
            raw.BlockLSTMV2(seq_len_max=steps, x=x, **weights).h,
            *raw.LSTMBlockCell(x=x[0], **weights, **clipped)[1::5],
        )

    yield recorded(case, recur, case.values(4, 2, 3), case.values(3, 2, 3))


def unpooling():
    case = Recording("max_pool_grad")

    def unpool(x):
        for size, stride, padding in ((2, 2, "VALID"), (3, 2, "SAME")):
            window = dict(ksize=[1, size, size, 1], strides=[1, stride, stride, 1], padding=padding)
            pooled = raw.MaxPool(input=x, **window)
            op = raw.MaxPoolGrad if size == 2 else raw.MaxPoolGradV2
            yield op(orig_input=x, orig_output=pooled, grad=tf.sin(pooled), **window)

    # In quarters, many windows have several maxima.
    yield frozen(case, lambda x: list(unpool(x)), [np.round(4 * case.values(2, 5, 6, 3)) / 4])


def undeclared_ranks():
    case = Recording("any_rank")
    vector = case.values(4)

    def compute(x):
        y = tf.nn.relu(x + vector)
        rows = tf.reshape(y, [tf.shape(x)[0], -1])
        return y, tf.nn.softmax(y), rows, tf.reduce_max(y, 1), y[:, 1:], y[1:, ..., -1]

    shapes = ((2, 3, 4), (2, 3, 5, 4), (3, 4), (2, 2, 3, 2, 4))
    yield recorded(case, compute, *(case.values(*shape) for shape in shapes))

    case = Recording("rank_that_fits")
    kernels = case.weights(3, 4, 2, fan_in=12)
    yield recorded(case, lambda x: [tf.nn.conv1d(x, kernels, 1, "SAME")], case.values(2, 5, 4))


def cases():
    for group in (dropouts, functions, fused, recurrences, unpooling, undeclared_ranks):
        yield from group()
