// The orders in which convolution kernels read their weights.
#include "convolution/weights.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <memory>
#include <numeric>
#include <span>

#include "convolution/bundling.hpp"
#include "convolution/strip_slabs.hpp"

namespace saker::kernels::convolution {
namespace {

// Rounds to nearest, ties to even, by letting a float addition drop the low bits. Free of
// branches, since a network has tens of millions of weights.
uint16_t halfBits(float value) {
  constexpr uint32_t kInfinity = 0x7F800000;
  constexpr uint32_t kSmallestNormal = 113U << 23;
  constexpr uint32_t kOverflow = 143U << 23;
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = std::min(bits & 0x7FFFFFFF, kOverflow);
  const uint32_t exponent = std::max(magnitude & kInfinity, kSmallestNormal);
  const uint32_t anchor = exponent + (13U << 23);
  const float sum = std::bit_cast<float>(magnitude) + std::bit_cast<float>(anchor);
  const uint32_t half =
      std::bit_cast<uint32_t>(sum) - anchor + ((exponent - kSmallestNormal) >> 13);
  const uint32_t notANumber = (bits & 0x7FFFFFFF) > kInfinity ? 0x200 : 0;
  return static_cast<uint16_t>((bits >> 16 & 0x8000) | half | notANumber);
}

// As halfBits does it, but with no limit above.
float roundedToHalf(float value) {
  const uint32_t exponent = std::max(std::bit_cast<uint32_t>(value) & 0x7F800000, 113U << 23);
  const float anchor = std::bit_cast<float>(exponent) * 0x1p13F;
  return std::copysign(std::abs(value) + anchor - anchor, value);
}

// Rounding leans the way that keeps the sum near zero, and the smallest weight takes what is left.
void centre(std::span<float> filter) {
  constexpr float kMostNudge = 0x1p-11F;
  constexpr float kPull = 0.25F;
  const auto mean = static_cast<float>(std::accumulate(filter.begin(), filter.end(), 0.0) /
                                       static_cast<double>(filter.size()));
  float excess = 0;
  double sum = 0;
  for (float& weight : filter) {
    const float exact = weight - mean;
    const float most = std::abs(exact) * kMostNudge;
    weight = roundedToHalf(exact - std::max(-most, std::min(kPull * excess, most)));
    excess += weight - exact;
    sum += weight;
  }
  *std::ranges::min_element(filter, {}, [](float x) { return std::abs(x); }) -=
      static_cast<float>(sum);
}

// A thread of a tensor-core product holds two neighbouring columns in every eight. In this order,
// its pairs of a group are neighbouring channels, which it stores at once.
int columnOf(int channel, int threadChannels) {
  const int within = channel % (4 * threadChannels);
  return channel - within + within % threadChannels / 2 * 8 + within / threadChannels * 2 +
         within % 2;
}

// Where a column's products go, in bytes.
struct ColumnPlace {
  int64_t first;
  int64_t stepStride;
  int swizzle;  // is exclusive-ored into the place within a step
};

struct MatrixForm {
  int stepBytes;
  int threadChannels;
  std::function<ColumnPlace(int64_t column)> placeOf;
};

uint32_t floatBits(float value) { return std::bit_cast<uint32_t>(value); }
uint8_t byteBits(float value) { return static_cast<uint8_t>(static_cast<int>(value)); }

template <auto kBitsOf>
void packMatrix(const ProductOrder& order, const MatrixForm& form, const float* weights,
                void* packed) {
  using Element = decltype(kBitsOf(0));
  constexpr int kBytes = sizeof(Element);
  const int stepSize = form.stepBytes / kBytes;
  std::vector<Element> zeroAndFilter(1 + order.filterSize);
  Element* filter = zeroAndFilter.data() + 1;
  for (int channel = 0; channel < order.outputChannels; ++channel, weights += order.filterSize) {
    std::transform(weights, weights + order.filterSize, filter, [](float x) { return kBitsOf(x); });
    const ColumnPlace place = form.placeOf(columnOf(channel, form.threadChannels));
    const int swizzle = place.swizzle / kBytes;
    Element* row = static_cast<Element*>(packed) + place.first / kBytes;
    for (size_t first = 0; first < order.sources.size();
         first += stepSize, row += place.stepStride / kBytes) {
      const int* sources = &order.sources[first];
      for (int i = 0; i < stepSize; ++i) row[i ^ swizzle] = filter[sources[i]];
    }
  }
}

std::string formOf(const std::string& kind, const ProductOrder& order, int threadChannels) {
  return kind + " in format " + std::to_string(static_cast<int>(order.format)) + " by " +
         std::to_string(threadChannels) + " " + order.name;
}

WeightPacking matrixWeights(const std::string& kind, ProductOrder products,
                            const MatrixForm& form) {
  const auto order = std::make_shared<const ProductOrder>(std::move(products));
  const int columns = paddedColumns(order->outputChannels, form.threadChannels);
  const size_t bytes = order->sources.size() * columns * order->elementBytes;
  const auto pack = [=](const float* weights, void* packed) {
    if (columns != order->outputChannels) std::memset(packed, 0, bytes);
    switch (order->format) {
      case OperandFormat::Half:
        return packMatrix<halfBits>(*order, form, weights, packed);
      case OperandFormat::BFloat:
        return packMatrix<bfloatBits>(*order, form, weights, packed);
      case OperandFormat::Bytes:
      case OperandFormat::Float8:
        return packMatrix<byteBits>(*order, form, weights, packed);
      case OperandFormat::Tf32:
        return packMatrix<tf32Bits>(*order, form, weights, packed);
      case OperandFormat::Split:  // for a kernel that splits them itself
        return packMatrix<floatBits>(*order, form, weights, packed);
    }
  };
  return {formOf(kind + " " + std::to_string(form.stepBytes), *order, form.threadChannels), bytes,
          pack};
}

void packParts(const ProductOrder& order, int threadChannels, const float* weights,
               uint16_t* packed) {
  constexpr int kStep = kSplitRowBytes / 2;
  constexpr int kPart = kSplitPartBytes / 2;
  const int64_t stepSize =
      int64_t{paddedColumns(order.outputChannels, threadChannels)} * kStep * kSplitParts;
  for (int channel = 0; channel < order.outputChannels; ++channel, weights += order.filterSize) {
    const int64_t column = columnOf(channel, threadChannels);
    const int64_t swizzle = column % 8 / 2 * kVectorChannels;
    uint16_t* row = packed + column / 8 * kSplitParts * kPart + column % 8 * kStep;
    for (size_t first = 0; first < order.sources.size(); first += kStep, row += stepSize) {
      for (int i = 0; i < kStep; ++i) {
        const int source = order.sources[first + i];
        const int place = i / 4 % 2 * 16 + i / 2 % 2 * 8 + i / 8 * 2 + i % 2;
        const auto parts = splitBits(source < 0 ? 0 : weights[source]);
        for (int64_t part = 0; part < kSplitParts; ++part) {
          row[part * kPart + (place ^ swizzle)] = parts[part];
        }
      }
    }
  }
}

WeightPacking splitWeights(ProductOrder products, int threadChannels) {
  const auto order = std::make_shared<const ProductOrder>(std::move(products));
  const int columns = paddedColumns(order->outputChannels, threadChannels);
  const size_t bytes = order->sources.size() * columns * weightBytesOf(OperandFormat::Split);
  const auto pack = [=](const float* weights, void* packed) {
    if (columns != order->outputChannels) std::memset(packed, 0, bytes);
    packParts(*order, threadChannels, weights, static_cast<uint16_t*>(packed));
  };
  return {formOf("parts", *order, threadChannels), bytes, pack};
}

}  // namespace

WeightPacking tapMajorWeights(const Geometry& geometry) {
  const int64_t filters = geometry.outputChannels;
  const int64_t channels = geometry.inputChannels / geometry.groups;
  const int64_t taps = geometry.taps();
  return {"tap-major", filters * channels * taps * sizeof(float),
          [=](const float* weights, void* packed) {
            for (int64_t filter = 0; filter < filters; ++filter) {
              for (int64_t channel = 0; channel < channels; ++channel) {
                for (int64_t tap = 0; tap < taps; ++tap) {
                  static_cast<float*>(packed)[(tap * channels + channel) * filters + filter] =
                      *weights++;
                }
              }
            }
          }};
}

ProductOrder::ProductOrder(std::string name, const Geometry& geometry)
    : name(std::move(name)),
      outputChannels(geometry.outputChannels),
      filterSize(geometry.inputChannels * geometry.taps()),
      format(geometry.format()),
      elementBytes(geometry.inputBytes()) {}

ProductOrder ProductOrder::tapsInTurn(const Geometry& geometry, int stepBytes) {
  ProductOrder order("taps", geometry);
  const int stepSize = stepBytes / order.elementBytes;
  const int products = divideUp(order.filterSize, stepSize) * stepSize;
  for (int i = 0; i < products; ++i) {
    order.add(geometry, i / geometry.inputChannels, i % geometry.inputChannels);
  }
  return order;
}

void ProductOrder::add(const Geometry& geometry, int tap, int channel) {
  const bool exists = tap < geometry.taps() && channel < geometry.inputChannels;
  sources.push_back(exists ? channel * geometry.taps() + tap : -1);
}

WeightPacking swizzledWeights(ProductOrder order, int stepBytes, int threadChannels) {
  if (order.format == OperandFormat::Split) return splitWeights(std::move(order), threadChannels);
  const int64_t columns = paddedColumns(order.outputChannels, threadChannels);
  const auto placeOf = [=](int64_t column) {
    const auto piece = swizzleOf(static_cast<int>(column), stepBytes);
    return ColumnPlace{column * stepBytes, columns * stepBytes, piece * kVectorBytes};
  };
  return matrixWeights("swizzled", std::move(order), {stepBytes, threadChannels, placeOf});
}

WeightPacking fragmentWeights(ProductOrder order) {
  const int64_t filterBytes = std::ssize(order.sources) * order.elementBytes;
  const auto placeOf = [=](int64_t column) {
    const int64_t within = column % kColumnGroup;
    return ColumnPlace{(column - within) * filterBytes + within * kFragmentBytes,
                       int64_t{kColumnGroup} * kFragmentBytes, 0};
  };
  return matrixWeights("fragments", std::move(order), {kFragmentBytes, kVectorChannels, placeOf});
}

WeightPacking filterWeights(ProductOrder order) {
  constexpr int kInOrder = 2;  // channels to a thread, with which columnOf moves none
  const int64_t filterBytes = std::ssize(order.sources) * order.elementBytes;
  const auto placeOf = [=](int64_t column) {
    return ColumnPlace{column * filterBytes, kVectorBytes, 0};
  };
  return matrixWeights("filters", std::move(order), {kVectorBytes, kInOrder, placeOf});
}

WeightPacking bundledWeights(const Geometry& geometry) {
  const Bundling bundling(geometry);
  const int64_t slabBytes = int64_t{bundling.steps()} * kStepWeightBytes;
  const size_t bytes = divideUp(geometry.outputChannels, kSlabColumns) * slabBytes;
  const auto pack = [=](const float* weights, void* packed) {
    std::memset(packed, 0, bytes);
    for (int channel = 0; channel < geometry.outputChannels; ++channel) {
      const float* filter = weights + int64_t{channel} * bundling.groupInputs * geometry.taps();
      char* slab = static_cast<char*>(packed) + channel / kSlabColumns * slabBytes;
      for (int i = 0; i < bundling.pieces * bundling.perVector(); ++i) {
        const int piece = i / bundling.perVector();
        const int input = bundling.inputOf(channel, piece, i % bundling.perVector());
        if (input < 0) continue;
        const float weight = filter[input * geometry.taps() + piece / bundling.vectors.value];
        uint32_t bits = bundling.elementBytes == 2 ? halfBits(weight) : tf32Bits(weight);
        if (geometry.format() == OperandFormat::BFloat) bits = bfloatBits(weight);
        std::memcpy(slab + bundling.placeOf(channel, piece, i % bundling.perVector()), &bits,
                    bundling.elementBytes);
      }
    }
  };
  return {"bundled " + std::to_string(geometry.groups) + " in format " +
              std::to_string(static_cast<int>(geometry.format())),
          bytes, pack};
}

WeightPacking stripWeights(const Geometry& geometry, const StripSlabs& slabs) {
  const int64_t quads =
      int64_t{divideUp(geometry.outputChannels, slabs.channels())} * slabs.quads();
  const size_t bytes = quads * 32 * kVectorBytes;
  const auto pack = [=](const float* weights, void* packed) {
    std::memset(packed, 0, bytes);
    for (int channel = 0; channel < geometry.outputChannels; ++channel) {
      for (int i = 0; i < slabs.bundling.groupInputs * geometry.taps(); ++i) {
        const int tap = i % geometry.taps();
        const int across = geometry.axes[kWidth].taps;
        const int64_t place =
            slabs.placeOf(channel, tap / across, tap % across, i / geometry.taps());
        static_cast<uint16_t*>(packed)[place] = halfBits(*weights++);
      }
    }
  };
  return {"strips " + std::to_string(geometry.groups), bytes, pack};
}

WeightPacking transposedHalves(int rows, int columns) {
  const int64_t pitch = divideUp(rows, kVectorChannels) * kVectorChannels;
  const size_t bytes = columns * pitch * sizeof(uint16_t);
  const auto pack = [=](const float* weights, void* packed) {
    std::memset(packed, 0, bytes);
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column) {
        static_cast<uint16_t*>(packed)[column * pitch + row] = halfBits(*weights++);
      }
    }
  };
  return {"transposed halves", bytes, pack};
}

