"""Checks what trained models still get right in 8 bits. It exits with 1 if a check fails.

classifier    how often a classifier from the model hub keeps float32's top class
detectors     whether ultraface and YOLOX-nano still find what they find in float32
onnxruntime   a ResNet that ONNX Runtime has quantised, against ONNX Runtime's outputs

Needs OpenCV, torch, timm, transformers and onnxruntime for Python. The photos are those that
scikit-image, scikit-learn and matplotlib install; none serves both to calibrate and to test.
"""

import argparse
import importlib.util
import json
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

BUILT_PROGRAM = Path(__file__).resolve().parent.parent / "build/release/bin/saker"
CALIBRATION_PHOTOS = (
    "skimage/data/motorcycle_left.png",
    "skimage/data/camera.png",
    "sklearn/datasets/images/china.jpg",
    "sklearn/datasets/images/flower.jpg",
    "matplotlib/mpl-data/sample_data/grace_hopper.jpg",
)
TEST_PHOTOS = tuple(
    f"skimage/data/{name}" for name in ("astronaut.png", "chelsea.png", "coffee.png", "rocket.jpg")
)
CALIBRATION_CROPS = 40
VIT = "google/vit-base-patch16-224"
LEAST_AGREEMENT = 0.95
LEAST_OVERLAP = 0.7
LEAST_SCORE = 0.4


@dataclass(frozen=True)
class Saker:
    program: Path
    backend: str
    folder: Path

    def call(self, *words: Any) -> str:
        command = [str(word) for word in (self.program, *words, "--backend", self.backend)]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    def on_cpu(self) -> "Saker":
        return replace(self, backend="cpu")

    def calibrate(self, model: Path, samples: Iterable[Array], options: list[str]) -> Path:
        folder = self.folder / model.stem
        folder.mkdir(exist_ok=True)
        for number, sample in enumerate(samples):
            np.save(folder / f"{number:03}.npy", sample)
        engine = folder.with_suffix(".saker")
        words = ("build", model, "--calibrate", folder, *options, "-o", engine)
        print(self.on_cpu().call(*words), end="")
        return engine

    def run(self, model: Path, batch: Array, *options: str) -> list[Array]:
        np.save(self.folder / "input.npy", batch)
        words = ("--input", self.folder / "input.npy", "--out-dir", self.folder, *options)
        count = len(self.call("run", model, *words).splitlines())
        return [np.load(self.folder / f"output_{index}.npy") for index in range(count)]

    def steps(self, model: Path, *options: str) -> list[str]:
        plan = json.loads(self.call("inspect", model, "--json", *options))
        return [f"{step['op']} {step['precision']}" for step in plan["steps"]]


def packaged(name: str) -> Path:
    package, _, rest = name.partition("/")
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        sys.exit(f"{name} needs the Python package {package}")
    return Path(spec.origin).parent / rest


def read_photo(file: Path) -> Array:
    photo: Array | None = cv2.imread(str(file))
    if photo is None:
        sys.exit(f"cannot read {file}")
    return photo


def crops(files: list[Path], count: int, aspect: float = 1) -> Iterator[Array]:
    """Seeded: from a half to all of what fits in the photo, and mirrored half of the time."""
    random = np.random.default_rng(0)
    photos = [read_photo(file) for file in files]
    for number in range(count):
        photo = photos[number % len(photos)]
        height = int(min(photo.shape[0], photo.shape[1] / aspect) * random.uniform(0.5, 1))
        width = int(height * aspect)
        top, left = random.integers(0, np.array(photo.shape[:2]) - (height, width) + 1)
        crop = photo[top : top + height, left : left + width]
        yield np.ascontiguousarray(crop[:, ::-1] if random.random() < 0.5 else crop)


def as_blob(image: Array) -> Array:
    return np.ascontiguousarray(image.transpose(2, 0, 1)[None], np.float32)


def imagenet_blob(photo: Array) -> Array:
    rgb = cv2.resize(photo, (224, 224), interpolation=cv2.INTER_AREA)[..., ::-1] / 255
    return as_blob((rgb - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225))


def vit_blob(photo: Array) -> Array:
    rgb = cv2.resize(photo, (224, 224), interpolation=cv2.INTER_AREA)[..., ::-1]
    return as_blob(rgb / 127.5 - 1)


def ultraface_blob(photo: Array) -> Array:
    return as_blob((cv2.resize(photo, (320, 240))[..., ::-1] - 127.0) / 128)


