// The 16-bit floats and stride arithmetic, against their definitions.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "core/host_tensor.hpp"
#include "core/letters.hpp"
#include "core/limits.hpp"
#include "graph/ops/spatial.hpp"

namespace saker {
namespace {

double halfByDefinition(uint16_t bits) {
  const int exponent = (bits >> 10) & 31;
  const int fraction = bits & 1023;
  return exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
}

TEST(Resize, RefusesATableOverTheLimitBeforeMakingIt) {
  const auto tapsFor = [](int64_t size) {
    return ops::Resize{}.taps({1, 2}, {}, {}, HostTensor::ofInts({1, size}));
  };
  EXPECT_EQ(tapsFor(1000).at(0).indices.size(), 1000);
  EXPECT_ANY_THROW(tapsFor(limits::kResizeTaps + 1));
}

TEST(Float16, EveryValueAndEveryTieRoundsAsTheStandardSays) {
  constexpr uint16_t kInfinity = 0x7C00;
  for (uint16_t bits = 0; bits < kInfinity; ++bits) {
    const auto value = static_cast<float>(halfByDefinition(bits));
    const auto tie = static_cast<float>((value + halfByDefinition(bits + 1)) / 2);
    const std::array found{toFloat16(value), toFloat16(std::nextafter(tie, 0.0F)), toFloat16(tie),
                           toFloat16(std::nextafter(tie, INFINITY)), toFloat16(-value)};
    const std::array<int, 5> expected{bits, bits, bits + bits % 2, bits + 1, bits | 0x8000};
    ASSERT_TRUE(std::equal(found.begin(), found.end(), expected.begin())) << bits;
    ASSERT_EQ(fromFloat16(bits), value);
  }
  EXPECT_EQ(fromFloat16(toFloat16(1e30F)), INFINITY);
  EXPECT_TRUE(std::isnan(fromFloat16(toFloat16(NAN))));
  EXPECT_TRUE(std::isnan(fromBFloat16(toBFloat16(NAN))));
  EXPECT_EQ(fromBFloat16(toBFloat16(1.01171875F)), 1.015625F);
}

TEST(Casts, SaturateAndTakeNanAsZero) {
  EXPECT_EQ(castValue<int64_t>(1e30F), INT64_MAX);
  EXPECT_EQ(castValue<int64_t>(-INFINITY), INT64_MIN);
  EXPECT_EQ(castValue<int32_t>(NAN), 0);
  EXPECT_EQ(castValue<int8_t>(-2.9), -2);
}

TEST(Shapes, RefuseSizesThatOverflow) {
  EXPECT_THROW(elementCount({1LL << 40, 1LL << 40}), std::exception);
  EXPECT_THROW(elementCount({0, 1LL << 40, 1LL << 40}), std::exception);
  EXPECT_EQ(elementCount({kUnknown, 0}), 0);
  EXPECT_EQ(broadcastShapes({kUnknown, 1, kUnknown}, {4, 3}), (Shape{kUnknown, 4, 3}));
}

// Every element's offset, in row-major order.
Ints offsetsOf(const Layout& layout) {
  Ints offsets{0};
  for (int axis = 0; axis < layout.rank(); ++axis) {
    Ints finer;
    for (const int64_t offset : offsets) {
      for (int64_t i = 0; i < layout.shape[axis]; ++i)
        finer.push_back(offset + i * layout.strides[axis]);
    }
    offsets = std::move(finer);
  }
  return offsets;
}

// A reshape is a view exactly when the steps to each axis's second element give every offset.
TEST(Layouts, AReshapeIsAViewWheneverOneExists) {
  const std::vector<Shape> shapes{{24},      {2, 12},   {6, 4},          {4, 6},
                                  {2, 3, 4}, {3, 1, 8}, {1, 2, 2, 6, 1}, {2, 2, 3, 2}};
  std::mt19937 bits(1);
  for (int trial = 0; trial < 2000; ++trial) {
    const Shape& from = shapes[bits() % shapes.size()];
    const Shape& to = shapes[bits() % shapes.size()];
    Ints order = identityPermutation(rankOf(from));
    if (bits() % 2 == 0) std::shuffle(order.begin(), order.end(), bits);
    Layout layout = Layout::packed(DType::Float32, from, order);
    layout.strides[bits() % from.size()] *= static_cast<int64_t>(bits() % 4) - 1;

    const Ints offsets = offsetsOf(layout);
    Layout only = Layout::dense(DType::Float32, to);
    for (int64_t& stride : only.strides) stride = offsets[stride % 24];
    const std::optional<Layout> view = layout.reshaped(to);
    ASSERT_EQ(view.has_value(), offsetsOf(only) == offsets) << text(from, layout.strides, to);
    ASSERT_TRUE(!view || offsetsOf(*view) == offsets) << text(from, layout.strides, to);
  }
}

TEST(Printable, SpellsOutControlsAndWhatIsNotUtf8) {
  for (const char* name : {"conv/1:0 \\x", "\u00E9\u6A21\U0001F985"})
    EXPECT_EQ(printable(name), name);
  EXPECT_EQ(printable(std::string("a\0\n\x7F", 4), "\n"), "a\\x00\n\\x7f");
  // A control of two bytes, an overlong form, a surrogate, and a character that is cut.
  EXPECT_EQ(printable("\xC2\x9B\xC0\xAF\xED\xA0\x80\xE6\xA8"),
            R"(\xc2\x9b\xc0\xaf\xed\xa0\x80\xe6\xa8)");
}

}  // namespace
}  // namespace saker
