// A draft is written and synced in its file's folder, since only there is renaming atomic.
#include "core/draft_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <random>
#include <system_error>
#include <tuple>

#include "core/error.hpp"

namespace saker {
namespace {

void checkSystemCall(bool succeeded) {
  if (!succeeded) fail(std::generic_category().message(errno));
}

// Unlike canonical(), it also follows a link to a file that is yet to be made.
std::string targetOfLinks(std::filesystem::path path) {
  constexpr int kMostLinks = 40;
  std::error_code ignored;
  for (int links = 0; std::filesystem::is_symlink(path, ignored); ++links) {
    require(links < kMostLinks, std::generic_category().message(ELOOP));
    path = path.parent_path() / std::filesystem::read_symlink(path);
  }
  return path;
}

std::string beside(const std::string& file, const std::string& name) {
  return std::filesystem::path(file).replace_filename(name);
}

std::string newDraftName() { return text(".saker-", std::random_device()(), ".tmp"); }

constexpr const char* kOwnDescriptors = "/proc/self/fd/";

}  // namespace

DraftFile::DraftFile(const std::string& path, std::initializer_list<std::string_view> parts)
    : path_(targetOfLinks(path)) {
  struct stat old {};
  const bool replaces = stat(path.c_str(), &old) == 0;
  require(!replaces || S_ISREG(old.st_mode), "a folder or a device has that name");
  open(replaces ? S_IRUSR | S_IWUSR : DEFFILEMODE);
  const int descriptor = fileno(file_.get());
  for (const std::string_view part : parts) {
    checkSystemCall(part.empty() || std::fwrite(part.data(), part.size(), 1, file_.get()) == 1);
  }
  checkSystemCall(std::fflush(file_.get()) == 0);
  if (replaces) {
    // Only root may give a file away, and some file systems keep neither owners nor modes.
    std::ignore = fchown(descriptor, static_cast<uid_t>(-1), old.st_gid);
    std::ignore = fchown(descriptor, old.st_uid, static_cast<gid_t>(-1));
    std::ignore = fchmod(descriptor, old.st_mode & ACCESSPERMS);
  }
  checkSystemCall(fsync(descriptor) == 0);
}

void DraftFile::open(unsigned mode) {
  constexpr int kFlags = O_WRONLY | O_CLOEXEC;
  int descriptor = access(kOwnDescriptors, F_OK) == 0
                       ? ::open(beside(path_, ".").c_str(), kFlags | O_TMPFILE, mode)
                       : -1;
  if (descriptor < 0) {  // NFS and others have no files without a name
    const std::string name = beside(path_, newDraftName());
    descriptor = ::open(name.c_str(), kFlags | O_CREAT | O_EXCL, mode);
    checkSystemCall(descriptor >= 0);
    draft_.path = name;
  }
  file_.reset(fdopen(descriptor, "wb"));
  if (!file_) ::close(descriptor);
  checkSystemCall(file_ != nullptr);
}

void DraftFile::close() {
  if (draft_.path.empty()) {
    const std::string name = beside(path_, newDraftName());
    const std::string unnamed = text(kOwnDescriptors, fileno(file_.get()));
    checkSystemCall(linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) ==
                    0);
    draft_.path = name;
  }
  file_.reset();
}

void DraftFile::commit() {
  close();
  checkSystemCall(std::rename(draft_.path.c_str(), path_.c_str()) == 0);
  draft_.path.clear();
}

}  // namespace saker
