"""Times dynamically quantised networks on the CPU beside ONNX Runtime, and prints a Markdown table.

The networks are timm's, with seeded weights, after ONNX Runtime's `quantize_dynamic`. The two take
turns as in compare_cpu.py, and each one's error is against the float32 network.

Needs Python with torch, torchvision, timm, onnx, onnxruntime and opencv-python-headless.
"""

import argparse
import logging
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import compare_cpu
import numpy as np
import onnxruntime
from onnxruntime.quantization import QuantType, quantize_dynamic


@dataclass(frozen=True)
class Variant:
    network: str
    weights: str
    per_channel: bool


VARIANTS = (
    Variant("swin_tiny_patch4_window7_224", "QInt8", False),
    Variant("swin_tiny_patch4_window7_224", "QUInt8", True),
    Variant("deit_small_patch16_224", "QInt8", True),
    Variant("deit_small_patch16_224", "QUInt8", False),
    Variant("mixer_s16_224", "QInt8", False),
    Variant("convnext_tiny", "QInt8", True),
    Variant("resnet50", "QUInt8", False),
    Variant("resnet50", "QInt8", True),
    Variant("mobilenetv2_100", "QUInt8", False),
)


def quantized(variant: Variant, folder: Path) -> Path:
    model = folder / f"{variant.weights}_{'channel' if variant.per_channel else 'tensor'}.onnx"
    if not model.exists():
        import survey  # PyTorch is slow to load

        survey.export(variant.network, 1, folder, dynamo=False)
        weights = QuantType[variant.weights]
        quantize_dynamic(
            folder / "model.onnx", model, weight_type=weights, per_channel=variant.per_channel
        )
    return model


def row_of(variant: Variant, model: Path, arguments: argparse.Namespace, outputs: Path) -> str:
    x, expected = (np.load(model.with_name(name)) for name in ("input.npy", "expected.npy"))
    session = compare_cpu.open_session(model, arguments.threads)
    feed = {session.get_inputs()[0].name: x}
    turns = (
        compare_cpu.saker_turn(
            compare_cpu.Case(model.stem, model, None, x, []), arguments, outputs
        ),
        compare_cpu.turn_of(lambda: session.run(None, feed), arguments.seconds),
    )
    ours, theirs = np.min([[turn() for turn in turns] for _ in range(arguments.rounds)], axis=0)
    found = np.load(outputs / "output_0.npy"), session.run(None, feed)[0]
    cells = [variant.network, variant.weights, "channel" if variant.per_channel else "tensor"]
    cells += [f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}"]
    cells += [f"{compare_cpu.relative_error(each, expected):.3f}" for each in found]
    return f"| {' | '.join(cells)} |"


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", default="", help="a part of the networks' names")
    parser.add_argument("--folder", type=Path, help="keeps the models for the next run")
    compare_cpu.add_timing_flags(parser)
    arguments = compare_cpu.checked_arguments(parser)
    variants = [variant for variant in VARIANTS if arguments.only in variant.network]
    if not variants:
        parser.error(f"no network has '{arguments.only}' in its name")
    logging.disable(logging.WARNING)  # the quantiser's advice

    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.folder or Path(scratch)
        models = [quantized(variant, folder / variant.network) for variant in variants]
        print(f"Threads: {arguments.threads}. ONNX Runtime {onnxruntime.__version__}\n")
        print(
            "| network | weights | scale per | Saker ms | its ms | ratio | our error | its error |"
        )
        print("|---|---|---|---:|---:|---:|---:|---:|")
        for variant, model in zip(variants, models, strict=True):
            print(row_of(variant, model, arguments, Path(scratch)), flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
