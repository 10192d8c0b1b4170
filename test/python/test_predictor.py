"""saker.Predictor: what crosses between Python and C++. test/tasks has the decoding itself."""

import json
import pickle
import subprocess
import sys

import cv2
import numpy as np
import PIL.Image
import pytest
from onnx import helper
from small_models import model

import saker

PHOTO = np.zeros((128, 128, 3), np.uint8)
PHOTO[32:64, 64:96] = (0, 0, 255)  # red, in BGR


def red_cells(masks):
    """As Ultralytics exports a detector: a box for each cell of 16 pixels, scored by its red."""
    centres = (np.indices((4, 4))[::-1].reshape(1, 2, 16) * 16 + 8).astype(np.float32)
    constants = {
        "boxes": np.concatenate([centres, np.full_like(centres, 16)], 1),
        "weights": np.array([[0, 0, 0], [10 + np.log(9), 0, 0]], np.float32).reshape(2, 3, 1, 1),
        "biases": np.full(2, -10, np.float32),
        "rows": np.array([1, 2, 16]),
    }
    nodes = [
        helper.make_node(
            "AveragePool", ["images"], ["cells"], kernel_shape=[16] * 2, strides=[16] * 2
        ),
        helper.make_node("Conv", ["cells", "weights", "biases"], ["maps"]),
        helper.make_node("Reshape", ["maps", "rows"], ["logits"]),
        helper.make_node("Sigmoid", ["logits"], ["scores"]),
        helper.make_node("Concat", ["boxes", "scores"] + ["mix"] * masks, ["output0"], axis=1),
    ]
    outputs = {"output0": [1, 6 + 3 * masks, 16]}
    if masks:  # the prototypes are the colours, and a mask is where red is over green
        constants["mix"] = np.array([10, -10, 0], np.float32).reshape(1, 3, 1).repeat(16, 2)
        nodes.append(
            helper.make_node(
                "AveragePool", ["images"], ["output1"], kernel_shape=[4] * 2, strides=[4] * 2
            )
        )
        outputs["output1"] = [1, 3, 16, 16]
    metadata = {
        "task": "segment" if masks else "detect",
        "imgsz": "[64, 64]",
        "names": "{0: 'nothing', 1: 'red é'}",
    }
    return model(nodes, {"images": [1, 3, 64, 64]}, outputs, constants, metadata)


@pytest.fixture
def detector(tmp_path):
    (tmp_path / "red.onnx").write_bytes(red_cells(masks=False))
    return tmp_path / "red.onnx"


def assert_finds_the_square(prediction):
    assert prediction.image_size == (128, 128)
    assert [(each.class_id, each.name) for each in prediction.objects] == [(1, "red é")]
    np.testing.assert_allclose(prediction.boxes, [[64, 32, 96, 64]], atol=0.01)
    np.testing.assert_allclose(prediction.scores, [0.9], atol=0.02)


def test_keeps_the_depth_of_pillows_images(detector):
    predictor = saker.Predictor(detector, family="yolov8", device="cpu")
    grey = np.where(PHOTO[..., 2], 65535, 3000).astype(np.uint16)
    [found] = predictor([PIL.Image.fromarray(grey)])
    assert_finds_the_square(found)
    for dtype in (np.int32, np.float32):
        with pytest.raises((saker.Error, TypeError)):
            predictor([PIL.Image.fromarray(grey.astype(dtype))])


def test_takes_images_in_every_form(detector, device, tmp_path):
    predictor, file = (
        saker.Predictor(detector, family="yolov8", device=device),
        tmp_path / "photo.png",
    )
    assert (predictor.task, predictor.class_names) == ("detect", ["nothing", "red é"])
    saker.write_image(file, PHOTO)
    np.testing.assert_array_equal(cv2.imread(str(file)), PHOTO)
    planes = cv2.cvtColor(PHOTO, cv2.COLOR_BGR2YUV_I420)
    chroma = planes[128:].reshape(2, 64, 64).transpose(1, 2, 0)
    images = [PHOTO, np.asfortranarray(PHOTO), file, str(file), file.read_bytes()]
    found = predictor([*images, saker.Nv12(planes[:128], chroma)])
    found += predictor(PHOTO) + predictor(np.stack([PHOTO] * 2)) + predictor(file)
    found += predictor(bytearray(file.read_bytes()))
    found += predictor([PHOTO[..., ::-1]], order="rgb")
    assert len(found) == 12
    for prediction in found:
        assert_finds_the_square(prediction)
    assert predictor([]) == []
    assert predictor(PHOTO, score=0.95)[0].boxes.shape == (0, 4)


