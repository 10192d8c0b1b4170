"""A case in the layout that test/ops runs, and seeded values for it."""

import io
import zlib

import numpy as np


class Recording:
    def __init__(self, name, *options):
        self.name = name
        self.options = list(options)
        self.model = {}
        self.data_sets = []
        self.random = np.random.default_rng(zlib.crc32(name.encode()))

    def values(self, *shape, low=-1.0, high=1.0):
        """Exact in float16, so that thresholds fall alike at every precision."""
        return np.float32(np.float16(self.random.uniform(low, high, shape)))

    def weights(self, *shape, fan_in):
        bound = (3 / fan_in) ** 0.5
        return self.values(*shape, low=-bound, high=bound)

    def scores(self, *shape):
        """Distinct, in (0, 1) and exact in float16, so that no order hangs on a tie."""
        return np.float32(
            self.random.permutation(np.arange(1, 2048))[: np.prod(shape)] / 2048
        ).reshape(shape)

    def files(self):
        files = {f"model.{kind}": contents for kind, contents in self.model.items()}
        files["options.txt"] = "".join(f"{option}\n" for option in self.options)
        for number, (inputs, outputs) in enumerate(self.data_sets):
            for role, arrays in (("input", inputs), ("output", outputs)):
                for index, array in enumerate(arrays):
                    buffer = io.BytesIO()
                    np.save(buffer, np.asarray(array, order="C"))
                    files[f"test_data_set_{number}/{role}_{index}.npy"] = buffer.getvalue()
        return files
