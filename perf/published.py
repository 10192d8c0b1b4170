"""Benchmark networks as their makers' packages build them. Each is imported when it is needed."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

from torch import Tensor, nn
from torchvision import models

Make = Callable[[], nn.Module]


class Field(nn.Module):
    """One named result of a network that gives several."""

    def __init__(self, network: nn.Module, name: str) -> None:
        super().__init__()
        self.network, self.name = network, name

    def forward(self, x: Tensor) -> Tensor:
        return self.network(x)[self.name]


def timm_network(name: str, **settings: Any) -> nn.Module:
    import timm

    network = timm.create_model(name, **settings)
    for layer in network.modules():
        # A classifier that starts as zeros, as Mixer's does, would hide every error before it.
        if isinstance(layer, nn.Linear) and not layer.weight.any():
            layer.reset_parameters()
    return network


def yolo11(size: str) -> nn.Module:
    os.environ["YOLO_OFFLINE"] = "true"
    from ultralytics.nn import tasks

    network = tasks.DetectionModel(f"yolo11{size}.yaml", verbose=False)
    head = network.model[-1]
    head.export = True  # one tensor, as in its ONNX files
    head.format = "onnx"
    return network


def segformer_b2() -> nn.Module:
    import transformers

    settings = transformers.SegformerConfig(num_labels=150)
    settings.depths = [3, 4, 6, 3]
    settings.hidden_sizes = [64, 128, 320, 512]
    settings.decoder_hidden_size = 768
    return Field(transformers.SegformerForSemanticSegmentation(settings), "logits")


def depth_anything_small() -> nn.Module:
    import transformers

    network = transformers.DepthAnythingForDepthEstimation(transformers.DepthAnythingConfig())
    # With its own first weights the decoder gives zeros, which would hide every error.
    for name, layer in network.named_modules():
        if isinstance(layer, nn.Conv2d) and not name.startswith("backbone"):
            nn.init.normal_(layer.weight, std=layer.weight[0].numel() ** -0.5)
    nn.init.constant_(network.head.conv3.bias, 1)
    return Field(network, "predicted_depth")


def deeplab_v3() -> nn.Module:
    return Field(models.get_model("deeplabv3_resnet50", weights_backbone=None), "out")


swin_tiny: Make = partial(timm_network, "swin_tiny_patch4_window7_224")
# The default layer scale all but turns its blocks off.
convnext_tiny: Make = partial(timm_network, "convnext_tiny", ls_init_value=0.2)
efficientnet_b0: Make = partial(timm_network, "efficientnet_b0")
resnext50: Make = partial(timm_network, "resnext50_32x4d")
