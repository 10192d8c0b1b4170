"""The benchmark networks: real architectures with seeded weights, so nothing is downloaded."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import published
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision import models, ops


def unit(inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> nn.Module:
    return ops.Conv2dNormActivation(inputs, outputs, kernel, stride, activation_layer=nn.SiLU)


class CrossStage(nn.Module):
    """YOLOv8's C2f: half of the channels go through bottlenecks, and every stage is kept."""

    def __init__(self, inputs: int, outputs: int, depth: int = 1, shortcut: bool = False) -> None:
        super().__init__()
        width = outputs // 2
        self.shortcut = shortcut
        self.spread = unit(inputs, outputs)
        self.bottlenecks = nn.ModuleList()
        for _ in range(depth):
            self.bottlenecks.append(nn.Sequential(unit(width, width, 3), unit(width, width, 3)))
        self.merge = unit(outputs + depth * width, outputs)

    def forward(self, x: Tensor) -> Tensor:
        bypass, x = self.spread(x).chunk(2, dim=1)
        stages = [bypass, x]
        for bottleneck in self.bottlenecks:
            x = bottleneck(x) + x if self.shortcut else bottleneck(x)
            stages.append(x)
        return self.merge(torch.cat(stages, dim=1))


class Detector(nn.Module):
    """YOLOv8s's layers. Gives [batch, 4 + 80, cells]: distances to a box's sides, then scores."""

    BINS = 16
    CLASSES = 80

    def __init__(self) -> None:
        super().__init__()
        self.stem = unit(3, 32, 3, 2)
        self.backbone = nn.ModuleList(
            nn.Sequential(unit(width // 2, width, 3, 2), CrossStage(width, width, depth, True))
            for width, depth in ((64, 1), (128, 2), (256, 2), (512, 1))
        )
        self.before_pools, self.after_pools = unit(512, 256), unit(1024, 512)
        self.upward = nn.ModuleList(CrossStage(3 * width, width) for width in (256, 128))
        self.shrink = nn.ModuleList(unit(width, width, 3, 2) for width in (128, 256))
        self.downward = nn.ModuleList(CrossStage(3 * width, 2 * width) for width in (128, 256))
        self.heads = nn.ModuleList(
            nn.ModuleList(
                nn.Sequential(
                    unit(width, inner, 3), unit(inner, inner, 3), nn.Conv2d(inner, out, 1)
                )
                for inner, out in ((64, 4 * self.BINS), (128, self.CLASSES))
            )
            for width in (128, 256, 512)
        )
        self.register_buffer("distances", torch.arange(float(self.BINS)).unsqueeze(1))

    def pyramid(self, x: Tensor) -> list[Tensor]:
        levels = []
        x = self.stem(x)
        for stage in self.backbone:
            x = stage(x)
            levels.append(x)
        pooled = [self.before_pools(x)]
        while len(pooled) < 4:
            pooled.append(functional.max_pool2d(pooled[-1], 5, stride=1, padding=2))
        levels = [levels[1], levels[2], self.after_pools(torch.cat(pooled, dim=1))]
        for level, block in zip((1, 0), self.upward, strict=True):
            coarser = functional.interpolate(levels[level + 1], scale_factor=2.0)
            levels[level] = block(torch.cat([coarser, levels[level]], dim=1))
        for level, shrink, block in zip((1, 2), self.shrink, self.downward, strict=True):
            levels[level] = block(torch.cat([shrink(levels[level - 1]), levels[level]], dim=1))
        return levels

    def forward(self, x: Tensor) -> Tensor:
        maps = [
            torch.cat([branch(level) for branch in head], dim=1).flatten(2)
            for level, head in zip(self.pyramid(x), self.heads, strict=True)
        ]
        bins, logits = torch.cat(maps, dim=2).split([4 * self.BINS, self.CLASSES], dim=1)
        shares = bins.reshape(x.shape[0], 4, self.BINS, -1).softmax(dim=2)
        return torch.cat([(shares * self.distances).sum(dim=2), logits.sigmoid()], dim=1)


class VolumeLevel(nn.Module):
    """One level of a 3D U-Net with the levels under it, down to 256 channels."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.encode = self.pair(inputs, width)
        self.detour = None
        if width < 256:
            lower = VolumeLevel(width, 2 * width)
            rise = nn.ConvTranspose3d(2 * width, width, kernel_size=2, stride=2)
            self.detour = nn.Sequential(nn.MaxPool3d(2), lower, rise)
            self.decode = self.pair(2 * width, width)

    @staticmethod
    def pair(inputs: int, width: int) -> nn.Module:
        return nn.Sequential(*(ops.Conv3dNormActivation(each, width) for each in (inputs, width)))

    def forward(self, x: Tensor) -> Tensor:
        x = self.encode(x)
        return x if self.detour is None else self.decode(torch.cat([self.detour(x), x], dim=1))


def volume_segmenter() -> nn.Module:
    return nn.Sequential(VolumeLevel(1, 32), nn.Conv3d(32, 3, 1), nn.Softmax(dim=1))


class DenselyConnected(nn.Module):
    """Each convolution reads the results of all before it."""

    def __init__(self, width: int, growth: int, depth: int) -> None:
        super().__init__()
        inputs = range(width, width + depth * growth, growth)
        self.layers = nn.ModuleList(nn.Conv2d(each, growth, 3, padding=1) for each in inputs)
        self.merge = nn.Conv2d(inputs.stop, width, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        known = [x]
        for layer in self.layers:
            known += [functional.leaky_relu(layer(torch.cat(known, dim=1)), 0.2)]
        return x + 0.2 * self.merge(torch.cat(known, dim=1))


def upscaler() -> nn.Module:
    """Real-ESRGAN's layers with six of its blocks, each of which is three dense ones."""
    network = nn.Sequential(nn.Conv2d(3, 64, 3, padding=1))
    network.extend(DenselyConnected(64, 32, 4) for _ in range(6 * 3))
    for _ in range(2):
        network.append(nn.UpsamplingNearest2d(scale_factor=2))
        network.append(nn.Conv2d(64, 64, 3, padding=1)).append(nn.LeakyReLU(0.2))
    return network.append(nn.Conv2d(64, 3, 3, padding=1))


def resnet50_from_nhwc() -> nn.Module:
    return nn.Sequential(ops.Permute([0, 3, 1, 2]), models.resnet50())


def vision_transformer() -> nn.Module:
    network = models.vit_b_16()
    network.heads.head.reset_parameters()  # it starts as zeros, which would hide every error
    return network


class Rcnn(nn.Module):
    """Gives the first image's boxes, labels, scores and, for Mask R-CNN, masks."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.detector = models.get_model(name, weights_backbone=None)

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        (found,) = self.detector([x[0]])
        return tuple(found[key] for key in ("boxes", "labels", "scores", "masks") if key in found)

    def standardize_logits(self, x: Tensor) -> None:
        """Untrained, it scores every box alike and under the threshold, which leaves no work."""

        def rescale(layer: nn.Module, inputs: tuple[Tensor]) -> None:
            logits = inputs[0] @ layer.weight.T
            gain = 0.8 / logits.std(dim=0).mean()
            layer.weight *= gain
            layer.bias.copy_(-gain * logits.mean(dim=0))

        with self.detector.roi_heads.box_predictor.cls_score.register_forward_pre_hook(rescale):
            self(x)


@dataclass(frozen=True)
class Case:
    make: Callable[[], nn.Module]
    shape: tuple[int, ...]
    channels_first: bool = True


CASES = {
    "resnet50_b1": Case(models.resnet50, (1, 3, 224, 224)),
    "resnet50_b32": Case(models.resnet50, (32, 3, 224, 224)),
    "resnet50_nhwc_b1": Case(resnet50_from_nhwc, (1, 224, 224, 3), channels_first=False),
    "mobilenetv2_b1": Case(models.mobilenet_v2, (1, 3, 224, 224)),
    "yolo_b1": Case(Detector, (1, 3, 640, 640)),
    "yolo_b16": Case(Detector, (16, 3, 640, 640)),
    "vit_b1": Case(vision_transformer, (1, 3, 224, 224)),
    "vit_b32": Case(vision_transformer, (32, 3, 224, 224)),
    "unet3d_b4": Case(volume_segmenter, (4, 1, 64, 64, 64)),
    "yolo11n_b1": Case(partial(published.yolo11, "n"), (1, 3, 640, 640)),
    "yolo11m_b8": Case(partial(published.yolo11, "m"), (8, 3, 640, 640)),
    "swin_b1": Case(published.swin_tiny, (1, 3, 224, 224)),
    "swin_b32": Case(published.swin_tiny, (32, 3, 224, 224)),
    "convnext_b32": Case(published.convnext_tiny, (32, 3, 224, 224)),
    "efficientnet_b32": Case(published.efficientnet_b0, (32, 3, 224, 224)),
    "resnext50_b32": Case(published.resnext50, (32, 3, 224, 224)),
    "segformer_b1": Case(published.segformer_b2, (1, 3, 512, 512)),
    "depth_anything_b1": Case(published.depth_anything_small, (1, 3, 518, 518)),
    "deeplab_b1": Case(published.deeplab_v3, (1, 3, 512, 512)),
    "upscaler_b1": Case(upscaler, (1, 3, 256, 256)),
    "video_b4": Case(models.video.r2plus1d_18, (4, 3, 16, 112, 112)),
    "fasterrcnn_b1": Case(lambda: Rcnn("fasterrcnn_resnet50_fpn"), (1, 3, 800, 800)),
    "maskrcnn_b1": Case(lambda: Rcnn("maskrcnn_resnet50_fpn"), (1, 3, 800, 800)),
}


def timm_case(name: str, batch: int) -> Case:
    import timm  # only these cases need it

    size = timm.get_pretrained_cfg(name).input_size
    return Case(partial(published.timm_network, name), (batch, *size))


def case_named(name: str) -> Case:
    """One of CASES, or any of timm's networks as timm.NAME_bBATCH."""
    if not name.startswith("timm."):
        return CASES[name]
    network, _, batch = name.removeprefix("timm.").rpartition("_b")
    return timm_case(network, int(batch))


def images(count: int, case: Case) -> Tensor:
    """Noise of another brightness for each image, so that each has its own result."""
    brightness = torch.empty(count, *[1] * (len(case.shape) - 1)).uniform_(0.3, 1)
    return brightness * torch.rand(count, *case.shape[1:])


@torch.no_grad()
def build(case: Case, device: str) -> tuple[nn.Module, Tensor]:
    """A network on `device` and its input."""
    torch.manual_seed(1)
    network = case.make().eval()
    # Untrained norms let activations vanish or overflow half precision. These take their
    # statistics from one batch, and damp the noise of rounding as trained ones do.
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d | nn.BatchNorm3d):
            nn.init.uniform_(module.weight, 0.4, 0.6)
            nn.init.uniform_(module.bias, 0.3, 0.7)
            module.momentum = None
            module.train()
    network.to(device)(images(4, case).to(device))
    network.eval()
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d | nn.BatchNorm3d) and module.running_var is not None:
            # A channel that was dead in that batch would be magnified 300 times once it is not.
            module.running_var.clamp_(min=float(module.running_var.mean()) / 10)
    x = images(case.shape[0], case).to(device)
    if isinstance(network, Rcnn):
        network.standardize_logits(x)
    return network, x
