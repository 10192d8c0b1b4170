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


def normalize(norm: Any, inputs: tuple[Tensor]) -> None:
    """With one variance for all channels, so that none magnifies a sum that nearly cancels."""
    norm.running_mean[:] = inputs[0].mean((0, 2, 3))
    norm.running_var[:] = inputs[0].var((0, 2, 3)).mean()


def rescaling(deviation: float, mean: Tensor | None, places: float) -> Callable[..., None]:
    """A hook that gives a convolution's outputs that spread.

    Without a mean they are logits of classes, of which so many places then score over 0.25.
    """

    def hook(layer: Any, _inputs: Any, output: Tensor) -> None:
        gain = deviation / output.var((0, 2, 3)).mean().sqrt()
        shift = -output.mean((0, 2, 3)) * gain
        if mean is None:
            best = (output * gain + shift[:, None, None]).amax(1)
            shift += math.log(0.25 / 0.75) - best.quantile(1 - min(0.5, places / best[0].numel()))
        else:
            shift += mean
        layer.weight *= gain
        layer.bias.copy_(layer.bias * gain + shift)

    return hook


def seeded(name: str, size: int) -> Any:
    """A model such as yolo11n-seg, which finds some dozens of objects in a scene."""
    torch.manual_seed(0)
    yolo = load(f"{name}.yaml")
    network = yolo.model
    scenes = np.full((4, size, size, 3), 114, np.uint8)
    for seed, boxed in enumerate(scenes):
        height = size * 9 // 16 if seed < 2 else size
        shown = cv2.resize(scene(1920, 1080, seed), (size, height))
        boxed[(size - height) // 2 :][:height] = shown[..., ::-1]

    # Untrained, the signal dies out after a few layers, so the norms get the scenes' statistics.
    # Rounding errors do not grow as long as the layers are nearly linear, and windows that treat
    # their pixels alike make masks smooth.
    hooks = []
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            hooks.append(layer.register_forward_pre_hook(normalize))
            nn.init.constant_(layer.weight, 0.15)
        elif isinstance(layer, nn.Conv2d | nn.ConvTranspose2d) and layer.weight.requires_grad:
            layer.weight.data[:] = layer.weight.data[..., :1, :1].sign()
    head = network.model[-1]
    for path, layer in head.named_modules():
        branch = re.fullmatch(r"(?:one2one_)?cv(\d)\.\d\.2", path)
        if branch and isinstance(layer, nn.Conv2d):
            # A box's sides are some three cells away: as numbers, or as logits of 16 bins.
            sides = torch.tensor(3.0) if head.reg_max == 1 else -0.3 * (torch.arange(64) % 16)
            deviation, mean = {"2": (0.5, sides), "3": (0.7, None), "4": (1.0, torch.zeros(1))}[
                branch[1]
            ]
            hooks.append(layer.register_forward_hook(rescaling(deviation, mean, places=20)))
    with torch.no_grad():
        network.eval()(torch.from_numpy(scenes).permute(0, 3, 1, 2) / 255)
        if hasattr(head, "linear"):
            head.linear.weight[:] = head.linear.weight.sign()
    for hook in hooks:
        hook.remove()
    return yolo


def exported(name: str, size: int, path: Path, **options: Any) -> Path:
    """Writes such a model as ONNX, unless the file is there."""
    if not path.exists():
        yolo = seeded(name, size)
        yolo.model.pt_path = str(path.resolve().with_suffix(".pt"))  # the export lands beside that
        yolo.export(format="onnx", imgsz=size, device="cpu", **{"simplify": False, **options})
    return path
