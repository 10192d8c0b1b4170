"""Caffe's layers, against cv::dnn."""

import numpy as np
from opencv import recorded
from recording import Recording
from wire import field, varint


def blob(array, legacy):
    if legacy:
        sizes = (1,) * (4 - array.ndim) + array.shape
        shape = b"".join(field(number, size) for number, size in enumerate(sizes, 1))
    else:
        shape = field(7, field(1, b"".join(map(varint, array.shape))))
    if array.dtype == np.float16:
        return shape + field(10, 2) + field(12, array.tobytes())
    return shape + field(5, np.float32(array).tobytes())


class Net(Recording):
    def __init__(self, name, *options, legacy=False):
        super().__init__(name, *options)
        self.legacy = legacy
        self.model = {"prototxt": "", "caffemodel": field(1, b"net")}
        self.inputs = {}

    def feed(self, name, array):
        self.inputs[name] = array
        sizes = " ".join(f"dim: {size}" for size in array.shape)
        self.model["prototxt"] += f'input: "{name}" input_shape {{ {sizes} }}\n'
        return name

    def input(self, *shape, **bounds):
        return self.feed(f"input_{len(self.inputs)}", self.values(*shape, **bounds))

    def add(self, kind, bottoms, settings="", blobs=(), tops=None):
        """`settings` is "STEM FIELDS" for the group STEM_param. Gives the layer's name."""
        name = f"{kind.lower()}_{self.model['prototxt'].count('type:')}"
        stem, _, fields = settings.partition(" ")
        parts = [f'name: "{name}"', f"type: {kind}" if self.legacy else f'type: "{kind}"']
        parts += [f'bottom: "{each}"' for each in bottoms.split()]
        parts += [f'top: "{each}"' for each in (tops or name).split()]
        parts += [f"{stem}_param {{ {fields} }}"] if stem else []
        self.model["prototxt"] += f"layer{'s' * self.legacy} {{ {' '.join(parts)} }}\n"
        if blobs:
            layer, named, held = (2, 4, 6) if self.legacy else (100, 1, 7)
            stored = b"".join(field(held, blob(each, self.legacy)) for each in blobs)
            self.model["caffemodel"] += field(layer, field(named, name.encode()) + stored)
        return name

    def learned(self, *shape):
        return [self.weights(*shape, fan_in=np.prod(shape[1:])), self.values(shape[0])]

    def returns(self, *outputs, also=()):
        return recorded(self, outputs, self.inputs, *also)


def classifiers():
    for legacy in (False, True):
        net = Net("classifier_v1" if legacy else "classifier", legacy=legacy)
        kinds = "Convolution ReLU LRN Pooling InnerProduct Dropout Softmax"
        if legacy:
            kinds = kinds.replace("rP", "r_P").upper()
        conv, relu, lrn, pool, product, dropout, softmax = kinds.split()
        settings = "convolution num_output: 6 kernel_size: 3 pad: 1 stride: 2 group: 2"
        x = net.add(conv, net.input(2, 4, 11, 12), settings, net.learned(6, 2, 3, 3))
        net.add(relu, x, tops=x)
        y = net.add(lrn, x, "lrn local_size: 5 alpha: 0.8 beta: 0.75")
        y = net.add(pool, y, "pooling pool: MAX kernel_size: 3 stride: 2")
        y = net.add(product, y, "inner_product num_output: 7", net.learned(7, 54))
        net.add(dropout, y, "dropout dropout_ratio: 0.5", tops=y)
        yield net.returns(x, net.add(softmax, y))


def windows():
    net = Net("convolutions")
    x = net.input(1, 4, 7, 8)
    uneven = "kernel_h: 1 kernel_w: 3 pad_h: 0 pad_w: 2 stride_h: 2 stride_w: 1 dilation: 2"
    halves = [np.float16(each) for each in net.learned(5, 4, 1, 3)]
    doubling = "num_output: 6 group: 2 kernel_size: 4 stride: 2 pad: 1 bias_term: false"
    yield net.returns(
        net.add("Convolution", x, f"convolution num_output: 5 {uneven}", halves),
        net.add("Deconvolution", x, f"convolution {doubling}", net.learned(4, 3, 4, 4)[:1]),
        net.add("InnerProduct", x, "inner_product num_output: 3 axis: 2", net.learned(3, 56)),
    )

    net = Net("pooling")
    x = net.input(2, 3, 8, 9)
    settings = (
        "pool: AVE kernel_size: 3 stride: 2 pad: 1",
        "pool: AVE kernel_size: 3 stride: 2",
        "pool: MAX kernel_h: 2 kernel_w: 3 stride: 2 pad: 1",
        "pool: MAX kernel_size: 3 stride: 2 ceil_mode: false",
        "pool: AVE global_pooling: true",
        "pool: MAX global_pooling: true",
    )
    yield net.returns(*(net.add("Pooling", x, f"pooling {each}") for each in settings))


