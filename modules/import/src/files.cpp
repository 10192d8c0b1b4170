// Reads files, with errors that say what is wrong with them.
#include "import/files.hpp"

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <utility>

#include "graph/error.hpp"
#include "graph/letters.hpp"
#include "import/files_read.hpp"

namespace saker {
namespace {

thread_local FilesRead* currentFilesRead = nullptr;

bool looksLikeWebPage(std::string_view bytes) {
  const size_t start = std::min(bytes.find_first_not_of(" \t\r\n\xEF\xBB\xBF"), bytes.size());
  const std::string head = inLowerCase(std::string(bytes.substr(start, 16)));
  // Storage services answer in XML.
  constexpr std::string_view kOpenings[] = {"<!doctype html", "<html", "<head", "<!-- ", "<?xml"};
  return std::ranges::any_of(kOpenings, [&](auto opening) { return head.starts_with(opening); });
}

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
  checkContents(bytes);
  return bytes;
}

void checkContents(std::string_view bytes) {
  require(!bytes.empty(), "the file is empty");
  require(!bytes.starts_with("version https://git-lfs"),
          "found a Git LFS pointer in place of the file; fetch it with `git lfs pull`");
  require(!looksLikeWebPage(bytes),
          "found an HTML page or an XML answer in place of the file; download it again from its "
          "raw address");
}

}  // namespace saker
