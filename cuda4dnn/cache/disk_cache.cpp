// An entry is a file named by its key's hash. It holds a checksum, the whole key and the value.
#include "cache/disk_cache.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "graph/error.hpp"

namespace saker::cuda {
namespace {

// FNV-1a, which unlike std::hash is the same in every build.
std::string hashOf(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  std::string digits(16, '0');
  for (char& digit : digits) {
    digit = "0123456789abcdef"[hash >> 60];
    hash <<= 4;
  }
  return digits;
}

std::string headerOf(const std::string& key, std::string_view value) {
  return text(hashOf(value), " ", key.size(), "\n", key, "\n");
}

std::string usersCacheFolder() {
  const char* caches = std::getenv("XDG_CACHE_HOME");
  if (caches != nullptr && caches[0] == '/') return text(caches, "/saker");
  const char* home = std::getenv("HOME");
  return home != nullptr && home[0] == '/' ? text(home, "/.cache/saker") : "";
}

// They are private, as the kernels in them are run. Writing reports a folder that was not made.
void makeFoldersOf(const std::string& path) {
  for (size_t end = path.find('/', 1); end != std::string::npos; end = path.find('/', end + 1)) {
    mkdir(path.substr(0, end).c_str(), S_IRWXU);
  }
}

}  // namespace

DiskCache::DiskCache(std::string folder)
    : folder_(folder.empty() ? usersCacheFolder() : std::move(folder)) {}

std::string DiskCache::pathOf(const std::string& key) const {
  return text(folder_, "/cuda/", hashOf(key));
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
  return std::string(value);
}

void DiskCache::store(const std::string& key, const std::string& value) const {
  if (folder_.empty()) return;
  static std::atomic<int> drafts = 0;
  const std::string path = pathOf(key);
  const std::string draft = text(path, ".", getpid(), ".", drafts++);
  makeFoldersOf(path);
  std::ofstream file(draft, std::ios::binary);
  file << headerOf(key, value) << value;
  file.close();
  if (file && std::rename(draft.c_str(), path.c_str()) == 0) return;
  unlink(draft.c_str());
  logDebug(text("could not write the cache entry ", path));
}

}  // namespace saker::cuda
