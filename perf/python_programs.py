"""Runs real programs as they are, and with Saker in the place of their runtime.

It checks that the results agree, and prints the median time of each on the CPU. The programs are
RapidOCR, Ultralytics' predictor on an ONNX file, and cvlib's face detector, which is written for
cv2.dnn. It needs the packages rapidocr, ultralytics and cvlib, with OpenCV 4.
"""

import argparse
import importlib.metadata
import os
import runpy
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "YOLO_OFFLINE": "true", "YOLO_VERBOSE": "false"}

import cv2
import numpy as np

import saker

# What a program finds: exact things such as texts and classes, and numbers.
Findings = tuple[list[Any], list[float]]
Program = Callable[[], Findings]
ROUNDS = 9


def rapidocr_on_a_page() -> Program:
    from rapidocr import RapidOCR

    page = np.full((480, 800, 3), 255, np.uint8)
    lines = ["Invoice 2041", "Seven crates of apples", "Delivered on 12 March", "Total: 315.50 EUR"]
    for row, line in enumerate(lines):
        cv2.putText(page, line, (30, 90 + 100 * row), cv2.FONT_HERSHEY_DUPLEX, 1.5, (0, 0, 0), 2)
    reader = RapidOCR(params={"Global.log_level": "error"})

    def read() -> Findings:
        found = reader(page)
        return list(found.txts), [*found.boxes.ravel(), *found.scores]

    return read


def ultralytics_on(model: Path, photo: Path, score: float) -> Program:
    from ultralytics import YOLO

    yolo, image = YOLO(model, task="detect"), cv2.imread(str(photo))

    def detect() -> Findings:
        [found] = yolo.predict(image, device="cpu", conf=score)
        # Rounding decides the order of equal scores, so this is by class and place.
        rows = sorted(found.boxes.data.tolist(), key=lambda row: (row[5], sum(row[:4])))
        return [row[5] for row in rows], [number for row in rows for number in row[:5]]

    return detect


def cvlib_on(photo: Path) -> Program:
    # Importing the whole package would need TensorFlow, for its other parts.
    source = importlib.metadata.distribution("cvlib").locate_file("cvlib/face_detection.py")
    detect_face, image = runpy.run_path(str(source))["detect_face"], cv2.imread(str(photo))

    def detect() -> Findings:
        boxes, scores = detect_face(image)
        return np.array(boxes).tolist(), scores

    return detect


def measure(make: Callable[[], Program]) -> tuple[Findings, float]:
    program = make()
    findings, times = program(), []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        program()
        times.append(time.perf_counter() - start)
    return findings, 1000 * statistics.median(times)


def compare(name: str, make: Callable[[], Program], original: str, stand_in: object) -> None:
    (things, numbers), their_ms = measure(make)
    with mock.patch(original, stand_in):
        (our_things, our_numbers), our_ms = measure(make)
    if not things or our_things != things:
        raise SystemExit(f"{name} found {things}, and with Saker {our_things}")
    difference = np.abs(np.subtract(our_numbers, numbers)).max()
    print(
        f"{name}: {their_ms:.1f} ms, with Saker {our_ms:.1f} ms; the same {len(things)} findings, "
        f"with boxes and scores within {difference:.1g}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a detector that Ultralytics has exported")
    parser.add_argument("photo", type=Path, help="of a person")
    parser.add_argument("--score", type=float, default=0.25, help="that a box must have")
    arguments = parser.parse_args()
    model, photo, session = arguments.model, arguments.photo, saker.InferenceSession
    ocr_session = "rapidocr.inference_engine.onnxruntime.main.InferenceSession"
    compare("RapidOCR", rapidocr_on_a_page, ocr_session, session)
    compare(
        "Ultralytics",
        lambda: ultralytics_on(model, photo, arguments.score),
        "onnxruntime.InferenceSession",
        session,
    )
    compare("cvlib", lambda: cvlib_on(photo), "cv2.dnn", saker.dnn)


if __name__ == "__main__":
    main()