WeightPacking blockedWeights(int outputs, int inputs, bool byInput, int blockOutputs, int stepBytes,
                             bool followsAnother, ElementType type) {
  const bool inBFloat = type == ElementType::BFloat16;
  const int64_t stepSize = stepBytes / 2;
  const int64_t steps = divideUp(inputs, stepSize);
  const size_t bytes =
      divideUp(outputs, blockOutputs) * steps * blockOutputs * stepSize * sizeof(uint16_t);
  const auto pack = [=](const float* weights, void* packed) {
    std::memset(packed, 0, bytes);
    for (int64_t output = 0; output < outputs; ++output) {
      const int column = columnOf(static_cast<int>(output % blockOutputs), kVectorChannels);
      const int swizzle = swizzleOf(column, stepBytes) * kVectorChannels;
      for (int64_t input = 0; input < inputs; ++input) {
        const int64_t line =
            (output / blockOutputs * steps + input / stepSize) * blockOutputs + column;
        const auto within = static_cast<int>(input % stepSize);
        const int place = followsAnother ? columnOf(within, kVectorChannels) : within;
        const float weight = weights[byInput ? input * outputs + output : output * inputs + input];
        static_cast<uint16_t*>(packed)[line * stepSize + (place ^ swizzle)] =
            inBFloat ? bfloatBits(weight) : halfBits(weight);
      }
    }
  };
  return {"blocks of " + std::to_string(blockOutputs) + (followsAnother ? " following" : "") +
              " in " + std::to_string(stepBytes) + (byInput ? " turned" : "") +
              (inBFloat ? " bf16" : ""),
          bytes, pack};
}

