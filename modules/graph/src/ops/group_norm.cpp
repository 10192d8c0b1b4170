// The shape rule of group and instance normalisation.
#include "graph/ops/group_norm.hpp"

namespace saker::ops {

void GroupNorm::infer(Inference& io) const {
  require(isFloat(io.type(0)) && io.rank(0) >= 2, "expected floating-point data [N,C,...], found ",
          io.shape(0), " of ", io.type(0));
  const int64_t channels = io.shape(0)[1];
  require(groups == 0 || (groups > 0 && (channels == kUnknown || channels % groups == 0)),
          "cannot split the channels of ", io.shape(0), " into ", groups, " groups");
  for (const size_t input : {1, 2}) {
    require(io.type(input) == io.type(0) && io.rank(input) == 1 &&
                mayEqual(io.shape(input)[0], channels),
            "expected a scale and a bias of ", Shape{channels}, " of ", io.type(0), ", found ",
            io.shape(input), " of ", io.type(input));
  }
  io.setShape(0, io.shape(0));
}

}  // namespace saker::ops
