// When a stem and its pooling become one step.
#include <algorithm>

#include "checks.hpp"
#include "cpu/cpu.hpp"
#include "cuda4dnn/target.hpp"
#include "graph/ops/spatial.hpp"

namespace saker::test {
namespace {

// It is only planned, so the image can be of any size.
bool pairsStem(const Shape& image, const CompileOptions& options) {
  Sketch s;
  const ValueId stem = s.conv(s.input({1, 3, 8, 8}), 64, {7, 2});
  s.output(s.add(ops::Pool{ops::Pool::Kind::Max, {2, 2}}, {stem}));
  PlanKey key = keyFor(s.graph(), s.inputs());
  key.inputs[0] = InputSpec{DType::Float32, image};
  ConstantFolder folder(cpu::evaluate);
  Compilation compilation{options, cpu::target(), &cuda::target(), folder,
                          std::make_shared<const std::vector<SourceLayer>>(s.graph().layers)};
  const Plan plan = compile(s.graph(), key.inputs, key.outputs, compilation);
  return std::ranges::any_of(plan.steps, [](const Step& step) { return step.label == "ConvPool"; });
}

TEST(LayerPairs, AreMadeOnlyIn16Bits) {
  EXPECT_TRUE(pairsStem({2, 3, 64, 64}, {.precision = Precision::Fp16}));
  EXPECT_TRUE(pairsStem({2, 3, 64, 64}, {.precision = Precision::Bf16}));
  EXPECT_FALSE(pairsStem({2, 3, 64, 64}, {.precision = Precision::Fp32}));
}

TEST(LayerPairs, LeaveTensorsBeyond32BitOffsetsToTheirOwnRules) {
  EXPECT_FALSE(pairsStem({1, 3, 12000, 12000}, {.precision = Precision::Fp16}));
}

// The padded image takes 64 KiB, and the convolution's result 256.
TEST(LayerPairs, AreMadeOnlyIfTheLayersCouldRunApartWithinTheWorkspace) {
  EXPECT_TRUE(
      pairsStem({2, 3, 64, 64}, {.precision = Precision::Fp16, .workspaceLimit = 330 << 10}));
  EXPECT_FALSE(
      pairsStem({2, 3, 64, 64}, {.precision = Precision::Fp16, .workspaceLimit = 310 << 10}));
}

TEST(LayerPairs, AreNotMadeWhereShortSegmentsMoveToTheCpu) {
  EXPECT_FALSE(pairsStem({2, 3, 64, 64}, {.precision = Precision::Fp16, .minSegmentSize = 2}));
}

}  // namespace
}  // namespace saker::test
