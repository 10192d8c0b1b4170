// Reads files, with errors that say what is wrong with them.
#include "import/files.hpp"

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <utility>

#include "core/error.hpp"
#include "core/letters.hpp"
#include "import/files_read.hpp"
#include "text/decode.hpp"

namespace saker {
namespace {

thread_local FilesRead* currentFilesRead = nullptr;

}  // namespace

void InputFiles::refuseAsOutput(const std::string& path) const {
  for (const std::string& input : paths_) {
    std::error_code ignored;
    require(!std::filesystem::equivalent(path, input, ignored), "cannot write '", path,
            "': it is the input '", input, "', which would be lost");
  }
}

FilesRead::FilesRead() : outer_(std::exchange(currentFilesRead, this)) {}

FilesRead::~FilesRead() { currentFilesRead = outer_; }

void FilesRead::note(const std::string& file) {
  if (currentFilesRead == nullptr) return;
  std::error_code error;
  const std::filesystem::path resolved = std::filesystem::canonical(file, error);
  currentFilesRead->files_.paths_.insert(error ? file : resolved.string());
}

uint64_t fileSize(const std::string& file) {
  std::error_code error;
  const auto status = std::filesystem::status(file, error);
  require(status.type() != std::filesystem::file_type::not_found, "no such file");
  require(!error, "cannot open the file: ", error.message());
  require(!std::filesystem::is_directory(status), "expected a file, found a folder");
  require(std::filesystem::is_regular_file(status), "expected a file, found a device or a pipe");
  const uint64_t size = std::filesystem::file_size(file, error);
  require(!error, "cannot open the file: ", error.message());
  return size;
}

void readFileRange(const std::string& file, uint64_t offset, void* destination, size_t size) {
  std::ifstream stream(file, std::ios::binary);
  if (!stream) fail("cannot open the file: ", std::generic_category().message(errno));
  FilesRead::note(file);
  stream.seekg(static_cast<std::streamoff>(offset));
  stream.read(static_cast<char*>(destination), static_cast<std::streamsize>(size));
  require(!stream.fail(), "the file is cut short: expected ", size, " bytes at offset ", offset,
          ", found ", stream.gcount());
}

std::string readFile(const std::string& file) {
  std::string bytes(fileSize(file), '\0');
  readFileRange(file, 0, bytes.data(), bytes.size());
  require(!bytes.empty(), "the file is empty");
  return bytes;
}

std::string plainText(std::string_view bytes) {
  std::optional<std::string> decoded = decodeText(bytes);
  require(decoded.has_value(), "expected a text file, found binary data; ", describeOpening(bytes));
  return std::move(*decoded);
}

std::string describeOpening(std::string_view bytes) {
  constexpr size_t kQuotedBytes = 32;
  return text("it begins with '", printable(bytes.substr(0, kQuotedBytes)), "'");
}

}  // namespace saker
