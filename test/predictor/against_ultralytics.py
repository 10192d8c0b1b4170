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
# That has seeded_yolo, which brings PyTorch. A folder with all the results needs neither.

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
# Rounding decides whether an overlap of 0.7001 suppresses, so an object may agree at one of these.
BORDERLINE_IOUS = ("0.699", "0.701")


def write_frames(folder):
    import seeded_yolo

    folder.mkdir()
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
            each["mask"] = np.packbits(result.masks.data[i].numpy().T)
        objects.append(each)
    return objects


def reference(case, folder, size):
    """By threshold and frame. `retina_masks` gives the masks at the frame's size."""
    kept = folder / f"{case}.pickle"
    if not kept.exists():
        import seeded_yolo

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
                [result] = model.predict(
                    frame, imgsz=size, conf=score, retina_masks=True, device="cpu"
                )
                found.setdefault(score, {})[file.name] = objects_of(result)
        kept.write_bytes(pickle.dumps(found))
    return pickle.loads(kept.read_bytes())


def pixels_apart(found, expected):
    keys = [key for key in ("box", "corners", "points") if key in expected]
    return max((np.abs(np.array(found[key]) - expected[key]).max() for key in keys), default=0)


def mask_iou(found, expected):
    counts = found["mask"]["counts"]
    pixels = np.repeat(np.arange(len(counts)) % 2 == 1, counts)
    wanted = np.unpackbits(expected["mask"], count=len(pixels)).astype(bool)
    return np.count_nonzero(pixels & wanted) / np.count_nonzero(pixels | wanted)


def match(found, expected):
    """The pairs, and a line for each object that has no twin."""
    pairs, odd, rest = [], [], list(found)
    for wanted in expected:
        alike = [each for each in rest if each["class"] == wanted["class"]]
        twin = min(alike, key=lambda each: pixels_apart(each, wanted), default=None)
        if twin is None or pixels_apart(twin, wanted) > MOST_PIXELS:
            odd.append(f"lacks class {wanted['class']} {wanted['score']:.6f}")
        else:
            rest.remove(twin)
            pairs.append((twin, wanted))
    return pairs, odd + [f"has class {each['class']} {each['score']:.6f}" for each in rest]


def compare(case, expected, folder, saker, backend):
    def predict(images, *flags):
        command = [saker, "predict", folder / f"{case}.onnx", images, "--json", "--rle", *flags]
        command += ["--backend", backend, "--no-fallback"]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)

    pairs, faults, ious, empty, borderline = [], [], [], 0, 0
    for score, frames in expected.items():
        flags = [] if score == THRESHOLDS[0] else ["--threshold", str(score)]
        for entry in predict(folder / "frames", *flags):
            frame = Path(entry["image"]).name
            empty += not frames[frame]
            twins, odd = match(entry["objects"], frames[frame])
            borderline += bool(odd)
            for iou in BORDERLINE_IOUS:
                if odd:
                    [again] = predict(entry["image"], *flags, "--iou", iou)
                    still = match(again["objects"], frames[frame])[1]
                    odd = [line for line in odd if line in still]
            pairs += twins
            faults += [f"{frame} {line}" for line in odd]
            own = [mask_iou(found, wanted) for found, wanted in twins if "mask" in wanted]
            ious += own
            if own and min(own) < LEAST_IOU:
                faults.append(f"{frame} has masks with an IoU from {min(own):.4f}")
    pixels = max((pixels_apart(*pair) for pair in pairs), default=0)
    scores = max((abs(found["score"] - wanted["score"]) for found, wanted in pairs), default=0)
    agrees = bool(pairs) and not faults and scores <= MOST_SCORE
    report = f"{'ok  ' if agrees else 'FAIL'} {case} on {backend}: {len(pairs)} objects within"
    report += f" {pixels:.3f} pixels and a score of {scores:.1e}; {empty} frames with none,"
    report += f" {borderline} borderline"
    if ious:
        report += f"; IoU from {min(ious):.4f}, mean {np.mean(ious):.4f},"
        report += f" {sum(iou < LEAST_IOU for iou in ious)} under {LEAST_IOU}"
    print(report, *faults[:6], sep="\n     ", flush=True)
    return agrees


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
    if not (given.folder / "frames").exists():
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