def arithmetic():
    net = Net("activations")
    x = net.input(2, 3, 2, 5, low=-3, high=3)
    yield net.returns(
        *(net.add(kind, x) for kind in ("Sigmoid", "TanH", "AbsVal", "BNLL", "ELU", "ReLU6")),
        net.add("ReLU", x, "relu negative_slope: 0.2"),
        net.add("PReLU", x, blobs=[net.values(3)]),
        net.add("Power", x, "power power: 1.5 scale: -0.5 shift: 2"),
        net.add("Exp", x, "exp base: 2 scale: 0.5 shift: -1"),
        net.add("Dropout", x, "dropout dropout_ratio: 0.25 scale_train: false"),
    )

    net = Net("joins")
    x, y, gate = net.input(2, 4, 3, 5), net.input(2, 4, 3, 5), net.input(2, 4)
    yield net.returns(
        net.add("Eltwise", f"{x} {y} {x}", "eltwise coeff: 2 coeff: -1 coeff: 1"),
        net.add("Eltwise", f"{x} {y}", "eltwise operation: PROD"),
        net.add("Eltwise", f"{x} {y}", "eltwise operation: MAX"),
        net.add("Scale", f"{x} {gate}", "scale axis: 0"),
        net.add("Concat", f"{x} {y}", "concat axis: 3"),
    )

    # cv::dnn lacks these or ignores their settings, so NumPy gives Caffe's definitions.
    net = Net("beyond_opencv")
    x, offsets, matrix = net.input(2, 3, 4, 5), net.values(4, 5), net.weights(60, 2, fan_in=60)
    net.add("Silence", net.add("ReLU", x), tops=" ")
    net.add("Bias", x, "bias axis: 2 num_axes: 2", [offsets])
    net.add("Log", x, "log base: 2 scale: 0.5 shift: 3")
    net.add("Clip", x, "clip min: -0.25 max: 0.5")
    net.add("LRN", x, "lrn local_size: 5 alpha: 2 beta: 0.5 k: 3")
    net.add("InnerProduct", x, "inner_product num_output: 2 transpose: true bias_term: 0", [matrix])
    net.add("Axpy", f"{net.input(2, 3)} {x} {x}")
    data, gate = net.inputs.values()
    expected = [
        data + offsets,
        np.log2(data / 2 + 3),
        np.clip(data, -0.25, 0.5),
        data / np.sqrt(3 + 2 / 5 * np.square(data).sum(1, keepdims=True)),
        data.reshape(2, 60) @ matrix,
        gate[..., None, None] * data + data,
    ]
    net.data_sets.append(([data, gate], expected))
    yield net

    net = Net("norms")
    x = net.input(2, 6, 4, 5, low=-2, high=3)
    statistics = [net.values(6), net.values(6, low=1, high=4), np.float32([2.5])]
    normal = net.add("BatchNorm", x, "batch_norm eps: 0.001", statistics)
    yield net.returns(
        net.add("Scale", normal, "scale bias_term: true", [net.values(6), net.values(6)]),
        net.add("LRN", x, "lrn local_size: 3 alpha: 0.5 norm_region: WITHIN_CHANNEL"),
        net.add(
            "Normalize", x, "norm across_spatial: false channel_shared: false", [net.values(6)]
        ),
        net.add("Normalize", x, "norm across_spatial: true", [np.float32([20])]),
        net.add("MVN", x),
        net.add("MVN", x, "mvn across_channels: true normalize_variance: false"),
    )

    net = Net("normalize_large_values")
    x = net.input(1, 40, 3, 3, low=200, high=400)
    yield net.returns(net.add("Normalize", x, "norm across_spatial: false", [np.float32([20])]))


def shapes():
    net = Net("shapes")
    x, small = net.input(2, 6, 4, 5), net.input(2, 6, 2, 3)
    net.add("Slice", x, "slice slice_point: 1 slice_point: 4", tops="a b c")
    net.add("Slice", x, "slice axis: 2", tops="upper lower")
    net.add("Split", small, tops="left right")
    yield net.returns(
        net.add("Concat", "c a b"),
        net.add("Eltwise", "upper lower"),
        net.add("Eltwise", "left right", "eltwise operation: PROD"),
        net.add("Crop", f"{x} {small}", "crop offset: 1 offset: 2"),
        net.add("Flatten", x, "flatten axis: 1 end_axis: 2"),
        net.add("Reshape", x, "reshape shape { dim: 0 dim: -1 dim: 2 }"),
        net.add("Reshape", x, "reshape shape { dim: 2 dim: -1 } axis: 1 num_axes: 1"),
        net.add("Permute", x, "permute order: 0 order: 2 order: 3 order: 1"),
        net.add("Softmax", x, "softmax axis: 2"),
        net.add("ShuffleChannel", x, "shuffle_channel group: 2"),
    )


