#!/usr/bin/env python3
"""Compares `saker predict` with Ultralytics on the same ONNX files.

It needs scripts/requirements/ultralytics.txt, so it is no part of ctest:
scripts/against_ultralytics.sh installs that and runs this.
"""

import argparse
import json
import multiprocessing
import pickle
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "perf"))
import seeded_yolo  # noqa: E402

# The model, and the options of its export.
CASES = {
    "detect": ("yolo11n", {}),
    "segment": ("yolo11n-seg", {"simplify": True}),
    "pose": ("yolo11n-pose", {}),
    "obb": ("yolo11n-obb", {}),
    "classify": ("yolo11n-cls", {}),
    "detect-nms": ("yolo11n", {"nms": True}),
    "segment-nms": ("yolo11n-seg", {"nms": True}),
    "obb-nms": ("yolo11n-obb", {"nms": True}),
    "segment-end2end": ("yolo26n-seg", {"nms": False}),
    "obb-end2end": ("yolo26n-obb", {"nms": False}),
    "pose-dynamic": ("yolo11n-pose", {"dynamic": True}),
}
MOST_PIXELS, LEAST_IOU, MOST_SCORE = 1, 0.98, 5e-3
# At the second threshold, most frames have no object.
THRESHOLDS = (0.25, 0.9)


def write_frames(folder):
    folder.mkdir(exist_ok=True)
    frames = {
        "landscape": seeded_yolo.scene(1280, 720, 10),
        "portrait": seeded_yolo.scene(427, 640, 11),
        "small": seeded_yolo.scene(203, 141, 12),
        "grey": cv2.cvtColor(seeded_yolo.scene(500, 375, 13), cv2.COLOR_BGR2GRAY),
        "16-bit": seeded_yolo.scene(640, 480, 14).astype(np.uint16) * 256 + 200,
        "rgba": np.dstack([seeded_yolo.scene(400, 400, 15), np.full((400, 400), 90, np.uint8)]),
        "1x1": np.array([[[200, 30, 90]]], np.uint8),
        "flat": np.full((300, 300, 3), 114, np.uint8),
    }
    for name, frame in frames.items():
        cv2.imwrite(str(folder / f"{name}.png"), frame)


def objects_of(result):
    if result.probs is not None:
        return [{"class": i, "score": float(result.probs.data[i])} for i in result.probs.top5]
    boxes = result.boxes if result.obb is None else result.obb
    objects = []
    for i in range(len(boxes)):
        each = {"class": int(boxes.cls[i]), "score": float(boxes.conf[i])}
        if result.obb is None:
            each["box"] = boxes.xyxy[i].numpy()
        else:
            each["corners"] = boxes.xyxyxyxy[i].numpy()
        if result.keypoints is not None:
            each["points"] = result.keypoints.data[i].numpy()
        if result.masks is not None:
            each["mask"] = np.flatnonzero(result.masks.data[i].numpy().T).astype(np.int32)
        objects.append(each)
    return objects


def reference(case, folder, size):
    """By threshold and frame. `retina_masks` gives the masks at the frame's size."""
    kept = folder / f"{case}.pickle"
    if not kept.exists():
        name, options = CASES[case]
        size = 224 if case == "classify" else size
        model = seeded_yolo.load(
            seeded_yolo.exported(name, size, folder / f"{case}.onnx", **options)
        )
        model.task = case.split("-")[0]
        found = {}
        for score in THRESHOLDS[: 1 if case == "classify" else None]:
            for file in sorted((folder / "frames").iterdir()):
                frame = cv2.imread(str(file), cv2.IMREAD_UNCHANGED)
                [result] = model.predict(frame, conf=score, retina_masks=True, device="cpu")
                found.setdefault(score, {})[file.name] = objects_of(result)
        kept.write_bytes(pickle.dumps(found))
    return pickle.loads(kept.read_bytes())


def pixels_apart(found, expected):
    keys = [key for key in ("box", "corners", "points") if key in expected]
    return max((np.abs(np.array(found[key]) - expected[key]).max() for key in keys), default=0)


def mask_iou(found, expected):
    counts = found["mask"]["counts"]
    pixels = np.repeat(np.arange(len(counts)) % 2 == 1, counts)
    shared = pixels[expected["mask"]].sum()
    return shared / (pixels.sum() + len(expected["mask"]) - shared)


def compare(case, expected, folder, saker, backend):
    objects = empty = 0
    unmatched, pixels, scores, ious = [], [0], [0], []
    for score, frames in expected.items():
        command = [saker, "predict", folder / f"{case}.onnx", folder / "frames", "--json", "--rle"]
        command += ["--backend", backend, "--no-fallback"]
        command += [] if score == THRESHOLDS[0] else ["--threshold", str(score)]
        for entry in json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout):
            frame = Path(entry["image"]).name
            rest = entry["objects"]
            empty += not frames[frame]
            for wanted in frames[frame]:
                objects += 1
                alike = [each for each in rest if each["class"] == wanted["class"]]
                found = min(alike, key=lambda each: pixels_apart(each, wanted), default=None)
                if found is None or pixels_apart(found, wanted) > MOST_PIXELS:
                    unmatched.append(f"{frame} lacks class {wanted['class']} {wanted['score']:.6f}")
                    continue
                rest.remove(found)
                pixels.append(pixels_apart(found, wanted))
                scores.append(abs(found["score"] - wanted["score"]))
                if "mask" in wanted:
                    ious.append(mask_iou(found, wanted))
            unmatched += [f"{frame} has class {each['class']} {each['score']:.6f}" for each in rest]
    agrees = not unmatched and max(scores) <= MOST_SCORE and min(ious, default=1) >= LEAST_IOU
    masks = f", IoU from {min(ious):.4f}, mean {np.mean(ious):.4f}" if ious else ""
    print(
        f"{'ok  ' if agrees and objects else 'FAIL'} {case} on {backend}: {objects} objects,"
        f" {empty} frames with none; within {max(pixels):.3f} pixels and a score of"
        f" {max(scores):.1e}{masks}; {len(unmatched)} unmatched",
        *unmatched[:6],
        sep="\n     ",
        flush=True,
    )
    return agrees and objects > 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="keeps the models and Ultralytics' results")
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--saker", default="build/release/bin/saker")
    parser.add_argument("--backends", nargs="*", default=["cpu"], choices=["cpu", "cuda"])
    parser.add_argument("--size", type=int, default=320)
    parser.add_argument("--jobs", type=int, default=1, help="exports side by side")
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    write_frames(given.folder / "frames")
    with multiprocessing.get_context("spawn").Pool(given.jobs) as pool:
        expected = pool.starmap(reference, [(c, given.folder, given.size) for c in given.cases])
    verdicts = [
        compare(case, results, given.folder, given.saker, backend)
        for backend in given.backends
        for case, results in zip(given.cases, expected, strict=True)
    ]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