def test_takes_tensors_in_their_streams_order(detector, gpu):
    torch = pytest.importorskip("torch")
    predictor, photo = saker.Predictor(detector, family="yolov8"), torch.from_numpy(PHOTO).cuda()
    predictor(photo)
    with torch.cuda.stream(torch.cuda.Stream()):
        frame = torch.zeros_like(photo)
        torch.cuda._sleep(100_000_000)
        frame += photo
        assert_finds_the_square(predictor(frame)[0])


def test_masks_pictures_and_json(device):
    engine = saker.Engine.from_bytes("onnx", red_cells(masks=True), device=device)
    [prediction] = saker.Predictor(engine)(PHOTO)
    assert_finds_the_square(prediction)
    mask, red = prediction.objects[0].mask, PHOTO[..., 2] > 0
    assert (mask.to_array() & red).sum() / (mask.to_array() | red).sum() > 0.75
    assert mask.to_array()[mask.outline()[:, 1], mask.outline()[:, 0]].all()
    [entry] = json.loads(prediction.to_json("photo"))["objects"]
    assert (entry["name"], len(entry["outline"])) == ("red é", len(mask.outline()))
    before = PHOTO.copy()
    assert (prediction.draw(PHOTO) != PHOTO).any()
    np.testing.assert_array_equal(PHOTO, before)
    prediction.objects.clear()
    np.testing.assert_array_equal(prediction.draw(PHOTO), PHOTO)


def test_draws_a_mask_whose_rows_are_padded():
    photo = cv2.resize(PHOTO, (160, 160))
    [prediction] = saker.Predictor(saker.Engine.from_bytes("onnx", red_cells(masks=True)))(photo)
    assert (prediction.draw(photo)[60, 100] != photo[60, 100]).any()


def test_draws_on_an_image_in_any_form_that_it_takes(tmp_path):
    pillow = pytest.importorskip("PIL.Image")
    path = tmp_path / "photo.png"
    cv2.imwrite(str(path), PHOTO)
    [prediction] = saker.Predictor(saker.Engine.from_bytes("onnx", red_cells(masks=True)))(path)
    for image in path, str(path), path.read_bytes(), pillow.open(path):
        np.testing.assert_array_equal(prediction.draw(image), prediction.draw(PHOTO))
    with pytest.raises(TypeError, match="NV12"):
        prediction.draw(saker.Nv12(PHOTO[..., 0]))


def test_classifies_and_is_pickled_with_what_lay_beside_its_model(tmp_path):
    nodes = [helper.make_node("ReduceMean", ["x"], ["logits"], axes=[2, 3], keepdims=0)]
    (tmp_path / "model.onnx").write_bytes(model(nodes, {"x": [1, 3, 8, 8]}, {"logits": [1, 3]}))
    (tmp_path / "config.json").write_text(json.dumps({"id2label": dict(enumerate("rgb"))}))
    predictor = saker.Predictor(tmp_path / "model.onnx", task="classify", mean=0, scale=1 / 255)
    red = np.full((8, 8, 3), (0, 0, 255), np.uint8)
    for each in predictor, pickle.loads(pickle.dumps(predictor)):
        [prediction] = pickle.loads(pickle.dumps(each(red)))
        assert prediction.objects[0].name == "r"
        expected = np.exp([1, 0, 0]) / (np.e + 2)
        np.testing.assert_allclose(prediction.probabilities, expected, atol=1e-4)


def test_says_what_is_wrong(detector):
    predictor = saker.Predictor(detector, family="yolov8")
    with pytest.raises(saker.Error, match="absent.jpg"):
        predictor("absent.jpg")
    with pytest.raises(saker.Error, match="float32"):
        predictor(PHOTO.astype(np.float32))
    with pytest.raises(TypeError, match="NoneType"):
        predictor([None])
    with pytest.raises(TypeError, match="no option 'conf'"):
        saker.Predictor(detector, conf=0.5)
    with pytest.raises(saker.Error, match="letterbox"):
        saker.Predictor(detector, family="yolov8", fit="pad")


def test_a_trained_detector(trained, device):
    path = trained / "yolox_nano" / "yolox_nano.onnx"
    [found] = saker.Predictor(path, device=device, class_names="coco")(
        trained / "photos" / "astronaut.png"
    )
    assert found.objects[0].name == "person"
    # As ONNX Runtime finds it.
    np.testing.assert_allclose(found.boxes[0], [11, 20, 368, 507], atol=8)


def test_the_package_has_the_program():
    command = [sys.executable, "-B", "-m", "saker", "doctor"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert f"Saker         {saker.__version__}" in report
    assert "CPU           works" in report
    assert ("GPU           works" in report) == (saker.get_device() == "GPU")
    assert ("To use a GPU" in report) == (saker.get_device() == "CPU")
