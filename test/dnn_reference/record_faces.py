#!/usr/bin/env python3
"""Records what OpenCV's face models give with seeded weights, for face_test.cpp.

Run it with opencv-python-headless 4.13 for faces_4.13.yml.gz, and with 4.6, which reads YuNet's
older head, for faces_4.6.yml.gz.
"""

import tempfile
from pathlib import Path

import cv2
import numpy as np
import seeded_models

# Rows, columns, the least score, the most overlap, and top_k.
DETECTIONS = [(64, 96, 0.75, 0.3, 5000), (71, 79, 0.7, 0.1, 5000), (65, 127, 0.6, 0.5, 12)]


def store_model(file, name, model, folder):
    file.write(name, np.frombuffer(model, np.uint8)[None])
    path = Path(folder) / f"{name}.onnx"
    path.write_bytes(model)
    return str(path)


def record_detections(file, detector):
    file.startWriteStruct("detections", cv2.FileNode_SEQ)
    for rows, columns, score, overlap, top_k in DETECTIONS:
        image = seeded_models.picture(rows, columns)
        detector.setInputSize((columns, rows))
        detector.setScoreThreshold(score)
        detector.setNMSThreshold(overlap)
        detector.setTopK(top_k)
        faces = detector.detect(image)[1]
        file.startWriteStruct("", cv2.FileNode_MAP)
        recorded = dict(image=image, score=score, overlap=overlap, top_k=top_k, faces=faces)
        for key, value in recorded.items():
            file.write(key, value)
        file.endWriteStruct()
    file.endWriteStruct()


def record_recognitions(file, recognizer):
    image = seeded_models.picture(90, 120)
    upright = [40, 30, 70, 32, 56, 47, 43, 62, 66, 63]
    upside_down = [100, 80, 60, 70, 83, 52, 108, 40, 70, 28]
    mirrored = [70, 32, 40, 30, 56, 47, 66, 63, 43, 62]
    faces = np.float32([[0, 0, 9, 9, *points, 1] for points in (upright, upside_down, mirrored)])
    crops = [recognizer.alignCrop(image, face[None]) for face in faces]
    features = np.concatenate([recognizer.feature(crop).copy() for crop in crops])
    file.write("image", image)
    file.write("faces", faces)
    file.write("crops", np.concatenate(crops))
    file.write("features", features)
    for name, kind in {"cosine": 0, "distance": 1}.items():
        file.write(name, recognizer.match(features[:1].copy(), features[1:2].copy(), kind))


def main():
    version = tuple(int(part) for part in cv2.__version__.split(".")[:2])
    path = Path(__file__).with_name("faces_{}.{}.yml.gz".format(*version))
    file = cv2.FileStorage(str(path), cv2.FileStorage_WRITE)
    with tempfile.TemporaryDirectory() as folder:
        build = (
            seeded_models.yunet_with_priors if version < (4, 8) else seeded_models.yunet_with_cells
        )
        detector = store_model(file, "detector", build(), folder)
        record_detections(file, cv2.FaceDetectorYN.create(detector, "", (64, 64)))
        if version >= (4, 8):
            recognizer = store_model(file, "recognizer", seeded_models.embedder(), folder)
            record_recognitions(file, cv2.FaceRecognizerSF.create(recognizer, ""))
    file.release()


if __name__ == "__main__":
    main()
