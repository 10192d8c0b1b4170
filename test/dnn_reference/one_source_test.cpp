// Runs each scenario on both libraries, and compares what it reports.
#include <gtest/gtest.h>

#include "results.hpp"
#include "support/harness.hpp"

namespace saker::test {

Scenarios& scenariosFor(Library library) {
  static std::map<Library, Scenarios> scenarios;
  return scenarios[library];
}

cv::Mat noise(const std::vector<int>& sizes, int type, cv::RNG& random) {
  cv::Mat mat(sizes, type);
  random.fill(mat, cv::RNG::UNIFORM, 0, 256);
  return mat;
}

std::string trainedFile(const std::string& name) {
  const std::filesystem::path folder = trainedModelsFolder();
  return folder.empty() ? "" : (folder / name).string();
}

namespace {

void expectSameEntry(const Results::Entry& found, const Results::Entry& expected) {
  ASSERT_EQ(found.what, expected.what);
  EXPECT_EQ(found.text, expected.text);
  ASSERT_EQ(found.value.empty(), expected.value.empty());
  if (expected.value.empty()) return;
  ASSERT_EQ(found.value.type(), expected.value.type());
  ASSERT_EQ(found.value.size, expected.value.size);
  ASSERT_TRUE(cv::checkRange(found.value)) << "a value is not finite";
  const double largest = std::max(1.0, cv::norm(expected.value, cv::NORM_INF));
  EXPECT_LE(cv::norm(found.value, expected.value, cv::NORM_INF), expected.tolerance * largest)
      << (found.value.total() > 32 || found.value.dims > 2 ? testing::Message()
                                                           : testing::Message()
                                                                 << found.value << "\nfor\n"
                                                                 << expected.value);
}

std::vector<std::string> scenarioNames() {
  std::vector<std::string> names;
  for (const auto& [name, scenario] : scenariosFor(Library::Saker)) names.push_back(name);
  return names;
}

class OneSource : public testing::TestWithParam<std::string> {};

TEST_P(OneSource, GivesTheSame) {
  Results expected;
  scenariosFor(Library::OpenCv).at(GetParam())(expected);
  if (!expected.reasonToSkip().empty()) GTEST_SKIP() << expected.reasonToSkip();
  Results found;
  scenariosFor(Library::Saker).at(GetParam())(found);
  ASSERT_FALSE(expected.entries().empty());
  ASSERT_EQ(found.entries().size(), expected.entries().size());
  for (size_t i = 0; i < found.entries().size() && !HasFailure(); ++i) {
    SCOPED_TRACE(testing::Message() << "result " << i << ": " << expected.entries()[i].what);
    expectSameEntry(found.entries()[i], expected.entries()[i]);
  }
}

INSTANTIATE_TEST_SUITE_P(, OneSource, testing::ValuesIn(scenarioNames()),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace saker::test
