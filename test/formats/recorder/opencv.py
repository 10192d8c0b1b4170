"""Expected outputs from cv::dnn."""

import tempfile
from pathlib import Path

import cv2
import numpy as np


def by_falling_score(detections):
    """cv::dnn groups an image's rows by class; Saker sorts them by score."""
    rows = detections[0, 0]
    return rows[np.lexsort((-rows[:, 2], rows[:, 0], rows[:, 2] == 0))][None, None]


def run(case, inputs, output):
    # A new net each time: cv::dnn keeps the first size's steps in PriorBox, and fuses in place.
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder) / f"model.{kind}" for kind in case.model]
        for file, contents in zip(files, case.model.values(), strict=True):
            file.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        net = cv2.dnn.readNet(*map(str, files))
    net.enableFusion(False)
    for name, array in inputs.items():
        net.setInput(array, name)
    result = net.forward(output)
    return by_falling_score(result) if net.getLayer(output).type == "DetectionOutput" else result


def recorded(case, outputs, *input_sets):
    case.options += [f"output {name}" for name in outputs]
    for inputs in input_sets:
        case.data_sets.append(
            (list(inputs.values()), [run(case, inputs, name) for name in outputs])
        )
    return case
