"""Darknet's layers, against cv::dnn."""

import struct

from opencv import recorded
from recording import Recording

ANCHORS = "anchors = 4,6, 9,5,  12,14, 20,17\nnum=4\nclasses=3"


class Net(Recording):
    def __init__(self, name, channels, height=8, width=8, version=(0, 2)):
        super().__init__(name)
        seen = bytes(8 if version >= (0, 2) else 4)
        self.model = {
            "cfg": f"[net]\nchannels={channels}\nheight={height}\nwidth={width}\n",
            "weights": struct.pack("<3i", *version, 0) + seen,
        }

    def add(self, kind, text="", **settings):
        lines = [f"{key.rstrip('_')}={value}" for key, value in settings.items()]
        self.model["cfg"] += "\n".join([f"\n[{kind}]", text, *lines, ""])

    def store(self, *arrays):
        self.model["weights"] += b"".join(array.tobytes() for array in arrays)

    def conv(self, channels, filters, size=3, activation="leaky", normalize=1, **settings):
        settings = dict(filters=filters, size=size, pad=1, batch_normalize=normalize) | settings
        self.add("convolutional", activation=activation, **settings)
        self.store(self.values(filters))
        if normalize:
            self.store(self.values(filters), self.values(filters))
            self.store(self.values(filters, low=0.5, high=2))
        fan_in = channels // settings.get("groups", 1) * size * size
        self.store(self.weights(filters, fan_in, fan_in=fan_in))

    def returns(self, outputs, *shapes, low=-1, high=1):
        return recorded(self, outputs, *({"": self.values(*s, low=low, high=high)} for s in shapes))


def backbones():
    net = Net("activations", 3, version=(0, 1))
    for index, name in enumerate(("mish", "swish", "relu", "tanh", "logistic")):
        net.conv(4 if index else 3, 4, activation=name, normalize=index % 2)
    yield net.returns(["conv_0", "mish_1", "bn_1", "relu_3", "logistic_5"], (2, 3, 6, 5))

    net = Net("tiny_v4", 3)
    net.conv(3, 8, stride=2)
    net.add("route", layers=-1, groups=2, group_id=1)
    net.conv(4, 4, groups=2)
    net.add("route", layers="-1, 0")
    net.add("maxpool", size=2, stride=2)
    net.add("maxpool", size=2, stride=1)
    net.add("maxpool", size=5, stride=1)
    net.conv(12, 16, size=1, activation="linear", normalize=0)
    net.add("yolo", ANCHORS, mask="2,3", thresh=0, scale_x_y=1.05)
    net.add("route", layers=5)
    net.add("upsample", stride=2)
    net.add("route", layers="-1,-9")
    net.conv(16, 16, size=1, activation="linear", normalize=0)
    net.add("yolo", ANCHORS, mask="0,1", thresh=0)
    yield net.returns(["pool_6", "yolo_8", "yolo_13"], (1, 3, 16, 12), (2, 3, 8, 8))

    net = Net("joins", 3)
    net.conv(3, 8)
    net.conv(8, 4)
    net.add("shortcut", from_=-2, activation="leaky")
    net.conv(4, 8, size=1)
    net.add("shortcut", from_=-2, activation="linear")
    net.add("dropout", probability=".15")
    net.add("shortcut", from_=0, alpha=0.5, activation="linear")
    net.add("avgpool")
    net.conv(8, 8, size=1, activation="logistic")
    net.add("scale_channels", from_=-3)
    net.add("sam", from_=0)
    yield net.returns(["leaky_3", "shortcut_4", "scale_channels_9", "sam_10"], (1, 3, 5, 6))

    net = Net("classifier", 3, 6, 8)
    net.conv(3, 4, stride=2)
    net.add("maxpool", size=2, stride=2)
    net.add("connected", output=5, activation="relu")
    net.store(net.values(5), net.weights(5, 16, fan_in=16))
    net.add("softmax", groups=1)
    net.add("cost", type="sse")
    yield net.returns(["identity_4"], (3, 3, 6, 8))

    net = Net("reorg", 8)
    net.add("reorg", stride=2)
    yield net.returns(["reorg_0"], (1, 8, 4, 6), (2, 8, 6, 2))


def heads():
    wide = dict(low=-2, high=2)
    net = Net("yolo", 24)
    net.add("yolo", ANCHORS, mask="3,0,1", scale_x_y=1.2)
    yield net.returns(["yolo_0"], (1, 24, 5, 7), (3, 24, 3, 2), **wide)

    net = Net("yolo_suppressing", 16)
    net.add("yolo", ANCHORS, mask="0,1", nms_threshold=0.3, thresh=0.1)
    yield net.returns(["yolo_0"], (2, 16, 7, 6), **wide)

    net = Net("yolo_new_coords", 16)
    net.add("yolo", ANCHORS, mask="1,2", new_coords=1, scale_x_y=2)
    yield net.returns(["yolo_0"], (1, 16, 4, 5), low=0)

    for name, settings in (("region", {}), ("region_classfix", dict(classfix=-1, thresh=0.1))):
        net = Net(name, 16)
        net.add("region", anchors="1.1,1.2, 3.4,2.4", num=2, classes=3, softmax=1, **settings)
        yield net.returns(["detection_out"], (1, 16, 6, 5), (2, 16, 3, 3), **wide)


def cases():
    yield from backbones()
    yield from heads()
