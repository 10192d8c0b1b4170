"""TFLite_Detection_PostProcess and MediaPipe's ops: against LiteRT, or NumPy where it lacks one."""

import numpy as np
from flatbuffers import flexbuffers
from tflite_model import Model

SAME, VALID = 1, 2
DETECTOR = {
    "num_classes": 3,
    "max_detections": 8,
    "max_classes_per_detection": 1,
    "nms_iou_threshold": 0.4,
    "nms_score_threshold": 0.5,
    "y_scale": 10.0,
    "x_scale": 9.0,
    "h_scale": 5.0,
    "w_scale": 4.0,
}


def packed(*fields):
    return np.int32(fields).tobytes()


def detector(m, columns, **changes):
    anchors = np.hstack([m.values(12, 2, low=0.3, high=0.7), m.values(12, 2, low=0.3, high=0.5)])
    scores = m.scores(1, 12, columns)
    scores[0, 0, -3:] = 0.1, 0.5, 0.2  # at the threshold
    return m.op(
        "TFLite_Detection_PostProcess",
        m.input(1, 12, 6),
        m.feed(scores),
        anchors,
        custom=flexbuffers.Dumps({**DETECTOR, **changes}),
        to=[{"name": name} for name in ("found", "classes", "scores", "count")],
    )


def as_rows(outputs, per_box):
    """The table of cv::dnn, then LiteRT's outputs, of which it leaves the ends unwritten."""
    *lists, count = outputs
    for each in lists:
        each[:, int(count[0]) * per_box :] = 0
    boxes, classes, scores = (each[0] for each in lists)
    rows = np.column_stack([np.zeros_like(scores), classes, scores, boxes[:, [1, 0, 3, 2]]])
    return [rows[None, None], *lists, count]


def detections():
    names = [f"output {name}" for name in ("found", "found/boxes", "classes", "scores", "count")]
    for name, columns, changes in [
        ("across_classes", 4, {}),
        ("two_classes", 3, {"max_classes_per_detection": 2, "max_detections": 14}),
        ("within_classes", 4, {"use_regular_nms": True, "detections_per_class": 3}),
    ]:
        m = Model(f"detection_{name}", *names, "steps dynamic 0", as_caller=np.asarray)

        def then(outputs, changes=changes):
            return as_rows(outputs, changes.get("max_classes_per_detection", 1))

        m.returns(*detector(m, columns, **changes), then=then)
        yield m.also_on(m.fed[0], m.scores(1, 12, columns) * np.float32(0.5), then=then)


def whole_detector():
    m = Model("detector")
    image = m.feed(m.scores(1, 4, 4, 3))
    deltas, scores = m.RESHAPE(image, [1, 12, 4]), m.RESHAPE(m.SQUARE(image), [1, 12, 4])
    anchors = np.hstack([m.values(12, 2, low=0.2, high=0.8), m.values(12, 2, low=0.2, high=0.3)])
    chosen = flexbuffers.Dumps({**DETECTOR, "max_detections": 3})
    found = m.op(
        "TFLite_Detection_PostProcess", deltas, scores, anchors, custom=chosen, to=[{}] * 4
    )
    yield m.returns(*found, then=lambda outputs: [np.moveaxis(as_rows(outputs, 1)[0], 1, -1)])


