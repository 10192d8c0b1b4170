// An entry is a file named by its key's hash. It holds a checksum, the whole key and the value.
#include "cache/disk_cache.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <memory>
#include <sstream>

#include "core/error.hpp"
#include "environment.hpp"
#include "runtime/tuning_record.hpp"

namespace saker::cuda {
namespace {

// Listing the folder is slow, so that is done at a process's first entry and then each time it has
// written this share of the limit.
constexpr size_t kTrimsPerLimit = 16;
constexpr size_t kFileBlockBytes = 4096;

struct StoredFile {
  std::pair<time_t, long> lastUse;
  size_t bytes = 0;
  std::string path;
};

size_t bytesOnDisk(size_t bytes) { return (bytes / kFileBlockBytes + 1) * kFileBlockBytes; }

// An entry, or the draft of one. The folder may be shared with files that are not ours.
bool isOurs(std::string_view name) {
  const size_t digits = stableHash("").size();
  return std::min(name.find_first_not_of("0123456789abcdef"), name.size()) == digits &&
         (name.size() == digits || name[digits] == '.') &&
         name.find_first_not_of(".0123456789", digits) == std::string_view::npos;
}

std::vector<StoredFile> filesIn(const std::string& folder) {
  std::vector<StoredFile> files;
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.c_str()), closedir);
  while (const dirent* item = listing ? readdir(listing.get()) : nullptr) {
    std::string path = text(folder, "/", item->d_name);
    struct stat facts {};
    if (!isOurs(item->d_name) || lstat(path.c_str(), &facts) != 0) continue;
    files.push_back({{facts.st_mtim.tv_sec, facts.st_mtim.tv_nsec},
                     bytesOnDisk(facts.st_size),
                     std::move(path)});
  }
  return files;
}

std::string headerOf(const std::string& key, std::string_view value) {
  return text(stableHash(value), " ", key.size(), "\n", key, "\n");
}

std::string usersCacheFolder() {
  const std::string caches = environmentVariable("XDG_CACHE_HOME");
  if (caches.starts_with('/')) return caches + "/saker";
  const std::string home = environmentVariable("HOME");
  return home.starts_with('/') ? home + "/.cache/saker" : "";
}

// They are private, as the kernels in them are run. Writing reports a folder that was not made.
void makeFoldersOf(const std::string& path) {
  for (size_t end = path.find('/', 1); end != std::string::npos; end = path.find('/', end + 1)) {
    mkdir(path.substr(0, end).c_str(), S_IRWXU);
  }
}

}  // namespace

DiskCache::DiskCache(std::string folder, size_t mostBytes)
    : folder_(folder.empty() ? usersCacheFolder() : std::move(folder)),
      mostBytes_(mostBytes),
      bytesSinceTrim_(mostBytes) {}

size_t DiskCache::limitFromEnvironment() {
  constexpr size_t kUsualMiB = 256;
  return bytesFromEnvironment("SAKER_CACHE_LIMIT_MIB").value_or(kUsualMiB << 20);
}

std::string DiskCache::pathOf(const std::string& key) const {
  return text(folder_, "/cuda/", stableHash(key));
}

std::optional<std::string> DiskCache::find(const std::string& key) const {
  if (folder_.empty()) return std::nullopt;
  std::ostringstream contents;
  contents << std::ifstream(pathOf(key), std::ios::binary).rdbuf();
  const std::string_view entry = contents.view();
  const size_t headerSize = headerOf(key, "").size();
  if (entry.size() < headerSize) return std::nullopt;
  const std::string_view value = entry.substr(headerSize);
  if (!entry.starts_with(headerOf(key, value))) return std::nullopt;
  utimensat(AT_FDCWD, pathOf(key).c_str(), nullptr, 0);  // marks it as used, where that is allowed
  return std::string(value);
}

// Unlike DraftFile it does not sync, which would slow tuning: the checksum catches a torn entry.
void DiskCache::store(const std::string& key, const std::string& value) const {
  if (folder_.empty()) return;
  static std::atomic<int> drafts = 0;
  const std::string path = pathOf(key);
  const std::string draft = text(path, ".", getpid(), ".", drafts++);
  makeFoldersOf(path);
  std::ofstream file(draft, std::ios::binary);
  file << headerOf(key, value) << value;
  file.close();
  if (file && std::rename(draft.c_str(), path.c_str()) == 0) {
    bytesSinceTrim_ += bytesOnDisk(key.size() + value.size());
    if (bytesSinceTrim_ >= mostBytes_ / kTrimsPerLimit) trim();
    return;
  }
  unlink(draft.c_str());
  logDebug(text("could not write the cache entry ", path));
}

// It leaves room for what is written until the next time. Processes may do this together: an entry
// that is deleted while it is read is still read whole.
void DiskCache::trim() const {
  bytesSinceTrim_ = 0;
  std::vector<StoredFile> files = filesIn(folder_ + "/cuda");
  std::ranges::sort(files, std::greater(), &StoredFile::lastUse);
  size_t bytes = mostBytes_ / kTrimsPerLimit;
  for (const StoredFile& file : files) {
    bytes += file.bytes;
    if (bytes > mostBytes_) unlink(file.path.c_str());
  }
}

}  // namespace saker::cuda
