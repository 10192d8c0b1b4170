// Which layers gain from INT8 on tensor cores.
#include "rules/int8_gain.hpp"

namespace saker::rules {

bool isFasterInInt8(const Shape& weights, int64_t groups) { return groups == 1 && weights[0] > 1; }

// Tensor cores load 16 bytes of channels at a time; there are kernels for an image's 4 too.
int64_t paddedInt8Channels(int64_t channels) { return roundUp(channels, channels > 4 ? 16 : 4); }

}  // namespace saker::rules