VARIANCES = "variance: 0.1 variance: 0.1 variance: 0.2 variance: 0.2"


def detectors():
    net = Net("prior_boxes_at_two_sizes")
    both = f"{net.input(1, 1, 3, 4)} {net.input(1, 1, 12, 20)}"
    settings = (
        f"min_size: 4 max_size: 9 aspect_ratio: 2 aspect_ratio: 3 {VARIANCES}",
        "min_size: 3 min_size: 6 aspect_ratio: 2 flip: false clip: false variance: 0.3 step: 6",
        f"min_size: 5 step_h: 3 step_w: 4 offset: 0.25 {VARIANCES}",
        f"width: 3 width: 7 height: 5 height: 2 {VARIANCES}",
    )
    other = dict(input_0=net.values(1, 1, 2, 2), input_1=net.values(1, 1, 18, 14))
    yield net.returns(
        *(net.add("PriorBox", both, f"prior_box {each}") for each in settings), also=[other]
    )

    net = Net("ssd")
    both = f"{net.input(1, 1, 5, 6)} {net.input(1, 1, 15, 18)}"
    priors = net.add("PriorBox", both, f"prior_box min_size: 6 aspect_ratio: 2 {VARIANCES}")
    shared, apart = net.input(2, 90 * 4), net.input(2, 90 * 16)
    scores = net.feed("scores", net.scores(2, 90 * 4))

    def detect(deltas, settings, background=0, code="CENTER_SIZE"):
        settings += f" share_location: {str(deltas == shared).lower()} code_type: {code}"
        settings += f" num_classes: 4 background_label_id: {background}"
        return net.add(
            "DetectionOutput", f"{deltas} {scores} {priors}", f"detection_output {settings}"
        )

    nms = "nms_param { nms_threshold: 0.45 top_k: 30 }"
    yield net.returns(
        detect(shared, f"{nms} keep_top_k: 20 confidence_threshold: 0.01"),
        detect(shared, f"{nms} keep_top_k: 60 confidence_threshold: 0.9 clip: true", background=2),
        detect(apart, "nms_param { nms_threshold: 0.2 } keep_top_k: 50", background=9),
        detect(shared, f"{nms} keep_top_k: 25", code="CORNER"),
        detect(shared, f"{nms} keep_top_k: 5 confidence_threshold: 1"),
    )

    net = Net("roi_pooling")
    regions = [
        [0, 0, 0, 35, 27], [1, 5, 3, 20.5, 26], [1, 8, 8, 8, 8], [0, -9, -6, 11, 9],
        [0, 30, 20, 70, 50], [1, 50, 50, 60, 60], [0, 20, 18, 4, 2], [1, 2, 6, 30, 10],
    ]  # fmt: skip
    both = f"{net.input(2, 9, 7, 9)} {net.feed('regions', np.float32(regions))}"
    settings = "roi_pooling pooled_h: 3 pooled_w: 4 spatial_scale: 0.25"
    yield net.returns(net.add("ROIPooling", both, settings))

    net = Net("faster_rcnn", "float_ports")
    features, deltas = net.input(1, 3, 6, 7), net.input(1, 24, 6, 7, low=-0.4, high=0.4)
    scores = net.feed("scores", net.scores(1, 12, 6, 7))
    size = net.feed("im_info", np.float32([[90, 110, 1.5]]))
    anchors = "ratio: 0.5 ratio: 1 ratio: 2 scale: 2 scale: 3 feat_stride: 16 base_size: 16"
    settings = f"proposal {anchors} pre_nms_topn: 150 post_nms_topn: 20 nms_thresh: 0.5"
    regions = net.add("Proposal", f"{scores} {deltas} {size}", settings)
    settings = "roi_pooling pooled_h: 2 pooled_w: 2 spatial_scale: 0.0625"
    pooled = net.add("ROIPooling", f"{features} {regions}", settings)
    net.add("Slice", regions, "slice slice_point: 1", tops="images corners")
    priors = net.add("Reshape", "corners", "reshape shape { dim: 1 dim: 1 dim: -1 }")
    bottoms = (
        f"{net.input(1, 20 * 12, low=-0.3, high=0.3)} {net.feed('classes', net.scores(1, 60))}"
    )
    settings = (
        "detection_output num_classes: 3 share_location: false background_label_id: 0"
        " nms_param { nms_threshold: 0.3 } code_type: CENTER_SIZE keep_top_k: 30"
        " variance_encoded_in_target: true normalized_bbox: false"
    )
    yield net.returns(regions, pooled, net.add("DetectionOutput", f"{bottoms} {priors}", settings))


def cases():
    for group in (classifiers, windows, arithmetic, shapes, detectors):
        yield from group()
