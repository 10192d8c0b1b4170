// Writes a run's outputs, and sets aside those of an earlier run.
#include "output_folder.hpp"

#include <charconv>

#include "messages.hpp"

namespace saker::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kOutputPrefix = "output_";

std::string outputFileName(size_t number) { return text(kOutputPrefix, number, ".npy"); }

std::vector<fs::path> outputFilesFrom(const fs::path& folder, size_t firstNumber) {
  std::vector<fs::path> files;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(kOutputPrefix)) continue;
    size_t number = 0;
    std::from_chars(name.data() + kOutputPrefix.size(), name.data() + name.size(), number);
    if (number >= firstNumber && name == outputFileName(number)) files.push_back(entry.path());
  }
  require(!error, "cannot read the folder '", folder.string(), "': ", error.message());
  return files;
}

// It may be the only copy of a result, so it is kept, and replaces nothing itself.
void setAside(const std::string& file) {
  std::string name = file + ".old";
  std::error_code error;
  for (int number = 2; fs::exists(fs::symlink_status(name, error)); ++number) {
    name = text(file, ".old", number);
  }
  fs::rename(file, name, error);
  require(!error, "cannot rename '", file, "', which is not of this run: ", error.message());
  tell("'", file, "' is not of this run, and is now '", name, "'");
}

}  // namespace

void writeOutputFolder(const fs::path& folder, const std::vector<Tensor>& outputs,
                       const std::function<void(const std::string&)>& check) {
  std::error_code error;
  fs::create_directories(folder, error);
  require(!error, "cannot make the folder '", folder.string(), "': ", error.message());
  for (const fs::path& file : outputFilesFrom(folder, 0)) check(file);

  std::vector<std::pair<std::string, Tensor>> files;
  files.reserve(outputs.size());
  for (const Tensor& each : outputs)
    files.emplace_back(folder / outputFileName(files.size()), each);
  writeNpy(files);
  for (const fs::path& file : outputFilesFrom(folder, outputs.size())) setAside(file);
}

}  // namespace saker::cli
