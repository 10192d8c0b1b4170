// A folder that lasts as long as a test.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>

#include "graph/error.hpp"

namespace saker::cuda {

class TemporaryFolder {
 public:
  TemporaryFolder() { require(mkdtemp(path_.data()) != nullptr, "cannot make ", path_); }
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const std::string& path() const { return path_; }

 private:
  std::string path_ = testing::TempDir() + "saker-XXXXXX";
};

}  // namespace saker::cuda
