"""Profiles many families of timm in FP16, and lists the steps that are furthest from their floors.

Needs a GPU, and Python with torch, torchvision, timm and onnx. Weights are seeded, and each result
is checked against PyTorch's in float32.
"""

import argparse
import json
import multiprocessing
import subprocess
import sys
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path

import compare
import networks
import numpy as np
import torch

FAMILIES = """
    beit_base_patch16_224 cait_xxs24_224 coat_lite_tiny coatnet_0_rw_224 convmixer_768_32
    convnext_tiny convnextv2_nano crossvit_tiny_240 cspdarknet53 davit_tiny deit_small_patch16_224
    densenet121 dla34 dpn68 edgenext_small efficientformer_l1 efficientformerv2_s0 efficientnet_b0
    efficientnetv2_rw_t efficientvit_b1 fastvit_t8 focalnet_tiny_srf gcvit_xxtiny ghostnet_100
    hgnetv2_b0 hrnet_w18_small inception_next_tiny inception_v3 levit_128 maxvit_tiny_rw_224
    mixer_s16_224 mixnet_m mobilenetv3_large_100 mobilenetv4_conv_small mobilevit_s nfnet_l0
    pit_s_224 poolformer_s12 pvt_v2_b1 regnety_016 repvit_m1 res2net50_26w_4s resnest26d
    resnext50_32x4d rexnet_100 seresnet50 swin_tiny_patch4_window7_224 tiny_vit_5m_224
    twins_svt_small xception41 xcit_tiny_12_p16_224
""".split()
# A step is an outlier if it has this share of its network, and takes longer than these allow.
LEAST_SHARE = 0.05
MOST_FLOORS = 4
LAUNCH_MS = 0.004


@dataclass(frozen=True)
class Step:
    network: str
    op: str
    kernel: str
    layer: str
    ms: float
    floor_ms: float
    share: float

    @property
    def excess(self) -> float:
        """The share of its network's time that lies beyond what is allowed."""
        return self.share * (1 - (MOST_FLOORS * self.floor_ms + LAUNCH_MS) / self.ms)

    def line(self) -> str:
        times = f"{1000 * self.ms:.1f} | {1000 * self.floor_ms:.1f} | {self.share:.1%}"
        return f"| {self.network} | {self.layer} | {self.op} | {self.kernel} | {times} |"


@torch.no_grad()
def export(name: str, batch: int, folder: Path, dynamo: bool) -> None:
    if (folder / "expected.npy").exists():
        return
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    network, x = networks.build(networks.timm_case(name, batch), "cpu")
    folder.mkdir(parents=True, exist_ok=True)
    compare.export(network, x, folder, dynamo)
    np.save(folder / "expected.npy", network(x).numpy())


def profile(saker: Path, folder: Path) -> list[Step] | str:
    """A text says what is wrong."""
    command: list[str | Path] = [saker, "profile", folder / "model.onnx", "--json"]
    command += ["--input", folder / "input.npy"]
    command += ["--backend", "cuda", "--precision", "fp16", "--no-fallback", "--out-dir", folder]
    try:
        printed = subprocess.check_output(command)
    except subprocess.CalledProcessError:
        return f"{folder.name} does not run"
    (folder / "profile.json").write_bytes(printed)
    found, expected = (np.load(folder / file) for file in ("output_0.npy", "expected.npy"))
    error = compare.relative_error(torch.from_numpy(found), torch.from_numpy(expected))
    if not error <= compare.MAX_ERROR["fp16"]:
        return f"{folder.name} has an error of {error:.0e}"
    rows = [row for row in json.loads(printed)["steps"] if not row["transfer"] and row["ms"] > 0]
    total = sum(row["ms"] for row in rows)
    print(f"{folder.name}: {len(rows)} steps, {total:.3f} ms", file=sys.stderr, flush=True)
    return [
        Step(
            folder.name,
            row["op"],
            row["kernel"],
            "".join(row["layers"][:1]),
            row["ms"],
            row["floor_ms"] or 0,
            row["ms"] / total,
        )
        for row in rows
    ]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=FAMILIES, help="timm's names")
    parser.add_argument("--saker", type=Path, default=compare.BUILT_PROGRAM)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--rows", type=int, default=30, help="how many steps are listed")
    parser.add_argument("--keep", type=Path, help="a folder for the exports and their profiles")
    parser.add_argument("--dynamo", action="store_true", help="export with PyTorch's new exporter")
    parser.add_argument("--export-only", action="store_true", help="which needs no GPU")
    return parser.parse_args()


def survey(arguments: argparse.Namespace, root: Path) -> int:
    folders = [root / f"{name}_b{arguments.batch}" for name in arguments.models]
    with multiprocessing.get_context("spawn").Pool() as pool:
        work = [
            (name, arguments.batch, folder, arguments.dynamo)
            for name, folder in zip(arguments.models, folders, strict=True)
        ]
        pool.starmap(export, work, chunksize=1)
    if arguments.export_only:
        return 0
    results = [profile(arguments.saker, folder) for folder in folders]
    right = [result for result in results if not isinstance(result, str)]
    steps = [step for result in right for step in result]
    steps.sort(key=lambda step: -step.excess)
    outliers = sum(step.share > LEAST_SHARE and step.excess > 0 for step in steps)

    print(
        "| network | layer | op | kernel | us | floor | share |\n|---|---|---|---|---:|---:|---:|"
    )
    print(*(step.line() for step in steps[: arguments.rows]), sep="\n")
    print(f"\n{len(right)} of {len(folders)} networks are right, with {outliers} outliers")
    print(*(each for each in results if isinstance(each, str)), sep="\n", file=sys.stderr)
    return 0 if len(right) == len(folders) else 1


def main() -> int:
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory() as scratch:
        return survey(arguments, arguments.keep or Path(scratch))


if __name__ == "__main__":
    sys.exit(main())
