// Recognises engine files on disk, and writes them whole or not at all.
#include <strings.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>

#include "container.hpp"
#include "core/draft_file.hpp"
#include "engine_file/engine_file.hpp"

namespace saker {
namespace {

using File = std::unique_ptr<FILE, int (*)(FILE*)>;

bool isRegularFile(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

}  // namespace

void writeEngineFile(const std::string& path, const EngineFile& file) {
  const std::string bytes = encodeEngineFile(file);
  // The model may be deleted next, so a file that would not open must fail now.
  decodeEngineFile(bytes);
  DraftFile(path, {bytes}).commit();
}

bool isEngineFile(const std::string& path) {
  const size_t dot = path.rfind('.');
  if (dot != std::string::npos && strcasecmp(path.c_str() + dot, ".saker") == 0) return true;
  if (!isRegularFile(path)) return false;
  const File file(std::fopen(path.c_str(), "rbe"), std::fclose);
  std::string start(engine_file::kMagic.size(), '\0');
  return file && std::fread(start.data(), start.size(), 1, file.get()) == 1 &&
         start == engine_file::kMagic;
}

}  // namespace saker
