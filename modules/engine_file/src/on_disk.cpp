// Recognises engine files on disk, and writes them whole or not at all.
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <random>
#include <system_error>

#include "container.hpp"
#include "engine_file/engine_file.hpp"

namespace saker {
namespace {

using File = std::unique_ptr<FILE, int (*)(FILE*)>;

enum class Entry : uint8_t { Missing, Regular, Other };

Entry entryAt(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return Entry::Missing;
  return S_ISREG(status.st_mode) ? Entry::Regular : Entry::Other;
}

void replaceFile(const std::string& path, std::string_view bytes) {
  require(entryAt(path) != Entry::Other, "a folder or a device has that name");
  // In the same folder, since only there is renaming atomic.
  const std::string draft = text(path, ".", std::random_device()(), ".tmp");
  const File file(std::fopen(draft.c_str(), "wbxe"), std::fclose);
  if (file && std::fwrite(bytes.data(), 1, bytes.size(), file.get()) == bytes.size() &&
      std::fflush(file.get()) == 0 && fsync(fileno(file.get())) == 0 &&
      std::rename(draft.c_str(), path.c_str()) == 0) {
    return;
  }
  const int error = errno;
  if (file) std::remove(draft.c_str());
  fail(std::generic_category().message(error));
}

}  // namespace

void writeEngineFile(const std::string& path, const EngineFile& file) {
  const std::string bytes = encodeEngineFile(file);
  // The model may be deleted next, so a file that would not open must fail now.
  decodeEngineFile(bytes);
  replaceFile(path, bytes);
}

bool isEngineFile(const std::string& path) {
  const size_t dot = path.rfind('.');
  if (dot != std::string::npos && strcasecmp(path.c_str() + dot, ".saker") == 0) return true;
  if (entryAt(path) != Entry::Regular) return false;
  const File file(std::fopen(path.c_str(), "rbe"), std::fclose);
  std::string start(engine_file::kMagic.size(), '\0');
  return file && std::fread(start.data(), start.size(), 1, file.get()) == 1 &&
         start == engine_file::kMagic;
}

}  // namespace saker
