"""Records what the helpers that OpenCV 4.6 lacks give. Needs cv2 4.10 or later."""

from pathlib import Path

import cv2
import numpy as np

random = np.random.default_rng(1)


def write_case(file, **fields):
    file.startWriteStruct("", cv2.FileNode_MAP)
    for name, value in fields.items():
        file.write(name, value)
    file.endWriteStruct()


def record_blobs(file):
    for index in range(36):
        channels = (1, 3, 4)[index % 3]
        images = [
            random.integers(0, 256, (*random.integers(5, 14, 2), channels), np.uint8)
            for _ in range(2)
        ]
        size = [int(side) for side in random.integers(4, 10, 2)]
        mode, last = index // 3 % 3, index // 9 % 2
        # cv::dnn drops the fourth channel of an image that it swaps channels-last.
        swap = index >= 18 and not (last and channels == 4) and channels > 1
        layout = cv2.dnn.DNN_LAYOUT_NHWC if last else cv2.dnn.DNN_LAYOUT_NCHW
        params = cv2.dnn.Image2BlobParams(
            (0.5, 0.25, 2, 1), size, (10, 50, 90, 130), swap, cv2.CV_32F, layout, mode, (1, 2, 3, 4)
        )
        boxes = random.integers(-3, 12, (4, 4), np.int32)
        blob = cv2.dnn.blobFromImagesWithParams(images, params)
        write_case(
            file,
            first=images[0],
            second=images[1],
            settings=np.int32([[*size, swap, layout, mode]]),
            shape=np.int32([blob.shape]),
            blob=blob.reshape(1, -1),
            boxes=boxes,
            boxes_in_640x427=np.int32(params.blobRectsToImageRects(boxes.tolist(), (640, 427))),
        )


def record_batched(file):
    for index in range(20):
        boxes = random.integers(1, 6, (24, 4), np.int32)
        scores = np.float32(random.integers(0, 5, (1, 24)) / 4)
        classes = random.integers(0, 3, (1, 24), np.int32)
        overlap, eta, top_k = index % 4 / 4, 0.9 if index % 3 == 0 else 1.0, index % 5 * 4
        kept = cv2.dnn.NMSBoxesBatched(
            boxes.tolist(), scores[0].tolist(), classes[0].tolist(), 0.25, overlap, eta, top_k
        )
        write_case(
            file,
            boxes=boxes,
            scores=scores,
            classes=classes,
            overlap=overlap,
            eta=eta,
            top_k=top_k,
            kept=np.int32([kept]),
        )


file = cv2.FileStorage(
    str(Path(__file__).with_name("newer_helpers.yml.gz")), cv2.FILE_STORAGE_WRITE
)
file.write("version", cv2.__version__)
for name, record in (("blobs", record_blobs), ("batched", record_batched)):
    file.startWriteStruct(name, cv2.FileNode_SEQ)
    record(file)
    file.endWriteStruct()
file.release()
