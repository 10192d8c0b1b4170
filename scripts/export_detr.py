"""Downloads the trained DETR detector and writes it as ONNX."""

import argparse
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn
from transformers import DetrForObjectDetection

MODEL = "facebook/detr-resnet-50"


class LogitsAndBoxes(nn.Module):
    """Gives the two tensors that detection needs in place of the library's output record."""

    def __init__(self, detector: nn.Module) -> None:
        super().__init__()
        self.detector = detector

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        found = self.detector(pixel_values=image)
        return found.logits, found.pred_boxes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the .onnx file to write")
    output: Path = parser.parse_args().output
    output.parent.mkdir(parents=True, exist_ok=True)

    print(f"Downloading {MODEL} (167 MB, Apache-2.0) from huggingface.co", flush=True)
    detector = DetrForObjectDetection.from_pretrained(MODEL, attn_implementation="eager")

    print(f"Exporting it to {output}", flush=True)
    partial = output.with_suffix(".partial")  # an interrupted export must not look finished
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            LogitsAndBoxes(detector).eval(),
            (torch.zeros(1, 3, 256, 320),),
            str(partial),
            input_names=["pixel_values"],
            output_names=["logits", "pred_boxes"],
            dynamic_axes={"pixel_values": {2: "height", 3: "width"}},
            opset_version=17,
            dynamo=False,
        )
    partial.replace(output)


if __name__ == "__main__":
    main()
