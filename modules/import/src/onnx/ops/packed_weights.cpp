// Converters of ONNX Runtime's ops with weights of a few bits. Those are a way to store
// weights, so they are widened here and the product is an ordinary one.
#include <algorithm>

#include "onnx/ops/expansions.hpp"

namespace saker::onnx {
namespace {

HostTensor constantAt(const Call& node, size_t index, DType type, int64_t count) {
  const HostTensor given = node.input(index).constant();
  require(static_cast<bool>(given), "an input ", index, " that is not constant is not supported");
  require(given.count() == count && isFloat(given.type()) == isFloat(type) &&
              (type != DType::UInt8 || given.type() == type),
          "expected ", count, " elements of ", type, " as input ", index, ", found ", given.shape(),
          " of ", given.type());
  return given.converted(type);
}

// `weightAt(column, k)` is called only for a matrix that the import's budget has room for.
template <class WeightAt>
Value productWith(const Call& node, const WeightAt& weightAt, const Value& bias) {
  const int64_t depth = node.positive("K");
  const int64_t columns = node.positive("N");
  const HostTensor matrix(DType::Float32, {depth, columns});
  const std::span weights = matrix.values<float>();
  constexpr int64_t kColumnsAtOnce = 16;
  for (int64_t first = 0; first < columns; first += kColumnsAtOnce) {
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t column = first; column < std::min(first + kColumnsAtOnce, columns); ++column) {
        weights[k * columns + column] = weightAt(column, k);
      }
    }
  }
  return emit(ops::MatMul{}, {node.input(0), node.constant(matrix), bias});
}

// Each column is cut into blocks along K, with a scale and a zero point for each.
Results productWithBlocks(const Call& node) {
  require(!node.flag("weight_prepacked"), "weights that are prepacked are not supported");
  const auto bits = static_cast<int>(node.positive("bits", 4));
  require(bits == 2 || bits == 4 || bits == 8, "weights of ", bits, " bits are not supported");
  const int64_t depth = node.positive("K");
  const int64_t columns = node.positive("N");
  const int64_t blockSize = node.positive("block_size");
  require(blockSize % 8 == 0, "expected a block_size that 8 divides, found ", blockSize);
  const int64_t blocks = (depth + blockSize - 1) / blockSize;
  const int64_t columnBytes = blocks * blockSize * bits / 8;
  const int64_t zeroBytes = (blocks * bits + 7) / 8;
  const HostTensor packed = constantAt(node, 1, DType::UInt8, elementCount({columns, columnBytes}));
  const HostTensor scales = constantAt(node, 2, DType::Float32, columns * blocks);

  std::vector<float> zeros(columns * blocks, static_cast<float>(1 << (bits - 1)));
  if (node.optional(3) && isFloat(node.input(3).type())) {
    const HostTensor given = constantAt(node, 3, DType::Float32, columns * blocks);
    std::ranges::copy(given.values<float>(), zeros.begin());
  } else if (node.optional(3)) {
    const HostTensor given = constantAt(node, 3, DType::UInt8, columns * zeroBytes);
    for (int64_t i = 0; i < std::ssize(zeros); ++i) {
      const uint8_t* column = &given.values<uint8_t>()[i / blocks * zeroBytes];
      zeros[i] = static_cast<float>(packedElement(column, i % blocks, bits));
    }
  }
  Ints blockOf(depth);
  for (int64_t k = 0; k < depth; ++k) blockOf[k] = k / blockSize;
  if (node.optional(4)) blockOf = constantAt(node, 4, DType::Int64, depth).toInts();
  require(std::ranges::min(blockOf) >= 0 && std::ranges::max(blockOf) < blocks,
          "expected a g_idx from 0 to ", blocks - 1);

  const uint8_t* bytes = packed.values<uint8_t>().data();
  const float* steps = scales.values<float>().data();
  const auto weightAt = [&](int64_t column, int64_t k) {
    const int64_t block = column * blocks + blockOf[k];
    const int integer = packedElement(bytes + column * columnBytes, k, bits);
    return (static_cast<float>(integer) - zeros[block]) * steps[block];
  };
  return productWith(node, weightAt, node.optional(5));
}

// What bitsandbytes' four bits stand for, as shares of their block's largest magnitude: a float
// with a sign bit, or the quantiles of a normal distribution.
constexpr float kFourBitLevels[2][16] = {
    {0, 1 / 192.0F, 2 / 3.0F, 1, 1 / 3.0F, 0.5F, 1 / 6.0F, 0.25F, -0.0F, -1 / 192.0F, -2 / 3.0F, -1,
     -1 / 3.0F, -0.5F, -1 / 6.0F, -0.25F},
    {-1, -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.09105004F, 0,
     0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1},
};

// The blocks run on from column to column, and a byte's high half comes first.
Results productWithLevels(const Call& node) {
  require(node.flag("transB", true), "a transB of 0 is not supported");
  const int64_t kind = node.integer("quant_type");
  require(kind == 0 || kind == 1, "expected a quant_type of 0 or 1, found ", kind);
  const int64_t depth = node.positive("K");
  const int64_t count = depth * node.positive("N");
  const int64_t blockSize = node.positive("block_size");
  const HostTensor packed = constantAt(node, 1, DType::UInt8, (count + 1) / 2);
  const HostTensor largest =
      constantAt(node, 2, DType::Float32, (count + blockSize - 1) / blockSize);
  const uint8_t* bytes = packed.values<uint8_t>().data();
  const float* magnitudes = largest.values<float>().data();
  const auto weightAt = [&](int64_t column, int64_t k) {
    const int64_t index = column * depth + k;
    return kFourBitLevels[kind][packedElement(bytes, index ^ 1, 4)] * magnitudes[index / blockSize];
  };
  return productWith(node, weightAt, {});
}

Results gatherFromBlocks(const Call& node) {
  const Value table = node.input(0);
  require(table.narrowType() != nullptr, "a table that is packed into uint8 is not supported");
  const int64_t axis = node.integer("quantize_axis", 1);
  const Value blocks = countTo(table.size(axis)) / node.positive("block_size", 128);
  const Value zeros = node.optional(3) ? node.input(3).gather(axis, blocks) : Value();
  return (withoutZeroPoint(table, zeros, DType::Float32) * node.input(2).gather(axis, blocks))
      .gather(node.integer("gather_axis", 0), node.input(1))
      .storedLike(node.input(2));
}

constexpr std::string_view kWidened = "Constant weights, which are widened to float32.";

constexpr OpRow kPackedWeightRows[] = {
    {"com.microsoft.GatherBlockQuantized", 1, gatherFromBlocks, "Tables of int4 or uint4."},
    {"com.microsoft.MatMulBnb4", 1, productWithLevels, kWidened},
    {"com.microsoft.MatMulNBits", 1, productWithBlocks, kWidened},
};

}  // namespace

OpRows packedWeightOps() { return kPackedWeightRows; }

}  // namespace saker::onnx