WeightPacking centredWeights(const Geometry& geometry, const WeightPacking& plain) {
  const size_t inputs = geometry.inputChannels;
  const auto pack = [=, count = inputs * geometry.outputChannels](const float* weights,
                                                                  void* packed) {
    std::vector<float> filters(weights, weights + count);
    for (size_t first = 0; first < count; first += inputs) centre({&filters[first], inputs});
    plain.pack(filters.data(), packed);
  };
  return {"centred " + plain.form, plain.bytes, pack};
}

WeightPacking weightsInSets(const Geometry& geometry, int set, const WeightPacking& wider) {
  const int64_t filters = geometry.outputChannels;
  const int64_t inputs = geometry.inputChannels / geometry.groups;
  const int64_t outputs = filters / geometry.groups;
  const auto pack = [=](const float* weights, void* packed) {
    std::vector<float> padded(filters * set * inputs);
    for (int64_t filter = 0; filter < filters; ++filter) {
      std::copy_n(weights + filter * inputs, inputs,
                  padded.data() + (filter * set + filter / outputs % set) * inputs);
    }
    wider.pack(padded.data(), packed);
  };
  const std::string sets =
      " sets of " + std::to_string(set) + " in " + std::to_string(geometry.groups);
  return {wider.form + sets, wider.bytes, pack};
}

WeightPacking spreadWeights(const Geometry& geometry, const WeightPacking& pointwise) {
  const int64_t taps = geometry.spreadPixels();
  const int64_t filters = geometry.outputChannels / taps;
  const int64_t channels = geometry.inputChannels;
  const auto pack = [=](const float* weights, void* packed) {
    std::vector<float> rows(taps * filters * channels);
    for (int64_t channel = 0; channel < channels; ++channel) {
      for (int64_t i = 0; i < filters * taps; ++i) {
        rows[(i % taps * filters + i / taps) * channels + channel] = *weights++;
      }
    }
    pointwise.pack(rows.data(), packed);
  };
  return {"spread " + pointwise.form, pointwise.bytes, pack};
}

}  // namespace saker::kernels::convolution
