"""Programs that run on cv2.dnn and on saker.dnn, and must give the same values and types."""

import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from onnx import helper
from small_models import model, noise

import saker

sys.path.append(str(Path(__file__).parents[1] / "dnn_reference"))
import seeded_models

PICTURE = seeded_models.picture(96, 128)
BOXES = np.random.default_rng(0).integers(5, 40, (30, 4))
SCORES = np.random.default_rng(1).random(30, np.float32)


def assert_same(found, expected, tolerance=1e-3):
    assert type(found) is type(expected)
    if isinstance(found, (tuple, list)):
        for one, other in zip(found, expected, strict=True):
            assert_same(one, other, tolerance)
    elif isinstance(found, (np.ndarray, float)):
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=tolerance, strict=True)
    else:
        assert found == expected


def compare(program, tolerance=1e-3, ours=saker.dnn, theirs=cv2.dnn):
    if not cv2.__version__.startswith("4."):
        pytest.skip("the reference is OpenCV 4's dnn")
    expected = program(theirs)
    assert_same(program(ours), expected, tolerance)
    return expected


def net_of(dnn, data):
    return dnn.readNetFromONNX(np.frombuffer(data, np.uint8))


def test_has_the_constants():
    names = [name for name in dir(cv2.dnn) if name.startswith(("DNN_", "SOFT", "Soft"))]
    compare(lambda dnn: [getattr(dnn, name) for name in names])


def test_blobs():
    def program(dnn):
        params = dnn.Image2BlobParams()
        params.size, params.paddingmode = (32, 32), dnn.DNN_PMODE_LETTERBOX
        params.scalefactor, params.datalayout = (0.5, 0.25, 2), dnn.DNN_LAYOUT_NHWC
        blob = dnn.blobFromImage(PICTURE, 0.5, (32, 24), (1, 2, 3), swapRB=1, crop=np.False_)
        return [
            blob,
            dnn.blobFromImage(PICTURE[10:50, ::-2, ::-1], mean=5),
            dnn.blobFromImage(image=PICTURE[..., 0], size=np.array([8, 6]), ddepth=cv2.CV_8U),
            dnn.blobFromImage(PICTURE.astype(np.float32), 1, None, None),
            dnn.blobFromImages(np.stack([PICTURE, PICTURE[::-1]]), size=[16, 12]),
            dnn.blobFromImageWithParams(PICTURE, params),
            dnn.blobFromImagesWithParams([PICTURE, PICTURE[:64, :64]], param=params),
            dnn.imagesFromBlob(blob),
            (params.size, params.mean, params.paddingmode),
            params.blobRectToImageRect((4, 8, 8, 8), (128, 96)),
            params.blobRectsToImageRects([(4, 8, 8, 8)], (128, 96)),
        ]

    compare(program)


def test_suppression():
    turned = [((x, y), (w, h), 10.0 * i) for i, (x, y, w, h) in enumerate(BOXES.tolist())]
    compare(
        lambda dnn: [
            dnn.NMSBoxes(BOXES.tolist(), SCORES.tolist(), 0.2, 0.3),
            dnn.NMSBoxes(BOXES / 3, SCORES, np.float32(0.2), nms_threshold=0.3, top_k=9),
            dnn.NMSBoxes([], [], 0.5, 0.5),
            dnn.NMSBoxesBatched(BOXES, SCORES, [i % 3 for i in range(30)], 0.2, 0.3),
            dnn.NMSBoxesRotated(turned, SCORES, 0.2, 0.3),
            dnn.softNMSBoxes(BOXES, SCORES, 0.2, 0.3, method=dnn.SOFT_NMSMETHOD_SOFTNMS_LINEAR),
        ]
    )


def test_forwards(convolutional):
    def program(dnn):
        net = dnn.readNet(convolutional)
        net.setInput(noise(1, 3, 9, 8), scalefactor=2, mean=(1, 2, 3))
        names = net.getUnconnectedOutLayersNames()
        scaled = net.forward("features")
        net.setInput(noise(1, 3, 9, 8))  # cv2 would scale it again on each forward
        net.forward()
        ticks, times = net.getPerfProfile()
        return [
            scaled,
            names,
            net.forward("features"),
            net.forward(names),
            net.forward(None, "averages"),
            net.forwardAndRetrieve(["averages"]),
            net.getUnconnectedOutLayers().dtype.name,
            (type(ticks).__name__, times.dtype.name, net.empty()),
        ]

    compare(program)


def test_builds_and_edits_a_network():
    def program(dnn):
        net = dnn.Net()
        net.addLayerToPrev("pool", "Pooling", cv2.CV_32F, {"pool": "max", "kernel_size": 2})
        net.addLayerToPrev("leaky", "ReLU", cv2.CV_32F, {"negative_slope": 0.25})
        scale = net.addLayerToPrev("scale", "Scale", cv2.CV_32F, {"bias_term": 0})
        net.getLayer(scale).blobs = [noise(1, 3)]
        net.setInput(noise(1, 3, 6, 6))
        return [
            net.forward(),
            net.getLayerNames(),
            net.getLayerId("leaky"),
            (net.getLayer("leaky").type, net.getLayer("scale").blobs),
            net.getParam("scale"),
            net.getLayersShapes([1, 3, 6, 6]),
        ]

    compare(program)


class Repeat:
    """As a layer for cv2.dnn_registerLayer is written."""

    def __init__(self, params, blobs):
        self.times = params["times"]

    def getMemoryShapes(self, inputs):
        return [[*inputs[0][:3], inputs[0][3] * self.times]]

    def forward(self, inputs):
        return [np.repeat(inputs[0], self.times, 3)]


