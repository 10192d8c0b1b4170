#!/usr/bin/env python3
"""Times Predictor and Ultralytics on PyTorch, from a 1080p frame on the host to results there.

Both run YOLO11n with the same seeded weights in FP16. Needs scripts/requirements/ultralytics.txt.
"""

import argparse
import json
import multiprocessing
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any

import cv2
import seeded_yolo
import torch

SIZE = 640
STREAMS = 16
MODELS = {"detect": "yolo11n", "segment": "yolo11n-seg", "pose": "yolo11n-pose"}
EXPORTS: dict[str, tuple[str, dict[str, Any]]] = {
    **{task: (name, {}) for task, name in MODELS.items()},
    "detect-nms": ("yolo11n", {"nms": True}),
    "detect-batch": ("yolo11n", {"batch": STREAMS}),
}


def export(case: str, folder: Path) -> None:
    name, options = EXPORTS[case]
    seeded_yolo.exported(name, SIZE, folder / f"{case}.onnx", **options)
    if case in MODELS and not (folder / f"{case}.weights").exists():
        torch.save(seeded_yolo.seeded(name, SIZE).model.state_dict(), folder / f"{case}.weights")


def time_ultralytics(task: str, folder: Path, frame: Any) -> tuple[float, int]:
    """The median in milliseconds, and the objects found. Its masks stay at the input's size."""
    model = seeded_yolo.load(f"{MODELS[task]}.yaml")
    model.model.load_state_dict(torch.load(folder / f"{task}.weights"))
    times = []
    for _ in range(60):
        start = time.perf_counter()
        result = model.predict(frame, quantize=16, device=0, verbose=False)[0].cpu()
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times[10:]), len(result.boxes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="keeps the models")
    parser.add_argument("--program", default="build/release/bin/predicting")
    parser.add_argument("--jobs", type=int, default=1, help="exports side by side")
    parser.add_argument("--export-only", action="store_true")
    given = parser.parse_args()
    folder: Path = given.folder
    folder.mkdir(parents=True, exist_ok=True)
    frame = seeded_yolo.scene(1920, 1080, seed=0)
    cv2.imwrite(str(folder / "frame.png"), frame)
    if missing := [case for case in EXPORTS if not (folder / f"{case}.onnx").exists()]:
        with multiprocessing.get_context("spawn").Pool(given.jobs) as pool:
            pool.starmap(export, [(case, folder) for case in missing])
    if given.export_only:
        return

    def saker(what: str, case: str, *more: Path) -> Any:
        command = [given.program, what, folder / f"{case}.onnx", folder / "frame.png", *more]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)

    print(torch.cuda.get_device_name())
    for task in MODELS:
        own = saker("frame", task)
        peer, objects = time_ultralytics(task, folder, frame)
        print(
            f"{task}: {own['ms']:.3f} ms for {own['objects']} objects;"
            f" Ultralytics {peer:.2f} ms for {objects}; ratio {peer / own['ms']:.1f}",
            flush=True,
        )
    own, plain = saker("frame", "detect-nms"), saker("detect", "detect")
    print(f"nms=True: {own['ms']:.3f} ms; DetectionModel on the plain export {plain['ms']:.3f} ms")
    own = saker("streams", "detect", folder / "detect-batch.onnx")
    print(
        f"{STREAMS} streams from NV12: {own['ms']:.3f} ms; the bare network {own['bare_ms']:.3f}"
        f" ms; {own['bare_ms'] / own['ms']:.0%} of its throughput"
    )


if __name__ == "__main__":
    main()
