// Remembers which files were read, so that no output is written over one of them.
#pragma once

#include <set>
#include <string>

namespace saker {

class InputFiles {
 public:
  // Fails if `path` is one of them, by any name or link.
  void refuseAsOutput(const std::string& path) const;
  const std::set<std::string>& paths() const { return paths_; }

 private:
  friend class FilesRead;
  std::set<std::string> paths_;  // absolute, with links resolved
};

// While one lives, and no later one, it collects the files that its thread reads.
class FilesRead {
 public:
  FilesRead();
  ~FilesRead();
  FilesRead(const FilesRead&) = delete;
  FilesRead& operator=(const FilesRead&) = delete;

  static void note(const std::string& file);
  const InputFiles& files() const { return files_; }

 private:
  FilesRead* outer_;
  InputFiles files_;
};

}  // namespace saker
