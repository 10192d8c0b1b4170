"""Ultralytics' models with seeded weights that find objects, and drawn scenes for them.

Ultralytics is under the AGPL, and only a reference: scripts/requirements/ultralytics.txt has it.
"""

import math
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn

# Ultralytics reads these when it is imported.
os.environ.update(
    YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false", ORT_DISABLE_TELEMETRY="1"
)


def load(source: str | Path) -> Any:
    from ultralytics import YOLO

    return YOLO(str(source))


def scene(width: int, height: int, seed: int) -> Any:
    """Ellipses and rectangles on a gradient, in BGR."""
    random = np.random.default_rng(seed)
    corners = random.integers(0, 256, (2, 2, 3), dtype=np.uint8)
    image = cv2.resize(corners, (width, height), interpolation=cv2.INTER_LINEAR)
    for number in range(12):
        x, y = int(random.integers(width)), int(random.integers(height))
        a, b = (int(1 + min(width, height) * random.uniform(0.03, 0.2)) for _ in range(2))
        colour = random.integers(0, 256, 3).tolist()
        if number % 2:
            cv2.rectangle(image, (x - a, y - b), (x + a, y + b), colour, cv2.FILLED)
        else:
            cv2.ellipse(image, (x, y), (a, b), random.uniform(0, 180), 0, 360, colour, cv2.FILLED)
    return image


def rescaling(deviation: float, mean: float | None, places: float) -> Callable[..., None]:
    """A hook that gives a convolution's outputs that spread.

    Without a mean they are logits of classes, of which so many places then score over 0.25.
    """

    def hook(layer: Any, _inputs: Any, output: Tensor) -> None:
        gain = deviation / output.std((0, 2, 3))
        shift = -output.mean((0, 2, 3)) * gain
        if mean is None:
            best = (output * gain[:, None, None] + shift[:, None, None]).amax(1)
            shift += math.log(0.25 / 0.75) - best.quantile(1 - min(0.5, places / best[0].numel()))
        layer.weight *= gain[:, None, None, None]
        layer.bias.copy_(layer.bias * gain + shift + (mean or 0))

    return hook


def seeded(name: str, size: int) -> Any:
    """A model such as yolo11n-seg, which finds some dozens of objects in a scene."""
    torch.manual_seed(0)
    yolo = load(f"{name}.yaml")
    network = yolo.model
    scenes = np.stack([scene(size, size, seed)[..., ::-1] for seed in range(4)])

    # Untrained, the signal dies out after a few layers. So the norms get the scenes' statistics,
    # and a gain and a shift with which rounding errors do not grow from layer to layer.
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
            nn.init.constant_(layer.weight, 0.5)
            nn.init.constant_(layer.bias, 0.5)
    head = network.model[-1]
    hooks = []
    for path, layer in head.named_modules():
        branch = re.fullmatch(r"(?:one2one_)?cv(\d)\.\d\.2", path)
        if branch and isinstance(layer, nn.Conv2d):
            sides = (1.0, 0.0) if head.reg_max > 1 else (0.5, 3.0)
            deviation, mean = {"2": sides, "3": (1.5, None), "4": (1.0, 0.0)}[branch[1]]
            hooks.append(layer.register_forward_hook(rescaling(deviation, mean, places=20)))
    with torch.no_grad():
        network.train()(torch.from_numpy(scenes).permute(0, 3, 1, 2) / 255)
        if hasattr(head, "linear"):
            head.linear.weight *= 50
    for hook in hooks:
        hook.remove()
    network.eval()
    return yolo


def exported(name: str, size: int, path: Path, **options: Any) -> Path:
    """Writes such a model as ONNX, unless the file is there."""
    if not path.exists():
        yolo = seeded(name, size)
        yolo.model.pt_path = str(path.resolve().with_suffix(".pt"))  # the export lands beside that
        yolo.export(format="onnx", imgsz=size, device="cpu", **{"simplify": False, **options})
    return path
