// Inputs on which a fuzzer once found a fault. regressions/READER/ has a file for each, named after
// what it does. The sanitizers' build sees the faults that do not crash.
#include <gtest/gtest.h>

#include <filesystem>

#include "fuzz/readers.hpp"
#include "import/files.hpp"

namespace saker::fuzz {
namespace {

TEST(Regressions, EndInAResultOrARefusal) {
  int replayed = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator("test/fuzz/regressions")) {
    if (entry.is_directory()) continue;
    const Reader& reader = readerNamed(entry.path().parent_path().filename().string());
    EXPECT_EQ(faultOn(reader, readFile(entry.path())), "") << entry.path();
    ++replayed;
  }
  EXPECT_GT(replayed, 0);
}

}  // namespace
}  // namespace saker::fuzz
