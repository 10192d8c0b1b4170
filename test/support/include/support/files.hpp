// Files and folders for a test's own use.
#pragma once

#include <string>
#include <vector>

namespace saker::test {

// Empty if there is no such file.
std::string contentsOf(const std::string& file);

// As the API takes a file in memory.
inline std::vector<unsigned char> bytesOf(const std::string& text) {
  return {text.begin(), text.end()};
}

// A new folder, which goes with the object.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::string& path() const { return path_; }
  std::string path(const std::string& name) const { return path_ + "/" + name; }
  // Gives the file's path.
  std::string write(const std::string& name, const std::vector<unsigned char>& bytes) const;
  std::string read(const std::string& name) const { return contentsOf(path(name)); }

 private:
  std::string path_;
};

}  // namespace saker::test
