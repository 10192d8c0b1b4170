// Files and folders for a test's own use.
#include "support/files.hpp"

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "core/error.hpp"

namespace saker::test {

std::string contentsOf(const std::string& file) {
  std::ifstream stream(file, std::ios::binary);
  return {std::istreambuf_iterator(stream), {}};
}

TemporaryFolder::TemporaryFolder()
    : path_((std::filesystem::temp_directory_path() / "saker-test-XXXXXX").string()) {
  require(mkdtemp(path_.data()) != nullptr, "cannot make ", path_);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TemporaryFolder::write(const std::string& name,
                                   const std::vector<unsigned char>& bytes) const {
  std::ofstream file(path(name), std::ios::binary);
  file << std::string(bytes.begin(), bytes.end()) << std::flush;
  require(file.good(), "cannot write ", path(name));
  return path(name);
}

}  // namespace saker::test
