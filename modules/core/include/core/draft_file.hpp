// Writes a file whole or not at all.
#pragma once

#include <cstdio>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>

namespace saker {

// The new contents of a file, kept beside it until they take its place. They get its mode and, if
// the process may give it, its owner. A symbolic link stays, and its target is replaced. Errors
// give only the cause, and leave it to the caller to name the file.
class DraftFile {
 public:
  DraftFile(const std::string& path, std::initializer_list<std::string_view> parts);
  DraftFile(const DraftFile&) = delete;
  DraftFile& operator=(const DraftFile&) = delete;

  // An open draft has no name where the file system allows that, so that a process which is killed
  // leaves nothing behind. This frees its descriptor, and gives it a name.
  void close();
  void commit();

 private:
  // Deletes a draft that was not committed.
  struct Name {
    Name() = default;
    Name(const Name&) = delete;
    Name& operator=(const Name&) = delete;
    ~Name() {
      if (!path.empty()) std::remove(path.c_str());
    }
    std::string path;
  };

  void open(unsigned mode);

  std::string path_;
  Name draft_;
  std::unique_ptr<FILE, int (*)(FILE*)> file_{nullptr, std::fclose};
};

}  // namespace saker