def repeating():
    nodes = [helper.make_node("Repeat", ["x"], ["y"], times=3)]
    return model(nodes, {"x": [1, 2, 3, 4]}, {"y": [1, 2, 3, 12]})


@pytest.fixture
def registered():
    def register(layer):
        saker.dnn.registerLayer("Repeat", layer)
        net = net_of(saker.dnn, repeating())
        net.setInput(noise(1, 2, 3, 4))
        return net

    yield register
    saker.dnn.unregisterLayer("Repeat")
    with pytest.raises(saker.Error, match="Repeat"):
        net_of(saker.dnn, repeating())


def test_runs_a_layer_written_in_python(registered, device):
    net, expected = registered(Repeat), np.repeat(noise(1, 2, 3, 4), 3, 3)
    if device == "cuda":
        net.setPreferableTarget(saker.dnn.DNN_TARGET_CUDA)
    engine = saker.Engine.from_bytes("onnx", repeating(), device=device)
    net.forwardAsync()  # a result that nobody waits for
    for found in net.forward(), net.forwardAsync().get(), engine.run(noise(1, 2, 3, 4))[0]:
        assert_same(found, expected)


@pytest.mark.parametrize(
    ("forward", "error", "words"),
    [
        (lambda self, inputs: 1 / 0, ZeroDivisionError, "division"),
        (lambda self, inputs: None, saker.Error, "must return a list of arrays, found NoneType"),
        (lambda self, inputs: inputs * 2, saker.Error, "gave 2 arrays, expected 1"),
        (lambda self, inputs: inputs, saker.Error, r"expected float32 of shape \[1,2,3,12\]"),
    ],
)
def test_a_layers_faults_are_exceptions(registered, forward, error, words):
    net = registered(type("Broken", (Repeat,), {"forward": forward}))
    with pytest.raises(error, match=words):
        net.forward()
    with pytest.raises(saker.Error, match=words):
        net.forwardAsync().get()


def test_simple_models(convolutional):
    def program(dnn):
        def made(kind, *outputs):
            each = kind(str(convolutional))
            each.setInputParams(scale=1 / 255, size=(32, 24), swapRB=True)
            return each.setOutputNames(outputs) and each

        return [
            made(dnn.Model, "features", "averages").predict(PICTURE),
            made(dnn.ClassificationModel, "averages").classify(PICTURE),
            made(dnn.SegmentationModel, "features").segment(PICTURE),
        ]

    compare(program)


def test_text_models():
    def program(dnn):
        finder = dnn.TextDetectionModel_DB(net_of(dnn, seeded_models.text_detector()))
        finder.setBinaryThreshold(0.3).setPolygonThreshold(0.5).setUnclipRatio(2)
        finder.setInputSize(128, 96)
        reader = dnn.TextRecognitionModel(net_of(dnn, seeded_models.text_recognizer()))
        reader.setDecodeType("CTC-greedy").setVocabulary(list("aéc字"))
        reader.setInputSize((64, 8))
        corners, scores = finder.detect(PICTURE)
        (centre, size, angle), *_ = finder.detectTextRectangles(PICTURE)[0]
        return [
            [(quad.dtype.name, quad.shape) for quad in corners[:1]],
            (scores.dtype.name, len(centre), len(size), type(angle).__name__),
            reader.recognize(PICTURE),
            reader.getVocabulary(),
        ]

    assert compare(program)[2] != ""


def test_face_models(tmp_path):
    (tmp_path / "faces.onnx").write_bytes(seeded_models.yunet_with_cells())
    (tmp_path / "embedder.onnx").write_bytes(seeded_models.embedder())

    def program(module):
        finder = module.FaceDetectorYN.create(tmp_path / "faces.onnx", "", (128, 96), 0.6)
        matcher = module.FaceRecognizerSF.create(tmp_path / "embedder.onnx", "")
        status, faces = finder.detect(PICTURE)
        aligned = matcher.alignCrop(PICTURE, faces[0])
        feature = matcher.feature(PICTURE[:56, :56].repeat(2, 0).repeat(2, 1))
        finder.setScoreThreshold(1)
        nothing = finder.detect(PICTURE)
        return status, faces[0], aligned.shape, matcher.match(feature, feature.copy()), nothing

    compare(program, ours=saker, theirs=cv2)


def test_trained_detectors(trained):
    photo = cv2.imread(str(trained / "photos" / "astronaut.png"))
    yolo = trained / "yolo_fastest" / "yolo-fastest-1.1"

    def program(dnn):
        net = dnn.readNetFromDarknet(f"{yolo}.cfg", f"{yolo}.weights")
        detector = dnn.DetectionModel(net)
        detector.setInputParams(scale=1 / 255, size=(320, 320), swapRB=True)
        return detector.detect(photo, 0.4, nmsThreshold=0.4), detector.detect(photo, 1)

    (classes, _, _), _ = compare(program, tolerance=1)
    assert 0 in classes


def test_says_what_is_wrong():
    with pytest.raises(saker.Error, match="absent.onnx"):
        saker.dnn.readNetFromONNX("absent.onnx")
    with pytest.raises(saker.Error, match="empty"):
        saker.dnn.blobFromImage(PICTURE[:0])
    with pytest.raises(TypeError):
        saker.dnn.blobFromImage(None)
    with pytest.raises(ValueError, match="x, y, width and height"):
        saker.dnn.NMSBoxes(np.ones((4, 5)), np.ones(5), 0.5, 0.5)
    with pytest.raises(saker.Error):
        saker.dnn.NMSBoxes(BOXES, SCORES[1:], 0.5, 0.5)
