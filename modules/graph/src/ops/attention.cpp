// The shape rule of attention.
#include "graph/ops/attention.hpp"

namespace saker::ops {

void Attention::infer(Inference& io) const {
  const Shape& query = io.shape(0);
  const Shape& key = io.shape(1);
  const Shape& value = io.shape(2);
  bool fits = query.size() == 4 && key.size() == 4 && value.size() == 4 &&
              mayEqual(query[3], key[3]) && mayEqual(key[2], value[2]);
  for (const int axis : {0, 1}) {
    fits = fits && mayEqual(query[axis], key[axis]) && mayEqual(query[axis], value[axis]);
  }
  require(fits, "the query ", query, ", key ", key, " and value ", value, " do not fit together");
  if (io.has(3)) broadcastShapes({query[0], query[1], query[2], key[2]}, io.shape(3));
  io.setShape(0, {query[0], query[1], query[2], value[3]});
}

}  // namespace saker::ops
