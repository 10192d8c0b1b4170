// A draft is written and synced in its file's folder, since only there is renaming atomic.
#include "graph/draft_file.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <memory>
#include <random>
#include <system_error>

#include "graph/error.hpp"

namespace saker {

DraftFile::DraftFile(std::string path, std::initializer_list<std::string_view> parts)
    : path_(std::move(path)), draft_(text(path_, ".", std::random_device()(), ".tmp")) {
  struct stat status {};
  require(stat(path_.c_str(), &status) != 0 || S_ISREG(status.st_mode),
          "a folder or a device has that name");
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(draft_.c_str(), "wbxe"), std::fclose);
  bool written = file != nullptr;
  for (const std::string_view part : parts) {
    written =
        written && (part.empty() || std::fwrite(part.data(), part.size(), 1, file.get()) == 1);
  }
  if (written && std::fflush(file.get()) == 0 && fsync(fileno(file.get())) == 0) return;
  const int error = errno;
  if (file) std::remove(draft_.c_str());
  fail(std::generic_category().message(error));
}

DraftFile::~DraftFile() {
  if (!draft_.empty()) std::remove(draft_.c_str());
}

void DraftFile::commit() {
  if (std::rename(draft_.c_str(), path_.c_str()) != 0) fail(std::generic_category().message(errno));
  draft_.clear();
}

}  // namespace saker
