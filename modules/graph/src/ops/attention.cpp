// The shape rules of attention.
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
  if (io.has(kMask)) {
    const Shape mask = maskShapeFor(query, key, io.shape(kMask));
    broadcastShapes(mask, io.shape(kMask));
    require(mask[0] > 0 && query[0] % mask[0] == 0, "the mask ", io.shape(kMask),
            " does not repeat over ", query[0], " images");
  }
  if (io.has(kRowTerm)) {
    const int64_t queries = elementCount(query, 0, 3);
    const Shape& rows = io.shape(kRowTerm);
    const Shape& columns = io.shape(kColumnTerm);
    require(!io.has(kMask) && rows.back() * columns.back() == key[2] &&
                elementCount(rows) == queries * rows.back() &&
                elementCount(columns) == queries * columns.back(),
            "the terms ", rows, " and ", columns, " do not fit the query ", query, " and key ",
            key);
  }
  io.setShape(0, {query[0], query[1], query[2], value[3]});
}

void LinearAttention::infer(Inference& io) const { Attention().infer(io); }

Shape Attention::maskShapeFor(const Shape& query, const Shape& key, const Shape& mask) {
  return {mask.size() == 4 ? mask[0] : 1, query[1], query[2], key[2]};
}

}  // namespace saker::ops