def upsampling():
    m = Model("transpose_bias", delegate=True)
    x = m.input(1, 4, 6, 3)

    def spread(kernel, padding, strides, size):
        operands = x, m.filters(2, *kernel, 3), m.values(2)
        chosen = packed(padding, *strides[::-1])
        result = {"shape": [1, *size, 2]}
        return m.op("Convolution2DTransposeBias", *operands, custom=chosen, to=result)

    yield m.returns(spread((4, 3), SAME, (2, 1), (8, 6)), spread((3, 2), VALID, (2, 2), (9, 12)))

    m = Model("unpooling")
    x, y = m.input(2, 4, 6, 3), m.input(2, 2, 2, 3)
    chosen = packed(SAME, 3, 2, 3, 2, 0, 0, 0, 0, 0)
    best, places = m.op("MaxPoolingWithArgmax2D", x, custom=chosen, to=[{}, {}])
    windows = m.fed[0].reshape(2, 2, 2, 2, 3, 3).transpose(0, 1, 3, 5, 2, 4).reshape(2, 2, 2, 3, 6)
    spread_out = np.zeros_like(m.fed[0])
    for (n, row, column, c), place in np.ndenumerate(windows.argmax(-1)):
        spread_out[n, 2 * row + place // 3, 3 * column + place % 3, c] = m.fed[1][n, row, column, c]
    expected = [windows.max(-1), np.float32(windows.argmax(-1) + 0.1), spread_out]
    yield m.returns(
        best, places, m.op("MaxUnpooling2D", y, places, custom=chosen), expected=expected
    )


def turn(angle):
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def crop_matrix(landmarks, chosen):
    line = landmarks[chosen["right_rotation_idx"]] - landmarks[chosen["left_rotation_idx"]]
    angle = chosen["target_rotation_radians"] - np.arctan2(line[1], line[0])
    upright = landmarks[chosen["subset_idxs"], :2] @ turn(angle).T
    size = np.array([chosen["output_width"], chosen["output_height"]])
    matrix = np.eye(4)
    pixel = np.ptp(upright, axis=0) * [chosen["scale_x"], chosen["scale_y"]] / size
    matrix[:2, :2] = turn(-angle) @ np.diag(pixel)
    matrix[:2, 3] = turn(-angle) @ (upright.min(0) + upright.max(0)) / 2 - matrix[:2, :2] @ size / 2
    return matrix


def sampled(image, positions):
    """Bilinear, with zeros around the image."""
    rows, columns = (
        np.maximum(1 - abs(positions[..., 1 - axis, None] - np.arange(image.shape[axis])), 0)
        for axis in (0, 1)
    )
    return np.einsum("...y,...x,yxc->...c", rows, columns, image)


def attention():
    m = Model("attention_crop")
    image, landmarks = m.input(1, 7, 9, 2), m.input(1, 8, 3, low=1, high=7)
    chosen = {"left_rotation_idx": 1, "right_rotation_idx": 4, "subset_idxs": [0, 2, 3, 6, 7]}
    chosen |= {"target_rotation_radians": 0.25, "scale_x": 2.5, "scale_y": 1.75}
    size = {"output_height": 4, "output_width": 5}

    def custom(kind, *operands, **named):
        return m.op(kind, *operands, custom=flexbuffers.Dumps(named) if named else None, version=2)

    found = custom("Landmarks2TransformMatrix", landmarks, **chosen, **size)
    matrix = crop_matrix(np.float64(m.fed[1][0]), chosen | size)
    centres = np.stack(np.meshgrid(np.arange(5), np.arange(4)), -1) + 0.5
    positions = centres @ matrix[:2, :2].T + matrix[:2, 3] - 0.5
    inside = ((positions >= 0) & (positions <= [8, 6])).all(-1, keepdims=True)
    assert 0 < inside.mean() < 1
    moved = m.fed[1][0].copy()
    moved[:, :2] = moved[:, :2] @ matrix[:2, :2].T + matrix[:2, 3]
    warp = m.input(1, 7, 9, 2, low=-2, high=9)
    expected = matrix, sampled(m.fed[0][0], positions) * inside, moved
    yield m.returns(
        found,
        custom("TransformTensorBilinear", image, found, **size),
        custom("TransformLandmarks", landmarks, found),
        m.op("Resampler", image, warp),
        expected=[np.float32(a[None]) for a in (*expected, sampled(m.fed[0][0], m.fed[2][0]))],
    )


def cases():
    yield from detections()
    yield from whole_detector()
    yield from upsampling()
    yield from attention()