def yolox_blob(photo: Array) -> Array:
    factor = 416 / max(photo.shape[:2])
    fitted = cv2.resize(photo, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
    canvas = np.full((416, 416, 3), 114)
    canvas[: fitted.shape[0], : fitted.shape[1]] = fitted
    return as_blob(canvas)


def best_face(outputs: list[Array], photo: Array, _label: int) -> tuple[float, Array]:
    scores, boxes = outputs[0][0, :, 1], outputs[1][0]
    return scores.max(), boxes[scores.argmax()] * np.tile(photo.shape[1::-1], 2)


def best_object(outputs: list[Array], photo: Array, label: int) -> tuple[float, Array]:
    rows = outputs[0][0]
    scores = rows[:, 4] * rows[:, 5 + label]
    cells = [(x, y, s) for s in (8, 16, 32) for y in range(416 // s) for x in range(416 // s)]
    row, (x, y, stride) = rows[scores.argmax()], cells[scores.argmax()]
    centre, half = (row[:2] + np.array([x, y])) * stride, np.exp(row[2:4]) * stride / 2
    return scores.max(), np.concatenate([centre - half, centre + half]) * max(photo.shape) / 416


def overlap(first: Array, second: Array) -> float:
    common = np.maximum(np.minimum(first[2:], second[2:]) - np.maximum(first[:2], second[:2]), 0)
    areas = np.prod(first[2:] - first[:2]) + np.prod(second[2:] - second[:2])
    return float(common.prod() / (areas - common.prod()))


def pretrained(name: str) -> Any:
    if name == VIT:
        from transformers import ViTForImageClassification

        return ViTForImageClassification.from_pretrained(name, attn_implementation="eager")
    import timm

    return timm.create_model(name, pretrained=True)


def classifier_file(arguments: argparse.Namespace, folder: Path) -> Path:
    if arguments.onnx:
        return arguments.onnx
    import torch

    file = folder / "classifier.onnx"
    network = pretrained(arguments.network).eval()
    names = {"input_names": ["image"], "dynamic_axes": {"image": {0: "batch"}}}
    torch.onnx.export(network, (torch.zeros(1, 3, 224, 224),), file, dynamo=False, **names)
    return file


def onnxruntime_outputs(model: Path, blobs: list[Array]) -> Array:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # Without VNNI, its integer sums otherwise saturate at 16 bits.
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    return np.concatenate([session.run(None, {name: blob})[0] for blob in blobs])


def saker_outputs(saker: Saker, model: Path, blobs: list[Array], batch: int = 40) -> Array:
    batches = [np.concatenate(blobs[at : at + batch]) for at in range(0, len(blobs), batch)]
    return np.concatenate([saker.run(model, each)[0] for each in batches])


def compare_classes(name: str, found: Array, expected: Array) -> tuple[float, float]:
    same = int((found.argmax(1) == expected.argmax(1)).sum())
    error = float(np.linalg.norm(found - expected) / np.linalg.norm(expected))
    print(f"{name}: the same top class on {same} of {len(found)} crops; relative error {error:.4f}")
    return same / len(found), error


def check_classifier(saker: Saker, arguments: argparse.Namespace) -> bool:
    model = classifier_file(arguments, saker.folder)
    to_blob = vit_blob if arguments.network == VIT else imagenet_blob
    blobs = [to_blob(crop) for crop in crops(arguments.test, arguments.crops)]
    expected = onnxruntime_outputs(model, blobs)
    agrees = True
    for precision in arguments.precision:
        samples = map(to_blob, crops(arguments.calibration, arguments.samples))
        engine = saker.calibrate(model, samples, ["--precision", precision, *arguments.options])
        print(dict(Counter(saker.steps(engine))))
        found = saker_outputs(saker, engine, blobs)
        share, _ = compare_classes(f"{precision} against float32", found, expected)
        agrees &= share >= LEAST_AGREEMENT
    return agrees


def check_detector(
    saker: Saker,
    model: Path,
    engine: Path,
    to_blob: Callable[[Array], Array],
    best: Callable[[list[Array], Array, int], tuple[float, Array]],
    wanted: list[tuple[str, Path, int]],
) -> bool:
    print(dict(Counter(saker.steps(engine))))
    kept = True
    for name, file, label in wanted:
        photo = read_photo(file)
        score, box = best(saker.run(engine, to_blob(photo)), photo, label)
        float_score, float_box = best(saker.on_cpu().run(model, to_blob(photo)), photo, label)
        shared = overlap(box, float_box)
        corners = box.round().astype(int).tolist()
        print(f"{name}: {score:.2f} at {corners}; float32 {float_score:.2f}; overlap {shared:.2f}")
        kept &= bool(score >= LEAST_SCORE and shared >= LEAST_OVERLAP)
    return kept


def check_detectors(saker: Saker, arguments: argparse.Namespace) -> bool:
    if not arguments.ultraface or not arguments.yolox:
        sys.exit("detectors needs --ultraface and --yolox")
    astronaut, cat, cup = arguments.test[:3]
    samples = map(ultraface_blob, crops(arguments.calibration, CALIBRATION_CROPS, 4 / 3))
    engine = saker.calibrate(arguments.ultraface, samples, arguments.options)
    wanted = [("face", astronaut, 1)]
    face = check_detector(saker, arguments.ultraface, engine, ultraface_blob, best_face, wanted)

    samples = map(yolox_blob, crops(arguments.calibration, CALIBRATION_CROPS, 4 / 3))
    options = ["--error-budget", arguments.yolox_budget, *arguments.options]
    engine = saker.calibrate(arguments.yolox, samples, options)
    wanted = [("person", astronaut, 0), ("cat", cat, 15), ("cup", cup, 41)]
    return check_detector(saker, arguments.yolox, engine, yolox_blob, best_object, wanted) and face


def check_onnxruntime(saker: Saker, arguments: argparse.Namespace) -> bool:
    """Roundings that go the other way add up, but stay well below the error of quantising."""
    import onnx
    from onnxruntime import quantization

    model = classifier_file(arguments, saker.folder)
    name = onnx.load(model).graph.input[0].name
    blobs = [imagenet_blob(crop) for crop in crops(arguments.test, 16)]
    in_float = onnxruntime_outputs(model, blobs)

    class Samples(quantization.CalibrationDataReader):
        def __init__(self) -> None:
            self.feeds = ({name: imagenet_blob(c)} for c in crops(arguments.calibration, 10))

        def get_next(self) -> dict[str, Array] | None:
            return next(self.feeds, None)

    agrees = True
    for form, activations in (("QDQ", "QInt8"), ("QDQ", "QUInt8"), ("QOperator", "QUInt8")):
        file = saker.folder / f"{form}_{activations}.onnx"
        quantization.quantize_static(
            model,
            file,
            Samples(),
            quantization.QuantFormat[form],
            per_channel=True,
            activation_type=quantization.QuantType[activations],
        )
        expected = onnxruntime_outputs(file, blobs)
        _, its_error = compare_classes(f"{file.stem}, its own against float32", expected, in_float)
        _, error = compare_classes(
            "  Saker against it", saker_outputs(saker, file, blobs), expected
        )
        steps = saker.steps(file)
        convolutions = [at for at, step in enumerate(steps) if step.startswith("Conv")]
        between = Counter(steps[convolutions[0] : convolutions[-1] + 1])
        print(f"  from the first convolution to the last: {dict(between)}")
        agrees &= error < its_error / 2 and all(step.endswith("int8") for step in between)
    return agrees


CHECKS = {
    "classifier": check_classifier,
    "detectors": check_detectors,
    "onnxruntime": check_onnxruntime,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="Other options go to `saker build`.",
        allow_abbrev=False,
    )
    parser.add_argument("check", choices=CHECKS)
    parser.add_argument("--saker", type=Path, default=BUILT_PROGRAM)
    parser.add_argument("--backend", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--network", default="resnet18.a1_in1k", help=f"one of timm's, or {VIT}")
    parser.add_argument("--onnx", type=Path, help="its export, in place of the download")
    parser.add_argument("--precision", nargs="+", choices=("int8", "fp8"), default=["int8"])
    parser.add_argument("--samples", type=int, default=CALIBRATION_CROPS, help="for a classifier")
    parser.add_argument("--crops", type=int, default=400, help="that it is tested on")
    parser.add_argument("--ultraface", type=Path, help="version-RFB-320.onnx")
    parser.add_argument("--yolox", type=Path, help="yolox_nano.onnx")
    parser.add_argument("--yolox-budget", default="0.05")
    parser.add_argument("--calibration", type=Path, nargs="+", help="photos to calibrate on")
    parser.add_argument("--test", type=Path, nargs="+", help="photos: astronaut, cat, cup, others")
    arguments, options = parser.parse_known_args()
    arguments.options = options
    arguments.calibration = arguments.calibration or [packaged(p) for p in CALIBRATION_PHOTOS]
    arguments.test = arguments.test or [packaged(photo) for photo in TEST_PHOTOS]
    with tempfile.TemporaryDirectory() as folder:
        saker = Saker(arguments.saker, arguments.backend, Path(folder))
        sys.exit(0 if CHECKS[arguments.check](saker, arguments) else 1)


if __name__ == "__main__":
    main()
