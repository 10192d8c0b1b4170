// Writes a file whole or not at all.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace saker {

// The new contents of a file, kept beside it until they take its place. Errors give only the cause,
// and leave it to the caller to name the file.
class DraftFile {
 public:
  DraftFile(std::string path, std::initializer_list<std::string_view> parts);
  ~DraftFile();  // deletes a draft that was not committed
  DraftFile(const DraftFile&) = delete;
  DraftFile& operator=(const DraftFile&) = delete;

  void commit();

 private:
  std::string path_;
  std::string draft_;  // empty once it is committed
};

}  // namespace saker
