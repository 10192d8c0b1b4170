// Runs every op case in every configuration, as the test CONFIGURATION.CASE. make_cases.py writes
// the cases; SAKER_TEST_CASES names another folder of them than the build's.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "cases/add_test.hpp"
#include "cases/case_folder.hpp"
#include "cpu/cpu.hpp"
#include "graph/ops/quantized.hpp"
#include "graph/ops/views.hpp"
#include "odd_layouts.hpp"
#include "support/harness.hpp"

namespace saker::test {
namespace {

using Path = std::filesystem::path;

void expectOutputs(const Case& testCase, const DataSet& data, const std::vector<HostTensor>& found,
                   double tolerance) {
  ASSERT_EQ(found.size(), data.expected.size());
  tolerance = std::max(tolerance * testCase.options.toleranceFactor, testCase.options.distance);
  for (size_t i = 0; i < found.size(); ++i) {
    const std::string difference = differenceBetween(found[i], data.expected[i], tolerance);
    if (difference.empty()) continue;
    ADD_FAILURE() << "output '" << testCase.graph.outputs[i].name << "': " << difference;
  }
}

void checkNodeByNode(const Path& folder, Evaluator evaluate) {
  const Case testCase = loadCase(folder);
  for (const DataSet& data : testCase.dataSets) {
    const auto outputs = evaluateNodeByNode(testCase.graph, data.inputs, evaluate);
    if (!outputs) GTEST_SKIP() << "control flow and sizes that depend on data need the executor";
    expectOutputs(testCase, data, *outputs, toleranceOf(configuration("cpu")));
  }
}

// The label "dynamic" counts the steps, other than views, whose sizes depend on data, and
// "all" counts every step. A Stem, which float32 lacks, counts as a Conv. "fp8" counts the steps
// that multiply in it, of which FP32 must have none.
void expectSteps(const Case& testCase, const Plan& plan) {
  for (const auto& expected : testCase.options.steps) {
    const auto counts = [&label = expected.first](const Step& step) {
      if (label == "all" || (label == "Conv" && step.label == "Stem")) return true;
      if (label == "fp8") return shownPrecisionOf(step) == Precision::Fp8;
      return label == "dynamic" ? step.dynamic && !isViewOp(step.op) : step.label == label;
    };
    const bool isBarred = expected.first == "fp8" && plan.precision == Precision::Fp32;
    EXPECT_EQ(std::ranges::count_if(plan.steps, counts), isBarred ? 0 : expected.second)
        << expected.first;
  }
}

// Float32 would stand in for a faulty FP16 kernel, and hide it.
void expectNoWideSteps(const Plan& plan) {
  for (const Step& step : plan.steps) ASSERT_EQ(step.wideReason, "") << step.label;
}

bool isGivenNonFinites(const Case& testCase) {
  return std::ranges::any_of(testCase.dataSets.front().inputs, [](const HostTensor& input) {
    const HostTensor floats = input.converted(DType::Float32);
    return !std::ranges::all_of(floats.values<const float>(),
                                [](float value) { return std::isfinite(value); });
  });
}

void checkPlan(const Case& testCase, const Configuration& configuration) {
  if (testCase.options.isSensitive && configuration.options.precision == Precision::Tf32) {
    GTEST_SKIP() << "it needs more than the 10 bits of TF32";
  }
  const bool givesBytes =
      std::ranges::any_of(testCase.graph.outputs, isEightBit, &GraphPort::storedType);
  const bool hasExtremes = testCase.options.mayWiden && !isGivenNonFinites(testCase);
  if ((testCase.options.isSensitive || hasExtremes || givesBytes) &&
      configuration.options.precision == Precision::Bf16) {
    GTEST_SKIP() << "it may need more than the 8 bits of BF16";
  }
  for (const DataSet& data : testCase.dataSets) {
    const RunResult result = run(testCase.graph, data.inputs, configuration);
    expectOutputs(testCase, data, result.outputs, toleranceOf(configuration));
    if (result.plan.device == Device::Cuda) expectSteps(testCase, result.plan);
    if (!testCase.options.mayWiden) expectNoWideSteps(result.plan);
    if (testCase.options.expectsFallback) continue;
    for (const Fallback& fallback : result.plan.fallbacks) {
      ADD_FAILURE() << "layer '" << fallback.layer << "' falls back: " << fallback.reason;
    }
  }
}

// Small cases leave little between their ports, so this is what runs most kernels on halves.
void checkWithHalfPorts(const Path& folder, const Configuration& configuration) {
  Case testCase = loadCase(folder);
  if (testCase.options.keepsFloatPorts) GTEST_SKIP() << "its values do not fit in float16";
  storePortsAsHalf(testCase);
  checkPlan(testCase, configuration);
}

// Likewise. The inputs are not exact in BF16, so the CPU says what follows from the rounded ones.
void checkWithBf16Ports(const Path& folder, const Configuration& configuration) {
  Case testCase = loadCase(folder);
  for (std::vector<GraphPort>* ports : {&testCase.graph.inputs, &testCase.graph.outputs}) {
    for (GraphPort& port : *ports) {
      if (port.storedType == DType::Float32) port.storedType = DType::BFloat16;
    }
  }
  for (DataSet& data : testCase.dataSets) {
    for (HostTensor& input : data.inputs) {
      if (input.type() == DType::Float32) input = input.converted(DType::BFloat16);
    }
    data.expected = run(testCase.graph, data.inputs, test::configuration("cpu")).outputs;
  }
  checkPlan(testCase, configuration);
}

void addTests(const std::vector<Path>& folders, const Configuration& configuration) {
  if (const std::string reason = whyUnavailable(configuration); !reason.empty()) {
    return addTest(configuration.name, "all", [reason] { GTEST_SKIP() << reason; });
  }
  for (const Path& folder : folders) {
    addTest(configuration.name, folder.filename(),
            [folder, &configuration] { checkPlan(loadCase(folder), configuration); });
    if (configuration.name == "cuda_bf16") {
      addTest(configuration.name + "_ports", folder.filename(),
              [folder, &configuration] { checkWithBf16Ports(folder, configuration); });
    }
    if (configuration.options.precision != Precision::Fp16) continue;
    addTest(configuration.name + "_half_ports", folder.filename(),
            [folder, &configuration] { checkWithHalfPorts(folder, configuration); });
  }
}

int runAll() {
  const char* chosen = std::getenv("SAKER_TEST_CASES");
  const Path root = chosen != nullptr ? chosen : SAKER_DEFAULT_CASES;
  const std::vector<Path> folders = caseFolders(root);
  require(!folders.empty(), "No op cases in ", root.string(),
          "; test/ops/make_cases.py writes them");
  for (const Path& folder : folders) {
    addTest("reference", folder.filename(), [folder] { checkNodeByNode(folder, cpu::evaluate); });
    addTest("cpu_odd_layouts", folder.filename(),
            [folder] { checkNodeByNode(folder, evaluateInOddLayouts); });
  }
  for (const Configuration& configuration : configurations()) addTests(folders, configuration);
  const std::array<Configuration, 2> inBf16{
      {{"planned_bf16", Configuration::Kind::CudaPlanOnCpu, {.precision = Precision::Bf16}},
       {"cuda_bf16", Configuration::Kind::Cuda, {.precision = Precision::Bf16}}}};
  for (const Configuration& configuration : inBf16) addTests(folders, configuration);
  return RUN_ALL_TESTS();
}

}  // namespace
}  // namespace saker::test

int main(int argc, char** argv) { return saker::test::runTests(argc, argv, saker::test::runAll); }
