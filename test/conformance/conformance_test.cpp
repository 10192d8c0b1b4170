// Runs each ONNX node case that imports, as the test CONFIGURATION.CASE. Only the importer may
// refuse a case: an error after that fails, as a wrong result does.
#include <fstream>
#include <iostream>
#include <sstream>

#include "cases/add_test.hpp"
#include "conformance/node_cases.hpp"
#include "support/harness.hpp"

namespace saker::test {
namespace {

// Raise it when more cases import.
constexpr size_t kLeastAccepted = 1468;

struct Counts {
  int passed = 0;
  int withoutFallback = 0;
};

// Some expected values have four decimals, and 16-bit ones were rounded after every operation.
double toleranceFor(DType type) {
  if (type == DType::BFloat16) return 1e-2;
  return type == DType::Float16 ? 2e-3 : 2e-4;
}

void check(const std::filesystem::path& folder, const Configuration& configuration,
           Counts& counts) {
  const Case loaded = loadCase(folder);
  bool fallsBack = false;
  for (const DataSet& data : loaded.dataSets) {
    const RunResult result = run(loaded.graph, data.inputs, configuration);
    fallsBack = fallsBack || !result.plan.fallbacks.empty();
    ASSERT_EQ(result.outputs.size(), data.expected.size());
    for (size_t i = 0; i < data.expected.size(); ++i) {
      const double tolerance = toleranceFor(data.expected[i].type());
      ASSERT_EQ(differenceBetween(result.outputs[i], data.expected[i], tolerance), "") << i;
    }
  }
  ++counts.passed;
  counts.withoutFallback += fallsBack ? 0 : 1;
}

void checkRefusals(const NodeCases& cases) {
  EXPECT_GE(cases.accepted.size(), kLeastAccepted);
  for (const auto& [name, message] : cases.refused) {
    EXPECT_TRUE(message.find("unsupported") != std::string::npos ||
                message.find("not supported") != std::string::npos)
        << name << " fails without naming a limit: " << message;
  }
}

void checkPage(const NodeCases& cases) {
  std::stringstream stored;
  stored << std::ifstream("docs/operators.md").rdbuf();
  EXPECT_EQ(stored.str(), operatorsPage(cases)) << "run operators_page > docs/operators.md";
}

int runAll() {
  const NodeCases cases = findNodeCases();
  const auto addSummary = [&](const std::string& name, void (*body)(const NodeCases&)) {
    addTest("summary", name, [&cases, body] {
      if (cases.count() != kNodeCaseCount) {
        GTEST_SKIP() << "expected the " << kNodeCaseCount << " node cases of onnx 1.22 in "
                     << cases.root << ", found " << cases.count() << "; set SAKER_ONNX_CASES";
      }
      body(cases);
    });
  };
  addSummary("few_cases_are_refused", checkRefusals);
  addSummary("operators_page_is_current", checkPage);

  std::map<std::string, Counts> counts;
  for (const std::string name : {"cpu", "planned_fp32", "cuda_fp32"}) {
    if (const std::string reason = whyUnavailable(configuration(name)); !reason.empty()) {
      addTest(name, "all", [reason] { GTEST_SKIP() << reason; });
      continue;
    }
    for (const std::filesystem::path& folder : cases.accepted) {
      addTest(name, folder.filename(),
              [&counts, folder, name] { check(folder, configuration(name), counts[name]); });
    }
  }
  const int status = RUN_ALL_TESTS();
  std::cout << cases.refused.size() << " of " << cases.count() << " cases are refused\n";
  for (const auto& [name, count] : counts) {
    std::cout << name << ": " << count.passed << " pass, " << count.withoutFallback
              << " with no fallback\n";
  }
  return status;
}

}  // namespace
}  // namespace saker::test

int main(int argc, char** argv) { return saker::test::runTests(argc, argv, saker::test::runAll); }
